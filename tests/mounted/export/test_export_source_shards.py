"""shard=source keeps the source's files, and copies those in which nothing changes."""

import json
import os
import shutil

import pytest

from support.checkpoints import as_zip, saved, write
from support.distributed import write_dcp
from support.exports import header_of
from support.models import counting, random_tensor, write_model, write_shards
from support.programs import CLI, run

SHARDS = [{f"{letter}{i}": counting("F32", [3]) for i in (2, 1)} for letter in "abc"]
A, B, C = (f"model-{i:05}-of-00003.safetensors" for i in (1, 2, 3))
INDEX = "model.safetensors.index.json"


def bytes_in(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


@pytest.fixture
def model(tmp_path):
    folder = write_shards(tmp_path / "model", SHARDS)
    index = json.loads((folder / INDEX).read_text())
    write(folder / INDEX, json.dumps(index | {"metadata": {"total_size": 72, "own": 1}}).encode())
    return folder


def export(source, options="", *words):
    out = source.with_name("out")
    run(CLI, "export", source, out, "-o", f"shard=source,{options}", *words)
    return out


@pytest.mark.parametrize(
    ("options", "changed"),
    [
        ("", set()),
        ("dtype=f32", set()),
        ("set=b1[0]=7", {B}),
        ("view=c2:[::-1]", {C}),
        ("view=c2:[:1]", {C, INDEX}),
        ("rename=a1:z", {A, INDEX}),
        ("rename=a1:b1,rename=b1:a1", {A, B, INDEX}),
        ("exclude=a1", {A, INDEX}),
        ("exclude=b*", {B, INDEX}),
        ("include=c*", {A, B, INDEX}),
        ("define=z=b1|b2", {B, INDEX}),
        ("metadata=k:v", {A, B, C}),
        ("dtype=f16", {A, B, C, INDEX}),
    ],
)
def test_only_what_changes_is_written_anew(model, options, changed):
    out = export(model, options)
    before, after = bytes_in(model), bytes_in(out)
    assert {name for name in before | after if before.get(name) != after.get(name)} == changed
    assert run(CLI, "diff", model, out, "-a", options or "ro").stdout.startswith("same")


def test_a_mount_shows_the_same_files(mount, model):
    m = mount(model, "shard=source,set=b1[0]=7")
    assert bytes_in(m.path / ".export/safetensors") == bytes_in(export(model, "set=b1[0]=7"))


def test_names_of_any_kind_are_kept(tmp_path):
    files = {"a1": "first.fp16.safetensors", "b1": "more/second.safetensors"}
    for name, file in files.items():
        write_model(tmp_path / "model" / file, {name: counting("U8", [2])})
    write(tmp_path / "model/own.safetensors.index.json", json.dumps({"weight_map": files}).encode())
    assert bytes_in(export(tmp_path / "model")) == bytes_in(tmp_path / "model")


def test_another_format_keeps_the_division(model):
    out = export(model, "", "--format", "pytorch")
    files = json.loads((out / "pytorch_model.bin.index.json").read_text())["weight_map"]
    assert files["b1"] == files["b2"] == "pytorch_model-00002-of-00003.bin"


def test_a_pickle_is_copied_too(tmp_path):
    source = write(tmp_path / "w.pt", as_zip({"w": saved(counting("F32", [3]))}))
    assert bytes_in(export(source, "", "--format", "pytorch")) == {"w.pt": source.read_bytes()}


def test_a_cut_file_is_not_copied(model):
    os.truncate(model / B, (model / B).stat().st_size - 1)
    assert set(header_of((export(model, "partial") / B).read_bytes())) == {"__metadata__", "b2"}


def test_parts_share_out_the_files(model):
    for part in ("1of2", "0of2"):
        out = export(model, "", "--part", part)
    assert bytes_in(out) == bytes_in(model)


def test_pieces_of_tensors_are_refused(tmp_path):
    source = write_dcp(tmp_path / "step", {"w": counting("F32", [4])})
    result = run(CLI, "export", source, tmp_path / "out", "-o", "shard=source", status=2)
    assert "pieces of tensors" in result.stderr


@pytest.fixture
def xfs(root, tmp_path):
    image, point = tmp_path / "image", tmp_path / "xfs"
    point.mkdir()
    run("truncate", "-s", "300M", image)
    if not shutil.which("mkfs.xfs"):
        pytest.skip("xfsprogs is not installed")
    run("mkfs.xfs", "-q", "-m", "reflink=1", image)
    if run("mount", "-o", "loop", image, point, status=None).returncode != 0:
        pytest.skip("XFS cannot be mounted on a loop device here")
    yield point
    run("umount", point)


def test_xfs_shares_the_unchanged_files(xfs):
    size = 2 << 20
    shards = [{f"w{i}": random_tensor("U8", [size], i)} for i in range(4)]
    model = write_shards(xfs / "model", shards)
    os.sync()
    used = shutil.disk_usage(xfs).used
    out = export(model, "set=w2[5]=0")
    assert shutil.disk_usage(xfs).used - used < 1.5 * size
    assert run(CLI, "diff", model, out, "-a", "set=w2[5]=0").stdout.startswith("same")


def test_an_index_that_is_the_source_is_kept(model):
    run(CLI, "export", model / INDEX, model.with_name("out"), "-o", "shard=source")
    assert bytes_in(model.with_name("out")) == bytes_in(model)


def test_a_training_checkpoint_is_not_flattened_under_its_own_name(tmp_path):
    state = {"epoch": 7, "model": {"w": saved(counting("F32", [3]))}}
    source = write(tmp_path / "last.ckpt", as_zip(state))
    words = ["--format", "pytorch", "-o", "shard=source,set=model.w[0]=1"]
    assert "'epoch'" in run(CLI, "export", source, tmp_path / "out", *words, status=2).stderr
