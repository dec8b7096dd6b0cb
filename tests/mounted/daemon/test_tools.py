"""Everyday tools act as on a read-only disk."""

import os
import tarfile

import pytest

from support.models import Tensor, random_tensor
from support.programs import run

TENSORS = {
    "big": random_tensor("F32", [1500, 1000]),
    "empty": random_tensor("F32", [0]),
    "tiny": random_tensor("U8", [1]),
    "zeros": Tensor("U8", [70_000], bytes(70_000)),
}
BIG = TENSORS["big"].data


@pytest.fixture(params=["ro", "direct_io"])
def m(mount, request):
    return mount(TENSORS, request.param)


@pytest.mark.parametrize("command", [["cp", "-a"], ["rsync", "-aX"]])
def test_copies_keep_bytes_times_and_attributes(m, tmp_path, command):
    copy = tmp_path / "copy"
    assert run(*command, f"{m.path}/.", copy).stderr == ""
    for name, tensor in TENSORS.items():
        assert (copy / name).read_bytes() == tensor.data
        assert (copy / name).stat().st_mtime_ns == m.source.stat().st_mtime_ns
        assert os.getxattr(copy / name, "user.dtype").decode() == tensor.dtype
    assert (copy / ".slices").is_symlink()


def test_tar_stores_no_false_hole(m, tmp_path):
    assert run("tar", "-cSf", tmp_path / "all.tar", "-C", m.path, ".", "tiny.f32").stderr == ""
    with tarfile.open(tmp_path / "all.tar") as archive:
        for name, tensor in TENSORS.items():
            assert archive.extractfile(f"./{name}").read() == tensor.data
        assert archive.extractfile("tiny.f32").read() == m.read("tiny.f32")


def test_find_and_du_meet_each_tensor_once(m):
    m.read("big[0]")
    found = run("find", ".", "-type", "f", "-not", "-path", "./.model/*", cwd=m.path)
    assert found.stdout.split() == [f"./{name}" for name in TENSORS]
    total = int(run("du", "-sB1", m.path).stdout.split()[0])
    assert 0 <= total - sum(tensor.size for tensor in TENSORS.values()) < 16_384


def test_dd_and_tail(m):
    for flags in ["iflag=fullblock", "iflag=direct"]:
        copied = run("dd", f"if={m / 'big'}", "bs=4096", "skip=1400", flags, text=False)
        assert copied.stdout == BIG[4096 * 1400 :]
    assert run("tail", "-c", "77", m / "big", text=False).stdout == BIG[-77:]


@pytest.mark.parametrize("name", ["big", "big.T", "big.sha256", ".reports/stats.txt"])
def test_sendfile(m, tmp_path, name):
    with (m / name).open("rb") as source, (tmp_path / "sent").open("wb") as target:
        while os.sendfile(target.fileno(), source.fileno(), None, 1 << 30):
            pass
    assert (tmp_path / "sent").read_bytes() == m.read(name)


@pytest.mark.parametrize("engine", ["psync", "mmap", "libaio"])
def test_fio_verifies_random_reads(mount, tmp_path, engine):
    job = ["fio", "--name=job", "--size=4m", "--bs=8k", "--verify=crc32c", "--verify_state_save=0"]
    run(*job, "--rw=randwrite", f"--filename={tmp_path / 'blocks'}")
    m = mount({"w": Tensor("U8", [4 << 20], (tmp_path / "blocks").read_bytes())})
    reading = [*job, "--readonly", "--rw=randread", f"--ioengine={engine}", "--iodepth=8"]
    reading.append(f"--direct={int(engine == 'libaio')}")
    run(*reading, f"--filename={m / 'w'}")
    assert "verify" in run(*reading, f"--filename={m / 'w.f16'}", status=1).stderr
