"""Real libraries quantise a real model. Our values equal theirs, and the export loads."""

import json
import sys

import bitsandbytes.functional as bnb
import compressed_tensors.quantization as ct
import mlx.core as mx
import numpy
import pytest
import safetensors.torch
import torch
import transformers
from compressed_tensors import ModelCompressor
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

from support.programs import CLI, PROJECT, run
from support.published import DISTILGPT2, SMOLLM, download

TOKENS = torch.tensor([[464, 3290, 318, 257]])


def small_model():
    """Its first two layers. As float32, the libraries' own arithmetic is ours."""
    return transformers.AutoModelForCausalLM.from_pretrained(
        download(SMOLLM), num_hidden_layers=2, dtype=torch.float32
    ).requires_grad_(False)


@pytest.fixture
def model():
    return small_model()


def linears(model):
    return {name: module for name, module in model.named_modules() if name.endswith("_proj")}


def save(folder, model, tensors, config):
    """The model, with these tensors in place of its projections."""
    rest = {name: tensor for name, tensor in model.named_parameters() if "_proj." not in name}
    model.config.save_pretrained(folder)
    safetensors.torch.save_file(rest | tensors, folder / "model.safetensors")
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | config))


def assert_exports(folder, expected, tolerance=0):
    out = folder / "out"
    assert run(CLI, "export", folder, out, "-o", "dequantize").stderr == ""
    loaded, report = transformers.AutoModelForCausalLM.from_pretrained(
        out, output_loading_info=True
    )
    assert not report["missing_keys"] and not report["unexpected_keys"]
    assert not hasattr(loaded.config, "quantization_config") and len(expected) == 14
    for name, module in linears(loaded).items():
        torch.testing.assert_close(module.weight.data, expected[name], rtol=tolerance, atol=0)
    assert loaded(TOKENS).logits.isfinite().all()


