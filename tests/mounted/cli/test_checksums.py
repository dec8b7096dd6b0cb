"""`check`, `diff` and `export` find the damage that a checksum can show."""

import hashlib
import json
import os
import shutil
import time
import zipfile

import pytest

from support.checkpoints import as_zip, saved, write
from support.hub import COMMIT
from support.models import random_tensor, write_model, write_shards
from support.programs import CLI, run
from support.remote_fixtures import MODEL, A

FIRST = "model-00001-of-00002.safetensors"
X, Y = (random_tensor("U8", [400], seed) for seed in (1, 2))


def spoiled(data):
    """Some values become zeros, which no scan for NaN would notice."""
    return data[:-100] + bytes(100)


def last_line(*arguments, status=0):
    return run(CLI, "check", *arguments, status=status).stdout.splitlines()[-1]


def cached_copy(folder, cache, repository="models--org--name"):
    """As huggingface_hub lays it out, with the large files in the cache's shared blobs."""
    snapshot = cache / repository / "snapshots" / COMMIT
    snapshot.mkdir(parents=True)
    write(cache / repository / "refs/main", COMMIT.encode())
    for path in folder.iterdir():
        data = path.read_bytes()
        digest = hashlib.sha256(data).hexdigest()
        etag = digest[:40] if path.suffix == ".json" else digest
        blob = cache / repository / "blobs" / etag
        blob.parent.mkdir(exist_ok=True)
        blob.symlink_to(write(cache / "blobs" / digest[:2] / digest[::-1], data))
        (snapshot / path.name).symlink_to(f"../../blobs/{etag}")
    return snapshot


def cached_without_links(folder, cache):
    snapshot = shutil.copytree(folder, cache / "models--org--name/snapshots" / COMMIT)
    files = {
        p.name: {"lfs_sha256": hashlib.sha256(p.read_bytes()).hexdigest()} for p in folder.iterdir()
    }
    write(snapshot.parents[1] / f"trees/{COMMIT}.json", json.dumps({"files": files}).encode())
    return snapshot


def local_dir_copy(folder, top):
    for path in folder.iterdir():
        digest = hashlib.sha256(write(top / "sub" / path.name, path.read_bytes()).read_bytes())
        record = f"{COMMIT}\n{digest.hexdigest()}\n{time.time() + 60}\n"
        write(top / f".cache/huggingface/download/sub/{path.name}.metadata", record.encode())
    return top / "sub"


def spoil(path):
    path.write_bytes(spoiled(path.read_bytes()))


@pytest.fixture(params=[cached_copy, cached_without_links, local_dir_copy])
def download(request, tmp_path):
    folder = write_shards(tmp_path / "original", [{"x": X, "y": Y}, {"z": X}])
    return request.param(folder, tmp_path / "download")


@pytest.fixture
def served(hub):
    write_shards(hub.folder, [{"a": random_tensor("U8", [len(A)])}, {"b": X}])
    return hub


@pytest.fixture
def snapshot(served, tmp_path):
    return cached_copy(served.folder, tmp_path / "cache/huggingface/hub")


def test_check_verifies_a_downloads_hash(download):
    assert last_line(download).endswith("; 2 files verified by the Hub's hash")
    assert last_line(download, "-o", "exclude=x").endswith(
        "; 1 file verified by the Hub's hash, 1 not"
    )
    spoil(download / FIRST)
    report = json.loads(run(CLI, "check", download, "--json", status=1).stdout)
    (damage,) = report["damage"]
    assert f"{FIRST} does not have the Hub's SHA-256" in damage and report["verified_files"] == 1
    (download.parent / "link").symlink_to(download / FIRST)
    assert "damaged" in last_line(download.parent / "link", status=1)


def test_a_file_that_was_replaced_has_no_known_hash(tmp_path):
    folder = local_dir_copy(
        write_shards(tmp_path / "original", [{"x": X}, {"y": Y}]), tmp_path / "d"
    )
    spoil(folder / FIRST)
    os.utime(folder / FIRST, (time.time() + 100,) * 2)
    assert last_line(folder).endswith("1 file verified by the Hub's hash, 1 not")


def test_export_verifies_what_it_reads_whole(download, tmp_path):
    spoil(download / FIRST)
    assert "SHA-256" in run(CLI, "export", download, tmp_path / "a", status=2).stderr
    assert (
        "SHA-256"
        in run(CLI, "export", download, tmp_path / "a", "-o", "exclude=z", status=2).stderr
    )
    assert not (tmp_path / "a").exists()
    assert "SHA-256" in run(CLI, "export", download, tmp_path / "a", "-o", "force").stderr
    assert run(CLI, "export", download, tmp_path / "b", "-o", "exclude=y").stderr == ""


