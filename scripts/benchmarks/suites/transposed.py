"""An embedding of [131072,4096] BF16, transposed, beside the same read of it as it is stored."""

from pathlib import Path

import torch

from benchmarks import harness, inputs
from benchmarks.harness import Bench, Contestant, report, seconds_of
from benchmarks.reading import on_fresh_mount


def run(bench: Bench) -> None:
    matrix = inputs.weights(inputs.ROWS, inputs.COLUMNS)
    plain, turned = bench.folder / "embedding.pt", bench.folder / "turned.pt"
    torch.save({"w": matrix}, plain)
    torch.save({"w": matrix.T}, turned)

    def cat(name: str, options: str = "ro") -> Contestant:
        return on_fresh_mount(bench, plain, lambda m: harness.run("cat", m / name), options)

    def check(source: Path) -> Contestant:
        program = bench.build / "safetensors-fs"
        return lambda: seconds_of(lambda: harness.run(program, "check", source))

    # Not for the baseline, which may take minutes over these.
    names = ["w", "w.T", "w.stats", "w.T.stats"]
    contestants = {name: cat(name) for name in names} | {"pread": cat("w.T", "io=pread")}
    times = bench.race(contestants | {"check": check(plain), "check.T": check(turned)})
    for work, ours, peer, target in [
        ("`cat` of `.T`", "w.T", "w", 0.2),
        ("The same with `io=pread`", "pread", "w", 0.1),
        ("`.T.stats`", "w.T.stats", "w.stats", 0.5),
        ("`check` of a transposed tensor", "check.T", "check", 0.5),
    ]:
        report(work, times[ours], "as stored", times[peer], target, matrix.nbytes)
