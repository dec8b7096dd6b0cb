"""Whatever is added to a quantised model or taken from it, the result is right or is a refusal."""

import json
import random

import pytest

from support.models import counting, random_tensor
from support.programs import CLI, IS_LONG, run
from support.quantised import SCHEMES, case_of

WORDS = ["input", "weight", "act", "perm", "shift", "scale", "zero", "rotation", "pack", "lut"]


def outcome_of(case, folder):
    """Gives the message of a refusal, or None once the values have proved right."""
    case.write(folder)
    result = run(
        CLI, "cat", folder, case.name, "-o", "dequantize,dtype=f32", status=None, text=False
    )
    if result.returncode == 0:
        assert (result.stdout, result.stderr) == (case.array().tensor().data, b"")
        return None
    assert (result.returncode, result.stdout) == (2, b"") and b"cannot dequantise" in result.stderr
    return result.stderr.decode()


def new_name(rng):
    return f"{rng.choice(WORDS)}_{rng.choice(WORDS)}{rng.randrange(10, 99)}"


def objects_in(value):
    if isinstance(value, dict):
        yield value
        for member in value.values():
            yield from objects_in(member)


def settings_of(case):
    """Each object of the case's files that describes its quantisation."""
    for name, content in case.files.items():
        if name in ("config.json", "params.json"):
            content = content.get("quantization_config") or content.get("quantization")
        yield from objects_in(content)


def add_setting(rng, case):
    if not list(settings_of(case)):
        case.metadata = (case.metadata or {}) | {"quantization_config": '{"surprise": 1}'}
        return "surprise"
    key = new_name(rng)
    rng.choice(list(settings_of(case)))[key] = rng.choice([True, 0, 3, "tiled", [1], {key: 1}])
    return key


def add_tensor(rng, case):
    layer = next(iter(case.tensors)).rpartition(".")[0]
    name = rng.choice([f"{layer}.", f"{next(iter(case.tensors))}_", f"{case.name}."])
    name += new_name(rng)
    shape = rng.choice([[], [case.shape[0]], case.shape[-2:]])
    case.tensors[name] = random_tensor(rng.choice(["F32", "BF16", "I32", "U8", "F8_E4M3"]), shape)
    return name


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("add", [add_setting, add_tensor])
def test_what_nobody_claims_is_refused_by_name(tmp_path, scheme, add):
    for seed in range(40 if IS_LONG else 4):
        case = case_of(scheme)
        name = add(random.Random(f"{scheme}{seed}"), case)
        assert name in (outcome_of(case, tmp_path / str(seed)) or "the values are shown"), name


# Without these, what is left is another sound model: a mere cast, or AWQ with no scaled activation.
UNDETECTABLE = {
    ("block fp8 alone", "l.weight_scale_inv"),
    ("awq after a scaled activation", "l.act.scales"),
}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_without_any_one_helper(tmp_path, scheme):
    for name in list(case_of(scheme).tensors)[1:]:
        if (scheme, name) not in UNDETECTABLE:
            case = case_of(scheme)
            del case.tensors[name]
            is_unused = name.endswith(("input_scale", "activation_scale", "weight_format"))
            assert (outcome_of(case, tmp_path / name) is None) == is_unused, name


@pytest.mark.parametrize("evidence", ["config", "neighbour"])
def test_a_column_of_floats_that_lost_all_its_helpers(tmp_path, evidence):
    case = case_of("nf4 stored as bf16")
    case.tensors["alone.weight"] = case.tensors["l.weight"]
    if evidence == "config":
        case.tensors = {"alone.weight": case.tensors["l.weight"]}
        settings = {"quant_method": "bitsandbytes", "bnb_4bit_quant_storage": "bfloat16"}
        case.files["config.json"] = {"quantization_config": settings}
    assert "'alone.weight'" in outcome_of(case, tmp_path / "m")


def test_codes_that_were_cast_are_refused_without_a_config_too(tmp_path):
    case = case_of("block fp8 alone")
    case.tensors["l.weight"] = random_tensor("BF16", case.shape)
    assert "'l.weight_scale_inv'" in outcome_of(case, tmp_path / "m")


@pytest.mark.parametrize("model_type", ["imagegpt", "decision_transformer", "clvp_decoder"])
def test_other_models_of_conv1d(tmp_path, model_type):
    case = case_of("nf4 conv1d")
    case.files["config.json"]["model_type"] = model_type
    assert outcome_of(case, tmp_path / "m") is None


