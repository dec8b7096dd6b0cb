"""lora= gives each writer's formula, and refuses whatever it cannot place."""

import json
import os

import pytest

from support import checkpoints
from support.adapters import (
    PEFT,
    flat,
    floats_in,
    matrix,
    pair,
    plus,
    rescaled,
    transposed,
    write_base,
    write_peft,
    write_values,
)
from support.gguf import Stored, write_gguf
from support.models import counting, tensor_of
from support.programs import CLI, run
from support.quantised import case_of

Q, K = "model.layers.0.q_proj", "model.layers.0.k_proj"
W, UP, DOWN = matrix(6, 4), matrix(6, 2), matrix(2, 4)
SQUARE, SQUARE_UP = matrix(4, 4), matrix(4, 2)
PAIR = pair(Q, UP, DOWN)
BASE = {f"{Q}.weight": W, f"{Q}.bias": [1] * 6, f"{K}.weight": SQUARE, "model.norm.weight": [1] * 4}


@pytest.fixture
def base(tmp_path):
    return write_base(tmp_path / "base", BASE)


def spelled(module, down, up, **more):
    return {module + down: DOWN, module + up: UP} | {f"{module}.{k}": v for k, v in more.items()}


KOHYA = (".lora_down.weight", ".lora_up.weight")
METADATA = {"lora_adapter_metadata": json.dumps({"unet.lora_alpha": 6, "unet.r": 2})}


@pytest.mark.parametrize(
    ("keys", "metadata", "scale"),
    [
        (spelled("unet.a.to_q", ".lora_A.weight", ".lora_B.weight"), None, 1),
        (spelled("unet.a.to_q", ".lora.down.weight", ".lora.up.weight"), METADATA, 3),
        (spelled("lora_unet_a_to_q", *KOHYA, alpha=1), {"ss_network_alpha": "9"}, 0.5),
        (spelled("lora_unet_a_to_q", *KOHYA, alpha=tensor_of("I64", [], [8])), None, 4),
        (spelled("diffusion_model.a.to_q", *KOHYA), None, 1),
    ],
)
def test_a_writer_for_pipelines(mount, tmp_path, keys, metadata, scale):
    for component in ("unet", "text_encoder"):
        write_base(tmp_path / "pipeline" / component, {"a.to_q.weight": W})
    (tmp_path / "pipeline/model_index.json").write_text("{}")
    adapter = write_values(tmp_path / "style.safetensors", keys, metadata=metadata)
    (tmp_path / "adapter_config.json").write_text('{"peft_type": "IA3"}')
    m = mount(tmp_path / "pipeline", f"lora=-2:{adapter}")
    assert floats_in(m, "unet/a.to_q.weight") == flat(plus(W, UP, DOWN, -2 * scale))
    assert floats_in(m, "text_encoder/a.to_q.weight") == flat(W)


@pytest.mark.parametrize(
    ("keys", "config", "scale"),
    [
        (PAIR, {}, 2),
        (spelled(Q, ".lora_A.default.weight", ".lora_B.default.weight"), {}, 2),
        (PAIR, {"lora_alpha": 2**0.5, "use_rslora": True, "new_variant": None}, 1),
        (PAIR, {"alpha_pattern": {"proj": 2, r"\d\.q_proj": 10, "q_proj": 14}}, 5),
    ],
)
def test_the_scale_of_peft(mount, base, tmp_path, keys, config, scale):
    adapter = write_peft(tmp_path / "adapter", keys, **config)
    m = mount(base, f"lora={adapter}")
    assert floats_in(m, f"{Q}.weight") == flat(plus(W, UP, DOWN, scale))
    assert m.attribute(f"{Q}.weight", "lora") == str(adapter)
    assert "user.lora" not in os.listxattr(m / f"{K}.weight")
    assert m.log == ""


