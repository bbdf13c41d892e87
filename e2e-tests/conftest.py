"""The lakes, stores and engines that tests ask for, and which tests a run takes. Each xdist worker has its own."""

import os
from contextlib import ExitStack, closing

import pytest

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

from harness.compose import ComposeLake, Stack
from harness.lake import Lake
from harness.relay import Relay
from harness.shared import NO_MAINTENANCE, SharedLake
from harness.spark import FOR_SMALL_TABLES, start_spark
from harness.stores import Etcd, Minio


def pytest_addoption(parser):
    parser.addoption("--compose", action="store_true", help="run the tests that suit it against docker-compose.yml")


def pytest_generate_tests(metafunc):
    if "lake" in metafunc.fixturenames:
        kinds = ["compose"] if metafunc.config.option.compose else ["embedded", "cluster"]
        metafunc.parametrize("lake", kinds, indirect=True)


# The marks that this adds must be there before `-m` and xdist read them.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if config.option.compose:
        suitable = for_compose(items)
    else:
        suitable = [item for item in items if "compose" not in item.fixturenames]
    config.hook.pytest_deselected(items=[item for item in items if item not in suitable])
    items[:] = suitable
    for item in items:
        if config.option.compose and not item.get_closest_marker("compose_in_ci"):
            item.add_marker("long")
        # One worker runs all of these, so that only one JVM starts. xdist hands out the largest group first.
        if "spark" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("spark"))


def for_compose(items):
    """The tests that suit Compose. Those that share a lake come first, since each of the others replaces it."""
    files_with_marks = {item.path for item in items if item.get_closest_marker("through_proxy")}

    def suits(item):
        if item.get_closest_marker("on_disk"):
            return False
        if item.path in files_with_marks:
            return item.get_closest_marker("through_proxy")
        return not {"lake", "any_lake", "compose"}.isdisjoint(item.fixturenames)

    def needs_own_lake(item):
        return "compose" in item.fixturenames or item.get_closest_marker("own_lake") is not None

    return sorted(filter(suits, items), key=needs_own_lake)


@pytest.fixture(scope="session")
def stack():
    with closing(Stack()) as stack:
        yield stack


@pytest.fixture(scope="session")
def etcd(tmp_path_factory):
    server = Etcd(tmp_path_factory.mktemp("etcd"))
    yield server
    server.kill()


@pytest.fixture(scope="session")
def minio(request, tmp_path_factory):
    if request.config.option.compose:
        server = request.getfixturevalue("stack").minio
    else:
        server = Minio(tmp_path_factory.mktemp("minio"))
        request.addfinalizer(server.kill)
    server.add_engine_user()
    return server


@pytest.fixture
def relay_to(request):
    def start(target):
        request.addfinalizer((relay := Relay(target)).close)
        return relay

    return start


@pytest.fixture
def unstarted():
    with closing(Lake()) as lake:
        yield lake


@pytest.fixture
def embedded(unstarted, tmp_path):
    """`tarn serve` on a folder."""
    unstarted.start_embedded(tmp_path)
    return unstarted


@pytest.fixture
def cluster(unstarted, tmp_path, etcd, minio):
    """The four services on etcd and MinIO."""
    unstarted.start_cluster(tmp_path, etcd, minio)
    return unstarted


@pytest.fixture
def compose(stack, shared_compose):
    """The services of docker-compose.yml, behind its proxy."""
    # A stack runs one lake at a time.
    shared_compose.close()
    with closing(ComposeLake(stack)) as lake:
        yield lake


@pytest.fixture(scope="session")
def shared_embedded(tmp_path_factory):
    def start():
        lake = Lake()
        lake.start_embedded(tmp_path_factory.mktemp("shared"), **NO_MAINTENANCE)
        return lake

    with closing(SharedLake(start)) as shared:
        yield shared


@pytest.fixture(scope="session")
def shared_cluster(tmp_path_factory, etcd, minio):
    def start():
        with ExitStack() as on_failure:
            lake = on_failure.enter_context(closing(Lake()))
            lake.start_cluster(tmp_path_factory.mktemp("shared"), etcd, minio, NO_MAINTENANCE)
            on_failure.pop_all()
        return lake

    with closing(SharedLake(start)) as shared:
        yield shared


@pytest.fixture(scope="session")
def shared_compose(stack):
    with closing(SharedLake(lambda: ComposeLake(stack, **NO_MAINTENANCE))) as shared:
        yield shared


def lake_for(request, kind):
    """Yields the shared lake of a kind, or a new one if the test has the mark `own_lake`."""
    if request.node.get_closest_marker("own_lake"):
        yield request.getfixturevalue(kind)
    else:
        with request.getfixturevalue(f"shared_{kind}").lend() as lake:
            yield lake


@pytest.fixture
def lake(request):
    """Each kind in turn."""
    yield from lake_for(request, request.param)


@pytest.fixture
def any_lake(request):
    """For a test that depends on neither store."""
    yield from lake_for(request, "compose" if request.config.option.compose else "embedded")


@pytest.fixture(scope="session")
def spark_warehouse(tmp_path_factory):
    return tmp_path_factory.mktemp("spark")


@pytest.fixture(scope="session")
def spark_session(spark_warehouse):
    session = start_spark(spark_warehouse, FOR_SMALL_TABLES)
    yield session
    session.stop()


@pytest.fixture
def spark(spark_session):
    """The one Spark session, back in its own catalog."""
    spark_session.sql("USE lake")
    return spark_session
