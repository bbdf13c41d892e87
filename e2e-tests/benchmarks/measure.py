"""Scratch folders, a stopwatch, and Markdown tables."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

# Nothing is deleted before the end: on some file systems that slows the creation of files for minutes.
ROOT = tempfile.TemporaryDirectory(prefix="tarn-benchmark-")


def scratch() -> Path:
    return Path(tempfile.mkdtemp(dir=ROOT.name))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*names: str) -> None:
    print()
    row(*names)
    print("|---" * len(names) + "|")


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
