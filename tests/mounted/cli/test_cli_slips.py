"""What a new user gets wrong, and what they are then told."""

import json

import pytest

from support.gguf import random_blocks, write_gguf
from support.models import counting, tensor_of, write_model
from support.programs import CLI, MOUNT, run
from support.terminal import on_terminal, without_colour

W = counting("F32", [4])


@pytest.fixture
def folder(tmp_path):
    write_model(tmp_path / "m/model.safetensors", {"w": W})
    return tmp_path


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("dif m m", "unknown command 'dif'; did you mean 'diff'?"),
        ("ls m --layer", "unknown flag '--layer'; did you mean '--layers'?"),
        ("ls --dtype f16 m", "did you mean '-o dtype='?"),
        ("cat m w --dtype=f16", "did you mean '-o dtype='?"),
        ("ls m dtype=f16", "did you mean '-o dtype='?"),
        ("ls m first second", "unexpected argument 'first'"),
        ("ls m -o dtpye=f16", "did you mean 'dtype='?"),
        ("ls m -o dequantise", "did you mean 'dequantize'?"),
        ("ls openai/whisper-tiny", "write hf://openai/whisper-tiny"),
        ("cat m w[@/dev/null].txt", "holds no positions"),
        ("export m out.gguf", "never GGUF"),
        ("export m out.SafeTensors", "export writes a folder"),
        ("export m out.onnx", "export writes a folder"),
    ],
)
def test_a_slip_is_explained(folder, words, message):
    assert message in run(CLI, *words.split(), cwd=folder, status=2).stderr
    assert [path.name for path in folder.iterdir()] == ["m"]


def test_what_only_looks_like_a_slip(folder):
    assert "hf://" not in run(CLI, "ls", "m/missing", cwd=folder, status=2).stderr
    for name in ("Qwen2.5", "bert.pt/"):
        run(CLI, "export", "m", name, cwd=folder)


def test_the_mount_forgives_too(folder):
    for words, advice in [
        ("-o dtpye=f16", "'dtype='"),
        ("--dtype=f16", "'-o dtype='"),
        ("--forground", "'--foreground'"),
    ]:
        assert advice in run(MOUNT, "-f", "m", "p", *words.split(), cwd=folder, status=1).stderr
    assert "hf://ORG/NAME" in run(MOUNT, "--help").stdout


def test_gguf_against_its_original_gets_a_reason(folder):
    write_gguf(folder / "m.gguf", {"blk.0.attn_q.weight": random_blocks("F32", [4])})
    assert (
        "hint: B is GGUF and A is not"
        in run(CLI, "diff", "m", "m.gguf", cwd=folder, status=1).stdout
    )


def test_ollamas_blob_is_named(tmp_path):
    manifest = tmp_path / "models/manifests/registry.ollama.ai/library/tiny/latest"
    blob = tmp_path / f"models/blobs/sha256-{'a' * 64}"
    for path in (manifest, blob):
        path.parent.mkdir(parents=True)
    write_gguf(blob, {"w": random_blocks("F32", [4])})
    layers = [
        {"mediaType": f"application/vnd.ollama.image.{kind}", "digest": f"sha256:{digit * 64}"}
        for kind, digit in [("license", "b"), ("model", "a")]
    ]
    manifest.write_text(json.dumps({"schemaVersion": 2, "layers": layers}))
    for source in (tmp_path, tmp_path / "models", blob.parent, manifest.parent, manifest):
        assert f"use {blob}" in run(CLI, "ls", source, status=2).stderr
    run(CLI, "ls", blob)


def test_a_flood_of_warnings_is_folded_at_a_terminal_only(folder):
    for i in range(100):
        write_model(folder / f"m/old/{i}/model.safetensors", {"w": W})
    model = folder / "m"
    for command, stream in [
        ([CLI, "ls", model], "stderr"),
        ([CLI, "check", model], "stdout"),
        ([MOUNT, "-f", model, folder / "p"], "stderr"),
    ]:
        shown, _ = on_terminal(*command, stream=stream)
        assert shown.count("warning") < 10 and "more like that" in shown
        assert getattr(run(*command), stream).count("warning") >= 100
    assert len(run(CLI, "cat", model, ".model/warnings.txt").stdout.splitlines()) == 100


def test_diff_names_the_identical_and_counts_the_merely_retyped(tmp_path):
    one, two = (tensor_of("BF16", [1], [value]) for value in (1, 2))
    wide = tensor_of("F32", [1], [1])
    a = write_model(tmp_path / "a", {"same": W, "cast": one, "moved": two})
    b = write_model(tmp_path / "b", {"same": W, "cast": wide, "moved": wide})
    assert run(CLI, "diff", a, b, status=1).stdout.endswith(
        "2 retyped (1 with equal values), 1 identical\n"
    )
    assert json.loads(run(CLI, "diff", a, b, "--json", status=1).stdout)["identical_names"] == [
        "same"
    ]


@pytest.mark.parametrize("columns", [30, 45, 55, 65, 80])
def test_no_two_rows_shrink_to_the_same_text(tmp_path, columns):
    names = [
        f"optimizer.state.model.layers.{i}.self_attn.{kind}_proj.weight.{state}"
        for i in (1, 11, 12)
        for kind in "qk"
        for state in ("exp_avg", "exp_avg_sq", "step")
    ] + [f"{'a' * 50}{middle}{'z' * 50}" for middle in "bc"]
    model = write_model(tmp_path / "m", dict.fromkeys(names, W))
    rows = without_colour(on_terminal(CLI, "ls", model, columns=columns)[0]).splitlines()[1:-1]
    assert len({row.split()[0] for row in rows}) == len(names)
