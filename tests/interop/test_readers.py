"""Conversions equal ml_dtypes', and the usual libraries open each format."""

import json

import ml_dtypes
import numpy
import pytest
import safetensors.torch
import torch
from PIL import Image

from support.models import BITS, Tensor, random_tensor

TYPES = {
    "F4": ml_dtypes.float4_e2m1fn,
    "F8_E5M2": ml_dtypes.float8_e5m2,
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "F8_E8M0": ml_dtypes.float8_e8m0fnu,
    "F8_E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "F8_E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "BF16": ml_dtypes.bfloat16,
    **{"F16": "f2", "U8": "u1", "I8": "i1", "U16": "u2", "I16": "i2"},
}
TARGETS = {"f16": "f2", "bf16": ml_dtypes.bfloat16, "f32": "f4", "f64": "f8"}


def assert_same_bits(ours, theirs):
    """But for the signs and payloads of NaNs."""
    is_nan = numpy.isnan(theirs)
    assert (numpy.isnan(ours) == is_nan).all()
    assert ours[~is_nan].tobytes() == theirs[~is_nan].tobytes()


@pytest.mark.parametrize("dtype", TYPES)
@numpy.errstate(all="ignore")
def test_every_pattern_to_every_target(mount, dtype):
    codes = numpy.arange(1 << BITS[dtype], dtype="u2" if BITS[dtype] == 16 else "u1")
    stored = codes[::2] | codes[1::2] << 4 if dtype == "F4" else codes
    m = mount({"odd": Tensor("U8", [1], b"x"), "w": Tensor(dtype, [len(codes)], stored.tobytes())})
    exact = codes.view(TYPES[dtype]).astype("f4")
    for step, target in TARGETS.items():
        assert_same_bits(numpy.fromfile(m / f"w.{step}", target), exact.astype(target))


@pytest.mark.parametrize("step", TARGETS)
@numpy.errstate(all="ignore")
def test_random_floats(mount, step):
    tensor = random_tensor("F32", [1_000_000])
    theirs = numpy.frombuffer(tensor.data, "f4").astype(TARGETS[step])
    assert_same_bits(numpy.fromfile(mount({"w": tensor}) / f"w.{step}", TARGETS[step]), theirs)


def test_numpy_maps_every_dtype(mount):
    plain = {"I32": "i4", "U32": "u4", "I64": "i8", "U64": "u8", "F64": "f8", "C64": "c8"}
    types = {name: kind for name, kind in (TYPES | plain | {"BOOL": "?"}).items() if name != "F4"}
    tensors = {dtype: random_tensor(dtype, [5, 6]) for dtype in types}
    m = mount(tensors)
    for dtype, kind in types.items():
        expected = numpy.frombuffer(tensors[dtype].data, kind).reshape(5, 6)[1:].T
        with numpy.errstate(invalid="ignore"):
            expected = expected if isinstance(kind, str) else expected.astype("f4")
        loaded = numpy.load(m / f"{dtype}[1:].T.npy", mmap_mode="r")
        numpy.testing.assert_array_equal(loaded, expected, strict=True)


def test_libraries_open_the_other_formats(mount, tmp_path):
    weight = torch.randn(1500, 40, generator=torch.manual_seed(1)).bfloat16()
    safetensors.torch.save_file({"w": weight}, tmp_path / "m.safetensors")
    m = mount(tmp_path / "m.safetensors")
    values = weight.double().numpy()

    assert safetensors.torch.load_file(m / "w[3and17].T.safetensors")["w"].equal(weight[[3, 17]].T)
    assert (numpy.loadtxt(m / "w.csv", "f4", delimiter=",") == values).all()
    assert (numpy.loadtxt(m / "w.f64.txt") == values).all()
    figures = json.loads(m.read("w.stats"))
    for key in ["min", "max", "mean", "std"]:
        assert figures[key] == pytest.approx(getattr(values, key)(), rel=1e-10)
    assert Image.open(m / "w.png").convert("RGB").size == (40, 1024)
    colours = numpy.asarray(Image.open(m / "w[:100].png").convert("RGB")).astype(int)
    assert (numpy.sign(colours[..., 0] - colours[..., 2]) * values[:100] >= 0).all()
