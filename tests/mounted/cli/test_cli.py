"""`ls` and `cat`, and what all commands share: usage, terminals, pipes and full disks."""

import json
import os
import re
import shlex
import signal
import subprocess
import unicodedata

import pytest

from support.models import Tensor, counting, pack, random_tensor, write_model, write_shards
from support.programs import CLI, run
from support.terminal import on_terminal, without_colour

W = counting("F32", [4, 3])
TENSORS = {
    "layers.10.weight": random_tensor("BF16", [600, 1000]),
    "layers.2.weight": random_tensor("I8", [5]),
    "embed.weight": W,
}
UNRULY = 'a\x1b[2J\x07\n\u009b\u202e"b\\'


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "m.safetensors", TENSORS)


def cat(*arguments):
    return run(CLI, "cat", *arguments, text=False).stdout


def complaint(*arguments):
    result = run(CLI, *arguments, status=2)
    assert result.stdout == ""
    return result.stderr


def test_ls_gives_a_table_in_human_units(model):
    assert run(CLI, "ls", model).stdout.splitlines() == [
        "tensor            dtype  shape       params     size",
        "embed.weight      F32    [4,3]           12     48 B",
        "layers.2.weight   I8     [5]              5      5 B",
        "layers.10.weight  BF16   [600,1000]  600.0K  1.1 MiB",
        "3 tensors, 600.0K parameters, 1.1 MiB",
    ]


def test_ls_json_is_exact(model):
    listed = json.loads(run(CLI, "ls", "--json", model).stdout)
    assert {tensor["name"] for tensor in listed} == set(TENSORS)
    for entry in listed:
        tensor = TENSORS[entry["name"]]
        assert (entry["dtype"], entry["shape"]) == (tensor.dtype, tensor.shape)
        assert model.read_bytes()[entry["offset"] :][: entry["bytes"]] == tensor.data


def test_a_model_with_no_tensors(tmp_path):
    empty = write_model(tmp_path / "empty.safetensors", {})
    assert run(CLI, "ls", empty).stdout.startswith("0 tensors")
    assert json.loads(run(CLI, "ls", empty, "--json").stdout) == []
    assert json.loads(run(CLI, "check", empty, "--json").stdout)["ok"]
    assert not json.loads(run(CLI, "diff", empty, empty, "--json", status=2).stdout)["same"]


def test_options_are_those_of_the_mount(model):
    options = ["-o", "include=embed.*,strip=embed.", "-odtype=f16,direct_io,nofail"]
    assert cat(*options, model, "weight") == pack("F16", range(12))
    assert cat(model, "-o", "layout=nested", "embed/weight", "embed/weight[0]")[48:] == W.data[:12]
    assert "'colour'" in complaint("ls", model, "-o", "colour=red")
    assert "layout" in complaint("ls", model, "-o", "layout=round")


def test_cat_gives_what_the_mount_gives(mount, model):
    m = mount(model)
    views = ["", "[1:,::-1].T.f16", ".npy", ".csv", ".png", ".stats", ".sha256", ".be.rec"]
    paths = [f"embed.weight{view}" for view in views] + [
        "layers.10.weight.f64",
        "./.slices/embed.weight/2",
        ".reports/SHA256SUMS",
        ".reports/stats.txt",
        ".model/tensors.json",
    ]
    assert cat(model, *paths) == b"".join(m.read(path) for path in paths)


@pytest.mark.parametrize("name", ["[a,b]", "[]", "{}", "++", "ls", "check", "-o", "a b", "é"])
def test_any_name_is_only_a_name(tmp_path, name):
    write_model(tmp_path / name, {name: W, "a": counting("U8", [1]), "b": counting("U8", [2])})
    arguments = ["--", name, name, name] if name.startswith("-") else [name] * 3
    assert run(CLI, "cat", *arguments, cwd=tmp_path, text=False).stdout == W.data * 2


