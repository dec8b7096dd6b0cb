"""Which files make up the model, and what is said about those that do not."""

import json
import os

import pytest

from support.models import counting, with_header, write_model, write_shards
from support.programs import run

W = counting("F32", [2])
INDEX = "model.safetensors.index.json"


def write_files(folder, files):
    """Each file holds the tensors whose one-letter names are given."""
    for name, tensors in files.items():
        write_model(folder / name, dict.fromkeys(tensors, W))
    return folder


def tensor_paths(m):
    return [entry["path"] for entry in json.loads(m.read(".model/tensors.json"))]


@pytest.mark.parametrize(
    ("files", "paths", "warning"),
    [
        ({"x.SFT": "a", "y.safetensors": "b", "._y.safetensors": "c"}, ["a", "b"], None),
        ({"x.safetensors": "a", "x.bin": "b", "optimizer.safetensors": "c"}, ["a"], None),
        ({"x.fp16.safetensors": "a", "x.bf16.safetensors": "b"}, ["b"], None),
        ({"x.safetensors": "a", "y.safetensors": "ab"}, ["x/a", "y/a", "y/b"], None),
        ({"m-0-of-2.safetensors": "a", "m-1-of-2.safetensors": "b"}, ["a", "b"], None),
        ({"unet/x.safetensors": "a", "vae/x.safetensors": "a"}, ["unet/a", "vae/a"], None),
        ({"x.safetensors": "a", "old/x.safetensors": "b"}, ["a"], "'old'"),
        ({"m-1-of-1.safetensors": "a", "m-2-of-1.safetensors": "b"}, ["a", "b"], "m-2-of-1"),
    ],
)
def test_folder_rules(mount, tmp_path, files, paths, warning):
    m = mount(write_files(tmp_path / "model", files))
    assert tensor_paths(m) == paths
    assert warning in m.log if warning else m.log == ""


def test_a_pipeline_leaves_out_the_weights_at_its_top(mount, tmp_path):
    folder = write_files(tmp_path / "model", {"all.safetensors": "a", "unet/x.safetensors": "bc"})
    (folder / "model_index.json").write_text("{}")
    m = mount(folder, "exclude=unet/c")
    assert tensor_paths(m) == ["unet/b"]
    assert m.attribute("unet/b", "name") == "b"
    assert "all.safetensors" in m.text(".model/warnings.txt")


def test_modules_are_components(mount, tmp_path):
    folder = write_files(tmp_path / "model", {"x.safetensors": "a", "2_Dense/x.safetensors": "b"})
    (folder / "modules.json").write_text(json.dumps([{"path": ""}, {"path": "2_Dense"}]))
    assert tensor_paths(mount(folder)) == ["2_Dense/b", "a"]


def test_partial_excuses_a_damaged_list_of_modules(mount, refusal, tmp_path):
    folder = write_files(tmp_path / "model", {"x.safetensors": "a"})
    (folder / "modules.json").write_text("[{")
    assert "modules.json" in refusal(folder)
    assert tensor_paths(mount(folder, "partial")) == ["a"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("version https://git-lfs", "git lfs pull"),
        ("Not found", "column 1: it should start with {"),
    ],
)
def test_an_index_that_is_something_else(refusal, tmp_path, text, cause):
    folder = write_files(tmp_path / "model", {"x.safetensors": "a"})
    (folder / "model.safetensors.index.json").write_text(text)
    assert cause in refusal(folder)


def test_an_index_decides(mount, tmp_path):
    files = {"one.safetensors": "ab", "sub/two.safetensors": "bu", "stray.safetensors": "s"}
    folder = write_files(tmp_path / "model", files)
    weights = {"a": "one.safetensors", "b": "sub/two.safetensors", "v": "one.safetensors"}
    (folder / INDEX).write_text(json.dumps({"weight_map": weights}))
    m = mount(folder)
    assert m.names() == mount(folder / INDEX).names() == ["a", "b", "u"]
    assert m.attribute("b", "source") == str(folder / "sub/two.safetensors")
    assert all(word in m.log for word in ["'u'", "'v'", "stray.safetensors"])


