"""Compares a mount with torch's tensors. Only the interop tests have torch."""

import json
import math

import torch

CODES = {
    **{torch.bool: "BOOL", torch.uint8: "U8", torch.uint16: "U16", torch.uint32: "U32"},
    **{torch.uint64: "U64", torch.int8: "I8", torch.int16: "I16", torch.int32: "I32"},
    **{torch.int64: "I64", torch.float16: "F16", torch.bfloat16: "BF16", torch.float32: "F32"},
    **{torch.float64: "F64", torch.complex64: "C64", torch.complex128: "C128"},
    **{torch.float8_e4m3fn: "F8_E4M3", torch.float8_e4m3fnuz: "F8_E4M3FNUZ"},
    **{torch.float8_e5m2: "F8_E5M2", torch.float8_e5m2fnuz: "F8_E5M2FNUZ"},
    **{torch.float8_e8m0fnu: "F8_E8M0", torch.float4_e2m1fn_x2: "F4"},
}


def random_tensor(dtype, shape):
    limit = 2 if dtype == torch.bool else 256
    size, generator = math.prod(shape) * dtype.itemsize, torch.Generator().manual_seed(1)
    data = torch.randint(limit, [size], dtype=torch.uint8, generator=generator)
    return data.view(dtype).reshape(shape) if size else torch.empty(shape, dtype=dtype)


def described(tensor):
    """Its dtype, shape and bytes, as a mount should give them."""
    code, shape = CODES[tensor.dtype], list(tensor.shape)
    if code == "F4":
        tensor, shape[-1] = tensor.view(torch.uint8), shape[-1] * 2
    dense = torch.empty(tensor.numel(), dtype=tensor.dtype)
    dense.view(tensor.shape).copy_(tensor.detach())
    return code, shape, dense.view(torch.uint8).numpy().tobytes() if tensor.numel() else b""


def assert_shows(m, tensors):
    assert sorted(m.names()) == sorted(tensors)
    for name, tensor in tensors.items():
        shown = m.attribute(name, "dtype"), json.loads(m.attribute(name, "shape")), m.read(name)
        assert shown == described(tensor), name
