"""layers=, and the config after any edits."""

import json

import pytest

from support.checkpoints import write
from support.exports import header_of
from support.loose import as_npy
from support.models import counting, random_tensor, write_model
from support.programs import CLI, run


def stack(prefix, count):
    names = [f"{prefix}.{number}.{leaf}" for number in range(count) for leaf in ("a", "b")]
    return {name: random_tensor("F32", [2], name) for name in names}


EMBEDDING = {"model.embed_tokens.weight": counting("F32", [8, 2])}
HEAD = {"lm_head.weight": counting("F32", [8, 2])}
LLAMA = EMBEDDING | stack("model.layers", 6)
TYPES = ["a", "b", "c", "d", "e", "f"]


@pytest.fixture
def model(tmp_path):
    def write_folder(tensors, config, metadata=None):
        write(tmp_path / "model/config.json", json.dumps(config, indent=3).encode())
        return write_model(tmp_path / "model/model.safetensors", tensors, metadata).parent

    return write_folder


def config_after(folder, options):
    path = ".export/safetensors/config.json"
    return json.loads(run(CLI, "cat", folder, path, "-o", options).stdout)


def refusal_of_export(folder, options):
    return run(CLI, "export", folder, folder.with_name("out"), "-o", options, status=2).stderr


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ("layers=[:3and5:]", [0, 1, 2, 5]),
        ("layers=model.layers[::-2]", [5, 3, 1]),
        ("layers=[0and0and1:]", [0, 0, 1, 2, 3, 4, 5]),
        ("layers=[4]", [4]),
        ("layers=[::-1],layers=[:2]", [5, 4]),
        ("exclude=*.{4..5}.*", [0, 1, 2, 3]),
        ("exclude=*.{3..4}.*,rename=*.5.*:*.3.*", [0, 1, 2, 5]),
        ("exclude=*.1.*,layers=[:]", [0, 2, 3, 4, 5]),
    ],
)
def test_the_config_follows_the_layers(mount, model, options, kept):
    config = {"num_hidden_layers": 6, "layer_types": TYPES, "eos_token_id": list(range(6))}
    m = mount(model(LLAMA, config | {"mlp_only_layers": [5], "max_window_layers": 6}), options)
    assert len(m.names()) == 1 + 2 * len(kept) and m.log == ""
    for now, before in enumerate(kept):
        assert m.read(f"model.layers.{now}.b") == LLAMA[f"model.layers.{before}.b"].data
    assert json.loads(m.text(".export/safetensors/config.json")) == config | {
        "num_hidden_layers": len(kept),
        "layer_types": [TYPES[number] for number in kept],
        "mlp_only_layers": [now for now, before in enumerate(kept) if before == 5],
        "max_window_layers": 6,
    }


def test_the_rest_of_its_text_is_kept(model):
    text = b'{ "z":1.50,\r\n\t"n_layer" :  6 , "a": "\\u00e9" }'
    folder = model(LLAMA, {})
    write(folder / "config.json", text)
    run(CLI, "export", folder, folder.with_name("out"), "-o", "layers=[:2]")
    assert (folder.with_name("out") / "config.json").read_bytes() == text.replace(b"6", b"2")


def test_a_gap_stops_an_export_but_a_mere_part_keeps_its_config(model):
    config = {"num_hidden_layers": 6, "vocab_size": 8}
    folder = model(LLAMA, config)
    assert "layers=[:2and4:]" in refusal_of_export(folder, "exclude=*.{2..3}.*")
    for number, options in enumerate(["include=*.{2..3}.*", "include=*embed*", "exclude=*.a"]):
        run(CLI, "export", folder, out := folder.with_name(f"part{number}"), "-o", options)
        assert json.loads((out / "config.json").read_text()) == config


@pytest.mark.parametrize(
    "field",
    [
        {"first_k_dense_replace": 3},
        {"sliding_window_pattern": 2},
        {"use_sliding_window": True, "max_window_layers": 3},
        {"odd_layers": [1, 3]},
        {"quantization_config": {"ignore": ["model.layers.2.a"]}},
    ],
)
def test_a_field_that_cannot_follow_is_refused_by_name(model, field):
    folder = model(LLAMA, {"num_hidden_layers": 6} | field)
    assert f"'{list(field)[-1]}'" in run(CLI, "ls", folder, "-o", "layers=[1:]", status=2).stderr
    assert "inconsistent" in refusal_of_export(folder, "rename=*.0.*:*.1.*,rename=*.1.*:*.0.*")


