"""transformers, PEFT and safetensors load the exports of real models, and compute the same."""

import json
import shutil

import peft
import pytest
import safetensors.torch
import torch
import transformers

from support.programs import CLI, run
from support.published import DISTILGPT2, T5_SMALL, download

TOKENS = torch.tensor([[464, 3290, 318, 257]])
FORMATS = ["safetensors", "pytorch"]


def load(folder, **more):
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, output_loading_info=True, **more
    )
    assert not report["missing_keys"]
    return model


def logits_of(model):
    more = {"decoder_input_ids": TOKENS} if model.config.is_encoder_decoder else {}
    with torch.no_grad():
        return model.eval()(input_ids=TOKENS, **more).logits


def export(source, options="ro", format="safetensors"):
    out = source.with_name("out")
    run(CLI, "export", source, out, "--format", format, "-o", options)
    return out


@pytest.fixture
def gpt2(tmp_path):
    """With the keys that a config of today has."""
    folder = tmp_path / "gpt2"
    folder.mkdir()
    (folder / "custom.safetensors").symlink_to(download(DISTILGPT2) / "model.safetensors")
    config = json.loads((download(DISTILGPT2) / "config.json").read_text())
    config |= {"dtype": "float32", "transformers_weights": "custom.safetensors"}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.mark.parametrize("format", FORMATS)
def test_cast_filtered_and_sharded(gpt2, format):
    out = export(gpt2, "dtype=bf16,exclude=*.attn.bias,shard=50MB", format)
    assert len(list(out.glob("*-of-*"))) == 3
    model = load(out)
    assert model.dtype == torch.bfloat16
    assert torch.equal(logits_of(model), logits_of(load(gpt2, dtype=torch.bfloat16)))


@pytest.mark.parametrize("format", FORMATS)
def test_tied_once(tmp_path, format):
    kind = transformers.T5ForConditionalGeneration
    original, folder = kind.from_pretrained(download(T5_SMALL)), tmp_path / "t5"
    original.config.save_pretrained(folder)
    torch.save(original.state_dict(), folder / "pytorch_model.bin")
    out = export(folder, "tied=once", format)
    (weights,) = out.glob("*model*")
    assert weights.stat().st_size < 243e6
    assert torch.equal(logits_of(kind.from_pretrained(out)), logits_of(original))

    fresh = kind(original.config)
    if format == "safetensors":
        safetensors.torch.load_model(fresh, weights)
    else:
        fresh.load_state_dict(torch.load(weights))
    assert torch.equal(logits_of(fresh), logits_of(original))


@pytest.mark.parametrize("shard_size", ["1GB", "200MB"])
def test_an_adapter_beside_its_model(gpt2, tmp_path, shard_size):
    base, folder = load(gpt2), tmp_path / "both"
    plain = logits_of(base)
    base.save_pretrained(folder, max_shard_size=shard_size)
    config = peft.LoraConfig(
        target_modules=["c_attn"], fan_in_fan_out=True, init_lora_weights=False
    )
    tuned = peft.get_peft_model(base, config)
    tuned.save_pretrained(folder)
    assert not torch.equal(logits_of(tuned), plain)

    out = export(folder)
    shutil.rmtree(folder)
    assert torch.equal(
        logits_of(transformers.AutoModelForCausalLM.from_pretrained(out)), logits_of(tuned)
    )
    assert torch.equal(logits_of(peft.PeftModel.from_pretrained(load(gpt2), out)), logits_of(tuned))
