"""Other Iceberg engines, which read a table from its metadata file alone."""

import importlib.resources

import duckdb
from pyiceberg.table import StaticTable

from .process import ACCESS_KEY, SECRET_KEY
from .stores import Store


def open_pyiceberg(metadata_file: str, minio: Store) -> StaticTable:
    properties = {"endpoint": minio.url, "access-key-id": ACCESS_KEY, "secret-access-key": SECRET_KEY}
    properties["region"] = "us-east-1"
    return StaticTable.from_metadata(metadata_file, {f"s3.{key}": value for key, value in properties.items()})


def load_duckdb() -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
    for name in ["avro", "httpfs", "iceberg"]:
        folder = importlib.resources.files(f"duckdb_extension_{name}") / "extensions" / f"v{duckdb.__version__}"
        database.load_extension(str(folder / f"{name}.duckdb_extension"))
    return database.execute("SET TimeZone = 'UTC'")


def open_duckdb(minio: Store) -> duckdb.DuckDBPyConnection:
    database = load_duckdb()
    database.execute(
        "CREATE SECRET (TYPE s3, KEY_ID ?, SECRET ?, ENDPOINT ?, URL_STYLE 'path', USE_SSL false)",
        [ACCESS_KEY, SECRET_KEY, minio.address],
    )
    return database