def test_export_verifies_side_files(tmp_path):
    folder = write_shards(tmp_path / "original", [{"x": X}])
    write(folder / "tokenizer.model", Y.data)
    snapshot = cached_copy(folder, tmp_path / "hub")
    spoil(snapshot / "tokenizer.model")
    assert "tokenizer.model" in run(CLI, "export", snapshot, tmp_path / "out", status=2).stderr


@pytest.mark.parametrize("format", ["safetensors", "pytorch"])
def test_export_gives_no_fresh_crc_to_damage(tmp_path, format):
    sound = write(tmp_path / "sound.pt", as_zip({"x": saved(X), "y": saved(Y)}))
    assert last_line(sound).endswith("; 1 file verified by CRC")
    source = write(tmp_path / "m.pt", sound.read_bytes().replace(Y.data, spoiled(Y.data)))
    write(tmp_path / "edits/y", Y.data)
    for number, (options, status) in enumerate(
        [
            ("ro", 2),
            ("include=y", 2),
            ("view=y:[:3]", 2),
            ("partial", 2),
            ("exclude=y", 0),
            ("patch=edits", 0),
            ("force", 0),
        ]
    ):
        flags = ["--format", format, "-o", options]
        result = run(CLI, "export", source, number, *flags, cwd=tmp_path, status=status)
        assert ("tensor 'y'" in result.stderr) == (status == 2 or options == "force"), options
        assert (tmp_path / str(number)).exists() == (status == 0)
    run(CLI, "export", sound, tmp_path / "out", "-o", f"patch={source}", status=2)


@pytest.mark.parametrize("command", ["check", "export"])
@pytest.mark.parametrize("where", ["data", "header"])
def test_wrong_bytes_from_a_server_are_refused_and_forgotten(served, tmp_path, command, where):
    right = (served.folder / FIRST).read_bytes()
    served.wrong_bytes[FIRST] = spoiled(right) if where == "data" else right[:8] + b"?" + right[9:]
    arguments = [CLI, command, MODEL] + [tmp_path / "out"] * (command == "export")
    run(*arguments, status=1 if command == "check" else 2)
    assert not (tmp_path / "out").exists()
    served.wrong_bytes.clear()
    assert run(CLI, "cat", MODEL, "a", text=False).stdout == right[-len(A) :]
    run(*arguments)


def test_a_sound_download_stands_in(served, snapshot):
    assert last_line(MODEL).endswith("2 files verified by the Hub's hash")
    assert run(CLI, "diff", MODEL, snapshot).stderr == ""
    assert not any(request.is_cdn for request in served.requests)


def test_a_damaged_download_does_not(served, snapshot, tmp_path):
    spoil(snapshot / FIRST)
    warning = f"{snapshot / FIRST} does not have the Hub's SHA-256"
    assert warning in run(CLI, "diff", MODEL, snapshot, status=1).stderr
    assert warning in run(CLI, "check", MODEL).stdout
    write(snapshot / "config.json", b"[]")
    assert warning in run(CLI, "export", MODEL, tmp_path / "out").stderr
    run(CLI, "diff", tmp_path / "out", served.folder)
    assert (tmp_path / "out/config.json").read_text() == "{}"


def test_nor_does_it_offline(snapshot, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    run(CLI, "diff", MODEL, snapshot)
    spoil(snapshot / FIRST)
    assert "SHA-256" in run(CLI, "diff", MODEL, snapshot, status=2).stderr
    assert "SHA-256" in run(CLI, "check", MODEL, status=1).stdout
    run(CLI, "export", f"{MODEL}/{FIRST}", tmp_path / "out", "-o", "view=a:[:1]", status=2)


def test_offline_a_dataset_is_not_the_model_of_its_name(snapshot, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert "--repo-type dataset" in run(CLI, "ls", "hf://datasets/org/name", status=2).stderr
    folder = write_shards(tmp_path / "data", [{"samples": X}])
    cached_copy(folder, tmp_path / "cache/huggingface/hub", "datasets--org--name")
    assert "samples" in run(CLI, "ls", "hf://datasets/org/name").stdout


def test_export_verifies_the_crcs_of_an_extra(tmp_path):
    folder = write_shards(tmp_path / "m", [{"x": X}])
    write(folder / "config.json", b"{}")
    write(folder / "spk_dict.pt", as_zip({"y": saved(Y)}).replace(Y.data, spoiled(Y.data)))
    assert "CRC" in run(CLI, "export", folder, tmp_path / "out", status=2).stderr


def test_a_flipped_bit_in_the_name_of_an_array_is_damage(tmp_path):
    path = tmp_path / "m.npz"
    with zipfile.ZipFile(path, "w") as archive:
        for name in ["a.npy", "b.npy"]:
            archive.writestr(
                name,
                run(CLI, "cat", write_model(tmp_path / "x", {"x": X}), "x.npy", text=False).stdout,
            )
    write(path, b"a.opy".join(path.read_bytes().rsplit(b"a.npy", 1)))
    assert "damaged" in last_line(path, status=1)