def test_a_count_changes_only_by_what_was_removed(model):
    folder = model(LLAMA, config := {"num_hidden_layers": 5, "num_nextn_predict_layers": 1})
    assert run(CLI, "check", folder, "--json").stdout.count('"warnings": []') == 1
    assert config_after(folder, "view=*.a:.f16") == config
    assert list(config_after(folder, "layers=[1:]").values()) == [4, 1]
    assert list(config_after(folder, "exclude=*.5.*").values()) == [5, 0]
    assert "stay last" in run(CLI, "ls", folder, "-o", "layers=[::-1]", status=2).stderr


def test_shared_layers_are_not_counted(model):
    tensors = {"embeddings.word_embeddings.weight": counting("F32", [8, 2])}
    folder = model(tensors | stack("encoder.albert_layer_groups", 1), {"num_hidden_layers": 12})
    assert json.loads(run(CLI, "check", folder, "--json").stdout)["warnings"] == []
    assert config_after(folder, "exclude=*.a") == {"num_hidden_layers": 12}
    assert "no setting" in refusal_of_export(folder, "layers=[0and0]")


def test_each_stack_has_its_own_count(model):
    tensors = {"shared.weight": counting("F32", [8, 2])}
    tensors |= stack("encoder.block", 4) | stack("decoder.block", 4)
    folder = model(tensors, {"is_encoder_decoder": True, "num_layers": 4})
    for options, counts in [("encoder.block[:1]", (1, 4)), ("decoder.block[:3]", (4, 3))]:
        config = config_after(folder, f"layers={options}")
        assert (config["num_layers"], config["num_decoder_layers"]) == counts
    assert "'decoder.block' or 'encoder.block'" in refusal_of_export(folder, "layers=[:1]")

    towers = {"text_config": {"num_hidden_layers": 6}, "vision_config": {"num_hidden_layers": 6}}
    folder = model(LLAMA | stack("vision_tower.encoder.layers", 6) | stack("projector", 2), towers)
    changed = config_after(folder, "layers=vision_tower.encoder.layers[:2],layers=model.layers[1:]")
    assert [each["num_hidden_layers"] for each in changed.values()] == [5, 2]


@pytest.mark.parametrize(
    ("size", "rows", "expected"), [(8, 11, 11), (6, 11, 9), (6, 6, 6), (8, 5, 5)]
)
def test_the_vocabulary_follows_the_embedding(model, size, rows, expected, tmp_path):
    folder = model(LLAMA, {"vocab_size": size, "text_config": {"vocab_size": size}})
    write(tmp_path / "p/model.embed_tokens.weight.npy", as_npy(counting("F32", [rows, 2])))
    config = config_after(folder, f"patch={tmp_path}/p")
    assert config == {"vocab_size": expected, "text_config": {"vocab_size": expected}}


@pytest.mark.parametrize(
    ("tensors", "options", "is_tied"),
    [
        (LLAMA | HEAD, "dtype=f16,layers=[:2]", True),
        (LLAMA | HEAD, "set=lm_head.weight[0]=1", False),
        (LLAMA | HEAD, "set=model.embed_tokens.weight[0]=1", False),
        (LLAMA | HEAD, "set=lm_head.weight[0]=1,set=model.embed_tokens.weight[0]=1", True),
        (LLAMA, "set=model.embed_tokens.weight[0]=1", True),
        (LLAMA, "patch={}", False),
    ],
)
def test_a_tie_ends_when_the_two_are_made_to_differ(model, tensors, options, is_tied, tmp_path):
    patch = write_model(tmp_path / "p.sft", {"lm_head.weight": random_tensor("F32", [8, 2])})
    config = config_after(model(tensors, {"tie_word_embeddings": True}), options.format(patch))
    assert config == {"tie_word_embeddings": is_tied}


def test_metadata_that_names_tensors_follows(model):
    metadata = {"model.layers.5.c": "model.layers.5.a", "model.layers.0.a": "x", "note": "y"}
    path = ".export/safetensors/model.safetensors"
    command = (CLI, "cat", model(LLAMA, {}, metadata), path, "-o", "strip=model.,layers=[4:]")
    exported = header_of(run(*command, text=False).stdout)["__metadata__"]
    assert exported == {"format": "pt", "layers.1.c": "layers.1.a", "note": "y"}


def test_check_warns_of_what_the_config_promises_in_vain(model):
    def warnings(tensors, config, *flags):
        return json.loads(run(CLI, "check", model(tensors, config), "--json", *flags).stdout)[
            "warnings"
        ]

    with_gap = {name: tensor for name, tensor in LLAMA.items() if ".3." not in name}
    assert "layer 3 of 'model.layers'" in warnings(with_gap, {"num_hidden_layers": 6})[0]
    assert "layer 6 of 'model.layers'" in warnings(LLAMA, {"num_hidden_layers": 8})[0]
    assert "only 8 rows" in warnings(LLAMA, {"vocab_size": 9})[0]
    assert warnings(LLAMA, {"vocab_size": 5, "num_hidden_layers": 6}) == []
    assert warnings(with_gap, {"num_hidden_layers": 6}, "-o", "include=*.a") == []


