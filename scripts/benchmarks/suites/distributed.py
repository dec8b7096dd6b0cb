"""Distributed checkpoints, beside their own converters. Give it --folder /dev/shm."""

import contextlib
import io
import pickle
import shutil
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import torch
from torch.distributed.checkpoint import metadata as dcp
from torch.distributed.checkpoint.filesystem import _StorageInfo
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save

from benchmarks import harness, inputs
from benchmarks.harness import GIB, MIB, Bench, report, report_limit, seconds_of, watch

RANKS = 16

# The whole's shape, and the axis on which it is cut.
Plan = Mapping[str, tuple[tuple[int, ...], int]]


def write_dcp(folder: Path, plan: Plan, ranks: int) -> Path:
    """With torch's own classes. Pieces of one shape have the same values, to save time."""
    folder.mkdir()
    properties = dcp.TensorProperties(torch.bfloat16)
    tensors = {
        name: dcp.TensorStorageMetadata(properties, torch.Size(shape), [])
        for name, (shape, _) in plan.items()
    }
    places, zips = {}, {}
    for rank in range(ranks):
        with (folder / (file_name := f"__{rank}_0.distcp")).open("wb") as file:
            for name, (shape, axis) in plan.items():
                start, sizes = [0] * len(shape), list(shape)
                sizes[axis] //= ranks
                start[axis] = rank * sizes[axis]
                chunk = dcp.ChunkStorageMetadata(torch.Size(start), torch.Size(sizes))
                if chunk.sizes not in zips:
                    torch.save(inputs.weights(*sizes), piece := io.BytesIO())
                    zips[chunk.sizes] = piece.getvalue()
                tensors[name].chunks.append(chunk)
                # Each rank sends its own copy of a name, so the pickle repeats it.
                index = dcp.MetadataIndex(name.encode().decode(), start, rank)
                places[index] = _StorageInfo(file_name, file.tell(), len(zips[chunk.sizes]))
                file.write(zips[chunk.sizes])
    planner_data = {name: (name,) for name in plan}
    with (folder / ".metadata").open("wb") as file:
        pickle.dump(dcp.Metadata(dict(tensors), planner_data, places), file)
    return folder


def write_zero_3(folder: Path) -> Path:
    shapes = {inputs.expert_name(number): torch.Size([512, 4096]) for number in range(128)}
    model = {"module": {}, "buffer_names": [], "param_shapes": [shapes], "shared_params": {}}
    flat = [inputs.weights(GIB // 4 // RANKS).float()]
    optimizer = {"zero_stage": 3, "partition_count": RANKS, "fp32_flat_groups": flat}
    (folder / "step").mkdir(parents=True)
    (folder / "latest").write_text("step")
    for rank in range(RANKS):
        flat[0][0] = rank
        prefix = folder / f"step/zero_pp_rank_{rank}_mp_rank_00"
        torch.save(model, f"{prefix}_model_states.pt")
        torch.save({"optimizer_state_dict": optimizer}, f"{prefix}_optim_states.pt")
    return folder


def race_export(
    bench: Bench, work: str, source: Path, peer_name: str, peer: Callable[[Path], object]
) -> None:
    output = bench.folder / "converted"

    def timed(convert: Callable[[], object]) -> float:
        output.mkdir()
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            seconds = seconds_of(convert)
        shutil.rmtree(output)
        return seconds

    def command() -> tuple[str | Path, ...]:
        return (bench.build / "safetensors-fs", "export", source, output)

    ours = partial(timed, lambda: harness.run(*command()))
    times = bench.race({"ours": ours}, {"peer": partial(timed, partial(peer, output))})
    report(work, times["ours"], peer_name, times["peer"], 3)
    report_limit("Its anonymous memory meanwhile", watch(*command())[0] / MIB, 64, "MiB")
    for folder in (output, source):
        shutil.rmtree(folder)


def exporting(bench: Bench) -> None:
    plan = {inputs.expert_name(n): ((1024, inputs.COLUMNS), int(n % 3 == 2)) for n in range(128)}
    source = write_dcp(bench.folder / "dcp", plan, RANKS)
    work = "`export` of 1 GiB of DCP on 16 ranks, a third cut by columns"
    race_export(
        bench, work, source, "`dcp_to_torch`", lambda to: dcp_to_torch_save(source, to / "m")
    )

    with contextlib.redirect_stdout(io.StringIO()):  # It announces itself.
        from deepspeed.utils import zero_to_fp32  # noqa: PLC0415
    convert = zero_to_fp32.convert_zero_checkpoint_to_fp32_state_dict
    zero = write_zero_3(bench.folder / "zero")
    peer = partial(convert, zero, safe_serialization=True)
    race_export(bench, "The same from ZeRO 3", zero, "`zero_to_fp32`", peer)


def reading(bench: Bench) -> None:
    def cat(source: Path) -> float:
        with bench.mount(source) as mounted:
            return seconds_of(partial(harness.run, "cat", mounted.path / "w"))

    shape = (inputs.ROWS, inputs.COLUMNS)
    for axis, (cut, target) in enumerate({"rows": 0.9, "columns": 0.6}.items()):
        source = write_dcp(bench.folder / cut, {"w": (shape, axis)}, RANKS)
        stored = partial(cat, inputs.one_matrix(bench))
        times = bench.race({"ours": partial(cat, source)}, {"stored": stored})
        work = f"`cat` of a tensor joined from 16 pieces by {cut}"
        report(work, times["ours"], "a stored tensor", times["stored"], target, GIB)
        shutil.rmtree(source)


def mounting(bench: Bench) -> None:
    plan = {inputs.expert_name(number): ((1024, 8), 0) for number in range(1000)}
    row = f"{inputs.expert_name(500)}[700]"
    with tempfile.TemporaryDirectory(dir=bench.folder) as folder:
        source = write_dcp(Path(folder, "dcp"), plan, 1024)

        def ours() -> float:
            with contextlib.ExitStack() as stack:
                return seconds_of(
                    lambda: (stack.enter_context(bench.mount(source)).path / row).read_bytes()
                )

        def peer() -> float:
            loaded = []  # Freeing it is not timed.
            with (source / ".metadata").open("rb") as file:
                return seconds_of(lambda: loaded.append(pickle.load(file)))

        times = bench.race({"ours": ours}, {"peer": peer})
        size = (source / ".metadata").stat().st_size / 1e6
        work = (
            f"Mount a million pieces in 1,024 files ({size:.0f} MB of `.metadata`), and read a row"
        )
        report(work, times["ours"], "`pickle.load` of `.metadata`", times["peer"], 3)
        peak = watch(bench.build / "safetensors-fs", "cat", source, row)[0]
        report_limit("The peak of its anonymous memory", peak / MIB, 1024, "MiB")


def run(bench: Bench) -> None:
    exporting(bench)
    reading(bench)
    mounting(bench)
