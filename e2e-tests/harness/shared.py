"""A lake that one test after another uses, so that its servers start only once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .lake import Lake
from .process import http_get

# A shared lake lives long enough for maintenance to come round, which would add commits in the middle of a test.
NO_MAINTENANCE = {"TARN_MAINTENANCE_INTERVAL": "off"}


class SharedLake:
    """Each test finds only the branch `main`, at the lake's first commit.

    What belongs to no branch stays from one test to the next: the processes with their logs and metrics, the files of
    the warehouse, and the tables `system.queries`, `system.jobs` and `system.commits`.
    """

    def __init__(self, start: Callable[[], Lake]) -> None:
        self._start = start
        self._lake: Lake | None = None
        self._first_commit = ""

    @contextmanager
    def lend(self) -> Iterator[Lake]:
        """Starts the lake if it is not running. A lake that cannot be emptied afterwards is not lent again."""
        try:
            if self._lake is None:
                self._lake = self._start()
                self._first_commit = self._lake.connect().head("main")
            yield self._lake
            self._empty(self._lake)
        except BaseException:
            self.close()
            raise

    def _empty(self, lake: Lake) -> None:
        lake.disconnect()
        for service in lake.services:
            status, _ = http_get(f"{service.http}/healthz")
            assert status == 200, f"{service.program} is down. A test that stops a service needs the mark own_lake."
        sql = lake.connect()
        for kind, name, _ in sql("LIST REFERENCES"):
            if name != "main":
                sql(f"DROP {kind} `{name}`")
        sql(f"ASSIGN BRANCH main TO main AT {self._first_commit}")
        assert [(name, head) for _, name, head in sql("LIST REFERENCES")] == [("main", self._first_commit)]

    def close(self) -> None:
        lake, self._lake = self._lake, None
        if lake is not None:
            lake.close()
