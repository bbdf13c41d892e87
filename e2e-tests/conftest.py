import os
from contextlib import closing

import pytest

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

from harness.compose import ComposeLake, Stack
from harness.lake import Lake
from harness.relay import Relay
from harness.stores import Etcd, Minio


def pytest_addoption(parser):
    parser.addoption("--compose", action="store_true", help="run the tests that suit it against docker-compose.yml")


def pytest_generate_tests(metafunc):
    if "lake" in metafunc.fixturenames:
        kinds = ["compose"] if metafunc.config.option.compose else ["embedded", "cluster"]
        metafunc.parametrize("lake", kinds, indirect=True)


def pytest_collection_modifyitems(config, items):
    # A lake in Compose is slow to start, so a file may mark the few of its tests that are worth one.
    marked = {item for item in items if item.get_closest_marker("through_proxy")}
    choosy = {item.path for item in marked}

    def suits(item):
        if config.option.compose and item.path in choosy:
            return item in marked
        if config.option.compose:
            return not {"lake", "any_lake", "compose"}.isdisjoint(item.fixturenames)
        return "compose" not in item.fixturenames

    config.hook.pytest_deselected(items=[item for item in items if not suits(item)])
    items[:] = filter(suits, items)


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
        return request.getfixturevalue("stack").minio
    server = Minio(tmp_path_factory.mktemp("minio"))
    request.addfinalizer(server.kill)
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
def compose(stack):
    with closing(ComposeLake(stack)) as lake:
        yield lake


@pytest.fixture
def lake(request):
    """Each kind in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def any_lake(request):
    """For a test that depends on neither store."""
    return request.getfixturevalue("compose" if request.config.option.compose else "embedded")
