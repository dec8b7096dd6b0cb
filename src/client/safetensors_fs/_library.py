"""safetensors_fs.h, for ctypes."""

import ctypes
import functools
import struct
from ctypes import (
    POINTER,
    c_char,
    c_char_p,
    c_int,
    c_int32,
    c_size_t,
    c_uint8,
    c_uint32,
    c_uint64,
    c_void_p,
)
from pathlib import Path

from safetensors_fs._arrays import Memory

ROUTES = ("auto", "direct", "staged", "local")
ACTIONS = ("status", "start", "release")


class Head(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32),
        ("error", c_int32),
        ("cuda_error", c_int32),
        ("item", c_int32),
        ("done", c_uint64),
        ("message", c_char * 488),
    )


class Info(ctypes.Structure):
    _fields_ = (
        ("head", Head),
        ("size", c_uint64),
        ("rank", c_uint32),
        ("element_bits", c_uint32),
        ("dtype", c_char * 12),
        ("reserved", c_uint32 * 9),
        ("shape", c_uint64 * 64),
    )


class Device(ctypes.Structure):
    _fields_ = (
        ("head", Head),
        ("gpu", c_uint8 * 16),
        ("action", c_uint32),
        ("is_running", c_uint32),
        ("driver_version", c_uint32),
        ("requests", c_uint32),
        ("pinned_bytes", c_uint64),
        ("reserved", c_uint32 * 6),
        ("name", c_char * 128),
    )


class Target(ctypes.Structure):
    _fields_ = (("path", c_char_p), ("address", c_uint64), ("size", c_uint64), ("dtype", c_char_p))


class Report(ctypes.Structure):
    _fields_ = (
        ("direct_bytes", c_uint64),
        ("staged_bytes", c_uint64),
        ("local_bytes", c_uint64),
        ("head", Head),
    )


def targets(paths: list[bytes], memories: list[Memory]) -> ctypes.Array[Target]:
    """The structs, followed by their strings. Filling each through ctypes would take longer than
    copying a small tensor does."""
    dtypes = [(memory.dtype or "").encode() for memory in memories]
    strings = b"".join(b"%b\0%b\0" % pair for pair in zip(paths, dtypes))
    table_size = len(paths) * ctypes.sizeof(Target)
    table = (Target * len(paths)).from_buffer(bytearray(table_size) + strings)
    text, words = ctypes.addressof(table) + table_size, []
    for path, dtype, (address, size, _) in zip(paths, dtypes, memories):
        words += [text, address, size, text + len(path) + 1]
        text += len(path) + len(dtype) + 2
    struct.pack_into(f"{len(words)}Q", table, 0, *words)
    return table


@functools.cache
def library() -> ctypes.CDLL:
    """The wheel's own copy, or else the system's."""
    own = Path(__file__).with_name("libsafetensors_fs.so")
    loaded = ctypes.CDLL(str(own) if own.exists() else "libsafetensors_fs.so.1")
    loaded.stfs_copy.argtypes = (
        *(c_char_p, POINTER(Target), c_size_t),
        *(c_int, POINTER(c_int), POINTER(Report)),
    )
    loaded.stfs_describe.argtypes = (c_char_p, POINTER(Info))
    loaded.stfs_worker.argtypes = (c_char_p, c_int, c_uint32, POINTER(Device))
    loaded.stfs_model_open.argtypes = (
        *(c_char_p, c_char_p, POINTER(c_int)),
        *(POINTER(c_void_p), POINTER(Head)),
    )
    loaded.stfs_model_close.argtypes = loaded.stfs_model_is_mounted.argtypes = (c_void_p,)
    loaded.stfs_model_close.restype = None
    loaded.stfs_model_describe.argtypes = (c_void_p, c_char_p, POINTER(Info))
    loaded.stfs_model_copy.argtypes = (c_void_p, *loaded.stfs_copy.argtypes[1:])
    loaded.stfs_model_read.argtypes = (
        *(c_void_p, c_char_p, c_void_p),
        *(POINTER(c_uint64), POINTER(Head)),
    )
    return loaded
