"""`safetensors-fs diff`."""

import json
import math
import os
import random
from math import inf, nan

import pytest

from support import checkpoints
from support.models import (
    BITS,
    Tensor,
    counting,
    pack,
    random_tensor,
    tensor_of,
    write_model,
    write_shards,
)
from support.programs import CLI, run

W = counting("F32", [4, 3])


def refuse_constant(name):
    raise AssertionError(f"{name} is not JSON")


def diff(a, b, *options, status=1):
    text = run(CLI, "diff", a, b, "--json", *options, status=status).stdout
    report = json.loads(text, parse_constant=refuse_constant)
    assert report["same"] == (status == 0)
    return report


@pytest.fixture
def values(tmp_path):
    """`values(a, b)` gives what diff says about the values of two tensors that differ."""

    def compare(a, b):
        paths = [write_model(tmp_path / name, {"w": w}) for name, w in [("a", a), ("b", b)]]
        (entry,) = diff(*paths)["changed" if a.dtype == b.dtype else "retyped"]
        return entry["values"]

    return compare


def test_sharding_and_order_do_not_matter(tmp_path):
    tensors = {dtype: random_tensor(dtype, [8, 8]) for dtype in BITS} | {"e": Tensor("F32", [0])}
    whole = write_model(tmp_path / "whole", tensors)
    shards = write_shards(tmp_path / "shards", [{name: tensors[name]} for name in sorted(tensors)])
    assert diff(whole, shards, status=0)["identical"] == len(tensors)
    assert run(CLI, "diff", whole, shards).stdout.startswith(f"same: {len(tensors)} tensors")


@pytest.mark.parametrize("container", ["as_zip", "as_deflated", "as_stream", "as_tar"])
def test_formats_and_strides_do_not_matter(tmp_path, container):
    transposed = tensor_of("F32", [3, 4], [0, 3, 6, 9, 1, 4, 7, 10, 2, 5, 8, 11])
    strided = checkpoints.view(checkpoints.Storage("F32", W.data), (3, 4), (1, 3))
    pickled = getattr(checkpoints, container)({"w": checkpoints.saved(W), "t": strided})
    a = checkpoints.write(tmp_path / "a.bin", pickled)
    diff(a, write_model(tmp_path / "b", {"w": W, "t": transposed}), status=0)
    report = diff(a, write_model(tmp_path / "c", {"w": W, "t": counting("F32", [3, 4])}))
    assert [entry["name"] for entry in report["changed"]] == ["t"]


@pytest.mark.parametrize("export", ["safetensors/model.safetensors", "pytorch/pytorch_model.bin"])
def test_an_export_from_cat_is_the_same_model(tmp_path, export):
    shards = write_shards(tmp_path / "shards", [{"a": W}, {"b": random_tensor("BF16", [700, 900])}])
    merged = tmp_path / "merged"
    merged.write_bytes(run(CLI, "cat", shards, f".export/{export}", text=False).stdout)
    assert diff(shards, merged, status=0)["identical"] == 2


def test_every_kind_of_change(tmp_path):
    a = write_model(tmp_path / "a", dict.fromkeys(["gone", "kept", "shape", "type", "value"], W))
    changes = {
        "kept": W,
        "new": counting("U8", [2]),
        "shape": counting("F32", [3, 4]),
        "type": counting("I16", [4, 3]),
        "value": tensor_of("F32", [4, 3], [*range(11), 13]),
    }
    b = write_model(tmp_path / "b", changes)
    assert run(CLI, "diff", a, b, status=1).stdout.splitlines() == [
        "change    tensor  how             max diff    cosine  relative  where",
        "removed   gone    F32 [4,3]",
        "reshaped  shape   [4,3] -> [3,4]",
        "retyped   type    F32 -> I16             0  1.000000         0",
        "changed   value   1 value                2  0.997249    0.0889  only at [3,2]",
        "added     new     U8 [2]",
        "different: 1 added, 1 removed, 1 reshaped, 1 retyped (1 with equal values), 1 changed, "
        "1 identical",
    ]
    report = diff(a, b)
    side = {"dtype": "F32", "shape": [4, 3]}
    assert report["removed"] == [
        {"path": "gone", "name": "gone", "a": side, "b": None, "values": None}
    ]
    for kind, name in [("added", "new"), ("reshaped", "shape"), ("retyped", "type")]:
        assert [entry["name"] for entry in report[kind]] == [name]
    assert report["changed"][0]["values"]["max_at"] == [3, 2]


