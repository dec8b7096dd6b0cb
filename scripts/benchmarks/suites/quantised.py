"""Quantised weights that give 1 GiB of BF16, in 16 matrices or in one."""

import json
import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from benchmarks import harness, inputs
from benchmarks.harness import Bench, report, seconds_of
from benchmarks.suites.mount import seconds_to_mount

# The tensors of a layer by the rest of their names, and the quantisation's config.
Layer = tuple[dict[str, torch.Tensor], dict[str, object]]
COLUMNS = inputs.COLUMNS

# Prints the seconds that it took, without those of starting Python and importing torch.
CONVERT_IN_PYTHON = """
import os, sys, time
from compressed_tensors.entrypoints import convert
source, output, scheme = sys.argv[1:]
start = time.perf_counter()
converter = (
    convert.FP8BlockDequantizer(targets=["re:.*"])
    if scheme == "block FP8"
    else convert.CompressedTensorsDequantizer(source)
)
convert.convert_checkpoint(source, output, converter, len(os.sched_getaffinity(0)))
print(time.perf_counter() - start)
"""


def codes(dtype: torch.dtype, *shape: int, below: int = 256) -> torch.Tensor:
    wide = (*shape[:-1], shape[-1] * dtype.itemsize)
    return torch.randint(below, wide, dtype=torch.uint8).view(dtype)


def scales(dtype: torch.dtype, *shape: int) -> torch.Tensor:
    return torch.empty(shape).uniform_(0.001, 0.01).to(dtype)


def block_fp8(rows: int) -> Layer:
    weight = inputs.weights(rows, COLUMNS).mul_(1000).to(torch.float8_e4m3fn)
    tensors = {
        "weight": weight,
        "weight_scale_inv": scales(torch.float32, rows // 128, COLUMNS // 128),
    }
    return tensors, {"quant_method": "fp8", "weight_block_size": [128, 128]}


def compressed(form: str, kind: str, size: int) -> dict[str, object]:
    weights = {"num_bits": 4, "type": kind, "strategy": "group", "group_size": size}
    group = {"targets": ["Linear"], "weights": weights, "format": form}
    return {
        "quant_method": "compressed-tensors",
        "format": form,
        "config_groups": {"group_0": group},
        "quantization_status": "compressed",
    }


def mxfp4(rows: int) -> Layer:
    tensors = {
        "weight_packed": codes(torch.uint8, rows, COLUMNS // 2),
        "weight_scale": codes(torch.uint8, rows, COLUMNS // 32, below=8) + 118,
    }
    return tensors, compressed("mxfp4-pack-quantized", "float", 32)


def transposed_mxfp4(rows: int) -> Layer:
    shape = (rows // 8192, 8192, COLUMNS // 32)
    tensors = {
        "up_proj_blocks": codes(torch.uint8, *shape, 16),
        "up_proj_scales": codes(torch.uint8, *shape, below=8) + 118,
    }
    return tensors, {"quant_method": "mxfp4"}


def packed_int4(rows: int) -> Layer:
    tensors = {
        "weight_packed": codes(torch.int32, rows, COLUMNS // 8),
        "weight_scale": scales(torch.bfloat16, rows, COLUMNS // 32),
        "weight_shape": torch.tensor([rows, COLUMNS]),
    }
    return tensors, compressed("pack-quantized", "int", 32)


def gptq(rows: int) -> Layer:
    tensors = {
        "qweight": codes(torch.int32, COLUMNS // 8, rows),
        "qzeros": codes(torch.int32, COLUMNS // 128, rows // 8),
        "scales": scales(torch.float16, COLUMNS // 128, rows),
        "g_idx": torch.randperm(COLUMNS, dtype=torch.int32) // 128,
    }
    return tensors, {"quant_method": "gptq", "bits": 4, "group_size": 128, "desc_act": True}


def nf4(rows: int) -> Layer:
    count = rows * COLUMNS
    state = {"shape": [rows, COLUMNS], "blocksize": 64, "nested_blocksize": 256, "nested_offset": 1}
    tensors = {
        "weight": codes(torch.uint8, count // 2, 1),
        "weight.absmax": codes(torch.uint8, count // 64),
        "weight.quant_map": torch.linspace(-1, 1, 16),
        "weight.nested_absmax": scales(torch.float32, count // 64 // 256),
        "weight.nested_quant_map": torch.linspace(-1, 1, 256),
        "weight.quant_state.bitsandbytes__nf4": torch.tensor(
            list(json.dumps(state).encode()), dtype=torch.uint8
        ),
    }
    return tensors, {"quant_method": "bitsandbytes"}


SCHEMES: dict[str, tuple[Callable[[int], Layer], float]] = {
    "block FP8": (block_fp8, 0.7),
    "MXFP4": (mxfp4, 0.7),
    "packed int4": (packed_int4, 0.7),
    "NF4": (nf4, 0.7),
    "GPTQ": (gptq, 0.4),
    "transposed MXFP4": (transposed_mxfp4, 0.4),
}


def write(folder: Path, make: Callable[[int], Layer], layers: int) -> Path:
    """A shard for each layer, since the peer shares its work out by files."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    weight_map: dict[str, str] = {}
    for number in range(layers):
        tensors, config = make(inputs.ROWS // layers)
        named = {f"layers.{number}.{leaf}": tensor for leaf, tensor in tensors.items()}
        shard = f"model-{number + 1:05}-of-{layers:05}.safetensors"
        inputs.save(named, folder / shard)
        weight_map.update(dict.fromkeys(named, shard))
    (folder / "model.safetensors.index.json").write_text(
        json.dumps({"metadata": {}, "weight_map": weight_map})
    )
    (folder / "config.json").write_text(json.dumps({"quantization_config": config}))
    return folder


def exporting(bench: Bench, scheme: str) -> None:
    source, output = write(bench.folder / "quantised", SCHEMES[scheme][0], 16), bench.folder / "out"

    def ours() -> float:
        shutil.rmtree(output, ignore_errors=True)
        program = bench.build / "safetensors-fs"
        return seconds_of(
            lambda: harness.run(program, "export", source, output, "-o", "dequantize")
        )

    def peer() -> float:
        shutil.rmtree(output, ignore_errors=True)
        return float(
            harness.last_line_of(sys.executable, "-c", CONVERT_IN_PYTHON, source, output, scheme)
        )

    times = bench.race({"ours": ours}, {"peer": peer})
    report(f"`export` of {scheme}", times["ours"], "`convert_checkpoint`", times["peer"], 5)
    shutil.rmtree(output)


def mounting(bench: Bench) -> None:
    source = bench.folder / "fp8-experts.safetensors"
    weight, scale = codes(torch.float8_e4m3fn, 4, 16), scales(torch.float32, 1, 1)
    tensors: dict[str, torch.Tensor] = {}
    for name in map(inputs.expert_name, range(45_000)):
        tensors |= {name: weight.clone(), f"{name}_scale_inv": scale.clone()}
    inputs.save(tensors, source)
    times = bench.race(
        {},
        {
            options: partial(seconds_to_mount, bench, source, options)
            for options in ("dequantize", "ro")
        },
    )
    report(
        "Mounting 90,000 block-FP8 tensors with `dequantize`",
        times["dequantize"],
        "without",
        times["ro"],
        0.5,
    )


def run(bench: Bench) -> None:
    # The peer knows no other of these.
    for scheme in ("block FP8", "MXFP4", "packed int4"):
        exporting(bench, scheme)
    mounting(bench)