def test_mlx_with_an_embedding_and_stacked_experts(mount, tmp_path):
    arrays = {"model.embed_tokens.weight": SQUARE, "e.weight": [W, matrix(6, 4, 1)], "q.weight": W}
    base = write_base(tmp_path / "base", arrays, architectures=["LlamaForCausalLM"])
    ups, downs = [UP, matrix(6, 2, 1)], [DOWN, matrix(2, 4, 1)]
    keys = {"q.lora_a": transposed(DOWN), "q.lora_b": transposed(UP)}
    keys |= {"model.embed_tokens.lora_a": SQUARE_UP, "model.embed_tokens.lora_b": DOWN}
    write_values(tmp_path / "a/adapters.safetensors", keys | {"e.lora_a": downs, "e.lora_b": ups})
    write_values(tmp_path / "a/0000100_adapters.safetensors", keys)
    (tmp_path / "a/adapter_config.json").write_text('{"lora_parameters": {"scale": 3}, "seed": 1}')
    m = mount(base, f"lora={tmp_path}/a")
    assert sorted(m.names()) == sorted(arrays)
    assert floats_in(m, "q.weight") == flat(plus(W, UP, DOWN, 3))
    assert floats_in(m, "model.embed_tokens.weight") == flat(plus(SQUARE, SQUARE_UP, DOWN, 3))
    stack = [plus(*each, 3) for each in zip(arrays["e.weight"], ups, downs, strict=True)]
    assert floats_in(m, "e.weight") == flat(stack)


def test_differences_and_convolutions_of_comfyui(mount, tmp_path):
    def kernels(rows):
        return [[[row[:2], row[2:]]] for row in rows]

    arrays = {"conv.weight": kernels(W), "norm.weight": [1, 2], "norm.bias": [3, 4]}
    base = write_base(tmp_path / "base", arrays)
    keys = pair("conv", [[[[x]] for x in row] for row in UP], kernels(DOWN))
    keys |= {"norm.diff": [2, 4], "norm.diff_b": [6, 8]}
    adapter = tmp_path / "a.safetensors"
    write_values(adapter, {f"diffusion_model.{key}": value for key, value in keys.items()})
    m = mount(base, f"lora=0.5:{adapter}")
    assert floats_in(m, "conv.weight") == flat(plus(W, UP, DOWN, 0.5))
    assert floats_in(m, "norm.weight") + floats_in(m, "norm.bias") == [2, 4, 6, 8]


@pytest.mark.parametrize("strength", [0, 0.5])
def test_strength_scales_pairs_and_biases_but_no_whole_tensor(mount, base, tmp_path, strength):
    keys = PAIR | {f"{Q}.lora_B.bias": [2] * 6, f"{Q}.base_layer.bias": [5] * 6}
    adapter = write_peft(tmp_path / "adapter", keys, lora_bias=True)
    m = mount(base, f"lora={strength}:{adapter}")
    assert floats_in(m, f"{Q}.weight") == flat(plus(W, UP, DOWN, 2 * strength))
    assert floats_in(m, f"{Q}.bias") == [5 + 4 * strength] * 6


@pytest.mark.parametrize(
    ("model_type", "flag", "transposes"),
    [("gpt2", False, True), ("llama", False, False), ("other", True, True)],
)
def test_a_square_matrix_with_dora(mount, tmp_path, model_type, flag, transposes):
    base = write_base(tmp_path / "base", BASE, model_type=model_type)
    keys = pair(K, SQUARE_UP, DOWN) | {f"{K}.lora_magnitude_vector": [1, 2, 3, 4]}
    adapter = write_peft(tmp_path / "adapter", keys, use_dora=True, fan_in_fan_out=flag)
    turn = transposed if transposes else list
    expected = turn(rescaled(plus(turn(SQUARE), SQUARE_UP, DOWN, 1), [1, 2, 3, 4]))
    found = floats_in(mount(base, f"lora=0.5:{adapter}"), f"{K}.weight")
    assert found == pytest.approx(flat(expected), rel=1e-6)


