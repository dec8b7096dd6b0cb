"""The cache of fetched blocks is bounded and shared, and never gives a wrong byte."""

import os
import random
import subprocess

import pytest

from support.models import random_tensor, write_model
from support.mounts import wait_until
from support.programs import CLI, run
from support.remote_fixtures import MODEL

MIB = 1 << 20
W = random_tensor("U8", [6 * MIB + 5])


@pytest.fixture
def cache(hub, tmp_path):
    write_model(hub.folder / "w.safetensors", {"w": W})
    return tmp_path / "cache/safetensors-fs"


def command(options="ro"):
    return [CLI, "cat", f"{MODEL}/w.safetensors", "w", "-o", options]


def fetched_by_a_read(hub, options="ro"):
    hub.requests.clear()
    assert run(*command(options), text=False).stdout == W.data
    return sum(request.sent for request in hub.requests if request.is_cdn)


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def test_a_second_read_fetches_nothing(hub, cache):
    assert fetched_by_a_read(hub) > W.size
    assert fetched_by_a_read(hub) == 0
    assert [path for path in [cache, *cache.rglob("*")] if path.stat().st_mode & 0o077] == []


@pytest.mark.parametrize("source", [MODEL, "{url}/plain"])
def test_another_version_has_other_blocks(hub, cache, source):
    for tensor in [W, random_tensor("U8", W.shape, 1)]:
        write_model(hub.folder / "w.safetensors", {"w": tensor})
        address = source.format(url=hub.url) + "/w.safetensors"
        assert run(CLI, "cat", address, "w", text=False).stdout == tensor.data


@pytest.mark.parametrize("damage", ["flip", "cut", "zero", "swap"])
def test_damage_costs_only_a_fetch(hub, cache, damage):
    fetched_by_a_read(hub)
    files = sorted(cache.glob("blocks-1/*"))
    saved = [bytearray(path.read_bytes()) for path in files]
    rng = random.Random(1)
    for i, (path, data) in enumerate(zip(files, saved)):
        place = rng.randrange(len(data))
        if damage == "flip":
            data[place] ^= 1
        damaged = {"cut": data[:place], "zero": bytes(len(data)), "swap": saved[i - 1]}
        path.write_bytes(damaged.get(damage, data))
    assert fetched_by_a_read(hub) > 0
    assert fetched_by_a_read(hub) == 0


def test_the_bound_holds_for_many_processes_and_kills(hub, cache, tmp_path):
    options = f"cache_dir={tmp_path}/own,cache_size=3MB"
    (tmp_path / "own/blocks-2").mkdir(parents=True)
    outputs = [tmp_path / f"out{i}" for i in range(6)]
    readers = []
    for path in outputs:
        with path.open("wb") as output:
            readers.append(subprocess.Popen(command(options), stdout=output))
    wait_until(lambda: hub.sent() > 2 * MIB, "the readers to start")
    for reader in readers[:2]:
        reader.kill()
    assert [reader.wait() for reader in readers][2:] == [0] * 4
    assert all(path.read_bytes() == W.data for path in outputs[2:])
    fetched_by_a_read(hub, options)
    assert 1e6 < size_of(tmp_path / "own") <= 3e6
    assert sorted(os.listdir(tmp_path / "own")) == ["blocks-1", "blocks-2"]
    assert not cache.exists()


def test_a_lowered_size_applies_before_anything_is_fetched(hub, cache):
    fetched_by_a_read(hub)
    listing = [CLI, "ls", f"{MODEL}/w.safetensors"]
    run(*listing)
    hub.requests.clear()
    run(*listing, "-o", "cache_size=3MB")
    assert not any(request.is_cdn for request in hub.requests)
    assert 1e6 < size_of(cache) <= 3e6


def test_a_size_of_zero_writes_nothing(hub, cache):
    fetched_by_a_read(hub, "cache_size=0")
    assert not cache.parent.exists()


def test_a_full_disk_costs_only_fetches(root, hub, cache):
    cache.mkdir(parents=True)
    script = 'mount -t tmpfs -o size=1500k none "$0" && "$@" && "$@"'
    assert (
        run("unshare", "-m", "sh", "-c", script, cache, *command(), text=False).stdout == W.data * 2
    )


def test_another_users_folder_is_not_trusted(root, hub, cache):
    fetched_by_a_read(hub)
    os.chown(cache / "blocks-1", 61001, 61001)
    assert fetched_by_a_read(hub) > W.size
    assert "another user's" in run(*command(f"cache_dir={cache}"), status=2).stderr
