"""What `dequantize` does not understand is refused by name, and `partial` leaves it out."""

import json
import random

import pytest

from support.models import Tensor, counting, random_tensor, tensor_of
from support.mounts import errno_of
from support.programs import CLI, run
from support.quantised import SCHEMES, as_json

ONE = counting("F32", [1])


def case_of(scheme):
    case = SCHEMES[scheme](random.Random(scheme))
    case.tensors["norm.weight"] = ONE
    return case


def messages_of(case, folder):
    """Of the refusal. Under `partial`, nothing of the layer may be left."""
    case.write(folder)
    refused = run(CLI, "ls", folder, "-o", "dequantize", status=2).stderr
    rest = run(CLI, "ls", folder, "--json", "-o", "dequantize,partial")
    assert [tensor["name"] for tensor in json.loads(rest.stdout)] == ["norm.weight"]
    assert str(folder) in refused and "skipped by -o partial" in rest.stderr
    return refused


NEEDS = {
    "block fp8": ["weight_scale_inv"],
    "stacked fp8": ["up_scale_inv"],
    "comfyui marker": ["weight_scale"],
    "fp4 in fp8": ["scale"],
    "gpt-oss": ["up_scales"],
    "modelopt": ["weight_scale", "weight_scale_2"],
    "compressed nvfp4": ["weight_scale", "weight_global_scale"],
    "compressed int8": ["weight_scale", "weight_zero_point"],
    "packed with zeros": ["weight_scale", "weight_shape", "weight_zero_point"],
    "gptq 4": ["qzeros", "scales"],
    "awq": ["qzeros", "scales"],
    "mlx 3": ["scales", "biases"],
    "nf4 nested": [
        "weight.absmax",
        "weight.quant_map",
        "weight.nested_absmax",
        "weight.nested_quant_map",
        "weight.quant_state.bitsandbytes__nf4",
    ],
}
HELPERS = [(scheme, leaf) for scheme, leaves in NEEDS.items() for leaf in leaves]


@pytest.mark.parametrize(("scheme", "leaf"), HELPERS)
def test_a_missing_helper(tmp_path, scheme, leaf):
    case = case_of(scheme)
    del case.tensors[f"l.{leaf}"]
    message = messages_of(case, tmp_path / "m")
    assert "is missing" in message and (f"'l.{leaf}'" in message or leaf == "scale")


@pytest.mark.parametrize(("scheme", "leaf"), HELPERS)
def test_a_misshapen_helper(tmp_path, scheme, leaf):
    case = case_of(scheme)
    old = case.tensors[f"l.{leaf}"]
    case.tensors[f"l.{leaf}"] = random_tensor(
        old.dtype, [*old.shape[:-1], (old.shape or [1])[-1] + 1]
    )
    assert f"'l.{leaf}'" in messages_of(case, tmp_path / "m")


@pytest.mark.parametrize("scheme", ["block fp8", "gptq 4", "gpt-oss", "packed", "mlx 4"])
def test_helpers_whose_codes_are_missing(tmp_path, scheme):
    case = case_of(scheme)
    del case.tensors[next(iter(case.tensors))]
    assert "codes that it belongs to are missing" in messages_of(case, tmp_path / "m")


def group_with(**weights):
    weights = {"num_bits": 4, "strategy": "group", "group_size": 20} | weights
    return {"config_groups": {"g": {"weights": weights}}}


WRONG_CONFIGS = [
    ("gptq 4", {"quant_method": "auto-round"}, "'auto-round'"),
    ("gptq 4", {"quant_method": "gptq", "checkpoint_format": "marlin"}, "'marlin'"),
    ("gptq 4", {"quant_method": "gptq", "is_marlin_format": True}, "'marlin'"),
    ("gptq v2", {"quant_method": "gptq", "bits": 5}, "5 bits"),
    ("gptq v2", {"quant_method": "gptq", "desc_act": True}, "'l.g_idx' is missing"),
    ("gptq v2", {"quant_method": "gptq", "group_size": 0}, "group_size"),
    ("awq", {"version": "gemv_fast"}, "'gemv_fast'"),
    ("awq", {"backend": "llm-awq"}, "'llm-awq'"),
    ("awq", {"bits": 3}, "3 bits"),
    ("packed", {"transform_config": {"config_groups": {}}}, "transform_config"),
    ("packed", {"sparsity_config": {"format": "sparse-24-bitmask"}}, "'sparse-24-bitmask'"),
    ("packed", {"format": "marlin-24"}, "'marlin-24'"),
    ("packed", group_with(num_bits=3), "3 bits"),
    ("packed", group_with(strategy="attn_head"), "'attn_head'"),
    ("packed", group_with(actorder="group"), "'l.weight_g_idx' is missing"),
    ("packed", {"config_groups": {"g": {"targets": ["re:("], "weights": {}}}}, "'('"),
    ("modelopt", {"quant_method": "modelopt", "quant_algo": "W4A8_AWQ"}, "'W4A8_AWQ'"),
    ("block fp8", {"weight_block_size": [16, 0]}, "weight_block_size"),
    ("block fp8", {"weight_block_size": [16, 16]}, "the shape [3,5]"),
    ("mlx mxfp4", {"mode": "ternary"}, "'ternary'"),
]