EXPERTS = "model.layers.0.mlp.experts"
BOTH = {"target_parameters": ["experts.down_proj", "experts.gate_up_proj"]}
GATE_UP, GATE_DOWN, LAST_UP, LAST_DOWN = matrix(4, 6), matrix(6, 4), matrix(4, 6, 1), matrix(6, 2)
EXPERT_PAIRS = pair(f"{EXPERTS}.base_layer", GATE_UP, GATE_DOWN) | pair(EXPERTS, LAST_UP, LAST_DOWN)


def expert(up, down, number):
    zeros = [[0] * len(down[0])] * len(up)
    return plus(zeros, [row[number::3] for row in up], down[2 * number :][:2], 2)


@pytest.mark.parametrize("turn", [list, transposed])
def test_a_square_stack_of_experts_follows_its_sibling(mount, tmp_path, turn):
    stacks = {
        f"{EXPERTS}.gate_up_proj": [turn(expert(GATE_UP, GATE_DOWN, e)) for e in range(3)],
        f"{EXPERTS}.down_proj": [turn(expert(LAST_UP, LAST_DOWN, e)) for e in range(3)],
    }
    adapter = write_peft(tmp_path / "adapter", EXPERT_PAIRS, **BOTH)
    m = mount(write_base(tmp_path / "base", stacks), f"lora={adapter}")
    for name, stack in stacks.items():
        assert floats_in(m, name) == [2 * value for value in flat(stack)]


def test_experts_that_are_stored_apart(mount, refusal, tmp_path):
    arrays = {}
    for e in range(3):
        both, start = expert(GATE_UP, GATE_DOWN, e), f"model.layers.0.block_sparse_moe.experts.{e}"
        arrays |= {f"{start}.w1.weight": both[:2], f"{start}.w3.weight": both[2:]}
        arrays[f"{start}.w2.weight"] = expert(LAST_UP, LAST_DOWN, e)
    options = f"lora={write_peft(tmp_path / 'adapter', EXPERT_PAIRS, **BOTH)}"
    m = mount(write_base(tmp_path / "base", arrays), options + ",exclude=*.0.w1.*")
    assert len(m.names()) == 8
    for name in m.names():
        assert floats_in(m, name) == [2 * value for value in flat(arrays[name])]
    fewer = write_base(tmp_path / "fewer", dict(list(arrays.items())[:6]))
    assert "2 experts" in refusal(fewer, options)


def test_a_lone_square_stack_is_refused(refusal, tmp_path):
    base = write_base(tmp_path / "base", {f"{EXPERTS}.gate_up_proj": [SQUARE] * 3})
    keys = pair(EXPERTS, GATE_UP, GATE_DOWN)
    adapter = write_peft(tmp_path / "adapter", keys, target_parameters=["gate_up_proj"])
    assert "square" in refusal(base, f"lora={adapter}")


