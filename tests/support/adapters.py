"""Small bases and adapters. Their values are small whole numbers, so every sum is exact."""

import json
import math
import random
import struct

from support.models import tensor_of, write_model

PEFT = "base_model.model."


def matrix(rows, columns, seed=0):
    rng = random.Random(f"{rows} {columns} {seed}")
    return [[rng.randint(-4, 4) for _ in range(columns)] for _ in range(rows)]


def transposed(rows):
    return [list(column) for column in zip(*rows, strict=True)]


def plus(weight, up, down, scale):
    """weight + scale * up @ down"""
    columns = transposed(down)
    return [
        [
            value + scale * sum(a * b for a, b in zip(factors, column, strict=True))
            for value, column in zip(row, columns, strict=True)
        ]
        for row, factors in zip(weight, up, strict=True)
    ]


def flat(values):
    return [x for each in values for x in flat(each)] if isinstance(values, list) else [values]


def shape_of(values):
    return [len(values), *shape_of(values[0])] if isinstance(values, list) else []


def write_values(path, arrays, dtype="F32", metadata=None):
    """Each array is nested lists, a number, or a Tensor already."""
    tensors = {
        name: each if hasattr(each, "dtype") else tensor_of(dtype, shape_of(each), flat(each))
        for name, each in arrays.items()
    }
    return write_model(path, tensors, metadata)


def write_base(folder, arrays, dtype="F32", **config):
    write_values(folder / "model.safetensors", arrays, dtype)
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def write_peft(folder, arrays, **config):
    """The scale of a pair of rank 2 is 2, unless the config says otherwise."""
    write_values(folder / "adapter_model.safetensors", {PEFT + k: v for k, v in arrays.items()})
    config = {"peft_type": "LORA", "r": 2, "lora_alpha": 4, "task_type": "CAUSAL_LM"} | config
    (folder / "adapter_config.json").write_text(json.dumps(config))
    return folder


def pair(module, up, down):
    return {f"{module}.lora_A.weight": down, f"{module}.lora_B.weight": up}


def floats_in(mounted, name):
    data = mounted.read(name + ".f32")
    return list(struct.unpack(f"<{len(data) // 4}f", data))


def rescaled(rows, magnitudes):
    return [
        [value * magnitude / math.hypot(*row) for value in row]
        for row, magnitude in zip(rows, magnitudes, strict=True)
    ]