@pytest.mark.parametrize(("scheme", "change", "words"), WRONG_CONFIGS)
def test_a_config_that_is_not_understood(tmp_path, scheme, change, words):
    case = case_of(scheme)
    case.files["config.json"] = {"quantization_config": (case.config or {}) | change}
    assert words in messages_of(case, tmp_path / "m")


WRONG_TENSORS = [
    ("modelopt", "pre_quant_scale", ONE, "'l.pre_quant_scale'"),
    ("mlx nvfp4", "global_scale", ONE, "'l.global_scale'"),
    ("block fp8", "weight_offset", ONE, "'l.weight_offset'"),
    ("block fp8", "weight", Tensor("BF16", [37, 70]), "'l.weight_scale_inv'"),
    ("block fp8", "weight", Tensor("F8_E4M3", [0, 1 << 62]), "is empty"),
    ("stacked fp8", "up_scale", ONE, "'l.up_scale'"),
    ("modelopt", "comfy_quant", as_json({"format": "nvfp4"}), "'nvfp4'"),
    ("bitsandbytes int8", "weight_format", tensor_of("U8", [], [2]), "is not 0"),
    ("packed", "weight_shape", tensor_of("I64", [2], [21, 1 << 60]), "'l.weight_shape' says"),
    ("packed", "weight_shape", tensor_of("I64", [2], [-21, 60]), "'l.weight_shape' says"),
    ("nf4", "weight.quant_state.bitsandbytes__nf4", as_json({"shape": [1 << 40, 9]}), "needs"),
    ("gptq 4", "qweight", Tensor("I16", [24, 32]), "I32 was expected"),
    ("gptq 4", "g_idx", Tensor("I32", [95]), "do not hold 95 codes"),
    ("gptq 4", "weight", Tensor("F16", [32, 96]), "both be named"),
]


@pytest.mark.parametrize(("scheme", "leaf", "tensor", "words"), WRONG_TENSORS)
def test_a_tensor_that_is_not_understood(tmp_path, scheme, leaf, tensor, words):
    case = case_of(scheme)
    case.tensors[f"l.{leaf}"] = tensor
    assert words in messages_of(case, tmp_path / "m")


def test_an_f8_weight_with_no_scale_beside_others_that_have_one(refusal, tmp_path):
    case = case_of("fp8 by tensor")
    case.tensors["bare.weight"] = Tensor("F8_E4M3", [2, 2])
    assert "'bare.weight': its scale is missing" in refusal(
        case.write(tmp_path / "m"), "dequantize"
    )


def test_a_broken_config_gives_its_place(refusal, mount, tmp_path):
    folder = case_of("block fp8").write(tmp_path / "m")
    (folder / "config.json").write_text('{\n"a": NaN,\n}')
    assert "config.json is not valid JSON (line 3, column 1" in refusal(folder, "dequantize")
    assert mount(folder, "dtype=f16").text(".export/pytorch/config.json") == '{\n"a": NaN,\n}'


@pytest.mark.parametrize("group", [3, -1, -2, 2**31 - 1])
def test_a_group_that_does_not_exist_fails_the_read(mount, tmp_path, group):
    case = case_of("gptq 4")
    case.tensors["l.g_idx"] = tensor_of("I32", [96], [0] * 95 + [group])
    m = mount(case.write(tmp_path / "m"), "dequantize")
    assert errno_of(m.read, "l.weight") == "EIO" and "'l.g_idx' holds" in m.log
    assert "position 95" in run(CLI, "check", m.source, "-o", "dequantize", status=1).stdout


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("l", "re:l"), (r"re:(?!x)\w$", "Linear"), ("Linear", "re:.+l"), ("re:.*", "re:l")],
)
def test_the_most_exact_target_wins(mount, tmp_path, right, wrong):
    case = case_of("packed")
    (group,) = case.config["config_groups"].values()
    other = {"targets": [wrong], "weights": group["weights"] | {"num_bits": 8}}
    case.config["config_groups"] = {"a": other, "b": group | {"targets": [right]}, "c": other}
    m = mount(case.write(tmp_path / "m"), "dequantize,dtype=f32")
    assert m.read("l.weight") == case.array().tensor().data
