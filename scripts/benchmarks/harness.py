"""Runs contestants in turn, and prints the ratios of their medians."""

import contextlib
import os
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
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


def last_line_of(*command: str | Path) -> str:
    """For a chatty program, whose messages are shown only if it fails."""
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise RuntimeError(result.stderr)
    return result.stdout.splitlines()[-1]


def anonymous_bytes(pid: int) -> int:
    """0 once the process has ended."""
    found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * KIB if found else 0


def watch(*command: str | Path) -> tuple[int, float]:
    """Peak memory and seconds. The kernel's own peak counts the mapped model, so this samples."""
    peak, start = 0, time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, anonymous_bytes(process.pid))
            time.sleep(0.001)
    if process.returncode not in (0, 1):
        raise subprocess.CalledProcessError(process.returncode, command)
    return peak, time.perf_counter() - start


@dataclass
class Mounted:
    path: Path
    pid: int

    def anonymous_bytes(self) -> int:
        return anonymous_bytes(self.pid)

    def processor_seconds(self) -> float:
        threads = Path(f"/proc/{self.pid}/task").glob("*/schedstat")
        return sum(int(file.read_text().split()[0]) for file in threads) / 1e9


class Figure(float):
    """One of our measurements, with the same from the baseline build if there is one."""

    baseline: float | None = None

    def scaled(self, factor: float) -> "Figure":
        return figure_of(self * factor, self.baseline and self.baseline * factor)


def figure_of(value: float, baseline: float | None = None) -> Figure:
    figure = Figure(value)
    figure.baseline = baseline
    return figure


@dataclass
class Bench:
    build: Path
    folder: Path  # For inputs, which the suites of one run share.
    rounds: int
    baseline: Path | None = None  # Another build, which takes turns with ours.

    def builds(self) -> list[Path]:
        return [self.build, self.baseline] if self.baseline else [self.build]

    def with_build(self, build: Path, measure: Callable[[], float]) -> float:
        ours, self.build = self.build, build
        try:
            return measure()
        finally:
            self.build = ours

    def on_each_build(self, measure: Callable[[], float]) -> Figure:
        return figure_of(*(self.with_build(build, measure) for build in self.builds()))

    @contextlib.contextmanager
    def mount(self, source: Path | str, options: str = "ro") -> Iterator[Mounted]:
        """A fresh mount, so nothing is in its page cache."""
        program = self.build / "mount.safetensors"
        with tempfile.TemporaryDirectory(dir=self.folder) as path:
            # Should this process crash, the daemon unmounts.
            command = ["setpriv", "--pdeathsig", "TERM"] if shutil.which("setpriv") else []
            command += [str(program), str(source), path, "--foreground", "-vo", options]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as daemon:
                try:
                    if not daemon.stdout or not daemon.stdout.readline():
                        raise RuntimeError(f"cannot mount {source}")
                    yield Mounted(Path(path), daemon.pid)
                finally:
                    daemon.terminate()

    def can_mount(self, source: Path) -> bool:
        """If not, the daemon has said why."""
        with contextlib.suppress(RuntimeError), self.mount(source):
            return True
        return False

    @contextlib.contextmanager
    def lasting_mount(self, source: Path, options: str = "ro") -> Iterator[Callable[[], Path]]:
        """For all rounds of a race. It gives the mount of whichever build has the turn."""
        with contextlib.ExitStack() as stack:
            paths = {
                build: stack.enter_context(replace(self, build=build).mount(source, options)).path
                for build in self.builds()
            }
            yield lambda: paths[self.build]

    def race(
        self, ours: Mapping[str, Contestant], peers: Mapping[str, Contestant] | None = None
    ) -> dict[str, Figure]:
        """Median seconds, after one round of warming up. Each round starts with another one."""
        os.sync()
        contestants = {**ours, **(peers or {})}
        turns = [(name, build) for name in ours for build in self.builds()]
        turns += [(name, self.build) for name in peers or {}]
        times: dict[tuple[str, Path], list[float]] = {turn: [] for turn in turns}
        for number in range(self.rounds + 1):
            first = number % len(turns)
            for name, build in turns[first:] + turns[:first]:
                times[name, build].append(self.with_build(build, contestants[name]))
        return {
            name: figure_of(*(statistics.median(times[t][1:]) for t in turns if t[0] == name))
            for name in contestants
        }


def rate(size: int, seconds: float) -> str:
    return f"{size / seconds / 1e9:.2f} GB/s"


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.1f} ms" if seconds < 1 else f"{seconds:.2f} s"


def beside_baseline(figure: float) -> str:
    """Our cost over the baseline's, so that more than 1 is slower or larger."""
    baseline = figure.baseline if isinstance(figure, Figure) else None
    return f" ({figure / baseline:.2f} of baseline)" if baseline else ""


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
    mine = shown[0] + beside_baseline(ours)
    print_row(work, mine, f"{peer_name}: {shown[1]}", f"{ratio:.2f}", goal, is_met)


def report_limit(work: str, figure: float, limit: float, unit: str) -> None:
    """One row for a figure that has no peer, and must stay under a limit."""
    shown = f"{figure:.1f} {unit}{beside_baseline(figure)}"
    print_row(work, shown, "", "", f"under {limit:g} {unit}", figure < limit)
