"""The anonymous memory of `check` and `diff`."""

from pathlib import Path

from benchmarks import inputs
from benchmarks.harness import (
    KIB,
    MIB,
    Bench,
    beside_baseline,
    figure_of,
    rate,
    report_limit,
    watch,
)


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
