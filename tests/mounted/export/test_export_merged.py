"""The export of a merged model is a plain one, whose config and tokenizer follow the adapter."""

import json

import pytest

from support.adapters import flat, floats_in, matrix, pair, plus, transposed, write_base, write_peft
from support.exports import header_of
from support.programs import CLI, run

EMBEDDING, HEAD = "model.embed_tokens", "lm_head"
E, GROWN, UP, DOWN = matrix(6, 4), matrix(8, 4), matrix(6, 2), matrix(2, 4)
ON_EMBEDDING = {
    f"{EMBEDDING}.lora_embedding_A": transposed(UP),
    f"{EMBEDDING}.lora_embedding_B": transposed(DOWN),
}
ON_HEAD, ON_LAYER = pair(HEAD, UP, DOWN), pair("model.layers.0.q", UP, DOWN)
TOKENS = {f"{EMBEDDING}.token_adapter.trainable_tokens_delta": DOWN}
MERGED = plus(E, UP, DOWN, 2)
TIED = {f"{EMBEDDING}.weight": E, "model.layers.0.q.weight": E}
UNTIED = TIED | {f"{HEAD}.weight": matrix(6, 4, 1)}
LLAMA = {"architectures": ["LlamaForCausalLM"], "vocab_size": 7}


def config_of(m):
    return json.loads(m.text(".export/safetensors/config.json"))


@pytest.mark.parametrize("flag", [{}, {"tie_word_embeddings": True}])
@pytest.mark.parametrize(
    ("keys", "config", "embedding", "head"),
    [
        (ON_LAYER, {}, E, None),
        (ON_HEAD, {}, E, MERGED),
        (ON_EMBEDDING, {}, MERGED, E),
        (ON_EMBEDDING, {"task_type": "FEATURE_EXTRACTION"}, MERGED, None),
        (
            ON_EMBEDDING | {f"{EMBEDDING}.base_layer.weight": E},
            {"task_type": "SEQ_CLS"},
            MERGED,
            None,
        ),
        (ON_EMBEDDING | ON_HEAD, {"ensure_weight_tying": True}, MERGED, None),
        (TOKENS, {"trainable_token_indices": [5, 0]}, [DOWN[1], *E[1:5], DOWN[0]], None),
        ({f"{HEAD}.weight": MERGED}, {"modules_to_save": [HEAD]}, E, MERGED),
        (ON_HEAD | {f"{HEAD}.base_layer.weight": MERGED}, {}, MERGED, plus(E, UP, DOWN, 4)),
    ],
)
def test_a_tied_head(mount, tmp_path, flag, keys, config, embedding, head):
    options = f"lora={write_peft(tmp_path / 'adapter', keys, **config)}"
    for name, arrays in {"once": TIED, "twice": TIED | {f"{HEAD}.weight": E}}.items():
        m = mount(write_base(tmp_path / name, arrays, **LLAMA, **flag), options)
        assert floats_in(m, f"{EMBEDDING}.weight") == flat(embedding)
        assert config_of(m) == LLAMA | (flag if head is None else {"tie_word_embeddings": False})
        if head is None and name == "once":
            assert sorted(m.names()) == sorted(TIED)
        else:
            assert floats_in(m, f"{HEAD}.weight") == flat(head or embedding)


@pytest.mark.parametrize(
    ("arrays", "base_config", "keys", "config", "words"),
    [
        (UNTIED, {}, ON_LAYER | {f"{EMBEDDING}.weight": GROWN}, {}, "save both"),
        (UNTIED, {}, ON_LAYER | {f"{HEAD}.weight": GROWN}, {}, "save both"),
        (TIED, {}, {f"{EMBEDDING}.weight": GROWN}, {"modules_to_save": ["embed_tokens"]}, "both"),
        ({f"{HEAD}.weight": E}, {"tie_word_embeddings": True}, ON_HEAD, {}, "rename="),
        (TIED, {}, {"cls.decoder.weight": E}, {"modules_to_save": ["cls"]}, "without the tie"),
        (TIED, {"is_encoder_decoder": True}, ON_HEAD, {}, "without the tie"),
        (
            TIED,
            {},
            ON_EMBEDDING | pair(HEAD, UP, DOWN[::-1]),
            {"ensure_weight_tying": True},
            "tied",
        ),
        (TIED, {}, TOKENS, {"trainable_token_indices": [1, 1]}, "repeated"),
        (TIED, {}, TOKENS, {"trainable_token_indices": [1, 6]}, "6 rows"),
        (TIED, {}, TOKENS, {"trainable_token_indices": [1]}, "1 row"),
    ],
)
def test_a_vocabulary_that_is_refused(tmp_path, arrays, base_config, keys, config, words):
    base = write_base(tmp_path / "base", arrays, **base_config)
    adapter = write_peft(tmp_path / "adapter", keys, **config)
    assert words in run(CLI, "ls", base, "-o", f"lora={adapter}", status=2).stderr