def test_an_index_of_absent_files_is_ignored(mount, tmp_path):
    folder = write_files(tmp_path / "model", {"x.safetensors": "a"})
    (folder / INDEX).write_text(json.dumps({"weight_map": {"b": "gone.safetensors"}}))
    m = mount(folder)
    assert m.names() == ["a"] and INDEX in m.log


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "utf-32"])
def test_an_index_as_editors_save_it(mount, tmp_path, encoding):
    folder = write_shards(tmp_path / "model", [{"é😀": W}, {"b": W}])
    text = json.dumps(json.loads((folder / INDEX).read_text()), indent="\t", ensure_ascii=False)
    (folder / INDEX).write_text(text + "\n\n", encoding, newline="\r\n")
    for source in [folder, folder / INDEX]:
        m = mount(source)
        assert (m.names(), m.log) == (["b", "é😀"], "")


@pytest.mark.parametrize("path", ["../x.safetensors", "/x.safetensors", "a/../../x.safetensors"])
def test_an_index_stays_in_its_folder(refusal, tmp_path, path):
    (tmp_path / INDEX).write_text(json.dumps({"weight_map": {"a": path}}))
    assert path in refusal(tmp_path / INDEX)


@pytest.mark.parametrize("index", [True, False])
def test_a_missing_shard_is_named(refusal, tmp_path, index):
    folder = write_shards(tmp_path / "model", [{"a": W}, {"b": W}, {"c": W}], index)
    (folder / "model-00002-of-00003.safetensors").unlink()
    assert "model-00002-of-00003.safetensors is missing" in refusal(folder)


def test_a_name_repeated_in_a_numbered_set(refusal, tmp_path):
    assert "'a'" in refusal(write_shards(tmp_path / "model", [{"a": W}, {"a": W}], index=False))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "git lfs pull"),
        (b"\n<!DOCTYPE html><html>Not found</html>", "HTML"),
        (b'{"error": "Access \x1b[2Jdenied"}', "JSON"),
        (b"\x89HDF\r\n\x1a\n" + bytes(40), "HDF5"),
        (with_header(b'{"w": {}}')[:12], "cut short"),
        (b"plain text of some length", "not a safetensors"),
    ],
)
def test_what_is_not_a_model(refusal, tmp_path, content, cause):
    source = tmp_path / "model.safetensors"
    source.write_bytes(content)
    for message in [refusal(source), refusal(tmp_path)]:
        assert str(source) in message and cause in message
        assert message.rstrip("\n").isprintable()


@pytest.mark.parametrize("start", [b"\x80\x02", b"<h", b"{ ", b"PK"])
def test_a_length_that_looks_like_another_format(mount, tmp_path, start):
    header = b'{"w":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}}'
    source = tmp_path / "model.bin"
    source.write_bytes(with_header(header.ljust(int.from_bytes(start, "little")), b"x"))
    assert mount(source).read("w") == b"x"


def test_harmless_oddities_mount_with_a_warning(mount, tmp_path):
    header = b'{"w":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}}\0\0'
    (tmp_path / "m.safetensors").write_bytes(with_header(header, b"xyz"))
    m = mount(tmp_path / "m.safetensors")
    assert m.read("w") == b"x"
    padded, trailing = m.text(".model/warnings.txt").splitlines()
    assert "zero bytes" in padded and "2 bytes after" in trailing
    assert padded in m.log and trailing in m.log


def test_the_hugging_face_cache(mount, refusal, tmp_path):
    repository = tmp_path / "hub/models--org--name"
    env = {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": "", "HUGGINGFACE_HUB_CACHE": ""}

    def add_snapshot(commit, tensor):
        blob = write_model(repository / "blobs" / commit, {tensor: W})
        (repository / "snapshots" / commit).mkdir(parents=True)
        (repository / "snapshots" / commit / "model.safetensors").symlink_to(blob)

    add_snapshot("aaa111", "old")
    assert mount("hf:org/name", env=env).names() == ["old"]
    add_snapshot("bbb222", "new")
    assert "@REVISION" in refusal("hf:org/name", env=os.environ | env)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("bbb222\n")
    assert mount("hf:org/name", env={"HF_HUB_CACHE": str(tmp_path / "hub")}).names() == ["new"]
    assert mount("hf:org/name@aaa111", env=env).names() == ["old"]
    assert "hf download org/other" in refusal("hf:org/other", env=os.environ | env)


def test_a_source_with_an_awkward_path(mount, tmp_path):
    m = mount(write_model(tmp_path / 'a,b c\\d"é.safetensors', {"w": W}))
    found = json.loads(run("findmnt", "--json", "--output=SOURCE", m.path).stdout)
    assert found["filesystems"][0]["source"] == m.attribute("w", "source") == str(m.source)
