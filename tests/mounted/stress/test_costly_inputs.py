"""Small inputs that could ask for much work are refused by a limit, or stay right when pruned."""

import fnmatch
import json
import random

import pytest

from support.checkpoints import write
from support.loose import as_npy
from support.models import Tensor, counting, write_model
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