def test_warnings_stay_out_of_the_data(model):
    with model.open("ab") as file:
        file.write(b"extra")
    result = run(CLI, "cat", model, "embed.weight", text=False)
    assert result.stdout == W.data and b"warning" in result.stderr
    assert json.loads(run(CLI, "ls", model, "--json").stdout)


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("embed.weight[60000]", "row 60000 is outside axis 0, which has 4"),
        ("embed.weight[0,0,0]", "too many axes"),
        ("embed.weight[1", "malformed index"),
        ("embed.weight.npz", "'.npz' is no step or format"),
        ("embed.weight.f23.npy", "did you mean 'embed.weight.f32.npy'?"),
        ("embed.weight.npy.f32", "did you mean 'embed.weight.f32.npy'?"),
        ("embed.wieght[0].amx.TXT", "did you mean 'embed.weight[0].amax.txt'?"),
        ("embed.wieght", "did you mean 'embed.weight'?"),
        ("EMBED.weight[1].txt", "did you mean 'embed.weight[1].txt'?"),
        ("layers.3.weight", "did you mean 'layers.2.weight'?"),
        (".slices/embed.weigh/3", "did you mean '.slices/embed.weight/3'?"),
        (".report/stats.txt", "did you mean '.reports/stats.txt'?"),
        (".reports", "it holds '.reports/SHA256SUMS' and '.reports/stats.txt'"),
        ("../m.safetensors", "should be relative"),
    ],
)
def test_a_wrong_path_is_explained_before_anything_is_written(model, path, words):
    message = complaint("cat", model, "embed.weight", path)
    assert words in message and path in message


@pytest.mark.parametrize("path", ["zzzzzzzzzzzz", "layers.10.weight.i8.npy", "layers.10.weigh.i8"])
def test_a_guess_never_drops_what_was_asked_for(model, path):
    assert "did you mean" not in complaint("cat", model, path)


def test_the_program_alone_prints_its_help():
    assert run(CLI, status=2).stdout == run(CLI, "--help").stdout


def test_a_source_that_cannot_be_used_is_status_2(tmp_path):
    folder = write_shards(tmp_path / "model", [{"a": W}, {"b": W}])
    (folder / "model-00002-of-00002.safetensors").unlink()
    assert "model-00002-of-00002" in complaint("ls", folder)
    assert cat(folder, "a", "-o", "partial") == W.data
    for command in ("ls", "check"):
        assert "absent" in complaint(command, tmp_path / "absent")


@pytest.mark.parametrize(
    "words",
    [
        "list m",
        "ls m --json --layers",
        "diff a b --sort x",
        "ls",
        "ls a b",
        "cat m",
        "diff a",
        "ls m --jsn",
    ],
)
def test_wrong_usage_is_status_2(words):
    assert "--help" in complaint(*words.split())


@pytest.mark.parametrize("command", ["", "ls", "cat", "check", "diff", "history", "gpu-check"])
def test_help_has_examples_and_fits_a_screen(command):
    text = run(CLI, *command.split(), "--help").stdout
    assert f"Examples:\n  safetensors-fs {command}" in text
    assert max(map(len, text.splitlines())) <= 80


def test_version():
    assert re.fullmatch(r"safetensors-fs [\d.]+\n", run(CLI, "--version").stdout)


@pytest.mark.parametrize("columns", [60, 80])
def test_tables_fit_the_terminal(tmp_path, columns):
    names = ["model." + "very_long." * 20 + "weight", "重み" * 30 + ".bias", "short"]
    a = write_model(tmp_path / "a.safetensors", dict.fromkeys(names, W))
    b = write_model(tmp_path / "b.safetensors", dict.fromkeys(names, Tensor("F32", [4, 3])))
    for command, status in [(["ls", a], 0), (["diff", a, b], 1), (["check", b], 0)]:
        shown, _ = on_terminal(CLI, *command, columns=columns, status=status)
        table = [row for row in without_colour(shown).splitlines() if not row.startswith(" ")][:-1]
        widths = [sum(1 + (unicodedata.east_asian_width(c) == "W") for c in row) for row in table]
        assert len(table) == 4 and columns - 10 <= max(widths) <= columns
        assert "very" in table[1] and "重み" in table[3]
    assert names[0] in run(CLI, "ls", a).stdout


