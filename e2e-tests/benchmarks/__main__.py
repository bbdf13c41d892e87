"""Runs the parts that are named, or all: `python -m benchmarks contention compaction`."""

import sys

from .commits import age, contention, size
from .maintenance import collection, compaction, memory
from .measure import ROOT

PARTS = {part.__name__: part for part in [contention, age, size, compaction, memory, collection]}

if unknown := set(sys.argv[1:]) - set(PARTS):
    sys.exit(f"there is no part {unknown.pop()}; there are {', '.join(PARTS)}")
with ROOT:
    for chosen in sys.argv[1:] or PARTS:
        PARTS[chosen]()
