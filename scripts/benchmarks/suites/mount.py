"""Mounting, and listing."""

import json
import sys
import time
from functools import partial
from pathlib import Path

from safetensors import safe_open

from benchmarks import harness, inputs, peers
from benchmarks.harness import Bench, report, report_limit, seconds_of
from benchmarks.reading import on_fresh_mount

ONE_ROW_IN_PYTHON = """
import sys, torch
from safetensors import safe_open
row = safe_open(sys.argv[1], "pt").get_slice("w")[42]
sys.stdout.buffer.write(row.view(torch.uint8).numpy().tobytes())
"""


def seconds_to_mount(bench: Bench, source: Path, options: str = "ro") -> float:
    """The whole command, from starting the program until the mount answers."""
    path = bench.folder / "mountpoint"
    path.mkdir(exist_ok=True)
    program = bench.build / "mount.safetensors"
    seconds = seconds_of(lambda: harness.run(program, source, path, "-o", options))
    harness.run("fusermount3", "-u", path)
    return seconds


def seconds_to_open(source: Path) -> float:
    """In this process: Python's start, its imports and its clearing up are not counted."""
    kept: list[object] = []

    def open_all() -> None:
        files = [source]
        if source.is_dir():
            index = json.loads((source / "model.safetensors.index.json").read_bytes())
            files = [source / name for name in set(index["weight_map"].values())]
            kept.append(index)
        for file in files:
            opened = safe_open(file, "numpy")
            kept.append((opened, opened.keys()))

    return seconds_of(open_all)


def mounting(bench: Bench, work: str, source: Path, target: float | None) -> None:
    times = bench.race(
        {"ours": lambda: seconds_to_mount(bench, source)}, {"peer": lambda: seconds_to_open(source)}
    )
    report(work, times["ours"], "`safe_open` and `keys()`", times["peer"], target)


def bytes_a_tensor(bench: Bench, source: Path, count: int) -> float:
    with bench.mount(source) as mounted:
        # The daemon gives back what parsing used once it has reported that it is ready.
        time.sleep(0.5)
        return mounted.anonymous_bytes() / count


def largest_models(bench: Bench) -> None:
    """The smaller one shows how time and memory grow."""
    for count, shards, target in ((50_000, 35, None), (500_000, 350, 3)):
        source = inputs.sharded_experts(bench, count, shards)
        mounting(bench, f"Mounting {count:,} tensors in {shards} shards", source, target)
        memory = bench.on_each_build(partial(bytes_a_tensor, bench, source, count))
        report_limit("Its memory, a tensor", memory, 250, "bytes")


def listing(bench: Bench, source: Path) -> None:
    def list_long(folder: Path) -> None:
        harness.run("ls", "-l", folder)

    on_disk = peers.unpack(bench, source)
    times = bench.race(
        {"ours": on_fresh_mount(bench, source, list_long)},
        {
            "disk": lambda: seconds_of(lambda: list_long(on_disk)),
        },
    )
    report("First `ls -l` of 100,000 tensors", times["ours"], "on disk", times["disk"], 1 / 1.3)


def one_row(bench: Bench) -> None:
    source, path = inputs.one_matrix(bench), bench.folder / "mountpoint"
    path.mkdir(exist_ok=True)
    script = '"$0" "$1" "$2" && cat "$2/w[42]" && fusermount3 -u "$2"'
    python = (sys.executable, "-c", ONE_ROW_IN_PYTHON, source)

    def ours() -> tuple[str | Path, ...]:
        return "sh", "-c", script, bench.build / "mount.safetensors", source, path

    times = bench.race(
        {"ours": lambda: seconds_of(lambda: harness.run(*ours()))},
        {
            "peer": lambda: seconds_of(lambda: harness.run(*python)),
        },
    )
    report("Mount, read one row, unmount", times["ours"], "Python and torch", times["peer"], 50)


def run(bench: Bench) -> None:
    source = inputs.experts(bench, 100_000)
    mounting(bench, "Mounting 100,000 tensors", source, 2)
    largest_models(bench)
    listing(bench, source)
    one_row(bench)