@pytest.mark.parametrize("dtypes", ["F32 F32", "F16 F32", "BF16 F64", "I8 F16", "I64 I32"])
def test_figures_agree_with_plain_arithmetic(values, dtypes):
    generator = random.Random(dtypes)
    x, y = ([generator.randint(-120, 120) for _ in range(70_001)] for _ in range(2))
    a_dtype, b_dtype = dtypes.split()
    gaps = [abs(p - q) for p, q in zip(x, y)]
    cosine = sum(p * q for p, q in zip(x, y)) / math.hypot(*x) / math.hypot(*y)
    differing = [i for i, gap in enumerate(gaps) if gap]
    assert values(tensor_of(a_dtype, [len(x)], x), tensor_of(b_dtype, [len(y)], y)) == {
        "differing": len(gaps) - gaps.count(0),
        "nonfinite": 0,
        "max_difference": max(gaps),
        "max_at": [gaps.index(max(gaps))],
        "cosine": pytest.approx(cosine, rel=1e-12),
        "relative": pytest.approx(math.hypot(*gaps) / math.hypot(*x), rel=1e-12),
        **dict.fromkeys(["rows", "columns"], len(differing)),
        **dict.fromkeys(["first_rows", "first_columns"], differing[:5]),
    }


def test_wide_numbers_lose_nothing(values):
    def largest(a_dtype, x, b_dtype, y):
        return values(tensor_of(a_dtype, [], [x]), tensor_of(b_dtype, [], [y]))["max_difference"]

    assert largest("I64", 2**62, "I64", 2**62 + 1) == 1
    assert largest("U64", 2**64 - 1, "I8", 0) == 2**64 - 1
    assert largest("F64", 1e308, "F64", -1e308) == 2 * int(1e308)
    assert largest("F64", 5e-324, "F64", 0) == 5e-324


def test_values_that_are_not_finite_are_counted_apart(values):
    found = values(
        tensor_of("F32", [5], [nan, inf, inf, 1, 3]), tensor_of("F32", [5], [nan, inf, 0, nan, 5])
    )
    assert (found["differing"], found["nonfinite"]) == (3, 2)
    assert (found["max_difference"], found["max_at"], found["cosine"]) == (2, [4], 1)


def test_equal_values_in_other_bits_are_a_change(values):
    found = values(tensor_of("F32", [1], [0.0]), tensor_of("F32", [1], [-0.0]))
    assert (found["differing"], found["max_at"], found["cosine"]) == (0, None, None)


def test_complex_and_packed_dtypes(values):
    a, b = (Tensor("C64", [2], pack("F32", parts)) for parts in ([1, 2, 3, 4], [1, 2, 3, 6]))
    assert values(a, b)["max_at"] == [1]
    assert values(Tensor("F4", [2], b"\x22"), tensor_of("F32", [2], [1, 4]))["max_difference"] == 3
    assert values(Tensor("F6_E2M3", [4], b"abc"), Tensor("F6_E2M3", [4], b"abd")) is None
    assert values(a, counting("F32", [2])) is None


def test_one_value_in_a_tensor_that_threads_share(tmp_path):
    a, b = (write_model(tmp_path / name, {"w": Tensor("I8", [5000, 8000])}) for name in "ab")
    with b.open("r+b") as file:
        file.seek(-8001, os.SEEK_END)
        file.write(b"\x07")
    found = diff(a, b)["changed"][0]["values"]
    assert (found["differing"], found["max_difference"], found["max_at"]) == (1, 7, [4998, 7999])


def test_options_for_both_sides_and_for_one(tmp_path):
    a = write_model(tmp_path / "a", {"model.w": tensor_of("F32", [1], [0.1]), "head": W})
    b = write_model(tmp_path / "b", {"w": tensor_of("F16", [1], [0.1])})
    assert diff(a, b, "-a", "exclude=head,strip=model.")["retyped"][0]["values"]["differing"] == 1
    diff(a, b, "-a", "exclude=head,strip=model.", "-o", "dtype=f16", status=0)
    diff(b, a, "-b", "exclude=head,strip=model.,dtype=f16", status=0)


def test_components_keep_their_tensors_apart(tmp_path):
    for path, tensor in {
        "a/unet": W,
        "a/vae": W,
        "b/unet": W,
        "b/vae": counting("U8", [1]),
    }.items():
        write_model(tmp_path / path / "model.safetensors", {"w": tensor})
    report = diff(tmp_path / "a", tmp_path / "b")
    assert report["identical"] == 1 and report["reshaped"][0]["path"] == "vae/w"


def test_damage_on_either_side_is_status_2(tmp_path):
    good, cut = (write_model(tmp_path / name, {"w": W}) for name in ("good", "cut"))
    os.truncate(cut, cut.stat().st_size - 1)
    for pair in ((good, cut), (cut, good)):
        result = run(CLI, "diff", *pair, "--json", status=2)
        assert result.stdout == "" and str(cut) in result.stderr
