"""Without `dequantize`, codes are never taken for values, and edits that break them are noted."""

import json
import random
import subprocess
import xml.etree.ElementTree

import pytest

from support.exports import contents
from support.models import Tensor, counting, random_tensor, write_model
from support.programs import CLI, run
from support.quantised import SCHEMES, case_of

ADVICE = "-o dequantize"


def model_of(scheme, folder, **settings):
    case = case_of(scheme)
    case.tensors["norm.weight"] = counting("F32", [2])
    if settings:
        case.config.update(settings)
    return case, case.write(folder / "m")


def warnings_of(folder, options):
    return run(CLI, "cat", folder, ".model/warnings.txt", "-o", options).stdout


@pytest.mark.parametrize("scheme", SCHEMES)
def test_dtype_leaves_codes_and_helpers_alone(tmp_path, scheme):
    case, folder = model_of(scheme, tmp_path)
    case.tensors |= dict.fromkeys(["attn.v_bias", "attn.k_scale"], counting("F32", [2]))
    result = run(CLI, "ls", "--json", case.write(folder), "-o", "dtype=f64")
    stored = {name: tensor.dtype for name, tensor in case.tensors.items()}
    shown = {each["name"]: each["dtype"] for each in json.loads(result.stdout)}
    assert shown == stored | {"norm.weight": "F64", "attn.v_bias": "F64"}
    assert ADVICE in result.stderr and "inconsistent" not in result.stderr


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_filter_that_parts_codes_from_a_needed_helper(tmp_path, scheme):
    case, folder = model_of(scheme, tmp_path)
    for name in case.tensors:
        is_needed = not name.endswith(("norm.weight", "input_scale", "activation_scale"))
        assert ("inconsistent" in warnings_of(folder, f"exclude={name}")) == is_needed, name


@pytest.mark.parametrize(
    ("scheme", "options", "named"),
    [
        ("block fp8", "view=l.weight:[::-1]", "'l.weight'"),
        ("block fp8", "view=l.weight:.f32", "'l.weight'"),
        ("block fp8", "view=*_inv:.bf16", "'l.weight_scale_inv'"),
        ("block fp8", "view=l.*:.T", "and 1 more"),
        ("fp8 by tensor", "view=*input_scale:.f16", "'l.input_scale'"),
        ("nf4 stored as bf16", "view=l.weight:.f16", "'l.weight'"),
        ("block fp8", "rename=l.weight:m.weight", "'m.weight'"),
        ("block fp8", "rename=*_scale_inv:*_factor", "'l.weight_factor'"),
        ("block fp8", "rename=l.weight*:l.kernel*", "'l.kernel'"),
        ("gptq 4", "strip=l.q", "'weight'"),
        ("stacked fp8", "rename=l.up:l.gate", "'l.gate'"),
        ("awq after a scaled activation", "rename=l.down*:m.down*", "'l.act.scales'"),
        ("mlx 8", "rename=l.*:m.*", "settings of their layer"),
        ("comfyui header", "rename=l.*:m.*", "settings of their layer"),
    ],
)
def test_an_edit_that_makes_an_export_inconsistent(tmp_path, scheme, options, named):
    (warning,) = warnings_of(model_of(scheme, tmp_path)[1], options).splitlines()
    assert "inconsistent" in warning and named in warning and ADVICE in warning


@pytest.mark.parametrize(
    ("scheme", "options"),
    [
        ("block fp8", "exclude=l.*"),
        ("block fp8", "include=l.*,strip=l."),
        ("block fp8", "view=*_inv:.f32,view=norm.*:[::-1]"),
        ("block fp8", "dequantize,view=l.weight:[::-1]"),
        ("gptq 4", "rename=l.*:model.m.*"),
        ("stacked fp8", "rename=l.up*:l.gate*"),
        ("gpt-oss", "rename=l.up_*:l.gate_*"),
        ("awq after a scaled activation", "rename=l.*:m.*"),
    ],
)
def test_an_edit_that_keeps_weights_whole(tmp_path, scheme, options):
    assert warnings_of(model_of(scheme, tmp_path)[1], options) == ""


