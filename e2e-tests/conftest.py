import os
from contextlib import closing

import pytest

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

from harness.lake import Lake
from harness.stores import Etcd, Minio


@pytest.fixture(scope="session")
def etcd(tmp_path_factory):
    server = Etcd(tmp_path_factory.mktemp("etcd"))
    yield server
    server.kill()


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    server = Minio(tmp_path_factory.mktemp("minio"))
    yield server
    server.kill()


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


@pytest.fixture(params=["embedded", "cluster"])
def lake(request):
    return request.getfixturevalue(request.param)
