"""Writes the models that tests mount, with the standard library alone."""

import json
import math
import random
import struct
from dataclasses import dataclass

BITS = {
    **{"F4": 4, "F6_E2M3": 6, "F6_E3M2": 6},
    **dict.fromkeys(["BOOL", "U8", "I8", "F8_E5M2", "F8_E4M3", "F8_E8M0"], 8),
    **dict.fromkeys(["F8_E4M3FNUZ", "F8_E5M2FNUZ"], 8),
    **dict.fromkeys(["I16", "U16", "F16", "BF16"], 16),
    **dict.fromkeys(["I32", "U32", "F32"], 32),
    **dict.fromkeys(["I64", "U64", "F64", "C64"], 64),
}
STRUCT_CODES = {
    **{"BOOL": "?", "U8": "B", "I8": "b", "U16": "H", "I16": "h", "U32": "I", "I32": "i"},
    **{"U64": "Q", "I64": "q", "F16": "e", "F32": "f", "F64": "d"},
}


@dataclass
class Tensor:
    dtype: str
    shape: list
    data: bytes | None = None  # None leaves a hole in the file.

    @property
    def size(self):
        return math.prod(self.shape) * BITS[self.dtype] // 8


def random_tensor(dtype, shape, seed=0):
    tensor = Tensor(dtype, list(shape))
    tensor.data = random.Random(f"{dtype}{shape}{seed}").randbytes(tensor.size)
    return tensor


def pack(dtype, values):
    values = list(values)
    if dtype == "BF16":
        return b"".join(struct.pack("<f", value)[2:] for value in values)
    return struct.pack(f"<{len(values)}{STRUCT_CODES[dtype]}", *values)


def tensor_of(dtype, shape, values):
    return Tensor(dtype, list(shape), pack(dtype, values))


def counting(dtype, shape):
    return tensor_of(dtype, shape, range(math.prod(shape)))


def with_header(header, data=b""):
    """The bytes of a file with any header: a dictionary, or the text itself."""
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def write_model(path, tensors, metadata=None):
    header = {"__metadata__": metadata} if metadata else {}
    end = 0
    for name, tensor in tensors.items():
        offsets = [end, end := end + tensor.size]
        header[name] = {"dtype": tensor.dtype, "shape": tensor.shape, "data_offsets": offsets}
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(with_header(header))
        for tensor in tensors.values():
            if tensor.data is None:
                file.seek(tensor.size, 1)
            else:
                file.write(tensor.data)
        file.truncate()
    return path


def write_shards(folder, shards, index=True):
    """Writes a list of dictionaries of tensors under the names that transformers uses."""
    weight_map = {}
    for number, tensors in enumerate(shards, 1):
        name = f"model-{number:05}-of-{len(shards):05}.safetensors"
        write_model(folder / name, tensors)
        weight_map.update(dict.fromkeys(tensors, name))
    if index:
        text = json.dumps({"metadata": {}, "weight_map": weight_map})
        (folder / "model.safetensors.index.json").write_text(text)
    return folder
