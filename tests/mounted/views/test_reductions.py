"""The steps .l2 and .amax."""

import math
import random
import struct

import pytest

from support import checkpoints, naive
from support.models import Tensor, counting, pack, random_tensor, tensor_of
from support.mounts import errno_of, read_direct

SHAPES = [[0, 3], [3, 0], [17], [6, 8], [70, 66], [130, 1, 40], [2, 3, 4, 6], [2, 1, 2, 2, 3]]


def floats(data):
    return list(memoryview(data).cast("f"))


@pytest.mark.parametrize("io", ["mmap", "pread"])
def test_between_random_steps(mount, io):
    rng = random.Random(io)
    arrays = {f"t{i}": naive.random_array(rng, shape) for i, shape in enumerate(SHAPES * 3)}
    m = mount({name: array.tensor() for name, array in arrays.items()}, f"io={io}")
    for _ in range(400):
        name = rng.choice(list(arrays))
        steps, array = naive.random_view(rng, arrays[name])
        while array.shape and len(steps) < 150 and rng.random() < 0.8:
            step = rng.choice(["l2", "amax"])
            steps, array = f"{steps}.{step}", array.reduced(step)
            if rng.random() < 0.3:
                steps, array = f"{steps}.T", array.transposed()
            index, array = naive.random_index(rng, array)
            steps += index
        if ".l2" in steps or ".amax" in steps:
            assert floats(m.read(name + steps)) == pytest.approx(array.values, rel=1e-6), steps
            assert m.attribute(name + steps, "shape") == str(array.shape).replace(" ", "")
            assert m.attribute(name + steps, "dtype") == "F32"


@pytest.mark.parametrize("shape", [[3001, 1400], [70_001, 33], [3, 700_001]])
def test_large_matrices_give_the_same_bytes_at_any_offset(mount, shape):
    tensor = random_tensor("I16", shape)
    values, columns = memoryview(tensor.data).cast("h"), shape[1]
    m = mount({"w": tensor})
    rows = [math.hypot(*values[i : i + columns]) for i in range(0, len(values), columns)]
    assert floats(m.read("w.l2")) == pytest.approx(rows, rel=1e-7)
    assert floats(m.read("w.T.amax")) == [max(map(abs, values[i::columns])) for i in range(columns)]
    for view in ["w.f64.l2", "w.T.l2"]:
        assert read_direct(m / view, 5, 6) == m.read(view)[5:11]


def test_values_that_are_not_finite_show(mount):
    values = [1, -math.inf, 2] + [math.nan, math.inf, 3] + [-3, 4, 0]
    m = mount({"w": tensor_of("F32", [3, 3], values)})
    for view, expected in {
        "w.l2": "inf nan 5.0",
        "w.amax": "inf nan 4.0",
        "w.T.amax": "nan inf 3.0",
    }.items():
        assert " ".join(map(str, floats(m.read(view)))) == expected


def test_a_slice_costs_only_its_runs(mount):
    m = mount({"w": Tensor("F32", [1 << 16, 1 << 16])}, "io=pread")
    before = m.daemon_figure("io", "rchar")
    assert m.read("w.l2[::30000]") == bytes(12) and m.read("w.T.amax[7]") == bytes(4)
    assert m.daemon_figure("io", "rchar") - before < 2 << 20


def test_an_expanded_axis_costs_what_is_stored(mount, tmp_path):
    expanded = checkpoints.view(checkpoints.Storage("F32", pack("F32", [-3])), (1, 1 << 36), (0, 0))
    m = mount(checkpoints.write(tmp_path / "m.bin", checkpoints.as_zip({"w": expanded})))
    assert floats(m.read("w.l2") + m.read("w.amax")) == [3 << 18, 3]


def test_what_cannot_be_reduced(mount):
    tensors = {dtype: random_tensor(dtype, [4, 4]) for dtype in ["C64", "F6_E2M3"]}
    m = mount(tensors | {"scalar": counting("U8", []), "big": Tensor("U8", [1, 1 << 20])})
    for name in ["C64.l2", "F6_E2M3.T.amax", "scalar.l2"]:
        assert errno_of(m.read, name) == "EINVAL"
    assert errno_of(m.read, "big" + "[:,:and:]" * 7 + ".l2") == "EFBIG"


def test_packed_values_need_no_conversion_first(mount):
    array = naive.random_array(random.Random(1), [6, 8], "F4")
    found = mount({"w": array.tensor()}).read("w.T.amax")
    assert floats(found) == array.transposed().reduced("amax").values


def test_as_an_option_but_not_as_a_patch(mount, refusal, tmp_path):
    m = mount({"w": tensor_of("BF16", [2, 2], [3, 4, 5, 12])}, "view=w:.l2,dtype=f16")
    assert m.read("w") == struct.pack("2f", 5, 13)
    (tmp_path / "patch").mkdir()
    (tmp_path / "patch/w.l2").write_bytes(m.read("w"))
    assert "cannot end in '.l2'" in refusal(m.source, f"patch={tmp_path}/patch")