@pytest.mark.parametrize(("new_name", "is_whole"), [("layer", True), ("other", False)])
def test_a_new_name_must_match_the_same_target(tmp_path, new_name, is_whole):
    groups = case_of("packed").config["config_groups"]
    groups["own"] = groups["g"] | {"targets": ["re:l"]}
    _, folder = model_of("packed", tmp_path, config_groups=groups)
    assert (warnings_of(folder, f"rename=l.*:{new_name}.*") == "") == is_whole


def test_a_config_that_cannot_be_read_casts_doubt_on_every_renamed_layer(tmp_path):
    case = case_of("block fp8")
    case.tensors |= {"k" + name[1:]: tensor for name, tensor in case.tensors.items()}
    folder = case.write(tmp_path / "m")
    (folder / "config.json").chmod(0o600)
    assert "settings of their layer (and 1 more" in warnings_of(folder, "rename=*:model.*")


@pytest.mark.parametrize("scheme", ["block fp8", "gptq 4", "nf4", "packed"])
def test_codes_are_not_patched_into_a_plain_model(tmp_path, scheme):
    case, patch = model_of(scheme, tmp_path)
    model = write_model(tmp_path / "plain.safetensors", {case.name: case.array().tensor()})
    command = [CLI, "export", model, tmp_path / "out", "-o"]
    assert "where the model has none" in run(*command, f"patch={patch}", status=2).stderr
    run(*command, f"patch={patch},dequantize")


def test_new_codes_do_not_get_the_old_zero_points(tmp_path):
    case, folder = model_of("compressed int8", tmp_path)
    assert warnings_of(folder, f"patch={case.write(tmp_path / 'whole')}") == ""
    del case.tensors["l.weight_zero_point"]
    assert "other helpers" in warnings_of(folder, f"patch={case.write(tmp_path / 'symmetric')}")


def test_only_force_exports_codes_without_their_scales(tmp_path):
    command = [CLI, "export", model_of("block fp8", tmp_path)[1], tmp_path / "out", "-o"]
    assert "'l.weight_scale_inv'" in run(*command, "exclude=*scale*", status=2).stderr
    assert not (tmp_path / "out").exists()
    run(*command, "exclude=*scale*,force")


def test_a_model_that_cannot_be_decoded_is_guarded_but_gets_no_advice(mount, tmp_path):
    _, folder = model_of("block fp8", tmp_path, quant_method="unheard-of")
    m = mount(folder, "view=l.weight:.T,dtype=f16")
    assert m.attribute("l.weight_scale_inv", "dtype") == "F32" and "inconsistent" in m.log
    assert "cannot be decoded" in m.text(".model/README")
    assert ADVICE not in m.log + m.text(".model/README")


def test_nothing_advises_the_option_that_is_on(tmp_path):
    source = write_model(tmp_path / "cast.sft", {"l.weight": Tensor("F8_E4M3", [2, 2])})
    for options in ["dtype=f16", "dtype=f16,dequantize"]:
        warning = warnings_of(source, options)
        assert "leaves such weights alone" in warning and ADVICE not in warning


@pytest.mark.parametrize(
    ("scheme", "name", "tensor"),
    [
        ("block fp8", "l.weight", Tensor("F32", [37, 70])),
        ("block fp8", "l.weight", Tensor("F8_E4M3", [70, 37])),
        ("block fp8", "l.weight_scale_inv", Tensor("BF16", [3, 3])),
        ("gptq 4", "l.weight", Tensor("F16", [32, 96])),
        ("gpt-oss", "l.up", Tensor("BF16", [2, 64, 11])),
    ],
)
def test_a_patch_of_another_form_is_refused(refusal, tmp_path, scheme, name, tensor):
    patch = write_model(tmp_path / "patch.safetensors", {name: tensor})
    message = refusal(model_of(scheme, tmp_path)[1], f"patch={patch}")
    assert f"'{name}'" in message and str(patch) in message and ADVICE in message


