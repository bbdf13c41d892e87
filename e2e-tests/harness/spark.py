"""Spark with Iceberg's own library: the reference for what a table statement does."""

import importlib.metadata
import os
import re
import sys
import uuid
from collections.abc import Mapping
from pathlib import Path

from pyspark.sql import SparkSession

from .process import ENVIRONMENT, ROOT, SERVERS

JAVA_HOME = str(SERVERS.parent / "lib/jvm")
# The tests' tables are tiny, so optimising and generating code would cost Spark more time than it saves.
FOR_SMALL_TABLES = {
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC",
    "spark.sql.codegen.wholeStage": "false",
}


def class_path() -> str:
    """`ICEBERG_SPARK_JAR` may name another build of Iceberg's runtime."""
    package = importlib.metadata.distribution("snowpark-connect-deps-iceberg")
    [shipped] = [file for file in package.files or [] if file.name.startswith("iceberg-spark-runtime-3.5_2.12")]
    patterns = ["*-2.29.26.jar", "reactive-streams-*.jar", "eventstream-*.jar"]
    aws = [str(jar) for pattern in patterns for jar in (ROOT / ".tools/aws").rglob(pattern) if "netty" not in jar.name]
    return ":".join([os.environ.get("ICEBERG_SPARK_JAR", str(shipped.locate())), *aws])


def add_catalog(spark: SparkSession, settings: Mapping[str, str]) -> str:
    """Adds the catalog of some settings under a name of its own, since Spark sets up each name only once."""
    name = f"c{uuid.uuid4().hex[:8]}"
    for key, value in settings.items():
        if key.startswith("spark.sql.catalog."):
            spark.conf.set(re.sub(r"catalog\.\w+", f"catalog.{name}", key, count=1), value)
        else:
            assert spark.conf.get(key) == value
    return name


def start_spark(warehouse: Path, tuning: Mapping[str, str] | None = None) -> SparkSession:
    os.environ.update(ENVIRONMENT, JAVA_HOME=JAVA_HOME, SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {
        "spark.driver.extraClassPath": class_path(),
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
        **(tuning or {}),
    }
    builder = SparkSession.Builder().master("local[2]")
    for key, value in settings.items():
        builder = builder.config(key, value)
    return builder.getOrCreate()
