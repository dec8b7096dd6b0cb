"""Names, layouts, listings and the files of .model."""

import hashlib
import json
import os

import pytest

from support.models import counting, random_tensor, write_model
from support.mounts import errno_of
from support.programs import run

AWKWARD = {
    "": "%",
    ".": "%2E",
    ".model": "%2Emodel",
    "a/b": "a%2Fb",
    "50%": "50%25",
    "line\nbreak": "line%0Abreak",
    "\x1b[31m": "%1B[31m",
    "nul\0": "nul%00",
    "=cmd": "=cmd",
    "-rf": "-rf",
    "q\"u'o\\te ": "q\"u'o\\te ",
    "層.😀": "層.😀",
    "x" * 300: "x" * 237 + "%~" + hashlib.sha256(b"x" * 300).hexdigest()[:16],
}


def tensors_named(names):
    return {name: random_tensor("F32", [2, 2], name) for name in names}


def test_any_name_has_a_file(mount):
    tensors = tensors_named(AWKWARD)
    m = mount(tensors)
    assert sorted(m.names()) == sorted(AWKWARD.values())
    for name, file in AWKWARD.items():
        assert m.read(file) == tensors[name].data
        assert m.read(f".slices/{file}/1") == tensors[name].data[8:]
        assert m.attribute(file, "name") == name


@pytest.mark.parametrize("layout", ["flat", "nested"])
def test_names_stay_text_in_every_generated_file(mount, layout):
    m = mount(tensors_named(AWKWARD), f"layout={layout}")
    listed = json.loads(m.read(".model/tensors.json"))
    assert {entry["name"] for entry in listed} == set(AWKWARD)
    for entry in listed:
        data = m.source.read_bytes()[entry["offset"] :][: entry["bytes"]]
        assert m.read(entry["path"]) == data
        assert (entry["dtype"], entry["shape"]) == ("F32", [2, 2])
        assert entry["source"] == str(m.source)
    for file in [".model/tensors.txt", ".reports/stats.txt"]:
        lines = m.text(file).split("\n")
        assert len(lines) == 1 + len(AWKWARD) + 1
        assert all(line.isprintable() for line in lines)
    checked = run("sha256sum", "--strict", "-c", ".reports/SHA256SUMS", cwd=m.path)
    assert checked.stdout.count(": OK\n") == len(AWKWARD)


def test_listings_sort_numbers_by_value(mount):
    names = [f"layer.{i}.w" for i in range(3000)]
    m = mount(tensors_named(sorted(names)))
    assert m.names() == m.names(".slices") == names
    assert ".virtual" not in os.listdir(m.path)
    assert os.readlink(m / ".slices").startswith(".virtual/")


def test_nested_layout(mount):
    tensors = tensors_named(["a", "a.b", "a.b.0", "c..d", "c.e/f"])
    m = mount(tensors, "layout=nested")
    paths = ["a/%self", "a/b/%self", "a/b/0", "c/%/d", "c/e%2Ff"]
    for path, tensor in zip(paths, tensors.values()):
        assert m.read(path) == tensor.data
        assert m.read(f"{path}[1]") == m.read(f".slices/{path}/1") == tensor.data[8:]
    assert (m / "c").stat().st_nlink == 3


def test_a_real_name_wins_and_then_the_longest(mount):
    tensors = {"w": counting("U8", [2, 2]), "w.T": counting("U8", [3]), "w[0]": counting("U8", [1])}
    m = mount(tensors | {"w[1": counting("U8", [5])})
    assert m.read("w.T") == b"\0\1\2"
    assert m.read("w.T[2]") == b"\2"
    assert m.read("w[0]") == b"\0"
    assert m.read("w[1]") == b"\2\3"
    assert errno_of(m.read, "w.T[0,0]") == "EINVAL"


def test_metadata(mount, tmp_path):
    metadata = {"format": "pt", "note": 'a "b"\n', "image": "x" * 70_000, "k" * 300: "v"}
    m = mount(write_model(tmp_path / "m.safetensors", tensors_named("w"), metadata))
    assert json.loads(m.read(".model/metadata.json")) == {str(m.source): metadata}
    assert sorted(os.listxattr(m.path)) == ["user.metadata.format", "user.metadata.note"]
    assert m.attribute("", "metadata.note") == metadata["note"]
    assert m.read(".model/warnings.txt") == b""


@pytest.mark.parametrize(
    ("name", "dtype", "shape"),
    [("w", "BF16", [8, 8]), ("-it's $x", "I8", [1]), ("w", "F4", [2, 3, 1])],
)
def test_the_mounts_readme_has_commands_that_work(mount, tmp_path, name, dtype, shape):
    m = mount({name: random_tensor(dtype, shape)})
    lines = m.text(".model/README").splitlines()
    assert len(lines) <= 24
    commands = [line[24:] for line in lines if line.startswith("  ") and line[22:24] == "  "]
    assert len(commands) >= 10
    for command in commands:
        run("bash", "-c", command, cwd=m.path, env=os.environ | {"HOME": str(tmp_path)})
