"""Formats hold what they promise. Real readers of them are in the interop tests."""

import ast
import decimal
import hashlib
import json
import math
import random
import statistics

import pytest

from support import naive
from support.models import Tensor, counting, pack, random_tensor, tensor_of
from support.mounts import read_direct
from support.pictures import GREEN, decode_png

NAN, INF = math.nan, math.inf


@pytest.mark.parametrize("shape", [[], [3], [2, 3], [0, 3]])
def test_npy_widens_what_numpy_lacks(mount, shape):
    m = mount({"w": counting("BF16", shape)})
    data = m.read("w.npy")
    start = 10 + int.from_bytes(data[8:10], "little")
    assert data.startswith(b"\x93NUMPY") and start % 64 == 0
    header = ast.literal_eval(data[10:start].decode())
    assert header == {"descr": "<f4", "fortran_order": False, "shape": tuple(shape)}
    assert data[start:] == counting("F32", shape).data
    assert m.attribute("w.npy", "dtype") == "F32"


def test_a_safetensors_view_mounts_again(mount):
    first = mount({'a"/b': counting("I16", [4, 3])})
    second = mount(first / 'a"%2Fb[1:3].T.safetensors')
    assert second.read('a"%2Fb') == pack("I16", [3, 6, 4, 7, 5, 8])
    assert second.read(".model/warnings.txt") == b""


def test_tables_read_back_exactly(mount):
    rng = random.Random(1)
    arrays = {t: naive.random_array(rng, [2, 3, 5], t) for t in ["BF16", "F32", "F64", "I64", "F4"]}
    m = mount({name: array.tensor() for name, array in arrays.items()})
    for name, array in arrays.items():
        text = m.text(f"{name}.csv")
        rows = [line.split(",") for line in text.splitlines()]
        assert len(rows) == 6 and len({len(cell) for row in rows for cell in row}) == 1
        dtype = "F64" if name in ("F64", "I64") else "F32"
        assert pack(dtype, (float(c) for row in rows for c in row)) == pack(dtype, array.values)
        assert m.text(f"{name}.txt") == text.replace(",", " ")
        assert read_direct(m / f"{name}.csv", 37, 101).decode() == text[37:138]


def test_tables_hold_extremes(mount):
    m = mount(
        {
            "f": tensor_of("F64", [5], [-NAN, INF, -INF, -5e-324, -1.7976931348623157e308]),
            "i": tensor_of("I64", [2], [-(2**63), 2**63 - 1]),
            "b": Tensor("BOOL", [3], b"\0\1\7"),
        }
    )
    cells = m.text("f.txt").split()
    assert cells[:3] == ["nan", "inf", "-inf"]
    assert [float(cell) for cell in cells[3:]] == [-5e-324, -1.7976931348623157e308]
    assert m.text("i.txt").split() == [str(-(2**63)), str(2**63 - 1)]
    assert m.text("b.csv") == "0,1,1\n"


def test_statistics(mount):
    finite = [1.5, 0.0, -0.0, -8.0]
    m = mount(
        {
            "w": tensor_of("F16", [2, 3], [*finite, INF, NAN]),
            "nan": tensor_of("F32", [], [NAN]),
            "wide": tensor_of("U64", [2], [2**64 - 1, 2**64 - 3]),
        }
    )
    counts = {"count": 6, "nan": 1, "inf": 1, "zeros": 2, "first_nonfinite": [1, 1]}
    spread = pytest.approx(statistics.pstdev(finite))
    figures = {"min": -8, "max": 1.5, "mean": -1.625, "std": spread}
    figures |= {"l2": pytest.approx(math.hypot(*finite)), "min_at": [1, 0], "max_at": [0, 0]}
    assert json.loads(m.read("w.stats")) == counts | figures
    assert json.loads(m.read("w[::-1].stats"))["first_nonfinite"] == [0, 1]
    assert json.loads(m.read("w[0].stats"))["first_nonfinite"] is None
    assert json.loads(m.read("wide.stats"))["min"] == 2**64 - 3
    for name in ["nan.stats", "w[:0].stats"]:
        assert [json.loads(m.read(name))[key] for key in figures] == [None] * 7


@pytest.mark.parametrize("ties", [1, 3, 200])
def test_the_extremes_are_placed_at_their_first_positions(mount, ties):
    rng = random.Random(ties)
    array = naive.Array("I16", [70, 30, 50], [rng.randint(-99, 99) for _ in range(105_000)])
    for extreme in [-100, 100] * ties:
        array.values[rng.randrange(105_000)] = extreme
    m = mount({"w": array.tensor()})
    backwards = array.take([list(range(70))[::-1], list(range(30)), list(range(50))])
    for steps, shown in {"": array, ".T": array.transposed(), "[::-1]": backwards}.items():
        found = json.loads(m.read(f"w{steps}.stats"))
        for key, value in {"min_at": -100, "max_at": 100}.items():
            index = sum(i * stride for i, stride in zip(found[key], shown.strides()))
            assert index == shown.values.index(value), (steps, key)


def test_statistics_of_the_widest_numbers(mount):
    huge = tensor_of("F64", [1] * 63 + [4], [1.7e308, -1.7e308] * 2)
    m = mount({"huge": huge, "wide": tensor_of("I64", [3], [2**62, 2**62 + 1, 2**62 - 1])})
    found = json.loads(m.read("huge.stats"), parse_float=decimal.Decimal)
    assert float(found["l2"] / 2) == pytest.approx(1.7e308) and found["min_at"] == [0] * 63 + [1]
    found = json.loads(m.read("wide.stats"))
    assert (found["min_at"], found["max_at"]) == ([2], [1])


@pytest.mark.parametrize("name", ["fp16", "float16", "half", "bfloat16", "fp32", "float64"])
def test_dtypes_have_their_usual_names(mount, name):
    dtype = {"half": "F16", "bfloat16": "BF16"}.get(name, "F" + name[-2:])
    tensors = {"w": counting("F32", [3])}
    assert mount(tensors).read(f"w.{name}") == counting(dtype, [3]).data
    assert mount(tensors, f"dtype={name}").attribute("w", "dtype") == dtype


def test_digests(mount):
    m = mount({"w": random_tensor("F32", [700, 300])})
    for view in ["w", "w.T.f16", "w[:0]"]:
        assert m.text(f"{view}.sha256") == hashlib.sha256(m.read(view)).hexdigest() + "\n"


def test_a_picture_is_centred_on_zero_and_ignores_outliers(mount):
    values = [-1, 0, 1, NAN] * 100
    values[-2] = 1e30
    picture = decode_png(mount({"w": tensor_of("F32", [100, 4], values)}).read("w.png"))
    negative, zero, positive, not_finite = picture[0]
    assert (zero, not_finite) == ((255, 255, 255), GREEN)
    assert negative[2] > 2 * negative[0] and positive[0] > 2 * positive[2]


def test_one_nan_survives_shrinking(mount):
    data = bytearray(b"\x38" * (4096 * 2048))
    data[4000 * 2048 + 100] = 0x7F
    picture = decode_png(mount({"w": Tensor("F8_E4M3", [4096, 2048], data)}).read("w.png"))
    assert (len(picture), len(picture[0])) == (1024, 1024)
    assert picture[1000][50] == GREEN
    assert sum(row.count(GREEN) for row in picture) < 50
