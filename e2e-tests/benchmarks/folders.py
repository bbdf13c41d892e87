"""Folders for one run, and those that may outlast it."""

import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from .options import Options

# Nothing is deleted before the end: on some file systems that slows the creation of files for minutes.
ROOT = tempfile.TemporaryDirectory(prefix="tarn-benchmark-")


def scratch() -> Path:
    return Path(tempfile.mkdtemp(dir=ROOT.name))


def kept(options: Options, name: str, fill: Callable[[Path], object]) -> Path:
    """A folder that is filled only once. That happens in place, since Iceberg's metadata holds full paths."""
    folder = (options.keep or Path(ROOT.name)) / name
    if not (folder / ".done").exists():
        print(f"making {folder}", file=sys.stderr, flush=True)
        if folder.exists():
            shutil.rmtree(folder)
        folder.mkdir(parents=True)
        fill(folder)
        (folder / ".done").touch()
    return folder
