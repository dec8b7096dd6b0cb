"""`check` and `diff` judge a quantised model's real values without being asked."""

import json
import math

import pytest

from support.models import Tensor, counting, tensor_of, write_model
from support.programs import CLI, run
from support.quantised import case_of

NORM = {"norm.weight": counting("BF16", [2])}


def report(*arguments, status=0):
    return json.loads(run(CLI, *arguments, "--json", status=status).stdout)


def both_forms(case, folder):
    case.tensors |= NORM
    plain = write_model(folder / "plain.sft", {case.name: case.array().tensor()} | NORM)
    return plain, case.write(folder / "m")


@pytest.mark.parametrize("scheme", ["block fp8", "gptq 4", "gpt-oss", "nf4 stored as bf16"])
def test_diff_compares_float32_values(tmp_path, scheme):
    plain, folder = both_forms(case_of(scheme), tmp_path)
    assert run(CLI, "diff", plain, folder).stderr == ""
    assert report("diff", plain, folder, "-o", "nodequantize", status=1)["added"]
    assert report("diff", plain, folder, "-o", "nodequantize,dequantize,dtype=f32")["same"]
    assert report("diff", plain, folder, "-o", "dtype=bf16")["same"]
    (retyped,) = report("diff", plain, folder, "-o", "dequantize", status=1)["retyped"]
    assert retyped["b"]["dtype"] == "BF16"


def test_check_passes_codes_that_look_like_nans(tmp_path):
    case = case_of("nf4 stored as bf16")
    case.tensors["l.weight"].data = b"\xff" * case.tensors["l.weight"].size
    folder = case.write(tmp_path / "m")
    assert report("check", folder)["parameters"] == math.prod(case.shape)
    assert report("check", folder, "-o", "nodequantize", status=1)["nonfinite"]


def test_check_finds_values_that_only_decoding_shows(tmp_path):
    tensors = {
        "l.weight": Tensor("F8_E4M3", [1, 2], b"\x38\x7e"),
        "l.weight_scale": tensor_of("F32", [], [1e37]),
    }
    (found,) = report("check", write_model(tmp_path / "m.sft", tensors), status=1)["nonfinite"]
    assert (found["name"], found["first_nonfinite"]) == ("l.weight", [0, 1])


@pytest.mark.parametrize("name", ["l.input_scale", "attn.k_scale"])
def test_helpers_that_decoding_does_not_use_are_judged_too(tmp_path, name):
    case = case_of("fp8 by tensor")
    case.tensors[name] = tensor_of("F32", [], [1])
    sound = case.write(tmp_path / "sound")
    case.tensors[name] = tensor_of("F32", [], [math.nan])
    broken = case.write(tmp_path / "broken")
    assert [each["name"] for each in report("check", broken, status=1)["nonfinite"]] == [name]
    assert [each["name"] for each in report("diff", sound, broken, status=1)["changed"]] == [name]
    assert report("diff", sound, broken, "-o", "dequantize")["same"]


def test_a_scheme_that_is_refused_is_judged_as_it_is_stored(tmp_path):
    case = case_of("block fp8")
    case.config["rotation"] = "hadamard"
    folder = case.write(tmp_path / "m")
    checked = report("check", folder)
    (warning,) = checked["warnings"]
    assert checked["tensors"] == 2 and "'rotation'" in warning and "stored tensors" in warning
    compared = run(CLI, "diff", folder, folder)
    assert "stored tensors" in compared.stderr and "-o dequantize" not in compared.stderr
    assert report("check", folder, "-o", "nodequantize")["warnings"] == []


def test_a_quantised_patch_is_judged_by_its_values(tmp_path):
    plain, folder = both_forms(case_of("gptq 4"), tmp_path)
    blank = write_model(tmp_path / "blank.sft", {"l.weight": Tensor("F32", [32, 96])} | NORM)
    assert report("check", blank)["all_zero"]
    patched = report("check", blank, "-o", f"patch={folder}")
    assert (patched["all_zero"], patched["tensors"]) == ([], 2)
    assert report("diff", plain, blank, "-o", f"patch={folder}")["same"]
