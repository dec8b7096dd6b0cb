"""Runs contestants in turn, and prints the ratios of their medians."""

import contextlib
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30

# Sets itself up, does the work once, and returns the seconds that the work alone took.
Contestant = Callable[[], float]


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


@dataclass
class Mounted:
    path: Path
    pid: int

    def anonymous_bytes(self) -> int:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.findall(r"RssAnon:\s*(\d+)", status)[0]) * KIB


@dataclass
class Bench:
    build: Path
    folder: Path  # For inputs, which the suites of one run share.
    rounds: int

    @contextlib.contextmanager
    def mount(self, source: Path, options: str = "ro") -> Iterator[Mounted]:
        """A fresh mount, so nothing is in its page cache."""
        program = self.build / "mount.safetensors"
        with tempfile.TemporaryDirectory(dir=self.folder) as path:
            command = [str(program), str(source), path, "--foreground", "-vo", options]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as daemon:
                try:
                    if not daemon.stdout or not daemon.stdout.readline():
                        raise RuntimeError(f"cannot mount {source}")
                    yield Mounted(Path(path), daemon.pid)
                finally:
                    daemon.terminate()

    def race(self, contestants: Mapping[str, Contestant]) -> dict[str, float]:
        """Median seconds, after one round of warming up. Each round starts with another one."""
        os.sync()
        names = list(contestants)
        times: dict[str, list[float]] = {name: [] for name in names}
        for turn in range(self.rounds + 1):
            first = turn % len(names)
            for name in names[first:] + names[:first]:
                times[name].append(contestants[name]())
        return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


def rate(size: int, seconds: float) -> str:
    return f"{size / seconds / 1e9:.2f} GB/s"


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.1f} ms" if seconds < 1 else f"{seconds:.2f} s"


def print_row(
    work: str, ours: str, peer: str, result: str, target: str, is_met: bool | None
) -> None:
    verdict = {True: "met", False: "**missed**", None: ""}[is_met]
    print(f"| {work} | {ours} | {peer} | {result} | {target} | {verdict} |", flush=True)


def report(
    work: str,
    ours: float,
    peer_name: str,
    peer: float,
    target: float | None,
    size: int | None = None,
) -> None:
    """One row from two times. The ratio is our speed over the peer's; `size` shows rates."""
    shown = [rate(size, seconds) if size else duration(seconds) for seconds in (ours, peer)]
    ratio = peer / ours
    goal, is_met = ("", None) if target is None else (f"{target:.2f}", ratio >= target)
    print_row(work, shown[0], f"{peer_name}: {shown[1]}", f"{ratio:.2f}", goal, is_met)


def report_limit(work: str, figure: float, limit: float, unit: str) -> None:
    """One row for a figure that has no peer, and must stay under a limit."""
    print_row(work, f"{figure:.1f} {unit}", "", "", f"under {limit:g} {unit}", figure < limit)