def extremes(weight, shape, block):
    """Of each block, for scales of this shape."""
    rows, columns = block or (weight.shape[0] // shape[0], weight.shape[1] // shape[-1])
    padded = torch.nn.functional.pad(
        weight, (0, -weight.shape[1] % columns, 0, -weight.shape[0] % rows)
    )
    blocks = padded.view(shape[0], rows, shape[-1], columns)
    return blocks.amin((1, 3)).view(shape), blocks.amax((1, 3)).view(shape)


@pytest.mark.parametrize(
    "preset",
    [
        "FP8_BLOCK",
        "FP8_DYNAMIC",
        "FP8",
        "W8A8",
        "W4A16",
        "W4A16_ASYM",
        "W8A16",
        "NVFP4A16",
        "MXFP4A16",
        "MXFP8A16",
    ],
)
def test_compressed_tensors(model, tmp_path, preset):
    scheme = ct.preset_name_to_scheme(preset, ["Linear"])
    arguments = scheme.weights
    if arguments.group_size == 128:
        arguments.group_size = 64  # The model is 576 wide.
    ct.apply_quantization_config(
        model, ct.QuantizationConfig(config_groups={"g": scheme}, ignore=["lm_head"])
    )
    expected = {}
    for name, module in linears(model).items():
        weight, overall = module.weight.data, None
        if hasattr(module, "weight_global_scale"):
            overall = module.weight_global_scale.data = generate_gparam(weight.min(), weight.max())
        low, high = extremes(weight, module.weight_scale.shape, arguments.block_structure)
        scale, zero = calculate_qparams(low, high, arguments, overall)
        module.weight_scale.data, module.weight_zero_point.data = scale, zero
        expected[name] = ct.fake_quantize(weight, scale, zero, arguments, global_scale=overall)
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    save(
        tmp_path,
        model,
        {k: v.contiguous() for k, v in model.state_dict().items() if "_proj." in k},
        {},
    )
    compressor.update_config(tmp_path)
    assert_exports(tmp_path, expected)


@pytest.mark.parametrize(("kind", "is_nested"), [("nf4", True), ("nf4", False), ("fp4", False)])
def test_bitsandbytes_4bit(model, tmp_path, kind, is_nested):
    tensors, expected = {}, {}
    for name, module in linears(model).items():
        codes, state = bnb.quantize_4bit(
            module.weight, quant_type=kind, compress_statistics=is_nested
        )
        tensors[f"{name}.weight"] = codes
        tensors |= {
            f"{name}.weight.{key}": part.clone() for key, part in state.as_dict(packed=True).items()
        }
        expected[name] = bnb.dequantize_4bit(codes, state)
    save(tmp_path, model, tensors, {"quantization_config": {"quant_method": "bitsandbytes"}})
    assert_exports(tmp_path, expected)


def test_bitsandbytes_int8(model, tmp_path):
    tensors, expected = {}, {}
    for name, module in linears(model).items():
        codes, peaks, _ = bnb.int8_vectorwise_quant(module.weight.half())
        tensors |= {f"{name}.weight": codes, f"{name}.SCB": peaks}
        expected[name] = bnb.int8_vectorwise_dequant(codes, peaks)
    save(tmp_path, model, tensors, {"quantization_config": {"quant_method": "bitsandbytes"}})
    assert_exports(tmp_path, expected, 2**-22)  # It multiplies by a rounded 1/127.


def test_gpt2_in_nf4_exports_with_the_quantised_models_logits(tmp_path):
    """Its Conv1D matrices are transposed before they are quantised, the square ones too."""
    load = transformers.AutoModelForCausalLM.from_pretrained
    config = transformers.BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    quantised = load(download(DISTILGPT2), quantization_config=config, dtype=torch.float32)
    quantised.save_pretrained(tmp_path / "nf4")
    assert run(CLI, "export", tmp_path / "nf4", tmp_path / "out", "-o", "dequantize").stderr == ""
    with torch.no_grad():
        torch.testing.assert_close(
            load(tmp_path / "out")(TOKENS).logits, quantised(TOKENS).logits, rtol=0, atol=1e-2
        )


PACKINGS = ["gptq-4", "gptq-3", "gptq-8", "awq-4"]


@pytest.fixture(scope="module")
def packed_by_auto_round(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packed")
    weights = {name: module.weight.data for name, module in linears(small_model()).items()}
    torch.save(weights, folder / "weights.pt")
    run(
        sys.executable,
        "-m",
        "support.pack_with_auto_round",
        folder,
        *PACKINGS,
        cwd=PROJECT / "tests",
    )
    return folder


@pytest.mark.parametrize("packing", PACKINGS)
def test_gptq_and_awq(model, packed_by_auto_round, tmp_path, packing):
    method, bits = packing.split("-")
    tensors, expected = torch.load(packed_by_auto_round / f"{packing}.pt")
    config = {"quant_method": method, "bits": int(bits), "group_size": 64}
    save(tmp_path, model, tensors, {"quantization_config": config})
    assert_exports(tmp_path, expected)


@pytest.mark.parametrize(
    ("mode", "bits", "group"),
    [
        ("affine", 4, 64),
        ("affine", 3, 32),
        ("affine", 5, 64),
        ("mxfp4", 4, 32),
        ("mxfp8", 8, 32),
        ("nvfp4", 4, 16),
    ],
)
def test_mlx(model, tmp_path, mode, bits, group):
    config = {"mode": mode, "bits": bits, "group_size": group}
    tensors, expected = {}, {}
    for name, module in linears(model).items():
        parts = mx.quantize(mx.array(module.weight.numpy()), **config)
        for leaf, part in zip(["weight", "scales", "biases"], parts):
            tensors[f"{name}.{leaf}"] = torch.from_numpy(numpy.array(part))
        values = mx.dequantize(*parts, **config, dtype=mx.float32)
        expected[name] = torch.from_numpy(numpy.array(values))
    save(tmp_path, model, tensors, {"quantization": config, "quantization_config": config})
    assert_exports(tmp_path, expected)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("by_channel", [False, True])
def test_pytorchs_dynamic_quantisation(model, tmp_path, by_channel):
    ao = torch.ao.quantization
    qconfig = ao.per_channel_dynamic_qconfig if by_channel else ao.default_dynamic_qconfig
    quantised = ao.quantize_dynamic(model, dict.fromkeys(linears(model), qconfig))
    model.config.save_pretrained(tmp_path)
    torch.save(quantised.state_dict(), tmp_path / "pytorch_model.bin")
    assert_exports(
        tmp_path,
        {name: module.weight().dequantize() for name, module in linears(quantised).items()},
    )
