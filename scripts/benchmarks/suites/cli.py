"""The anonymous memory of `check` and `diff`."""

import re
import subprocess
import time
from pathlib import Path

from benchmarks import inputs
from benchmarks.harness import KIB, MIB, Bench, beside_baseline, figure_of, rate, report_limit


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


def measure(bench: Bench, work: str, command: str, sources: list[Path], *options: str) -> None:
    peaks = dict.fromkeys(bench.builds(), 0.0)

    def turn() -> float:
        peak, seconds = watch(bench.build / "safetensors-fs", command, *sources, *options)
        peaks[bench.build] = max(peaks[bench.build], peak / MIB)
        return seconds

    seconds = bench.race({"ours": turn})["ours"]
    pace = rate(sum(source.stat().st_size for source in sources), seconds)
    row = f"Memory of `{command}`, {work}, at {pace}{beside_baseline(seconds)}"
    report_limit(row, figure_of(*peaks.values()), 64, "MiB")


def run(bench: Bench) -> None:
    for work, source in [
        ("one tensor of 1 GiB", inputs.one_matrix(bench)),
        ("100,000 tensors of 4 KiB", inputs.experts(bench, 100_000, 4 * KIB)),
    ]:
        measure(bench, work, "check", [source])
        # Another dtype on one side, so that every value is compared and every tensor reported.
        measure(bench, f"{work}, with its F16 form", "diff", [source, source], "-b", "dtype=f16")