def test_the_vocabulary_grows_by_the_rows_that_were_added(mount, tmp_path):
    base = write_base(tmp_path / "base", UNTIED)
    text = '{"tie_word_embeddings": false, "x": 1.50,\n "text_config": {"vocab_size" : %d}}'
    (base / "config.json").write_text(text % 5)
    keys = ON_LAYER | {f"{EMBEDDING}.weight": GROWN, f"{HEAD}.weight": GROWN}
    m = mount(base, f"lora={write_peft(tmp_path / 'adapter', keys)}")
    assert m.text(".export/safetensors/config.json") == text % 7


def test_a_lone_file_takes_a_changed_config_along(mount, tmp_path):
    base = write_base(tmp_path / "base", TIED, **LLAMA)
    m = mount(base / "model.safetensors", f"lora={write_peft(tmp_path / 'adapter', ON_HEAD)}")
    assert config_of(m) == LLAMA | {"tie_word_embeddings": False}


@pytest.mark.parametrize("place", ["adapter", "base", "base/adapter"])
def test_a_new_classifier_and_no_adapter_file(tmp_path, place):
    base = write_base(tmp_path / "base", TIED, **LLAMA)
    settings = {"task_type": "TOKEN_CLS", "modules_to_save": ["score"]}
    adapter = tmp_path / place
    write_peft(adapter, ON_LAYER | {"score.weight": DOWN}, **settings)
    assert run(CLI, "export", base, tmp_path / "out", "-o", f"lora={adapter}").stderr == ""
    files = {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    assert sorted(files) == ["config.json", "model.safetensors"]
    assert set(header_of(files["model.safetensors"])) == {*TIED, "score.weight", "__metadata__"}
    config = json.loads(files["config.json"])
    assert config["architectures"] == ["LlamaForTokenClassification"]
    assert config["id2label"] == {"0": "LABEL_0", "1": "LABEL_1"}


def test_another_adapter_beside_the_base_is_left_out_by_name(tmp_path):
    base = write_peft(write_base(tmp_path / "base", TIED), ON_HEAD)
    run(CLI, "export", base, tmp_path / "out", "-o", f"lora={write_peft(tmp_path / 'a', ON_LAYER)}")
    assert list(tmp_path.glob("out/adapter*")) == []
    assert "adapter_model.safetensors" in (tmp_path / "out/OMITTED.txt").read_text()


OF_BASE = ["tokenizer.model", "tokenizer_config.json", "special_tokens_map.json"]
OF_BASE += ["chat_template.jinja", "additional_chat_templates/tools.jinja", "LICENSE"]


@pytest.mark.parametrize(
    ("brought", "kept"),
    [
        ([], OF_BASE),
        (["chat_template.jinja"], [*OF_BASE[:3], "LICENSE"]),
        (["tokenizer_config.json"], ["tokenizer.model", "LICENSE"]),
        (["tokenizer.json", "tokenizer_config.json", OF_BASE[4]], ["LICENSE"]),
    ],
)
def test_the_adapters_tokenizer_replaces_the_bases(tmp_path, brought, kept):
    base, out = write_base(tmp_path / "base", TIED), tmp_path / "out"
    adapter = write_peft(tmp_path / "adapter", ON_LAYER)
    for folder, names in {base: OF_BASE, adapter: [*brought, "README.md"]}.items():
        for name in names:
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(json.dumps({"eos_token": folder.name}))
    warnings = run(CLI, "export", base, out, "-o", f"lora={adapter}").stderr
    found = {
        str(path.relative_to(out)): json.loads(path.read_text())["eos_token"]
        for path in out.rglob("*")
        if path.is_file() and path.name not in ("config.json", "model.safetensors")
    }
    assert found == dict.fromkeys(kept, "base") | dict.fromkeys(brought, "adapter")
    assert ("eos_token_id" in warnings) == ("tokenizer_config.json" in brought)