# Only their configs tell these from another scheme that needs none.
NEED_NO_CONFIG_BUT_MEAN_OTHERWISE = {"fp8 divided by row", "nf4 conv1d"}


@pytest.mark.parametrize("scheme", sorted(SCHEMES.keys() - NEED_NO_CONFIG_BUT_MEAN_OTHERWISE))
def test_without_the_config(tmp_path, scheme):
    case = case_of(scheme)
    case.files, case.metadata = {}, None
    is_refused = outcome_of(case, tmp_path / "m") is not None
    assert is_refused or not scheme.startswith(("gptq", "mlx", "packed", "compressed"))


@pytest.mark.parametrize("off", [None, False, "", [], {}])
def test_a_setting_that_is_off_is_harmless(tmp_path, off):
    case = case_of("packed")
    for settings in list(settings_of(case)):
        settings["from_a_later_release"] = off
    assert outcome_of(case, tmp_path / "m") is None


def test_what_a_plain_layer_has_too_is_kept(tmp_path):
    case = case_of("block fp8")
    kept = ["l.bias", "l.e_score_correction_bias", "l.lora_A.default.weight", "attn.q_scale"]
    case.tensors |= dict.fromkeys(kept, counting("F32", [2]))
    case.tensors |= dict.fromkeys(["attn.bias", "attn.position_ids"], counting("I32", [2, 2]))
    case.tensors["entropy._quantized_cdf"] = counting("I32", [2, 2])
    case.tensors["entropy.scale_table"] = counting("F32", [2])
    case.tensors["attn.scale"] = counting("F32", [])
    listed = run(CLI, "ls", "--json", case.write(tmp_path / "m"), "-o", "dequantize").stdout
    assert {each["name"] for each in json.loads(listed)} == {*case.tensors} - {"l.weight_scale_inv"}


# What writers add to the settings that a scheme reads.
ORDINARY_SETTINGS = {
    "optimum": (
        "gptq 4",
        '"batch_size": 1, "block_name_to_quantize": "model.layers", "cache_block_outputs": true,'
        '"damp_percent": 0.1, "dataset": "c4", "exllama_config": {"version": 1}, "sym": true,'
        '"model_seqlen": 2048, "module_name_preceding_first_block": ["model.embed_tokens"],'
        '"true_sequential": true, "use_cuda_fp16": true, "use_exllama": true, "pad_token_id": 0',
    ),
    "gptqmodel": (
        "gptq 4",
        '"method": "gptq", "checkpoint_format": "gptq", "format": "gptq", "pack_dtype": "int32",'
        '"lm_head": true, "dynamic": {"-:.*attn.*": {}, "+:.*mlp.*": {"bits": 4}},'
        '"meta": {"quantizer": ["gptqmodel:5.0.0"], "damp_percent": 0.05}',
    ),
    "auto-round": (
        "gptq 4",
        '"autoround_version": "0.5.1", "data_type": "int", "act_bits": 16, "amp": true, "lr": 0.1,'
        '"enable_minmax_tuning": true, "iters": 200, "nsamples": 128, "scale_dtype": "float16"',
    ),
    "autoawq": (
        "awq",
        '"bits": 4, "zero_point": true, "backend": "autoawq", "modules_to_not_convert": ["gate"]',
    ),
    "deepseek": (
        "block fp8",
        '"activation_scheme": "dynamic", "fmt": "e4m3", "scale_fmt": "ue8m0"',
    ),
    "llm-compressor": (
        "packed",
        '"global_compression_ratio": 1.5, "ignore": ["lm_head"], "quantization_status": "frozen",'
        '"version": "0.9.0", "kv_cache_scheme": {"num_bits": 8},'
        '"sparsity_config": {"format": "dense", "global_sparsity": 0.1, "targets": ["Linear"]}',
    ),
    "mlx-lm": ("mlx 4", '"mode": "affine", "lm_head": true, "model.layers.0.gate": true'),
}


@pytest.mark.parametrize("writer", ORDINARY_SETTINGS)
def test_the_settings_of_ordinary_models_are_known(tmp_path, writer):
    scheme, members = ORDINARY_SETTINGS[writer]
    case = case_of(scheme)
    next(settings_of(case)).update(json.loads("{" + members + "}"))
    assert outcome_of(case, tmp_path / "m") is None
