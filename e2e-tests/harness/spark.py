"""Spark with Iceberg's own library: the reference for what a table statement does."""

import importlib.metadata
import os
import sys
from pathlib import Path

from pyspark.sql import SparkSession

from .process import SERVERS


def start_spark(warehouse: Path) -> SparkSession:
    """`ICEBERG_SPARK_JAR` may name another build of Iceberg's runtime."""
    package = importlib.metadata.distribution("snowpark-connect-deps-iceberg")
    [shipped] = [file for file in package.files or [] if file.name.startswith("iceberg-spark-runtime-3.5_2.12")]
    os.environ.update(
        JAVA_HOME=str(SERVERS.parent / "lib/jvm"), SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable
    )
    settings = {
        "spark.driver.extraClassPath": os.environ.get("ICEBERG_SPARK_JAR", str(shipped.locate())),
        "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.lake.type": "hadoop",
        "spark.sql.catalog.lake.warehouse": str(warehouse),
        "spark.sql.catalog.lake.cache-enabled": "false",
        "spark.sql.defaultCatalog": "lake",
        "spark.sql.catalogImplementation": "in-memory",
        "spark.sql.warehouse.dir": str(warehouse / "unused"),
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    builder = SparkSession.Builder().master("local[2]")
    for key, value in settings.items():
        builder = builder.config(key, value)
    return builder.getOrCreate()
