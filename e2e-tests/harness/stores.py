"""etcd and MinIO."""

from pathlib import Path

from pyarrow.fs import S3FileSystem

from .process import ACCESS_KEY, SECRET_KEY, SERVERS, Process, free_address

BUCKET = "lakes"


class Etcd(Process):
    def __init__(self, folder: Path) -> None:
        self.url, peer = f"http://{free_address()}", f"http://{free_address()}"
        command: list[object] = [SERVERS / "etcd", "--data-dir", folder / "etcd", f"--initial-cluster=default={peer}"]
        command += ["--listen-client-urls", self.url, "--advertise-client-urls", self.url]
        command += ["--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer]
        super().__init__(command, f"{self.url}/health", folder / "etcd.log")


class Minio(Process):
    def __init__(self, folder: Path) -> None:
        self.address = free_address()
        self.url = f"http://{self.address}"
        environment = {
            "HOME": str(folder),
            "MINIO_ROOT_USER": ACCESS_KEY,
            "MINIO_ROOT_PASSWORD": SECRET_KEY,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }
        command = [SERVERS / "minio", "server", folder / "minio", "--address", self.address]
        super().__init__(command, f"{self.url}/minio/health/cluster", folder / "minio.log", environment)
        self.files = S3FileSystem(
            access_key=ACCESS_KEY,
            secret_key=SECRET_KEY,
            endpoint_override=self.url,
            region="us-east-1",
            allow_bucket_creation=True,
        )
        self.files.create_dir(BUCKET)
