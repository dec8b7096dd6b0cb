"""transformers loads what like=, define= and layers= make, with no key missing or left over."""

import json
import sys

import pytest
import torch
import transformers

from support.programs import CLI, PROJECT, run
from support.published import DISTILGPT2, MINILM, SMOLLM, T5_SMALL, download

TOKENS = torch.tensor([[4, 32, 18, 7]])
SIZES = {"vocab_size": 40, "hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 4}
SIZES |= {"num_attention_heads": 2, "num_key_value_heads": 2, "pad_token_id": 0, "eos_token_id": 1}


def make(folder, kind, dtype=torch.float32, **settings):
    config = transformers.AutoConfig.for_model(kind, **(SIZES | settings))
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)
    model.save_pretrained(folder)
    return model


def load(folder, kind=transformers.AutoModelForCausalLM):
    model, report = kind.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), report
    return model


def logits_of(model):
    with torch.no_grad():
        return model.eval()(input_ids=TOKENS, use_cache=False).logits


def export(source, options, tmp_path):
    run(CLI, "export", source, tmp_path / "out", "-o", options)
    return tmp_path / "out"


def types_in(folder):
    return [(t["name"], t["dtype"]) for t in json.loads(run(CLI, "ls", folder, "--json").stdout)]


def test_a_trained_mixture_of_experts_gets_its_bases_shape(tmp_path):
    experts = {"num_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": 8}
    base = tmp_path / "base"
    model = make(base, "qwen3_moe", torch.bfloat16, tie_word_embeddings=True, **experts)
    before = logits_of(load(base))
    run(sys.executable, PROJECT / "tests/support/train_with_fsdp.py", base, tmp_path)
    out = export(tmp_path / "step", f"like={base}", tmp_path)

    assert types_in(out) == types_in(base) and ".experts.2." in str(types_in(base))
    model = load(base)
    model.load_state_dict(torch.load(tmp_path / "whole.pt"))
    assert torch.equal(logits_of(load(out)), logits_of(model))
    assert not torch.equal(logits_of(model), before)


def test_layers_are_dropped_from_qwen3(tmp_path):
    window = {"use_sliding_window": True, "sliding_window": 2, "max_window_layers": 2}
    model = make(tmp_path / "base", "qwen3", **window)
    short = load(export(tmp_path / "base", "layers=[0and3]", tmp_path))
    assert short.config.layer_types == ["full_attention", "sliding_attention"]
    for skipped in model.model.layers[1:3]:
        for matrix in (skipped.self_attn.o_proj.weight, skipped.mlp.down_proj.weight):
            matrix.data.zero_()
    assert torch.equal(logits_of(short), logits_of(model))


def test_a_vocabulary_grows(tmp_path):
    model = make(tmp_path / "base", "qwen3", tie_word_embeddings=False)
    model.resize_token_embeddings(44, mean_resizing=False)
    torch.save(model.state_dict(), tmp_path / "step.pt")
    grown = load(export(tmp_path / "step.pt", f"like={tmp_path}/base", tmp_path))
    assert grown.config.vocab_size == 44 and torch.equal(logits_of(grown), logits_of(model))


def test_a_fused_qkv_is_split(tmp_path):
    fused = make(tmp_path / "phi3", "phi3", rms_norm_eps=1e-6)
    make(tmp_path / "llama", "llama", rms_norm_eps=1e-6)
    rules = [f"define=*.{n}_proj.weight=*.qkv_proj.weight[{i}of3]" for i, n in enumerate("qkv")]
    rules += [
        f"define=*.{n}_proj.weight=*.gate_up_proj.weight[{i}of2]"
        for i, n in enumerate(["gate", "up"])
    ]
    split = load(export(tmp_path / "phi3", ",".join([*rules, f"like={tmp_path}/llama"]), tmp_path))
    torch.testing.assert_close(logits_of(split), logits_of(fused))


def test_an_encoder_and_its_decoder_are_counted_apart(tmp_path):
    out = export(download(T5_SMALL), "layers=encoder.block[:2]", tmp_path)
    config = load(out, transformers.AutoModelForSeq2SeqLM).config
    assert (config.num_layers, config.num_decoder_layers) == (2, 6)


@pytest.mark.parametrize("name", [DISTILGPT2, MINILM, SMOLLM, T5_SMALL])
def test_a_published_model_gets_no_false_warning(name):
    folder = download(name)
    assert json.loads(run(CLI, "check", folder, "--json").stdout)["warnings"] == []
    config = run(CLI, "cat", folder, ".export/safetensors/config.json", "-o", "view=*.weight:[:]")
    assert config.stdout == (folder / "config.json").read_text()
