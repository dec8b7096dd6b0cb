"""The Python module with real torch tensors. Each case runs in a process of its own, so that torch
never finds the stand-in driver in the process of other tests.
"""

import errno
import sys
from pathlib import Path
from unittest import mock

import pytest
import torch
from safetensors.torch import load_file
from sitecustomize import allocator, on_device

import safetensors_fs

MIB = 1 << 20


def raw(tensor):
    return tensor.reshape(-1).view(torch.uint8).tolist()


def load(mount, source):
    expected = load_file(source)
    for where, route in [(mount, "staged"), (source, "local")]:
        weights = safetensors_fs.load(where, "cuda:0")
        assert set(weights) == set(expected) and weights.report.route == route
        for name, tensor in expected.items():
            assert (weights[name].dtype, weights[name].shape) == (tensor.dtype, tensor.shape), name
            assert raw(weights[name]) == raw(tensor), name
            assert weights[name].untyped_storage().nbytes() == tensor.nbytes
    cast = safetensors_fs.load(source, "cuda:0", options="dtype=f64,include=BF*")
    assert list(cast) == ["BF16"] and torch.equal(cast["BF16"], expected["BF16"].double())
    views = safetensors_fs.load(mount, "cuda:0", paths=["BF16[:,1of2].f32", "F4[0].f16"])
    assert torch.equal(views["BF16[:,1of2].f32"], expected["BF16"][:, 2:].float())
    assert views["F4[0].f16"].shape == (4,)
    with pytest.raises(ValueError, match="CUDA device"):
        safetensors_fs.load(mount, "cpu")


def copy_into(mount, source):
    def copy(tensor, path="BF16"):
        safetensors_fs.copy_into(mount, {path: tensor})

    rows = on_device(48, torch.bfloat16).view(6, 4).zero_()
    copy(torch.nn.Parameter(rows[2:5]))
    assert torch.equal(rows[2:5], load_file(source)["BF16"])
    assert not rows[:2].any() and not rows[5:].any()

    for tensor, path, words in [
        (rows[::2], "BF16", "contiguous"),
        (rows[:3].T, "BF16", "contiguous"),
        (rows[:3].float().to_sparse(), "BF16", "contiguous"),
        (on_device(96, torch.complex64).conj(), "C64", "conjugated"),
    ]:
        with pytest.raises(ValueError, match=words):
            copy(tensor, path)
    for tensor, error in [
        (rows[:3].view(torch.float16), errno.EMEDIUMTYPE),
        (rows, errno.EBADE),
        (rows[:3].clone(), errno.EFAULT),
        (rows[:3].to("meta"), errno.EFAULT),
    ]:
        with pytest.raises(OSError) as caught:
            copy(tensor)
        assert caught.value.errno == error


def reserve(mount, source):
    """The model is eight tensors of 12 MiB. The settings change at run time, between loads."""

    def load_under(settings):
        allocator.empty_cache()
        allocator.configure(settings)
        weights = safetensors_fs.load(mount, "cuda:0")
        assert [w.untyped_storage().nbytes() for w in weights.values()] == [12 * MIB] * 8
        return len(allocator.segments), allocator.reserved() - allocator.allocated()

    for settings, segments in [
        ("", 1),
        ("garbage_collection_threshold:0.5", 1),
        ("max_split_size_mb:32", 8),
        ("roundup_power2_divisions:2", 8),
        ("backend:cudaMallocAsync", 8),
        ("", 1),
    ]:
        assert load_under(settings) == (segments, 0), settings

    with mock.patch.object(torch.cuda.memory, "_snapshot", dict):  # A torch that does not tell.
        assert load_under("") == (8, 0)

    # The only room is a gap of 48 MiB beside a tensor, and as much again on the device.
    allocator.empty_cache()
    allocator.free(allocator.allocate(60 * MIB))
    allocator.allocate(12 * MIB)
    allocator.capacity = 108 * MIB
    assert load_under("") == (5, 0)


CASES = {"load": load, "copy_into": copy_into, "reserve": reserve}
CASES[sys.argv[1]](Path(sys.argv[2]), sys.argv[3])
