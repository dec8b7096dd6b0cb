"""Steps give what the naive model gives, at any offset."""

import os
import random
import struct

import pytest

from support import naive
from support.models import BITS, Tensor, counting, random_tensor
from support.mounts import errno_of, read_direct
from support.programs import run

SHAPES = [[], [0, 3], [1], [17], [6, 8], [70, 66], [130, 1, 40], [2, 3, 4, 6], [2, 1, 2, 2, 3]]


@pytest.mark.parametrize("io", ["mmap", "pread"])
def test_random_chains_of_steps(mount, io):
    rng = random.Random(io)
    arrays = {f"t{i}": naive.random_array(rng, shape) for i, shape in enumerate(SHAPES * 4)}
    arrays["packed"] = naive.random_array(rng, [6, 7], "F4")
    m = mount({name: array.tensor() for name, array in arrays.items()}, f"io={io}")
    for _ in range(1000):
        name = rng.choice(list(arrays))
        steps, array = naive.random_view(rng, arrays[name])
        expected, path = array.tensor().data, name + steps
        if rng.random() < 0.1:
            width = BITS[array.dtype] // 8
            elements = (expected[i : i + width] for i in range(0, len(expected), width))
            expected, path = b"".join(element[::-1] for element in elements), path + ".be"
        assert m.read(path) == expected, path
        assert m.attribute(path, "shape") == str(array.shape).replace(" ", ""), path
        assert m.attribute(path, "dtype") == array.dtype
        start, length = (rng.randint(0, len(expected) + 1) for _ in "ab")
        assert read_direct(m / path, start, length) == expected[start : start + length], path


@pytest.mark.parametrize("options", ["", "io=pread", "direct_io"])
def test_views_that_take_many_requests(mount, options):
    rows, columns = 3001, 1400
    tensor = random_tensor("U16", [rows, columns])
    m = mount({"w": tensor}, options)
    elements = memoryview(tensor.data).cast("H")
    transposed = b"".join(elements[column::columns].tobytes() for column in range(columns))
    assert m.read("w.T") == transposed
    assert read_direct(m / "w.T", 12345, 7 << 20) == transposed[12345:][: 7 << 20]
    assert m.read("w[:,::8]") == elements[::8].tobytes()
    assert m.read("w[::-1,::-1]") == elements[::-1].tobytes()
    assert memoryview(m.read("w.T.f32")).cast("f") == memoryview(transposed).cast("H")


@pytest.mark.parametrize("io", ["mmap", "pread"])
def test_a_tall_matrix_whose_columns_each_take_a_request(mount, io):
    tensor = random_tensor("U32", [200_003, 37])
    m = mount({"w": tensor}, f"io={io}")
    elements = memoryview(tensor.data).cast("I")
    transposed = b"".join(elements[column::37].tobytes() for column in range(37))
    assert m.read("w.T") == transposed
    assert read_direct(m / "w.T", 777, 1 << 25) == transposed[777:]
    assert read_direct(m / "w.T.npy", 0, 1 << 25).endswith(transposed)


def test_slices_folders(mount):
    m = mount({"w": counting("U8", [12, 2]), "scalar": counting("U8", [])})
    assert os.listdir(m / ".slices/w") == [str(row) for row in range(12)]
    assert os.listdir(m / ".slices/scalar") == []
    assert m.read(".slices/w/11") == m.read(".slices/w/-1") == bytes([22, 23])
    assert m.read(".slices/w/0:4:3,::-1.T.f32") == struct.pack("4f", 1, 7, 0, 6)
    assert m.read(".slices/w/.T") == m.read("w.T")
    inodes = {entry.name: entry.inode() for entry in os.scandir(m / ".slices/w")}
    assert inodes["3"] == (m / ".slices/w/3").stat().st_ino
    assert m.names() == ["scalar", "w"]


def test_each_mistake_has_its_errno(mount):
    tensors = {"w": counting("U8", [4, 6]), "big": Tensor("U8", [1 << 20])}
    m = mount(tensors | {dtype: random_tensor(dtype, [4, 3]) for dtype in ["F4", "F6_E2M3", "C64"]})
    mistakes = {
        "ENOENT": "nothing nothing[0] w.gif w.npy.T w.be.npy .slices/nothing .slices/w/0.gif",
        "EINVAL": "w[ w[0,0,0] w[::0] w[0of3] F4[1] C64.f32 C64.png F6_E2M3.npy .slices/w/x",
        "ERANGE": "w[4] w[0,-7] w[2of2] .slices/w/4",
        "EFBIG": "big" + "[:and:]" * 7,
        "ENAMETOOLONG": "w" + ".T" * 128,
    }
    for code, names in mistakes.items():
        for name in names.split():
            assert errno_of(m.read, name) == code, name


def test_a_far_offset_costs_only_its_own_bytes(mount):
    m = mount({"w": Tensor("F32", [1 << 16, 1 << 16])}, "io=pread")
    before = m.daemon_figure("io", "rchar")
    for view in ["w.T", "w[:,::1000]", "w[::-1].f16", "w.csv"]:
        assert read_direct(m / view, 9_999_999, 64)
    assert m.daemon_figure("io", "rchar") - before < 256 * 1024


def test_joins_of_joins_meet_a_limit(mount):
    m = mount({"w": counting("U8", [2])})
    assert m.read("w[1:2]" + "[:and:and:and:]" * 6) == b"\1" * 4096
    assert errno_of(m.read, "w[1:2]" + "[:and:and:and:]" * 7) == "EFBIG"


def test_cat_gets_the_same_bytes_from_pieces_that_are_made_ahead(mount):
    m = mount({"w": random_tensor("I16", [3001, 1400])})
    for view in ["w.f64", "w[::-1].f32", "w.T.f32"]:
        is_same = run("cat", m / view, text=False).stdout == m.read(view)
        assert is_same, view