def test_a_patch_is_not_rounded_to_codes(mount, refusal, tmp_path):
    case, folder = model_of("block fp8", tmp_path)
    values, patch = case.array().tensor().data, tmp_path / "l.weight.f32"
    patch.write_bytes(values)
    assert "only F8_E4M3 [37,70] can replace" in refusal(folder, f"patch={patch}")
    assert mount(folder, f"dequantize,dtype=f32,patch={patch}").read("l.weight") == values


def test_a_patch_of_the_same_form_is_still_codes(mount, tmp_path):
    codes, patch = random_tensor("F8_E4M3", [37, 70]), tmp_path / "l.weight"
    patch.write_bytes(codes.data)
    m = mount(model_of("block fp8", tmp_path)[1], f"patch={patch}")
    assert (m.read("l.weight"), m.log) == (codes.data, "")
    assert json.loads(m.text("l.weight.stats"))["codes"]


@pytest.mark.parametrize("scheme", ["block fp8", "gptq v2", "mlx 3", "modelopt", "nf4 conv1d"])
def test_a_patch_with_no_config_is_decoded_with_the_models(mount, tmp_path, scheme):
    other = SCHEMES[scheme](random.Random("another"))
    patch = write_model(tmp_path / "patch/layer.safetensors", other.tensors)
    m = mount(model_of(scheme, tmp_path)[1], f"dequantize,dtype=f32,patch={patch}")
    assert (m.read(other.name), m.log) == (other.array().tensor().data, "")


def test_a_patchs_own_config_wins(mount, tmp_path):
    other = case_of("gptq 4")
    options = f"dequantize,dtype=f32,patch={other.write(tmp_path / 'patch')}"
    m = mount(model_of("gptq v2", tmp_path)[1], options)
    assert contents(m)["l.weight"] == ("F32", other.shape, other.array().tensor().data)


@pytest.mark.parametrize("name", ["l.weight", "l.weight_scale"])
def test_half_a_layer_cannot_patch_a_decoded_model(mount, refusal, tmp_path, name):
    case, folder = model_of("fp8 by channel", tmp_path)
    patch = write_model(tmp_path / "half.safetensors", {name: case.tensors[name]})
    assert "missing" in refusal(folder, f"dequantize,patch={patch}")
    subprocess.run(["cp", "-a", mount(folder) / name, tmp_path], check=True)
    assert "this model is decoded" in refusal(folder, f"dequantize,patch={tmp_path / name}")


def test_statistics_and_figures_say_that_they_are_of_codes(mount, tmp_path):
    _, folder = model_of("block fp8", tmp_path)
    stored, decoded = mount(folder), mount(folder, "dequantize")
    for m, view, is_codes in [
        (stored, "l.weight", True),
        (stored, "l.weight[1].f32", True),
        (stored, "l.weight_scale_inv", False),
        (decoded, "l.weight", False),
    ]:
        assert json.loads(m.text(view + ".stats")).get("codes", False) == is_codes
        words = "".join(xml.etree.ElementTree.fromstring(m.text(view + ".svg")).itertext())
        assert ("codes" in words) == is_codes


@pytest.mark.parametrize(
    ("suffix", "warns"),
    [
        *[(each, True) for each in [".txt", "[0].csv", ".f32", ".npy", ".l2", ".stats", ".png"]],
        *[(each, False) for each in ["", ".T", ".safetensors", ".sha256", "_scale_inv.txt"]],
    ],
)
def test_cat_says_when_it_turns_codes_into_numbers(tmp_path, suffix, warns):
    said = run(CLI, "cat", model_of("block fp8", tmp_path)[1], "l.weight" + suffix).stderr
    assert ("codes" in said and ADVICE in said) if warns else said == ""
