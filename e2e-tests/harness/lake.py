"""A lake as one process or as four, and a stock ADBC connection to it."""

import uuid
from pathlib import Path
from typing import Any

import adbc_driver_flightsql.dbapi as flight_sql
import pyarrow as pa

from .process import PROGRAMS, Process, free_address
from .stores import BUCKET, Etcd, Minio


class Connection:
    """ADBC with its default options."""

    def __init__(self, uri: str, **options: Any) -> None:
        self.adbc = flight_sql.connect(uri, **options)

    def arrow(self, sql: str) -> pa.Table:
        with self.adbc.cursor() as cursor:
            cursor.execute(sql)
            return cursor.fetch_arrow_table()

    def __call__(self, sql: str) -> list[tuple[Any, ...]]:
        return list(zip(*(column.to_pylist() for column in self.arrow(sql).columns), strict=True))

    def value(self, sql: str) -> Any:
        [(value,)] = self(sql)
        return value

    def ingest(self, table: str, rows: Any, mode: str = "append", **options: Any) -> int:
        with self.adbc.cursor() as cursor:
            return int(cursor.adbc_ingest(table, rows, mode=mode, **options))  # type: ignore[arg-type]

    def metadata_file(self, table: str) -> str:
        return str(self.value(f"SELECT file FROM {table}.metadata_log_entries ORDER BY timestamp DESC LIMIT 1"))


class Service(Process):
    """One of Tarn's programs, on addresses of its own."""

    def __init__(self, folder: Path, program: str, address_flag: str, *arguments: object) -> None:
        self.grpc, self.http = free_address(), f"http://{free_address()}"
        command = [PROGRAMS / program, *arguments, address_flag, self.grpc]
        command += ["--http-addr", self.http.removeprefix("http://")]
        super().__init__(command, f"{self.http}/readyz", folder / f"{program}.log")


class Lake:
    def __init__(self) -> None:
        self.services: list[Service] = []
        self.connections: list[Connection] = []
        # The warehouse as a path in its file system.
        self.warehouse = ""

    @property
    def uri(self) -> str:
        return f"grpc://{self.services[-1].grpc}"

    @property
    def compactors(self) -> list[Service]:
        return [service for service in self.services if Path(service.command[0]).name in ["tarn", "tarn-compaction"]]

    def connect(self, **options: Any) -> Connection:
        self.connections.append(Connection(self.uri, **options))
        return self.connections[-1]

    def close(self) -> None:
        for connection in self.connections:
            connection.adbc.close()
        for service in self.services:
            service.kill()

    def start_embedded(self, folder: Path, *flags: object) -> None:
        self.warehouse = str(folder / "lake/warehouse")
        self.services.append(Service(folder, "tarn", "--flight-addr", "serve", "--data-dir", folder / "lake", *flags))

    def start_cluster(
        self, folder: Path, etcd: Etcd, minio: Minio, coordinators: int = 1, compactors: int = 1, *maintenance: object
    ) -> None:
        name = uuid.uuid4().hex
        self.warehouse = f"{BUCKET}/{name}"
        flags = ["--etcd", etcd.url, "--etcd-prefix", f"/{name}"]
        flags += ["--warehouse", f"s3://{self.warehouse}", "--s3-endpoint", minio.url]
        for program in ["tarn-catalog", *["tarn-coordinator"] * coordinators]:
            self.services.append(Service(folder, program, "--grpc-addr", *flags))
        flags += ["--catalog-uri", self.services[0].grpc]
        for _ in range(compactors):
            self.services.append(Service(folder, "tarn-compaction", "--grpc-addr", *flags, *maintenance))
        self.services.append(Service(folder, "tarn-query", "--flight-addr", *flags))
