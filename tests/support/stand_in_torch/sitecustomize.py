"""With this folder on PYTHONPATH, torch's device "cuda" is the stand-in's managed memory.

Torch cannot allocate on the stand-in, but its CPU tensors can lie there. So every call is the real
one, except those that would allocate on a GPU or ask about one.
"""

import ctypes
import os
import weakref
from pathlib import Path
from unittest import mock

import torch
from caching_allocator import CachingAllocator

# The GPU bundle points STFS_BUILD at itself, which has no stand-in.
with mock.patch.dict(os.environ, STFS_BUILD=str(Path(os.environ["LD_LIBRARY_PATH"]).parents[1])):
    from support.gpu import Buffer

_empty, _to = torch.empty, torch.Tensor.to
allocator = CachingAllocator(os.environ.get("PYTORCH_CUDA_ALLOC_CONF", ""))


def on_device(size, dtype=torch.uint8):
    if size == 0:
        return _empty(0, dtype=dtype)
    block = allocator.allocate(size)
    buffer = Buffer(size + 256, kind="managed")
    memory = (ctypes.c_char * size).from_address(buffer.address + -buffer.address % 256)
    weakref.finalize(memory, buffer.free).atexit = False
    weakref.finalize(memory, allocator.free, block).atexit = False
    return torch.frombuffer(memory, dtype=torch.uint8).view(dtype)


def is_gpu(device):
    return isinstance(device, str | torch.device) and str(device).startswith("cuda")


def empty(*shape, device=None, pin_memory=False, **options):
    if not is_gpu(device):
        return _empty(*shape, device=device, **options)
    like = _empty(*shape, device="meta", **options)
    return on_device(like.nbytes, like.dtype).view(like.shape)


def to(tensor, *arguments, **options):
    if is_gpu(options.get("device")) or any(map(is_gpu, arguments)):
        return empty(tensor.shape, dtype=tensor.dtype, device="cuda").copy_(tensor)
    return _to(tensor, *arguments, **options)


torch.empty, torch.Tensor.to, torch.Tensor.pin_memory = empty, to, torch.Tensor.clone
torch.cuda.is_available = lambda: True
torch.cuda.get_device_name = lambda device: "the stand-in"
torch.cuda.synchronize = lambda *device: None
torch.cuda.empty_cache, torch.cuda.memory_stats = allocator.empty_cache, allocator.stats
torch.cuda.memory_reserved, torch.cuda.memory_allocated = allocator.reserved, allocator.allocated
torch.cuda.memory._snapshot = allocator.snapshot
torch.cuda.get_allocator_backend = lambda: allocator.backend
torch.cuda.is_current_stream_capturing = lambda: False