MAGNITUDES = {f"{Q}.lora_magnitude_vector": [1] * 6}
REFUSED = [
    ({f"{Q}.lora_A.weight": DOWN}, {}, [Q, "only one"]),
    (PAIR | pair("model.layers.1.q_proj", UP, DOWN), {}, ["layers.1", f"mean '{Q}.weight'"]),
    (PAIR | pair("q_proj", UP, DOWN), {}, ["no tensor 'q_proj.weight'"]),
    (PAIR | pair("layers.0.q_proj", UP, DOWN), {}, ["another pair"]),
    (pair(Q, SQUARE_UP, DOWN), {}, [Q, "[4,2]", "[6,4]"]),
    (pair(Q, matrix(6, 3), DOWN), {}, [Q, "[6,3]"]),
    (pair(Q, counting("F32", [0]), counting("F32", [0])), {}, [Q, "[0]"]),
    (pair(Q, counting("F32", [6, 0]), counting("F32", [0, 4])), {}, [Q, "rank is 0"]),
    (pair(Q, counting("I32", [6, 2]), DOWN), {}, ["lora_B", "I32"]),
    *((PAIR | {f"{Q}.{k}": UP}, {}, [k]) for k in ("lora_mid.weight", "dora_scale", "hada_w1_a")),
    (PAIR | {f"{Q}.lora_A.other.weight": DOWN}, {}, ["lora_A.other"]),
    (PAIR | {f"{Q}.gain": [1]}, {}, ["gain"]),
    (PAIR | {f"{Q}.alpha": 3}, {}, [Q, "alpha"]),
    (PAIR | {"score.weight": DOWN}, {}, ["score.weight"]),
    (PAIR | {"tower.norm.weight": [1] * 4}, {"modules_to_save": ["norm"]}, ["tower.norm"]),
    (PAIR | {f"{K}.weight": W}, {}, [K, "[6,4]"]),
    (PAIR | MAGNITUDES, {}, ["use_dora"]),
    (PAIR, {"use_dora": True}, [Q, "no magnitudes"]),
    (PAIR | {f"{Q}.lora_magnitude_vector": [1] * 4}, {"use_dora": True}, ["4 magnitudes"]),
    (PAIR, {"lora_bias": True}, ["lora_B.bias"]),
    (pair(K, SQUARE_UP, DOWN) | {f"{K}.lora_B.bias": [1] * 4}, {"lora_bias": True}, [f"{K}.bias"]),
    (PAIR, {"trainable_token_indices": [1]}, ["trainable_token_indices"]),
    (PAIR, {"peft_type": "ADALORA"}, ["ADALORA"]),
    (PAIR, {"init_lora_weights": "loftq"}, ["init_lora_weights", "loftq"]),
    (PAIR, {"layer_replication": [[0, 1], [0, 1]]}, ["layer_replication", "[[0,1],[0,1]]"]),
    (PAIR, {"use_new_variant": 0}, ["use_new_variant"]),
    (PAIR, {"lora_alpha": "4"}, ["lora_alpha"]),
    (PAIR, {"lora_alpha": float("nan")}, ["lora_alpha"]),
    (PAIR, {"use_rslora": "true"}, ["use_rslora"]),
    (PAIR, {"alpha_pattern": {"q_proj(": 1}}, ["q_proj(", "regular expression"]),
]


@pytest.mark.parametrize(("keys", "config", "words"), REFUSED)
def test_an_adapter_that_is_refused(base, tmp_path, keys, config, words):
    adapter = write_peft(tmp_path / "adapter", keys, **config)
    message = run(CLI, "ls", base, "-o", f"lora={adapter}", status=2).stderr
    assert all(word in message for word in [str(adapter), *words]), message


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        ("adapter", "lora=base", "itself an adapter"),
        ("base", "lora=base", "not a LoRA adapter"),
        ("base", "lora=adapter:0.5", "a factor comes first"),
        ("base", "lora=nan:adapter", "STRENGTH"),
        ("base", "lora=bare", "adapter_config.json is missing"),
        ("base", "lora=adapter/other.safetensors", "may or may not"),
        ("base", "patch=adapter", "lora="),
        ("base", "lora=whole,patch=adapter", "lora="),
        ("base", "add=adapter", "lora="),
        ("base", "lora=adapter,lora=dora", "DoRA"),
        ("base", "lora=whole,lora=other", "differently"),
        ("base.gguf", "lora=adapter", "GGUF"),
    ],
)
def test_a_mistake(base, tmp_path, source, options, words):
    write_peft(tmp_path / "adapter", PAIR)
    write_peft(tmp_path / "dora", PAIR | MAGNITUDES, use_dora=True)
    write_peft(tmp_path / "whole", PAIR | {"model.norm.weight": [2] * 4})
    write_peft(tmp_path / "other", PAIR | {"model.norm.weight": [3] * 4})
    (write_peft(tmp_path / "bare", PAIR) / "adapter_config.json").unlink()
    write_values(tmp_path / "adapter/other.safetensors", pair(f"transformer.{Q}", UP, DOWN))
    write_gguf(tmp_path / "base.gguf", {f"{Q}.weight": Stored("F32", [6, 4], bytes(96))})
    assert words in run(CLI, "ls", source, "-o", options, status=2, cwd=tmp_path).stderr


