"""`safetensors-fs check`."""

import json
import os
import select
import subprocess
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
from support.terminal import open_terminal

W = counting("F32", [4, 3])


def check(source, *options, status):
    report = json.loads(run(CLI, "check", source, "--json", *options, status=status).stdout)
    assert report["ok"] == (status == 0)
    return report


def test_a_sound_model(tmp_path):
    model = write_shards(tmp_path / "model", [{"a": W}, {"b": W}])
    assert check(model, status=0) == {
        **{"ok": True, "tensors": 2, "parameters": 24, "bytes": 96, "verified_files": 0},
        **{key: [] for key in ("damage", "warnings", "nonfinite", "all_zero", "empty")},
    }
    result = run(CLI, "check", model)
    assert result.stdout == (
        "ok: no NaN or infinity in 2 tensors, 24 parameters, 96 B; 0 files verified by a checksum\n"
    )
    assert result.stderr == ""


@pytest.mark.parametrize("dtype", ["F16", "BF16", "F32", "F64"])
def test_values_that_are_not_finite(tmp_path, dtype):
    bad = tensor_of(dtype, [2, 3], [1, 2, 3, 4, -inf, nan])
    model = write_model(tmp_path / "m", {"good": W, "a/b": bad})
    assert check(model, status=1)["nonfinite"] == [
        {"path": "a%2Fb", "name": "a/b", "nan": 1, "inf": 1, "first_nonfinite": [1, 1]}
    ]
    _, row, verdict = run(CLI, "check", model, status=1).stdout.splitlines()
    assert row.split() == ["not", "finite", "a%2Fb", "1", "1", "[1,1]"]
    assert verdict.startswith("failed: NaN or infinity in 1 of 2 tensors")
    check(model, "-o", "exclude=a/b", status=0)


def test_scalars_complex_numbers_and_8_bit_floats(tmp_path):
    tensors = {
        "complex": Tensor("C64", [3], pack("F32", [1, 2, 3, nan, 5, 6])),
        "f8": Tensor("F8_E4M3", [3], b"\x01\x02\x7f"),
        "scalar": tensor_of("F32", [], [inf]),
    }
    found = check(write_model(tmp_path / "m", tensors), status=1)["nonfinite"]
    assert [entry["first_nonfinite"] for entry in found] == [[1], [2], []]


def test_a_conversion_that_overflows_is_found(tmp_path):
    model = write_model(tmp_path / "m", {"w": tensor_of("F32", [2], [1, 70000])})
    check(model, status=0)
    assert check(model, "-o", "dtype=f16", status=1)["nonfinite"][0]["inf"] == 1


@pytest.mark.parametrize("io", ["mmap", "pread"])
def test_the_first_of_several_in_a_tensor_that_threads_share(tmp_path, io):
    rows, columns = 5000, 8000
    model = write_model(tmp_path / "m", {"w": Tensor("F16", [rows, columns])})
    with model.open("r+b") as file:
        for row, column in [(2500, 7), (2500, 8), (4999, 7999)]:
            file.seek(2 * (row * columns + column - rows * columns), os.SEEK_END)
            file.write(pack("F16", [nan]))
    (found,) = check(model, "-o", f"io={io}", status=1)["nonfinite"]
    assert (found["nan"], found["first_nonfinite"]) == (3, [2500, 7])


def test_empty_and_all_zero_tensors_are_reported_but_sound(tmp_path):
    zeros = {dtype: Tensor(dtype, [4, 4]) for dtype in BITS}
    report = check(write_model(tmp_path / "m", zeros | {"e": Tensor("F32", [0, 3])}), status=0)
    # E8M0 has no zero: its zero byte is 2 to the -127.
    assert {entry["name"] for entry in report["all_zero"]} == set(BITS) - {"F8_E8M0"}
    assert report["empty"] == [{"path": "e", "name": "e"}]


def test_more_tensors_than_one_batch(tmp_path):
    tensors = {f"t{i}": tensor_of("F32", [1], [1 if i % 999 else nan]) for i in range(9000)}
    found = check(write_model(tmp_path / "m", tensors), status=1)["nonfinite"]
    assert [entry["name"] for entry in found] == [f"t{i}" for i in range(0, 9000, 999)]


def test_all_damage_is_listed_and_the_rest_is_still_read(tmp_path):
    bad = tensor_of("F32", [1], [nan])
    model = write_shards(tmp_path / "model", [{"a": W}, {"b": W}, {"c": bad}])
    missing, cut, padded = sorted(model.glob("*.safetensors"))
    missing.unlink()
    os.truncate(cut, cut.stat().st_size - 1)
    os.truncate(padded, padded.stat().st_size + 1)
    report = check(model, status=1)
    for shard in (missing, cut):
        assert any(shard.name in damage for damage in report["damage"])
    (warning,) = report["warnings"]
    assert padded.name in warning and "partial" not in str(report)
    assert [entry["name"] for entry in report["nonfinite"]] == ["c"]
    assert run(CLI, "check", model, status=1).stdout.startswith("damage: ")


def test_a_flipped_bit_in_compressed_data_is_damage(tmp_path):
    tensors = {"hit": random_tensor("U8", [100_000]), "spared": W}
    data = bytearray(checkpoints.as_deflated({k: checkpoints.saved(v) for k, v in tensors.items()}))
    data[len(data) // 2] ^= 1
    (damage,) = check(checkpoints.write(tmp_path / "m.bin", data), status=1)["damage"]
    assert "'hit' cannot be read" in damage


@pytest.mark.parametrize("content", [b"", b"<!DOCTYPE html><html>Not found</html>"])
def test_a_file_that_is_no_model_is_damage(tmp_path, content):
    path = tmp_path / "model.safetensors"
    path.write_bytes(content)
    for source in (path, tmp_path):
        (damage,) = check(source, status=1)["damage"]
        assert str(path) in damage


def test_what_says_nothing_about_a_model_is_status_2(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    model = write_model(tmp_path / "m", {"w": W})
    for arguments in ([tmp_path / "pipe"], ["hf:a/b/c"], [model, "-o", "include=none"]):
        assert run(CLI, "check", *arguments, "--json", status=2).stdout == ""


@pytest.mark.parametrize("command", ["check", "diff", "history"])
def test_long_work_shows_progress_on_a_terminal(tmp_path, command):
    endless = write_model(tmp_path / "m", {"w": Tensor("F32", [1 << 38])})
    ours, theirs = open_terminal(80)
    sources = [endless] * (1 if command == "check" else 2)
    with subprocess.Popen([CLI, command, *sources], stderr=theirs) as process:
        try:
            assert select.select([ours], [], [], 60)[0]
            shown = os.read(ours, 1000).decode()
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
    assert " TiB" in shown and "B/s" in shown and " left" in shown


def test_damage_that_recurs_is_listed_only_so_often(tmp_path):
    source = write_model(tmp_path / "m.sft", {"w": W}, dict.fromkeys(map(str, range(5000)), 1))
    damage = check(source, status=1)["damage"]
    assert len(damage) == 1000 and "not listed" in damage[-1]
