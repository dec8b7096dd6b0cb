"""Writes GGUF files, sound or not, with the standard library alone."""

import math
import random
import struct
from dataclasses import dataclass

from support import naive

# The number of each type, and the elements and bytes of its block.
TYPES = {
    **{"F32": (0, 1, 4), "F16": (1, 1, 2), "BF16": (30, 1, 2), "F64": (28, 1, 8)},
    **{"I8": (24, 1, 1), "I16": (25, 1, 2), "I32": (26, 1, 4), "I64": (27, 1, 8)},
    **{"Q4_0": (2, 32, 18), "Q8_0": (8, 32, 34), "Q8_1": (9, 32, 36), "Q2_0": (42, 64, 18)},
    **{"Q4_K": (12, 256, 144), "Q6_K": (14, 256, 210), "Q8_K": (15, 256, 292)},
    **{"IQ2_XS": (17, 256, 74), "MXFP4": (39, 32, 17), "NVFP4": (40, 64, 36)},
}
# In the order of their numbers: struct's codes, with "s" for a string and "a" for an array.
VALUE_TYPES = "BbHhIif?saQqd"


@dataclass
class Stored:
    dtype: str | int
    shape: list
    data: bytes
    offset: int | None = None  # By default, just after the tensor before it.


def random_blocks(dtype, shape, seed=0):
    _, elements, size = TYPES[dtype]
    data = random.Random(f"{dtype}{seed}").randbytes(math.prod(shape) // elements * size)
    return Stored(dtype, list(shape), data)


def with_values(dtype, shape, seed=0):
    """A random tensor of Q8_0 or Q4_0, and the array of its values."""
    rng, data, values = random.Random(seed), bytearray(), []
    for _ in range(math.prod(shape) // 32):
        scale = naive.rounded(rng.uniform(-2, 2), "F16")
        if dtype == "Q8_0":
            codes = [rng.randint(-128, 127) for _ in range(32)]
            data += struct.pack("<e32b", scale, *codes)
        else:
            codes = [rng.randint(-8, 7) for _ in range(32)]
            pairs = (low + 8 + 16 * (high + 8) for low, high in zip(codes, codes[16:]))
            data += struct.pack("<e16B", scale, *pairs)
        values += [scale * code for code in codes]
    return Stored(dtype, list(shape), bytes(data)), naive.Array("F32", list(shape), values)


def encode(kind, value, order="<"):
    """An array's value is a pair: the kind of its items, and the items."""
    if kind == "s":
        text = value if isinstance(value, bytes) else value.encode()
        return struct.pack(f"{order}Q", len(text)) + text
    if kind == "a":
        item_kind, items = value
        start = struct.pack(f"{order}IQ", VALUE_TYPES.index(item_kind), len(items))
        return start + b"".join(encode(item_kind, item, order) for item in items)
    return struct.pack(order + kind, value)


def as_gguf(tensors, keys=(), version=3, order="<", alignment=32, pad_end=True):
    """`keys` has triples of name, kind and value. `tensors` is a dictionary, or a list of pairs."""
    tensors = list(tensors.items() if isinstance(tensors, dict) else tensors)
    header = b"GGUF" + struct.pack(f"{order}IQQ", version, len(tensors), len(keys))
    for name, kind, value in keys:
        header += encode("s", name, order) + encode("I", VALUE_TYPES.index(kind), order)
        header += encode(kind, value, order)
    data = bytearray()
    for name, tensor in tensors:
        offset = len(data) + -len(data) % alignment if tensor.offset is None else tensor.offset
        number, rank = TYPES.get(tensor.dtype, [tensor.dtype])[0], len(tensor.shape)
        header += encode("s", name, order)
        header += struct.pack(f"{order}I{rank}QIQ", rank, *tensor.shape[::-1], number, offset)
        data += bytes(max(0, offset - len(data)))
        data[offset : offset + len(tensor.data)] = tensor.data
    return header + bytes(-len(header) % alignment) + data + bytes(-len(data) % alignment * pad_end)


def write_gguf(path, tensors, keys=(), **more):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(as_gguf(tensors, keys, **more))
    return path


def split_keys(number, count, tensors):
    return [
        ("split.no", "H", number),
        ("split.count", "H", count),
        ("split.tensors.count", "i", tensors),
    ]


def write_parts(stem, parts):
    """Writes a list of dictionaries of tensors under the names that llama.cpp uses."""
    return [
        write_gguf(
            stem.with_name(f"{stem.name}-{number + 1:05}-of-{len(parts):05}.gguf"),
            tensors,
            split_keys(number, len(parts), sum(map(len, parts))),
        )
        for number, tensors in enumerate(parts)
    ]
