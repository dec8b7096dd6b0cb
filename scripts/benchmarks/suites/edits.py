"""Patching and long gathers, beside the scripts that they replace."""

import random
import shutil
import sys
from functools import partial
from pathlib import Path

import numpy
import torch

from benchmarks import harness, inputs
from benchmarks.harness import MIB, Bench, report, report_limit, seconds_of, watch

PATCH_IN_PYTHON = """
import os, sys, torch
from safetensors.torch import load_file, save_file
source, patch, output = sys.argv[1:]
tensors, name = load_file(source), os.path.basename(patch)
old = tensors[name]
tensors[name] = torch.from_file(patch, size=old.numel(), dtype=old.dtype).view(old.shape)
os.mkdir(output)
save_file(tensors, output + "/model.safetensors")
"""


def patching(bench: Bench) -> None:
    source, output = inputs.many_matrices(bench), bench.folder / "patched"
    patch = bench.folder / inputs.expert_name(5)
    inputs.weights(1024, inputs.COLUMNS).view(torch.uint8).numpy().tofile(patch)

    def timed(*command: str | Path) -> float:
        seconds = seconds_of(partial(harness.run, *command))
        shutil.rmtree(output)
        return seconds

    ours = (bench.build / "safetensors-fs", "export", source, output, "-o", f"patch={patch}")
    peer = (sys.executable, "-c", PATCH_IN_PYTHON, source, patch, output)
    times = bench.race({"ours": partial(timed, *ours)}, {"peer": partial(timed, *peer)})
    work = "Patch one tensor of 1 GiB of them, and export"
    report(work, times["ours"], "a script with `load_file`, `save_file`", times["peer"], 3)
    report_limit("Its anonymous memory meanwhile", watch(*ours)[0] / MIB, 64, "MiB")
    shutil.rmtree(output)


def gather_with_numpy(source: Path, ids: Path) -> None:
    """In a Python that is running already."""
    shape = (inputs.ROWS, inputs.COLUMNS)
    start = source.stat().st_size - 2 * inputs.ROWS * inputs.COLUMNS
    table = numpy.memmap(source, numpy.uint16, "r", start, shape)
    with open("/dev/null", "wb") as output:
        output.write(table[numpy.loadtxt(ids, numpy.int64)])


def gathering(bench: Bench) -> None:
    source, ids = inputs.one_matrix(bench), bench.folder / "ids.txt"
    ids.write_text("\n".join(map(str, random.Random(0).choices(range(inputs.ROWS), k=100_000))))
    ours = partial(harness.run, bench.build / "safetensors-fs", "cat", source, f"w[@{ids}]")
    peer = partial(gather_with_numpy, source, ids)
    times = bench.race({"ours": partial(seconds_of, ours)}, {"peer": partial(seconds_of, peer)})
    report("Gather 100,000 rows of 8 KiB", times["ours"], "NumPy on a mapping", times["peer"], 1)


def run(bench: Bench) -> None:
    patching(bench)
    gathering(bench)