def test_the_edits_before_and_after(mount, base, tmp_path):
    keys = pair("q", UP, DOWN) | pair("k", SQUARE_UP, DOWN)
    options = f"view=q.weight:[1of2].T,lora={write_peft(tmp_path / 'a', keys)},add=-1:{tmp_path}/b,"
    write_base(tmp_path / "b", {"q.weight": W, "k.weight": SQUARE})
    m = mount(base, options + "include=*q_proj.weight,strip=model.,rename=layers.0.*_proj.*:*.*")
    assert m.names() == ["q.weight"]
    assert floats_in(m, "q.weight") == flat(transposed(plus([[0] * 4] * 6, UP, DOWN, 2)[3:]))
    assert m.attribute("q.weight", "lora") == f"{tmp_path}/a"


def test_two_adapters_are_rounded_once(mount, tmp_path):
    base = write_base(tmp_path / "base", {"w.weight": [[256, 256]]}, "BF16")
    adapter = write_peft(tmp_path / "adapter", pair("w", [[1]], [[0.75, 0.25]]), lora_alpha=1)
    options = f"lora={adapter},lora={adapter}"
    assert floats_in(mount(base, options), "w.weight") == [258, 256]
    assert floats_in(mount(base, options + ",dtype=f32"), "w.weight") == [257.5, 256.5]


def test_strided_factors_of_a_pickle(mount, base, tmp_path):
    def strided(rows):
        storage = checkpoints.saved(tensor_of("F32", [len(flat(rows))], flat(transposed(rows))))
        return checkpoints.view(storage.arguments[0], [len(rows), len(rows[0])], [1, len(rows)])

    adapter = write_peft(tmp_path / "adapter", PAIR)
    (adapter / "adapter_model.safetensors").unlink()
    state = {PEFT + key: strided(rows) for key, rows in PAIR.items()}
    (adapter / "adapter_model.bin").write_bytes(checkpoints.as_zip(state))
    assert floats_in(mount(base, f"lora={adapter}"), f"{Q}.weight") == flat(plus(W, UP, DOWN, 2))


def test_a_quantised_base(mount, refusal, tmp_path):
    base = case_of("gptq 4").write(tmp_path / "base")
    plain = mount(base, "dequantize,dtype=f32")
    (name,) = plain.names()
    rows, columns = json.loads(plain.attribute(name, "shape"))
    keys = pair(name.removesuffix(".weight"), [[1]] * rows, [[0.25] * columns])
    options = f"lora={write_peft(tmp_path / 'adapter', keys)}"
    assert "dequantize" in refusal(base, options)
    found = floats_in(mount(base, options + ",dequantize,dtype=f32"), name)
    assert found == pytest.approx([value + 1 for value in floats_in(plain, name)], abs=1e-6)
    assert "1 changed" in run(CLI, "diff", base, tmp_path / "adapter", status=1).stdout


def test_diff_compares_a_base_with_the_merged_model(base, tmp_path):
    adapter = write_peft(tmp_path / "adapter", PAIR)
    report = json.loads(run(CLI, "diff", base, adapter, "--json", status=1).stdout)
    assert [each["name"] for each in report["changed"]] == [f"{Q}.weight"]
    assert (report["identical"], report["added"], report["removed"]) == (3, [], [])
    run(CLI, "diff", base, adapter, "-o", "include=*k_proj*")
    run(CLI, "diff", adapter, adapter)
    assert "name the base first" in run(CLI, "diff", adapter, base, status=1).stderr


def test_a_mounted_adapter_says_how_to_merge_it(mount, base, tmp_path):
    adapter = write_peft(tmp_path / "adapter", PAIR)
    assert f"lora={adapter}" in mount(adapter).text(".model/README")
    assert "lora=" not in mount(base, f"lora={adapter}").text(".model/README")


