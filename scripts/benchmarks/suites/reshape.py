"""like=, unstacking a mixture of experts. Give it --folder /dev/shm."""

import contextlib
import shutil
from functools import partial
from pathlib import Path

from benchmarks import harness, inputs
from benchmarks.harness import Bench, report, seconds_of

LAYERS, EXPERTS, ROWS, COLUMNS = 65, 256, 64, 168  # 49,920 tensors, and 1 GiB.


def write_models(bench: Bench) -> tuple[Path, Path]:
    stacked, unstacked = {}, {}
    for layer in range(LAYERS):
        stem = f"model.layers.{layer}.mlp.experts"
        both = stacked[f"model.{stem}.gate_up_proj"] = inputs.weights(EXPERTS, 2 * ROWS, COLUMNS)
        down = stacked[f"model.{stem}.down_proj"] = inputs.weights(EXPERTS, COLUMNS, ROWS)
        for expert in range(EXPERTS):
            parts = (*both[expert].chunk(2), down[expert])
            for word, matrix in zip(("gate", "up", "down"), parts, strict=True):
                unstacked[f"{stem}.{expert}.{word}_proj.weight"] = matrix.clone()
    base, step = bench.folder / "base", bench.folder / "step.safetensors"
    base.mkdir()
    (base / "config.json").write_text(f'{{"num_hidden_layers": {LAYERS}}}')
    inputs.save(unstacked, base / "model.safetensors")
    inputs.save(stacked, step)
    return base, step


def run(bench: Bench) -> None:
    base, step = write_models(bench)
    output = bench.folder / "out"

    def mount(source: Path, options: str) -> float:
        with contextlib.ExitStack() as stack:
            return seconds_of(lambda: stack.enter_context(bench.mount(source, options)))

    def export(source: Path, options: str) -> float:
        command = (bench.build / "safetensors-fs", "export", source, output, "-o", options)
        seconds = seconds_of(partial(harness.run, *command))
        shutil.rmtree(output)
        return seconds

    for work, measure, target in (("Mount", mount, 1 / 3), ("`export`", export, 0.8)):
        ours, plain = partial(measure, step, f"like={base}"), partial(measure, base, "ro")
        times = bench.race({"ours": ours}, {"base": plain})
        title = f"{work} with `like=`, which unstacks to 49,920 tensors"
        report(title, times["ours"], "its base alone", times["base"], target)
    shutil.rmtree(base)
    step.unlink()
