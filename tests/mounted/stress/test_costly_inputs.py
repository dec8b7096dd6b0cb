"""Small inputs that could ask for much work are refused by a limit, or stay right when pruned."""

import fnmatch
import json
import random
import subprocess
import zipfile
from pathlib import Path

import pytest

from support.checkpoints import write
from support.loose import as_npy, npy_with, write_npz
from support.models import Tensor, counting, pack, write_model
from support.programs import CLI, run

BYTE = Tensor("U8", [1], b"x")


@pytest.mark.parametrize("seed", range(10))
def test_many_globs_keep_what_fnmatch_keeps(tmp_path, seed):
    rng = random.Random(seed)
    names = {"".join(rng.choices("ab.]", k=rng.randint(4, 9))) for _ in range(300)}
    pieces = ["a", "b", ".", "ab", "b.a", "]", "*", "*", "?", "[ab]", "[]a]", "[!.]"]
    globs = ["".join(rng.choices(pieces, k=rng.randint(4, 7))) for _ in range(30)]
    source = write_model(tmp_path / "m.safetensors", dict.fromkeys([*names, "x"], BYTE))
    options = [word for glob in globs for word in ("-o", f"exclude={glob}")]
    listed = json.loads(run(CLI, "ls", "--json", source, *options).stdout)
    kept = {name for name in names if not any(fnmatch.fnmatchcase(name, g) for g in globs)}
    assert kept != names and {tensor["name"] for tensor in listed} == kept | {"x"}


def test_too_many_patches_for_a_large_model(tmp_path):
    source = write_model(tmp_path / "m.safetensors", {f"t{i}": BYTE for i in range(25_000)})
    result = run(CLI, "ls", source, *["-o", "patch=none"] * 100, status=2)
    assert "100 patches are over the limit of 99" in result.stderr


def test_a_maze_of_links(tmp_path):
    for depth in range(30):
        (tmp_path / f"store/{depth}").mkdir(parents=True)
        for name in "ab":
            (tmp_path / f"store/{depth}/{name}").symlink_to(f"../{depth + 1}")
    write(tmp_path / "store/30/w.npy", as_npy(counting("F32", [1])))
    write(tmp_path / "store/0/v.npy", as_npy(counting("F32", [1])))
    assert "by over 200 paths" in run(CLI, "ls", tmp_path / "store/0", status=2).stderr


def test_patterns_that_are_slow_only_together(tmp_path):
    layer = "model.layers.0.mlp.up_proj"
    weights = {"num_bits": 8, "type": "float", "strategy": "tensor"}
    slow = [f"re:.*.*.*.*[!#]{number}" for number in range(500)]
    groups = {"a": {"targets": slow, "weights": weights}}
    groups["b"] = {"targets": ["Linear"], "weights": weights}
    settings = {"quant_method": "compressed-tensors", "format": "float-quantized"}
    config = {"quantization_config": settings | {"config_groups": groups}}
    write(tmp_path / "m/config.json", json.dumps(config).encode())
    tensors = {f"{layer}.weight": Tensor("F8_E4M3", [1, 1], b"8")}
    tensors[f"{layer}.weight_scale"] = counting("F32", [1])
    write_model(tmp_path / "m/model.safetensors", tensors)
    result = run(CLI, "ls", tmp_path / "m", "-o", "dequantize", status=2)
    assert "takes too long to match" in result.stderr


def test_a_grid_that_would_be_nearly_empty_is_a_list(tmp_path):
    tensors = {f"layers.{i}.kind{i}x": counting("F32", [2]) for i in range(300)}
    shown = run(CLI, "check", "--layers", write_model(tmp_path / "m.safetensors", tensors)).stdout
    assert len(shown) < 20_000 and all(f"\n{name} " in shown for name in tensors)


def test_listed_rows_transposed(tmp_path):
    rows, columns = 3000, 96
    ids = random.Random(0).choices(range(rows), k=2500)
    source = write_model(tmp_path / "m.safetensors", {"w": counting("I32", [rows, columns])})
    write(tmp_path / "ids", "\n".join(map(str, ids)).encode())
    shown = run(CLI, "cat", source, f"w[@{tmp_path}/ids].T", text=False).stdout
    assert shown == pack("I32", [row * columns + i for i in range(columns) for row in ids])


@pytest.mark.parametrize("has_room", [True, False])
def test_a_large_deflated_array_in_fortrans_order(monkeypatch, tmp_path, has_room):
    rows, columns = 256, 9 << 14
    header = repr({"descr": "<i4", "fortran_order": True, "shape": (rows, columns)})
    data = npy_with(header, pack("I32", range(rows)) * columns)
    source = write_npz(tmp_path / "m.npz", {"w.npy": data}, zipfile.ZIP_DEFLATED)
    spill = tmp_path / "spill"
    monkeypatch.setenv("TMPDIR", str(spill))
    if has_room:
        spill.mkdir()
    with subprocess.Popen([CLI, "cat", source, "w"], stdout=subprocess.PIPE) as cat:
        for row in range(rows):
            assert cat.stdout.read(4 * columns) == pack("I32", [row]) * columns
            if row == 10:
                assert (str(spill) in Path(f"/proc/{cat.pid}/maps").read_text()) == has_room
    assert cat.returncode == 0 and not list(spill.glob("*"))
