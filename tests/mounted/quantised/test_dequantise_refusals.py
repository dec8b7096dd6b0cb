"""What `dequantize` does not understand is refused by name, and `partial` leaves it out."""

import json

import pytest

from support import quantised
from support.models import Tensor, counting, random_tensor, tensor_of, write_model
from support.mounts import errno_of
from support.programs import CLI, run
from support.quantised import as_json

ONE = counting("F32", [1])


def case_of(scheme):
    case = quantised.case_of(scheme)
    case.tensors["norm.weight"] = ONE
    return case


def messages_of(case, folder):
    """Of the refusal. Under `partial`, nothing of the layer may be left."""
    case.write(folder)
    refused = run(CLI, "ls", folder, "-o", "dequantize", status=2).stderr
    rest = run(CLI, "ls", folder, "--json", "-o", "dequantize,partial")
    assert [tensor["name"] for tensor in json.loads(rest.stdout)] == ["norm.weight"]
    assert str(folder) in refused and "skipped by -o partial" in rest.stderr
    assert "-o dequantize" not in refused + rest.stderr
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
    "modelopt fp8 experts": ["up_weight_scale"],
    "modelopt nvfp4 experts": ["up_weight_scale_2"],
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
    ("mlx mxfp4", {"permuted": True}, "'permuted'"),
    ("gptq 4", {"quant_method": "gptq", "rotation": "hadamard"}, "'rotation'"),
    ("gptq 4", {"quant_method": "gptq", "pack_dtype": "int16"}, "'int16'"),
    ("gptq v2", {"quant_method": "gptq", "checkpoint_format": "gptq"}, "another setting says"),
    ("awq", {"spinquant_config": {"r4": True}}, "'spinquant_config'"),
    ("packed", group_with(sub_block_structure=[2, 2]), "'config_groups.g.weights.sub_block"),
    ("fp8 divided by row", {"weight_scale_semantics": "log"}, "'log'"),
    ("fp8 divided by row", {"weight_scale_semantics": None}, "no weight_scale_semantics"),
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
    ("gptq 4", "input_rotation.weight", counting("F32", [2, 2]), "'l.input_rotation.weight'"),
    ("modelopt nvfp4 experts", "up_offset", ONE, "'l.up_offset'"),
    ("modelopt fp8 experts", "up_weight_scale", counting("F32", [2, 6]), "one element"),
    ("awq after a scaled activation", "act.scales", counting("F32", [47]), "'l.act.scales'"),
    ("awq", "gelu.scales", ONE, "'l.gelu.scales'"),
    ("comfyui marker", "comfy_quant", as_json({"format": "float8_e5m2", "rot": 1}), "'rot'"),
    ("nf4", "weight.quant_state.bitsandbytes__nf4", as_json({"tiled": True}), "'tiled'"),
]


@pytest.mark.parametrize(("scheme", "leaf", "tensor", "words"), WRONG_TENSORS)
def test_a_tensor_that_is_not_understood(tmp_path, scheme, leaf, tensor, words):
    case = case_of(scheme)
    case.tensors[f"l.{leaf}"] = tensor
    assert words in messages_of(case, tmp_path / "m")


@pytest.mark.parametrize("scheme", ["gptq 4", "mlx 4", "packed", "compressed nvfp4", "modelopt"])
def test_a_scheme_that_needs_its_config(tmp_path, scheme):
    case = case_of(scheme)
    case.files = {}
    assert "config" in messages_of(case, tmp_path / "m")


FOREIGN_LAYERS = [
    ({"weight": "I8", "scales": "F32"}, None, "'l.scales'"),
    ({"weight": "I64", "scales": "F32"}, None, "'l.scales'"),
    ({"int8_weight": "I8", "int8_scale": "F32"}, None, "'l.int8_scale'"),
    ({"weight": "I32", "scales_and_zeros": "F32"}, None, "'l.scales_and_zeros'"),
    ({"weight": "F8_E4M3", "weight_quantizer._scale": "F32"}, None, "weight_quantizer._scale'"),
    ({"weight._data": "F8_E4M3", "weight._scale": "F32"}, None, "quanto"),
    ({"_weight_qdata": "I8", "_weight_scale": "F32"}, None, "torchao"),
    ({"qweight": "I8", "wscales": "F32"}, None, "'l.wscales'"),
    ({"qweight": "I8"}, {"quantization_config": '{"method": "svdquant"}'}, "'svdquant'"),
]


@pytest.mark.parametrize(("dtypes", "header", "words"), FOREIGN_LAYERS)
def test_codes_that_no_scheme_claims(tmp_path, dtypes, header, words):
    parts = {leaf: random_tensor(dtype, [4, 4]) for leaf, dtype in dtypes.items()}
    case = quantised.Case("", parts, [], None, metadata=header)
    case.tensors["norm.weight"] = ONE
    assert words in messages_of(case, tmp_path / "m")


@pytest.mark.parametrize("scale", ["l", "module.l", "module.l_scale"])
def test_a_scale_under_the_layers_bare_name(refusal, tmp_path, scale):
    tensors = {"module.l.weight": Tensor("F8_E4M3", [2, 2]), scale: ONE}
    source = write_model(tmp_path / "m.sft", tensors)
    assert f"with '{scale}' beside it" in refusal(source, "dequantize")


def test_codes_whose_file_of_scales_is_not_mounted(refusal, tmp_path):
    source = write_model(tmp_path / "m_fp8.pt", {"l.weight": Tensor("F8_E4M3", [2, 2])})
    write_model(tmp_path / "m_fp8_map.pt", {"l": ONE})
    assert "m_fp8_map.pt" in refusal(source, "dequantize")


def test_nvfp4_whose_scales_may_be_tiled(tmp_path):
    case = case_of("modelopt")
    case.metadata = {"quantization_config": '{"quant_algo": "NVFP4"}'}
    case.tensors["l.weight"] = Tensor("U8", [128, 32])
    case.tensors["l.weight_scale"] = Tensor("F8_E4M3", [128, 4])
    assert "may also tile the scales" in messages_of(case, tmp_path / "m")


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
