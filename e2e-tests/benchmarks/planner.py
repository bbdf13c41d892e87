"""What PyIceberg does, in a process of its own."""

import os

# Otherwise it would be imported on first use, inside the time.
import pyiceberg.io.pyarrow  # noqa: F401
from pyiceberg.table import StaticTable

from .measure import clocked, peak_memory


def plan(metadata_file: str, condition: str) -> tuple[float, int, int]:
    """The time, the peak memory, and how many rows the planned files have."""
    seconds, tasks = clocked(lambda: list(StaticTable.from_metadata(metadata_file).scan(condition).plan_files()))
    return seconds, peak_memory(os.getpid()), sum(task.file.record_count for task in tasks)
