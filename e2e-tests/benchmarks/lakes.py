"""Lakes that Tarn has loaded with its default settings."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import pyarrow.parquet
from harness.lake import Connection, Lake
from harness.stores import BUCKET, Minio

from .datasets import tpcds_files, tpch_files
from .duck import connect
from .folders import kept
from .options import Options
from .server import import_file, serving

DELETES_BRANCH = "deletes"
# A number that tells the rows of each big table apart.
ROW_KEYS = {
    "lineitem": "l_orderkey * 7 + l_linenumber",
    "orders": "o_orderkey",
    "partsupp": "ps_partkey * 7 + ps_suppkey",
    "part": "p_partkey",
    "customer": "c_custkey",
}


def fill(lake: Lake, sql: Connection, files: Mapping[str, Path]) -> None:
    for table, file in files.items():
        import_file(lake, table, file)
        assert sql.value(f"SELECT count(*) FROM {table}") == pyarrow.parquet.read_metadata(file).num_rows, table


def delete_a_hundredth(sql: Connection, files: Mapping[str, Path]) -> None:
    """The rows are scattered, so that every page of a file loses some."""
    sql(f"CREATE BRANCH {DELETES_BRANCH}")
    sql(f"USE BRANCH {DELETES_BRANCH}")
    for table, key in ROW_KEYS.items():
        condition = f"({key}) * 7919 % 10007 < 100"
        [(expected,)] = connect().execute(f"SELECT count(*) FROM '{files[table]}' WHERE {condition}").fetchall()
        sql(f"DELETE FROM {table} WHERE {condition}")
        assert sql.value(f"SELECT sum(record_count) FROM {table}.delete_files") == expected, table


def tpch_lake(options: Options, scale: float) -> Path:
    def make(folder: Path) -> None:
        files = tpch_files(options, scale)
        with serving(folder) as (lake, sql):
            fill(lake, sql, files)
            delete_a_hundredth(sql, files)

    return kept(options, f"tpch-{scale:g}-lake", make)


@contextmanager
def minio_in(folder: Path) -> Iterator[Minio]:
    minio = Minio(folder)
    try:
        yield minio
    finally:
        minio.kill()


def s3_flags(minio: Minio) -> list[str]:
    return ["--warehouse", f"s3://{BUCKET}/tpch", "--s3-endpoint", minio.url]


def tpch_lake_on_minio(options: Options, scale: float) -> Path:
    """The folder has MinIO's files too."""

    def make(folder: Path) -> None:
        with minio_in(folder) as minio, serving(folder, *s3_flags(minio)) as (lake, sql):
            fill(lake, sql, tpch_files(options, scale))

    return kept(options, f"tpch-{scale:g}-lake-on-minio", make)


def tpcds_lake(options: Options) -> Path:
    def make(folder: Path) -> None:
        with serving(folder) as (lake, sql):
            fill(lake, sql, tpcds_files(options))

    return kept(options, f"tpcds-{options.scale:g}-lake", make)