def test_only_the_gpt2_part_of_a_model_is_transposed(mount, tmp_path):
    modules = {"encoder.layer.0.query": False, "decoder.h.0.attn.c_proj": True}
    towers = {"encoder": {"model_type": "bert"}, "decoder": {"model_type": "gpt2"}}
    base = write_base(tmp_path / "base", {f"{name}.weight": SQUARE for name in modules}, **towers)
    keys = {key: value for name in modules for key, value in pair(name, SQUARE_UP, DOWN).items()}
    m = mount(base, f"lora={write_peft(tmp_path / 'adapter', keys, fan_in_fan_out=True)}")
    for name, is_conv1d in modules.items():
        factors = (transposed(DOWN), transposed(SQUARE_UP)) if is_conv1d else (SQUARE_UP, DOWN)
        assert floats_in(m, f"{name}.weight") == flat(plus(SQUARE, *factors, 2))


def test_a_pair_for_a_parameter_takes_it_as_it_is_stored(mount, tmp_path):
    base = write_base(tmp_path / "base", {"h.0.c_proj.weight": SQUARE}, model_type="gpt2")
    keys = pair("h.0.c_proj", SQUARE_UP, DOWN)
    m = mount(base, f"lora={write_peft(tmp_path / 'a', keys, target_parameters=['c_proj.weight'])}")
    assert floats_in(m, "h.0.c_proj.weight") == flat(plus(SQUARE, SQUARE_UP, DOWN, 2))


@pytest.mark.parametrize(
    ("embedding", "more", "config"),
    [
        ("transformer.word_embedding", {"lm_loss.bias": [0] * 6}, {"vocab_size": 6}),
        ("transformer.w", {}, {"vocab_size": 6}),
        ("decoder.wte", {}, {"tie_word_embeddings": False, "decoder": {"vocab_size": 6}}),
    ],
)
def test_an_embedding_whose_tied_head_is_unknown(refusal, tmp_path, embedding, more, config):
    base = write_base(tmp_path / "base", {f"{embedding}.weight": W} | more, **config)
    halves = {"A": transposed(UP), "B": transposed(DOWN)}
    keys = {f"{embedding}.lora_embedding_{half}": values for half, values in halves.items()}
    assert (
        "tie" in refusal(base, f"lora={write_peft(tmp_path / 'adapter', keys)}").split(embedding)[1]
    )


def test_no_unmerged_copy_of_the_model_comes_along(refusal, base, tmp_path):
    adapter = write_peft(tmp_path / "adapter", PAIR)
    write_values(base / "consolidated.safetensors", BASE)
    assert "one model twice" in refusal(base, f"lora={adapter}")


def test_a_trained_module_beside_the_adapter(refusal, base, tmp_path):
    adapter = write_peft(tmp_path / "adapter", PAIR)
    write_values(adapter / "2_Dense/model.safetensors", {"linear.weight": W})
    (adapter / "modules.json").write_text('[{"path": ""}, {"path": "2_Dense"}]')
    assert "2_Dense/model.safetensors" in refusal(base, f"lora={adapter}")


@pytest.mark.parametrize(
    ("options", "config", "warning"),
    [
        ("lora={0},lora={0}", {}, "merged twice"),
        ("lora={0},include=*norm*", {}, "changes none of the tensors"),
        ("lora={0}", {"r": 16}, "gives r as 16"),
    ],
)
def test_a_likely_slip_gets_a_warning(base, tmp_path, options, config, warning):
    adapter = write_peft(tmp_path / "adapter", PAIR, **config)
    assert warning in run(CLI, "ls", base, "-o", options.format(adapter)).stderr


def test_a_tokenizer_that_is_cut_or_has_no_template(base, tmp_path):
    (base / "chat_template.jinja").write_text("{{ messages }}")
    adapter = write_peft(tmp_path / "adapter", PAIR)
    (adapter / "tokenizer.json").write_text('{"model": ')
    result = run(CLI, "export", base, tmp_path / "out", "-o", f"lora={adapter}", status=2)
    assert "no chat template" in result.stderr and "would not load" in result.stderr
