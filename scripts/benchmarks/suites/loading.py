"""Loaders on a mount's export, and mending one value. Every peer runs in this Python."""

import os
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save

from benchmarks import harness, inputs, peers
from benchmarks.harness import GIB, MIB, Bench, print_row, report, report_limit, seconds_of
from benchmarks.reading import on_fresh_mount
from benchmarks.suites import distributed, quantised, sums

EXPORT = ".export/safetensors"


def load_and_copy(folder: Path) -> None:
    for tensor in load_file(folder / "model.safetensors").values():
        tensor.clone()


def first_logits(folder: Path) -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16)
    with torch.no_grad():
        model(torch.zeros(1, 1, dtype=torch.long))


def through_bindfs(bench: Bench, folder: Path) -> float:
    command = ["bindfs", "-f", "--no-allow-other", "-o", peers.CACHING]
    with peers.mount_peer(bench, [*command, folder]) as path:
        return seconds_of(partial(load_and_copy, path))


def race_to_logits(
    bench: Bench, source: Path, options: str, convert: Callable[[Path], None]
) -> list[float]:
    output = bench.folder / "converted"

    def ours() -> None:
        with bench.mount(source, options) as mounted:
            first_logits(mounted.path / EXPORT)

    def theirs() -> float:
        shutil.rmtree(output, ignore_errors=True)
        output.mkdir()
        return seconds_of(partial(convert, output)) + seconds_of(partial(first_logits, output))

    return list(bench.race({"ours": partial(seconds_of, ours)}, {"peer": theirs}).values())


def loading(bench: Bench) -> None:
    base = sums.write_llama(bench.folder / "llama")
    adapter = sums.write_adapter(bench.folder / "adapter", base / "model.safetensors", 16)
    tensors = load_file(base / "model.safetensors")
    plan = {name: (tuple(tensor.shape), 0) for name, tensor in tensors.items()}
    step = distributed.write_dcp(bench.folder / "step", plan, distributed.RANKS)
    fp8 = quantised.write(bench.folder / "quantised", quantised.block_fp8, 16)
    models = {"dequantised": (fp8, "dequantize"), "joined": (step, "ro")}
    models["merged"] = base, f"lora={adapter}"
    ours = {
        kind: on_fresh_mount(bench, source, lambda m: load_and_copy(m / EXPORT), options)
        for kind, (source, options) in models.items()
    }
    times = bench.race(ours, {"bindfs": partial(through_bindfs, bench, base)})
    for kind in models:
        work = f"`load_file` and a copy, from the export of a {kind} model"
        report(work, times[kind], "a plain file through bindfs", times["bindfs"], 0.9, GIB)

    def convert(output: Path) -> None:
        dcp_to_torch_save(step, output / "pytorch_model.bin")
        shutil.copy(base / "config.json", output)

    mine, peer = race_to_logits(bench, step, f"like={base}", convert)
    report("From DCP to the first logits", mine, "`dcp_to_torch`, and loading", peer, 2)
    merge = partial(sums.merge_with_peft, base, adapter)
    mine, peer = race_to_logits(bench, base, f"lora={adapter}", merge)
    report("From an adapter to the first logits", mine, "PEFT's merge, and loading", peer, 2)


def mending(bench: Bench, disk: Path) -> None:
    program, source, output = bench.build / "safetensors-fs", disk / "model", disk / "mended"
    harness.run(program, "export", inputs.many_matrices(bench), source, "-o", "shard=64MiB")
    options = f"set={inputs.expert_name(70)}[7,11]=0,shard=source"
    room = []

    def timed(*commands: list[str | Path]) -> float:
        shutil.rmtree(output, ignore_errors=True)
        harness.run("sync", "-f", disk)
        return sum(seconds_of(partial(harness.run, *command)) for command in commands)

    def ours() -> float:
        seconds = timed([program, "export", source, output, "-o", options])
        room.append(shutil.disk_usage(disk).used - used)
        return seconds

    used = shutil.disk_usage(disk).used
    copy = partial(timed, ["cp", "-r", "--reflink=never", source, output], ["sync", "-f", disk])
    times = bench.race({"ours": ours}, {"peer": copy})
    work = "`set=` of one value in 16 shards, with `shard=source`, on XFS"
    report(work, times["ours"], "`cp --reflink=never` and `sync`", times["peer"], 6)
    report_limit("The room that it takes, where a shard has 64 MiB", room[0] / MIB, 65, "MiB")


def run(bench: Bench) -> None:
    transformers.utils.logging.disable_progress_bar()
    loading(bench)
    if os.geteuid() != 0:
        return print_row("`shard=source` on XFS", "not run", "it needs root", "", "", None)
    with tempfile.TemporaryDirectory(dir=bench.folder) as folder:
        image, disk = Path(folder, "image"), Path(folder, "disk")
        disk.mkdir()
        harness.run("truncate", "-s", "4G", image)
        harness.run("mkfs.xfs", "-q", "-m", "reflink=1", image)
        harness.run("mount", "-o", "loop", image, disk)
        try:
            return mending(bench, disk)
        finally:
            harness.run("umount", disk)
