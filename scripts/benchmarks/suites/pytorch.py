"""Listing and converting a PyTorch checkpoint, each as a whole command."""

import shutil
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from benchmarks import harness, inputs
from benchmarks.harness import MIB, Bench, Contestant, report, report_limit, seconds_of, watch

LIST_IN_PYTHON = """
import sys, torch
for name, tensor in torch.load(sys.argv[1], weights_only=True, mmap=sys.argv[2] == "mmap").items():
    print(name, tensor.dtype, tuple(tensor.shape))
"""
CONVERT_IN_PYTHON = """
import os, sys, torch
from safetensors.torch import save_file
tensors = torch.load(sys.argv[1], weights_only=True)
tensors = {name: tensor.to(getattr(torch, sys.argv[3])) for name, tensor in tensors.items()}
os.mkdir(sys.argv[2])
save_file(tensors, sys.argv[2] + "/model.safetensors", {"format": "pt"})
"""
CONVERT_BACK_IN_PYTHON = """
import os, sys, torch
from safetensors.torch import load_file
os.mkdir(sys.argv[2])
torch.save(load_file(sys.argv[1]), sys.argv[2] + "/pytorch_model.bin")
"""


def checkpoint(bench: Bench) -> Path:
    """1 GiB of F32, in 128 tensors."""
    path = bench.folder / "pytorch_model.bin"
    tensors = {inputs.expert_name(i): inputs.weights(512, 4096).float() for i in range(128)}
    torch.save(tensors, path)
    return path


class Race:
    """Whole commands, each of which may write the folder `output`."""

    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.output = bench.folder / "converted"

    def timed(self, *command: str | Path) -> Contestant:
        def contestant() -> float:
            seconds = seconds_of(lambda: harness.run(*command))
            shutil.rmtree(self.output, ignore_errors=True)
            return seconds

        return contestant

    def mounted(self, source: Path, options: str, work: str) -> Contestant:
        """`work` is a shell command, with the mount in $2 and the output in $3."""
        script = f'"$0" "$1" "$2" -o {options} && {work} && fusermount3 -u "$2"'
        path = self.bench.folder / "mountpoint"
        path.mkdir(exist_ok=True)

        def contestant() -> float:
            program = self.bench.build / "mount.safetensors"
            return self.timed("sh", "-c", script, program, source, path, self.output)()

        return contestant

    def python(self, script: str, *arguments: str | Path) -> Contestant:
        return self.timed(sys.executable, "-c", script, *arguments)

    def report(self, work: str, ours: Contestant, name: str, peer: Contestant, target: int) -> None:
        times = self.bench.race({"ours": ours}, {"peer": peer})
        report(work, times["ours"], name, times["peer"], target)


def peak_during(work: Callable[[], object], measure: Callable[[], int]) -> int:
    with ThreadPoolExecutor(1) as pool:
        running, peak = pool.submit(work), 0
        while not running.done():
            peak = max(peak, measure())
            time.sleep(0.002)
        running.result()
    return peak


def memory_of_copy(race: Race, source: Path, options: str, export: str) -> float:
    def measure() -> float:
        with race.bench.mount(source, options) as mounted:
            copy = race.timed("cp", "-r", mounted.path / ".export" / export, race.output)
            return peak_during(copy, mounted.anonymous_bytes) / MIB

    return race.bench.on_each_build(measure)


def exporting(race: Race, source: Path) -> None:
    """Against a copy from a fresh mount that is there already. Both sides flush."""
    program = race.bench.build / "safetensors-fs"
    for work, options in [("", "ro"), (" as BF16", "dtype=bf16")]:
        command = (program, "export", source, race.output, "-o", options)

        def copy(options: str = options) -> float:
            with race.bench.mount(source, options) as mounted:
                script = 'cp -r "$0/.export/safetensors" "$1" && sync -f "$1"'
                return race.timed("sh", "-c", script, mounted.path, race.output)()

        times = race.bench.race({}, {"ours": race.timed(*command), "cp": copy})
        report(f"`export` it{work}", times["ours"], "`cp` and `sync`", times["cp"], 1)
        report_limit("Its anonymous memory meanwhile", watch(*command)[0] / MIB, 64, "MiB")
        shutil.rmtree(race.output)


def run(bench: Bench) -> None:
    race, source = Race(bench), checkpoint(bench)
    listing = race.mounted(source, "ro", 'cat "$2/.model/tensors.txt"')
    for mode, name in [("read", "`torch.load`"), ("mmap", "`torch.load(mmap=True)`")]:
        peer = race.python(LIST_IN_PYTHON, source, mode)
        race.report("Mount a 1 GiB .bin, list it, unmount", listing, name, peer, 20)

    for work, options, dtype in [("", "ro", "float32"), (" as BF16", "dtype=bf16", "bfloat16")]:
        ours = race.mounted(source, options, 'cp -r "$2/.export/safetensors" "$3"')
        peer = race.python(CONVERT_IN_PYTHON, source, race.output, dtype)
        race.report(f"Convert it to safetensors{work}", ours, "`torch.load`, `save_file`", peer, 2)
        memory = memory_of_copy(race, source, options, "safetensors")
        report_limit("The daemon's anonymous memory meanwhile", memory, 64, "MiB")

    exporting(race, source)

    source = inputs.many_matrices(bench)
    ours = race.mounted(source, "ro", 'cp -r "$2/.export/pytorch" "$3"')
    peer = race.python(CONVERT_BACK_IN_PYTHON, source, race.output)
    race.report("Convert 1 GiB of safetensors to .bin", ours, "`load_file`, `torch.save`", peer, 1)
    memory = memory_of_copy(race, source, "ro", "pytorch")
    report_limit("The daemon's anonymous memory meanwhile", memory, 64, "MiB")
