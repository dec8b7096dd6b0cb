"""Merged models give the logits of PEFT's unmerged ones, and sums agree with NumPy."""

import copy

import ml_dtypes
import numpy
import peft
import pytest
import torch
import transformers
from safetensors.numpy import save_file

from support.programs import CLI, run
from support.published import SMOLLM, download

TOKENS = torch.tensor([[1, 5, 9, 30, 2, 17, 39, 4]])
SIZES = {"vocab_size": 40, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
SIZES |= {"intermediate_size": 24, "num_key_value_heads": 1, "pad_token_id": 0}
EXPERTS = {"target_parameters": ["experts.gate_up_proj", "experts.down_proj"]}
TIED = {"tie_word_embeddings": True}


@pytest.fixture(autouse=True)
def _one_thread():
    """On a busy machine, torch's threads spend most of their time waiting for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def load(folder, kind=transformers.AutoModelForCausalLM):
    model, report = kind.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
    assert not report["missing_keys"] and not report["mismatched_keys"]
    assert not getattr(model, "peft_config", None)
    return model


def logits_of(model, tokens=TOKENS):
    with torch.no_grad():
        return model.eval()(input_ids=tokens).logits


def test_a_trained_adapter_of_a_published_model(mount, tmp_path):
    torch.manual_seed(0)
    base = download(SMOLLM)
    model = load(base)
    untrained = logits_of(model)
    model = peft.get_peft_model(model, peft.LoraConfig(target_modules="all-linear", lora_alpha=16))
    optimizer = torch.optim.Adam([p for p in model.parameters() if p.requires_grad], 1e-3)
    for _ in range(3):
        model(input_ids=TOKENS, labels=TOKENS).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(tmp_path / "adapter", save_embedding_layers=False)
    expected = logits_of(model)
    assert (expected - untrained).abs().max() > 1

    options = f"lora={tmp_path}/adapter,dtype=f32"
    run(CLI, "export", base, tmp_path / "merged", "-o", options)
    for folder in (tmp_path / "merged", mount(base, options) / ".export/safetensors"):
        torch.testing.assert_close(logits_of(load(folder)), expected, atol=2e-3, rtol=0)


def check_merging(folder, model_type, config, lora, tokens_added=0, labels=0):
    """Trains nothing: every parameter that PEFT would train is moved at random."""
    torch.manual_seed(0)
    kind = transformers.AutoModelForCausalLM
    config = transformers.AutoConfig.for_model(model_type, **SIZES | config)
    kind.from_config(config).save_pretrained(folder / "base")
    if labels:
        kind = transformers.AutoModelForSequenceClassification
    model = kind.from_pretrained(folder / "base", **({"num_labels": labels} if labels else {}))
    tokens = TOKENS + tokens_added
    if tokens_added:
        model.resize_token_embeddings(40 + tokens_added, mean_resizing=False)
    untrained = logits_of(model, tokens)
    settings = {"r": 4, "lora_alpha": 6, "task_type": "SEQ_CLS" if labels else "CAUSAL_LM"}
    model = peft.get_peft_model(model, peft.LoraConfig(**settings | copy.deepcopy(lora)))
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.2 * torch.randn_like(parameter) * parameter.requires_grad
    model.save_pretrained(folder / "adapter")
    expected = logits_of(model, tokens)
    assert (expected - untrained).abs().max() > 1e-3

    run(CLI, "export", folder / "base", folder / "merged", "-o", f"lora={folder}/adapter")
    merged = load(folder / "merged", kind)
    assert merged.config.architectures == [type(merged).__name__]
    torch.testing.assert_close(logits_of(merged, tokens), expected, atol=2e-5, rtol=1e-4)


def on(*modules, **settings):
    return {"target_modules": list(modules), **settings}


PATTERNS = {"rank_pattern": {"v_proj": 2}, "alpha_pattern": {r"1\.self_attn\.q_proj": 11}}
VARIANTS = {
    "dora": ("llama", {}, on("q_proj", "down_proj", "embed_tokens", use_dora=True)),
    "rslora-and-patterns": ("llama", {}, on("q_proj", "v_proj", use_rslora=True, **PATTERNS)),
    "conv1d": ("gpt2", {}, on("c_attn", "c_proj", "wte", "lm_head", use_dora=True)),
    "tied-embedding": ("llama", TIED, on("embed_tokens")),
    "tie-kept": ("llama", TIED, on("embed_tokens", ensure_weight_tying=True)),
    "saved-and-grown": ("llama", TIED, on("q_proj", modules_to_save=["embed_tokens"]), 3),
    "new-tokens": ("llama", TIED, on("q_proj", trainable_token_indices=[42, 40]), 3),
    "classifier": ("llama", {}, on("q_proj"), 1, 3),
    "experts": ("mixtral", {"num_local_experts": 3}, on("q_proj", **EXPERTS)),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_of_lora(tmp_path, variant):
    check_merging(tmp_path, *VARIANTS[variant])


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, numpy.float16, numpy.float64])
def test_means_and_differences_are_rounded_once(mount, tmp_path, dtype):
    # A float32 holds any sum of these 16-bit values exactly.
    grid = numpy.random.default_rng(0).normal(size=(3, 300, 170)).round(3)
    arrays = grid.astype(dtype)
    paths = [tmp_path / f"{name}.safetensors" for name in "abc"]
    for array, path in zip(arrays, paths, strict=True):
        save_file({"w": array}, path)
    a, b, c = arrays.astype(numpy.float64)
    for options, exact in {
        f"average={paths[1]},average={paths[2]}": (a + b + c) / 3,
        f"add=-1:{paths[1]}": a - b,
        f"add=0.5:{paths[1]},add=-2:{paths[2]}": a + 0.5 * b - 2 * c,
    }.items():
        assert mount(paths[0], options).read("w") == exact.astype(dtype).tobytes(), options
