"""Where an array's memory is, and what it holds: for torch, and for __cuda_array_interface__."""

import functools
import math
import sys
from typing import Any, NamedTuple

TORCH_DTYPES = {
    **{"BOOL": "bool", "U8": "uint8", "U16": "uint16", "U32": "uint32", "U64": "uint64"},
    **{"I8": "int8", "I16": "int16", "I32": "int32", "I64": "int64"},
    **{"F16": "float16", "BF16": "bfloat16", "F32": "float32", "F64": "float64"},
    **{"F8_E5M2": "float8_e5m2", "F8_E4M3": "float8_e4m3fn", "F8_E8M0": "float8_e8m0fnu"},
    **{"F8_E5M2FNUZ": "float8_e5m2fnuz", "F8_E4M3FNUZ": "float8_e4m3fnuz"},
    **{"F4": "float4_e2m1fn_x2", "C64": "complex64", "C128": "complex128"},
}
_CODES_OF_TORCH = {f"torch.{name}": code for code, name in TORCH_DTYPES.items()}


class Memory(NamedTuple):
    address: int
    size: int
    dtype: str | None  # None takes any.


def memory_of(array: Any) -> Memory:
    """Raises TypeError or ValueError if writing a file's bytes there would not give its values."""
    torch = sys.modules.get("torch")
    # Torch's own interface refuses parameters, and has no words for bfloat16 or float8.
    if torch is not None and isinstance(array, torch.Tensor):
        return _memory_of_tensor(array)
    if interface := getattr(array, "__cuda_array_interface__", None):
        return _memory_of_interface(interface)
    raise TypeError(f"{type(array).__name__} is not a tensor, and has no __cuda_array_interface__")


def _memory_of_tensor(tensor: Any) -> Memory:
    if str(tensor.layout) != "torch.strided" or not tensor.is_contiguous():
        raise ValueError("the tensor is not contiguous")
    if tensor.is_conj() or tensor.is_neg():
        raise ValueError("the tensor is a conjugated or negated view")
    if (code := _CODES_OF_TORCH.get(str(tensor.dtype))) is None:
        raise ValueError(f"no file has the dtype {tensor.dtype}")
    return Memory(tensor.data_ptr(), tensor.numel() * tensor.element_size(), code)


def _memory_of_interface(interface: dict[str, Any]) -> Memory:
    address, is_read_only = interface["data"]
    shape, strides = interface["shape"], interface.get("strides")
    code, width = _parse_typestr(interface["typestr"])
    if is_read_only or interface.get("mask") is not None:
        raise ValueError("the array is read-only or masked")
    if strides is not None and not _is_contiguous(shape, strides, width):
        raise ValueError("the array is not contiguous")
    return Memory(address, math.prod(shape) * width, code)


@functools.cache
def _parse_typestr(typestr: str) -> tuple[str | None, int]:
    order, kind, width = typestr[0], typestr[1], int(typestr[2:])
    if kind not in "uifcbV" or (order == ">" and width > 1):
        raise ValueError(f"no file has the dtype {typestr}")
    if (kind, width) == ("f", 1):
        return "F8_E5M2", width  # As ml_dtypes shows it.
    # Libraries show the other dtypes that NumPy lacks as raw bytes, of kind V.
    return {"V": None, "b": "BOOL"}.get(kind, f"{kind.upper()}{8 * width}"), width


def _is_contiguous(shape: tuple[int, ...], strides: tuple[int, ...], width: int) -> bool:
    return 0 in shape or all(
        length == 1 or stride == width * math.prod(shape[axis + 1 :])
        for axis, (length, stride) in enumerate(zip(shape, strides, strict=True))
    )
