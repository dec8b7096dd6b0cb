"""Whatever happens to a source, a reader gets the old bytes or an error."""

import errno
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.models import random_tensor, write_model, write_shards
from support.mounts import errno_of, read_direct

OLD, NEW = (random_tensor("BF16", [512, 1024], seed) for seed in (1, 2))
OTHER = random_tensor("U8", [5000])
VIEWS = ["w.T", "w.f32", "w[:,::8]", "w[:8].csv", "w.T.f32.npy", "w.T.rec"]
RESULTS = ["w.png", "w.stats", "w.sha256", ".reports/SHA256SUMS", ".reports/stats.txt"]


def cut(path):
    os.truncate(path, 300_001)


def rewrite(path):
    with path.open("r+b") as file:
        file.seek(-NEW.size, os.SEEK_END)
        file.write(NEW.data)


def save_again(path):
    write_model(path, {"w": NEW})


def append(path):
    with path.open("ab") as file:
        file.write(b"more")


def replace(path):
    write_model(path.with_name("new"), {"w": NEW}).rename(path)


def rename(path):
    path.rename(path.with_name("moved"))


HARMFUL = [cut, rewrite, save_again, append, os.utime]
HARMLESS = [replace, rename, os.unlink]
each_io = pytest.mark.parametrize("io", ["auto", "mmap", "pread"])


@pytest.fixture
def shard(tmp_path):
    folder = write_shards(tmp_path / "model", [{"w": OLD}, {"other": OTHER}])
    path = folder / "model-00001-of-00002.safetensors"
    os.utime(path, (1e9, 1e9))
    return path


@pytest.fixture
def expected(mount, shard):
    m = mount(shard.parent)
    return {name: m.read(name) for name in VIEWS + RESULTS} | {"w": OLD.data}


@each_io
@pytest.mark.parametrize("change", HARMLESS)
def test_a_change_of_name_is_not_noticed(mount, shard, expected, io, change):
    m = mount(shard.parent, f"io={io}")
    change(shard)
    assert {name: m.read(name) for name in expected} == expected
    assert m.log == ""


@each_io
@pytest.mark.parametrize("change", HARMFUL)
def test_a_change_in_place_fails_that_shard_for_good(mount, shard, io, change):
    m = mount(shard.parent, f"io={io}")
    change(shard)
    for name in ["w", *VIEWS, *RESULTS]:
        assert errno_of(m.read, name) == "EIO", name
    os.utime(shard, (1e9, 1e9))
    assert errno_of(m.read, "w") == "EIO"
    assert m.read("other") == OTHER.data and m.attribute("w", "shape") == "[512,1024]"
    (line,) = m.log.splitlines()
    assert f"{shard} changed" in line


@each_io
@pytest.mark.parametrize("change", HARMFUL + HARMLESS)
def test_a_change_during_reads(mount, shard, expected, io, change, tally):
    m = mount(shard.parent, f"io={io}")
    names = ["w", *VIEWS]
    all_reading, has_changed = threading.Barrier(len(names) + 1), threading.Event()

    def is_right(name):
        """None for an error."""
        try:
            data = m.read(name) if name in RESULTS else read_direct(m / name, 0, 4 << 20)
        except OSError as error:
            assert error.errno == errno.EIO
            return None
        # A direct read that fails half way gives the part before the error.
        return data == expected[name] or (
            None if data and expected[name].startswith(data) else False
        )

    def keep_reading(name):
        outcomes = [is_right(name)]
        all_reading.wait()
        while not has_changed.is_set():
            outcomes.append(is_right(name))
        return [*outcomes, is_right(name)]

    with ThreadPoolExecutor(len(expected)) as pool:
        readers = {name: pool.submit(keep_reading, name) for name in names}
        all_reading.wait()
        results = pool.map(is_right, RESULTS)
        change(shard)
        has_changed.set()
    allowed = {True} if change in HARMLESS else {True, None}
    assert set(results) <= allowed
    for name, reader in readers.items():
        first, *during, last = reader.result()
        assert (first, last) == (True, True if change in HARMLESS else None), name
        # The stated gap: a reply that the kernel is copying from the mapping cannot be recalled.
        is_in_gap = change in HARMFUL and name == "w" and io != "pread"
        assert set(during) <= allowed or is_in_gap, name
    assert m.read("other") == OTHER.data
    tally["changes of a source during reads"] += 1
