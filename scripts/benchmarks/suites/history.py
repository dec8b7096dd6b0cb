"""`history` of eight checkpoints against seven runs of `diff`, and its anonymous memory."""

import shutil
from itertools import pairwise
from pathlib import Path

from benchmarks import inputs
from benchmarks.harness import MIB, Bench, report, report_limit, watch

CHECKPOINTS = 8
TENSORS = 32


def write_run(folder: Path, size: int) -> list[Path]:
    """Every tensor moves a little at each step, as in training."""
    folder.mkdir()
    shape = (size // (2 * TENSORS * inputs.COLUMNS), inputs.COLUMNS)
    tensors = {f"layers.{number}.weight": inputs.weights(*shape) for number in range(TENSORS)}
    paths = [folder / f"step-{step}.safetensors" for step in range(CHECKPOINTS)]
    for path in paths:
        for tensor in tensors.values():
            tensor += 0.02 * inputs.weights(*shape)
        inputs.save(tensors, path)
    return paths


def measure(bench: Bench, mebibytes: int) -> None:
    folder = bench.folder / "run"
    paths = write_run(folder, mebibytes * MIB)
    program = bench.build / "safetensors-fs"
    peaks = []

    def history() -> float:
        peak, seconds = watch(program, "history", folder)
        peaks.append(peak / MIB)
        return seconds

    def diffs() -> float:
        return sum(watch(program, "diff", a, b)[1] for a, b in pairwise(paths))

    times = bench.race({}, {"history": history, "diff": diffs})
    work = f"`history` of {CHECKPOINTS} checkpoints of {mebibytes} MiB"
    report(work, times["history"], f"{CHECKPOINTS - 1} runs of `diff`", times["diff"], 1.0)
    report_limit(f"Memory of {work}", max(peaks), 16, "MiB")
    shutil.rmtree(folder)


def run(bench: Bench) -> None:
    for mebibytes in (32, 512):
        measure(bench, mebibytes)
