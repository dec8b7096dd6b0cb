"""A tensor's file holds its bytes, however it is read."""

import mmap
import os
import re
import time
from pathlib import Path

import pytest

from support.models import BITS, Tensor, random_tensor, write_model, write_shards
from support.mounts import errno_of, read_direct

MIB = 1 << 20


@pytest.mark.parametrize("options", ["", "io=pread", "io=mmap", "direct_io"])
def test_every_dtype_scalars_and_empty_tensors(mount, options):
    tensors = {dtype: random_tensor(dtype, [3, 4]) for dtype in BITS}
    tensors |= {"scalar": random_tensor("F32", []), "empty": random_tensor("F32", [4, 0])}
    m = mount(tensors, options)
    assert len(m.names()) == 22 + 2
    for name, tensor in tensors.items():
        assert m.read(name) == tensor.data
        assert m.attribute(name, "dtype") == tensor.dtype
        assert m.attribute(name, "shape") == str(tensor.shape).replace(" ", "")


@pytest.mark.parametrize("flags", [mmap.MAP_SHARED, mmap.MAP_PRIVATE])
def test_a_mapping_shows_nothing_of_the_next_tensor(mount, flags):
    tensor = random_tensor("U8", [3 * MIB + 5])
    m = mount({"w": tensor, "next": random_tensor("U8", [5000])})
    with (m / "w").open("rb") as file, mmap.mmap(file.fileno(), 0, flags, mmap.PROT_READ) as data:
        assert data[:] == tensor.data


@pytest.mark.parametrize("options", ["", "io=pread"])
def test_the_end_of_a_terabyte(mount, tmp_path, options):
    side = 1 << 19
    source = write_model(tmp_path / "m.safetensors", {"w": Tensor("F32", [side, side])})
    with source.open("r+b") as file:
        file.seek(-8, os.SEEK_END)
        file.write(b"\0\0\x80\x3f\0\0\0\x40")
    m = mount(source, options)
    assert (m / "w").stat().st_size == 1 << 40

    def tail(name, length):
        with (m / name).open("rb", buffering=0) as file:
            file.seek(-length, os.SEEK_END)
            return file.read(length + 1)

    assert tail("w", 8) == m.read("w[-1,-2:]") == b"\0\0\x80\x3f\0\0\0\x40"
    assert tail("w.bf16", 4) == b"\x80\x3f\0\x40"
    assert tail("w[::2,::-1][::-1].T", 4) == b"\0\0\0\0"
    assert tail("w.T", 8) == b"\0\0\0\0\0\0\0\x40"
    assert tail("w.npy", 4) == b"\0\0\0\x40"
    assert tail("w.csv", 32) == b" 1.00000000e+00, 2.00000000e+00\n"
    assert tail("w.rec", 8) == b"\0\0\0\x40" + (-4608).to_bytes(4, "little", signed=True)
    assert m.read(f".slices/w/{side - 1}")[-4:] == b"\0\0\0\x40"


@pytest.mark.parametrize(("options", "reads_source"), [("", False), ("io=pread", True)])
def test_raw_reads_come_straight_from_the_mapping(mount, options, reads_source):
    tensor = random_tensor("U8", [16, MIB])
    m = mount({"w": tensor}, options)
    before = m.daemon_figure("io", "rchar")
    assert m.read("w") == tensor.data
    assert m.read("w[8:]") == tensor.data[8 * MIB :]
    read_by_daemon = m.daemon_figure("io", "rchar") - before
    assert read_by_daemon >= 24 * MIB if reads_source else read_by_daemon < 64 * 1024


@pytest.mark.parametrize("io", ["mmap", "pread"])
def test_a_direct_reader_is_prefetched_for(root, mount, io):
    m = mount({"w": Tensor("U8", [64 * MIB])}, f"io={io}")
    with m.traced("-e", "trace=/advise") as trace:
        for step in range(4):
            read_direct(m / "w", step * 4 * MIB, 4 * MIB)
            time.sleep(0.02)
    advice = re.findall(
        r"(\w+), (\d+), (?:POSIX_FADV_WILLNEED|MADV_POPULATE_READ)", trace.read_text()
    )
    maps = Path(f"/proc/{m.process.pid}/maps").read_text()
    origin = (
        int(re.search(rf"^(\w+)-.* {m.source}$", maps, re.MULTILINE)[1], 16) if io == "mmap" else 0
    )
    assert max(int(start, 0) + int(length) for start, length in advice) - origin >= 24 * MIB


def test_names_and_attributes_read_no_tensor_data(mount):
    m = mount({"w": random_tensor("F32", [1024, 1024])}, "io=pread")
    views = ["w", "w.T.f16", "w.png", "w.stats", "w.sha256", "w.csv", ".reports/stats.txt"]
    for name in [*views, ".reports/SHA256SUMS", ".slices/w/3"]:
        assert (m / name).stat().st_size > 0
        os.listxattr(m / name)
    assert len(os.listdir(m / ".slices/w")) == 1024
    assert m.daemon_figure("io", "rchar") < MIB


def test_attributes_lead_to_the_bytes_in_the_source(mount, tmp_path):
    b = random_tensor("I16", [4, 3])
    m = mount(write_shards(tmp_path / "model", [{"a": random_tensor("U8", [1])}, {"b": b}]))
    shard = tmp_path / "model/model-00002-of-00002.safetensors"
    assert m.attribute("b", "source") == str(shard)
    assert m.attribute("b[1]", "name") == "b"
    assert shard.read_bytes()[int(m.attribute("b[1:]", "offset")) :] == b.data[6:]
    assert "user.offset" not in os.listxattr(m / "b.T")
    assert errno_of(m.attribute, "b.T", "offset") == "ENODATA"
    assert os.getxattr(m / "b.T", "shape") == b"[3,4]"
    assert os.getxattr(m / "b.f32", "dtype") == b"F32"
    assert (m / "b[0]").stat().st_mtime_ns == shard.stat().st_mtime_ns


def test_nothing_can_be_changed(mount):
    m = mount({"w": random_tensor("U8", [4])}, "rw")
    for name in ["w", "w[0]"]:
        assert errno_of((m / name).write_bytes, b"x") == "EROFS"
        assert errno_of(os.unlink, m / name) == "EROFS"
        assert errno_of(os.chmod, m / name, 0o777) == "EROFS"
        assert errno_of(os.setxattr, m / name, "user.x", b"y") == "EROFS"
        assert errno_of(os.rename, m / name, m / "other") == "EROFS"
    assert errno_of(os.mkdir, m / "new") == "EROFS"
