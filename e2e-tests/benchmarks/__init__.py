"""Measurements beside other systems. A wrong answer fails a run, and a slow one does not."""
