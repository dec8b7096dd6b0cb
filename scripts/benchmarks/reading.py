"""Reads files into one reused buffer, so that nobody pays for fresh pages."""

import mmap
import os
from collections.abc import Callable
from pathlib import Path

from benchmarks.harness import MIB, Bench, Contestant, seconds_of

BUFFER = mmap.mmap(-1, 64 * MIB, mmap.MAP_PRIVATE | mmap.MAP_POPULATE)


def read_through(path: Path, step: int = 64 * MIB, flags: int = 0) -> None:
    window = [memoryview(BUFFER)[:step]]
    descriptor = os.open(path, os.O_RDONLY | flags)
    try:
        while os.readv(descriptor, window):
            pass
    finally:
        os.close(descriptor)


def read_direct(path: Path) -> None:
    read_through(path, flags=os.O_DIRECT)


def on_fresh_mount(
    bench: Bench, source: Path, work: Callable[[Path], object], options: str = "ro"
) -> Contestant:
    def turn() -> float:
        with bench.mount(source, options) as mounted:
            return seconds_of(lambda: work(mounted.path))

    return turn
