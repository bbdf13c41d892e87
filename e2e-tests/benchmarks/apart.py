"""Runs a peer in a new process, so that it starts with nothing cached and its peak memory is its own."""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import ParamSpec, Self, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class Apart:
    """The process imports the module of each function that it is given, so those modules import little."""

    def __init__(self) -> None:
        self.pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))

    def __call__(self, work: Callable[P, T], *arguments: P.args, **named: P.kwargs) -> T:
        return self.pool.submit(work, *arguments, **named).result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.pool.shutdown()