def with_extra_in(*numbers):
    return LLAMA | {f"model.layers.{number}.extra": counting("F32", [2]) for number in numbers}


SIX = {"num_hidden_layers": 6}


@pytest.mark.parametrize(
    ("tensors", "config", "options", "cause"),
    [
        (LLAMA, SIX | {"decoder_sparse_step": 2}, "layers=[1:]", "'decoder_sparse_step'"),
        (with_extra_in(0), SIX, "layers=[1:]", "layers 1 and 0 have different tensors"),
        (with_extra_in(0), SIX, "layers=[:and0]", "layers 0 and 5 have different tensors"),
        (with_extra_in(0), SIX | {"layer_types": list("abcabc")}, "layers=[::-1]", "different"),
        (LLAMA | stack("model.ffns", 6), SIX, "layers=model.layers[1:]", "a layers= for each"),
        (LLAMA | stack("decoder.x", 2), {"num_decoder_layers": 2}, "layers=[1:]", "must name"),
        (
            EMBEDDING | stack("vision_tower.layers", 4),
            {"vision_feature_layer": 3, "vision_config": {"num_hidden_layers": 4}},
            "layers=[:2]",
            "'vision_feature_layer'",
        ),
    ],
)
def test_layers_that_would_not_load_in_their_places(model, tensors, config, options, cause):
    assert cause in refusal_of_export(model(tensors, config), options)


@pytest.mark.parametrize(
    ("tensors", "config", "options", "changed"),
    [
        (with_extra_in(0), SIX, "layers=[0and2:]", {"num_hidden_layers": 5}),
        (with_extra_in(2, 5), SIX, "layers=[3:]", {"num_hidden_layers": 3}),
        (
            with_extra_in(0, 3),
            {"layers_block_type": list("abcabc")},
            "layers=[1:]",
            {"layers_block_type": list("bcabc")},
        ),
        (
            LLAMA | stack("model.ffns", 6),
            SIX,
            "layers=model.layers[1:],layers=model.ffns[1:]",
            {"num_hidden_layers": 5},
        ),
    ],
)
def test_layers_of_several_kinds_that_do_load(model, tensors, config, options, changed):
    folder = model(tensors, config)
    run(CLI, "export", folder, folder.with_name("out"), "-o", options)
    assert json.loads((folder.with_name("out") / "config.json").read_text()) == config | changed


def test_tokens_that_a_cut_vocabulary_lacks(model, tmp_path):
    folder = model(LLAMA, {"vocab_size": 8, "pad_token_id": 5, "eos_token_id": 7, "x_token_id": 8})

    def export(rows, status=0):
        cut = f"view=*embed_tokens*:[:{rows}]"
        return run(CLI, "export", folder, tmp_path / str(rows), "-o", cut, status=status).stderr

    [warning] = export(6).splitlines()
    assert "'eos_token_id' is 7, but the embedding now has only 6 rows" in warning
    assert "'pad_token_id' is 5" in export(5, status=2)


def test_layers_that_the_config_never_counted(model):
    result = run(CLI, "ls", model(LLAMA, {"architecture": "resnet18"}), "-o", "layers=[:1]")
    assert "config.json has no known count of layers" in result.stderr


def test_a_prefix_that_was_stripped_without_its_dot(model):
    folder = model(LLAMA, {})
    assert "did you mean 'strip=model.'?" in run(CLI, "ls", folder, "-o", "strip=model").stderr
    assert run(CLI, "ls", folder, "-o", "strip=model.").stderr == ""


def test_a_bias_that_did_not_grow_with_the_vocabulary(model):
    folder = model(LLAMA | {"final_logits_bias": counting("F32", [1, 8])}, {"vocab_size": 8})
    result = run(CLI, "ls", folder, "-o", "view=*embed_tokens*:[:and0]")
    assert "now has 9 rows, but 'final_logits_bias' has 8" in result.stderr


@pytest.mark.parametrize("option", ["like", "average"])
def test_settings_of_the_other_model_are_not_dropped_in_silence(model, tmp_path, option):
    folder = model(LLAMA, {"rope": {"theta": 1e4}, "eps": 1, "dtype": "float32"})
    other = write_model(tmp_path / "other/model.safetensors", LLAMA).parent
    write(other / "config.json", b'{"rope": {"theta": 5e5}, "eps": 1.0, "dtype": "float16"}')
    assert "differ in 'theta';" in run(CLI, "ls", folder, "-o", f"{option}={other}").stderr