def test_colour_follows_the_terminal(model):
    assert "\x1b[" in on_terminal(CLI, "ls", model)[0]
    assert "\x1b" not in on_terminal(CLI, "ls", model, env={"NO_COLOR": "1"})[0]
    assert "\x1b" not in on_terminal(CLI, "ls", model, env={"TERM": "dumb"})[0]
    assert "\x1b" not in on_terminal(CLI, "check", model, "--json", "-o", "include=e*")[0]


def test_names_never_reach_a_terminal_unescaped(tmp_path, model):
    odd = write_model(tmp_path / UNRULY, {UNRULY: Tensor("F32", [2])}, {UNRULY: UNRULY})
    with odd.open("ab") as file:
        file.write(b"extra")
    for status, *command in [
        (0, "ls", odd),
        (0, "ls", odd, "--json"),
        (0, "check", odd),
        (0, "check", odd, "--json"),
        (1, "diff", odd, model),
        (1, "diff", odd, model, "--json"),
        (0, "cat", odd, ".model/metadata.json", ".model/tensors.txt", ".reports/stats.txt"),
        (2, "cat", odd, UNRULY),
        (2, "ls", odd, f"--{UNRULY}"),
    ]:
        shown, messages = on_terminal(CLI, *command, status=status, env={"NO_COLOR": "1"})
        assert not set(shown + messages) & set("\x1b\x07\u009b\u202e"), command
        if "--json" in command:
            assert json.dumps(UNRULY) in json.dumps(json.loads(shown))


@pytest.mark.parametrize("view", ["", ".npy", ".png", ".safetensors", ".rec"])
def test_cat_keeps_binary_data_off_a_terminal(model, view):
    shown, message = on_terminal(CLI, "cat", model, f"embed.weight[1]{view}", status=2)
    assert shown == "" and "'embed.weight[1].txt'" in message


def test_cat_shows_text_on_a_terminal(model):
    for path in ("embed.weight.txt", "embed.weight.stats", ".model/README"):
        assert on_terminal(CLI, "cat", model, path)[0].encode() == cat(model, path)


@pytest.mark.parametrize("inherited", ["--default-signal=PIPE", "--ignore-signal=PIPE"])
def test_a_closed_pipe_ends_quietly(model, inherited):
    command = ["env", inherited, CLI, "cat", model, "layers.10.weight"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == -signal.SIGPIPE


@pytest.mark.parametrize("words", ["ls M", "cat M layers.10.weight", "check M", "diff M M", "-h"])
def test_a_full_disk_is_status_2(model, words):
    command = shlex.join([str(CLI), *(str(model) if w == "M" else w for w in words.split())])
    assert "No space left" in run("sh", "-c", f"{command} >/dev/full", status=2).stderr


def test_a_limit_on_file_size_is_status_2(model, tmp_path):
    script = 'ulimit -f 8; exec "$@" >out'
    command = [CLI, "cat", model, "layers.10.weight"]
    assert "too large" in run("sh", "-c", script, "-", *command, cwd=tmp_path, status=2).stderr


def test_cat_does_not_write_to_its_source(model):
    before = model.read_bytes()
    run("sh", "-c", '"$0" cat "$1" embed.weight >>"$1"', CLI, model, status=2)
    assert model.read_bytes() == before


def test_cat_waits_for_a_pipe_that_does_not_block(model):
    ours, theirs = os.pipe()
    os.set_blocking(theirs, False)
    with subprocess.Popen([CLI, "cat", model, "layers.10.weight"], stdout=theirs) as process:
        os.close(theirs)
        with open(ours, "rb") as pipe:
            assert pipe.read() == TENSORS["layers.10.weight"].data
    assert process.returncode == 0


def test_a_source_that_changes_under_cat_is_an_error(model):
    command = [CLI, "cat", model, "layers.10.weight.f64"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.read(1)
        os.truncate(model, 100)
        _, message = process.communicate()
    assert process.returncode == 2 and b"changed" in message
