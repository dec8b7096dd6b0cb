"""The Nth read, mapping or allocation fails, for each N in turn, in mounting and in serving."""

import errno
import itertools
import os

import pytest

from support import checkpoints
from support.faults import KINDS, Faults
from support.models import random_tensor, write_shards
from support.mounts import Mount, mount_entry, read_direct
from support.programs import IS_LONG, IS_SANITIZED

pytestmark = pytest.mark.timeout(3600 if IS_LONG else 600)

W, TALL = random_tensor("BF16", [40, 30]), random_tensor("U16", [300_000, 4])


def whole(name):
    return lambda m: read_direct(m / name, 0, 4 << 20)


REQUESTS = {
    "tensor": lambda m: m.read("w"),
    "view": whole("w[::3,1and5].T.f64.npy"),
    "band": whole("tall.T"),
    "table": whole("w[:2].csv"),
    "picture": whole("w.png"),
    "statistics": whole("w.stats"),
    "report": lambda m: m.read(".reports/SHA256SUMS"),
    "export": whole(".export/safetensors/model.safetensors"),
    "checksummed export": lambda m: m.read(".export/pytorch/pytorch_model.bin"),
    "catalog": whole(".model/tensors.json"),
    "listing": lambda m: (os.listdir(m.path), os.listdir(m / ".slices/w")),
    "attributes": lambda m: (os.listxattr(m / "w.T"), m.attribute("w.T", "shape")),
}


@pytest.fixture
def model(tmp_path):
    return write_shards(tmp_path / "model", [{"w": W}, {"tall": TALL}])


def each_n(kind):
    """A sanitized daemon is slow to start, so its short form samples the many allocations."""
    return itertools.count(1, 11 if kind == "allocation" and IS_SANITIZED and not IS_LONG else 1)


@pytest.mark.parametrize("io", ["auto", "mmap", "pread"])
@pytest.mark.parametrize("kind", KINDS)
def test_mounting_works_or_is_refused(fuse, tmp_path, model, kind, io, tally):
    faults, path = Faults(tmp_path / "controls", kind), tmp_path / "mnt"
    for n in each_n(kind):
        faults.arm(n)
        m = Mount(model, path, f"io={io}", env=faults.env)
        has_fired = faults.disarm()
        try:
            if m.is_ready:
                assert (m.names(), m.read("w")) == (["tall", "w"], W.data), n
                assert m.read(".model/warnings.txt") == b"", n
            else:
                assert m.process.wait(30) == 32, (n, m.log)
                assert has_fired and m.log and not mount_entry(path), n
        finally:
            m.close()
        assert not path.exists(), n
        if not has_fired:
            break
        tally["faults injected in mounting"] += 1
    assert (n == 1) == (kind == "mapping" and io == "pread")


@pytest.mark.parametrize("kind", ["read", "allocation"])
@pytest.mark.parametrize("form", ["zip", "deflated", "stream", "tar"])
def test_a_pytorch_checkpoint(fuse, tmp_path, form, kind, tally):
    """One count runs through mounting and the first read."""
    tensor = random_tensor("F32", [40, 30])
    data = getattr(checkpoints, f"as_{form}")({"w": checkpoints.saved(tensor), "epoch": 3})
    source, faults = (
        checkpoints.write(tmp_path / "m.bin", data),
        Faults(tmp_path / "controls", kind),
    )
    for n in each_n(kind):
        faults.arm(n)
        m = Mount(source, tmp_path / "mnt", "io=pread", env=faults.env)
        try:
            result = outcome(REQUESTS["tensor"], m) if m.is_ready else None
            has_fired = faults.disarm()
            assert result == tensor.data or (has_fired and result is None), n
            assert m.read("w") == tensor.data if m.is_ready else m.process.wait(30) == 32, n
        finally:
            m.close()
        if not has_fired:
            break
        tally["faults injected in mounting"] += 1
    assert n > 1


def outcome(request, m):
    try:
        return request(m)
    except OSError as error:
        assert error.errno in (errno.EIO, errno.ENOMEM)
        return None


@pytest.mark.parametrize(
    ("kind", "name"),
    [("allocation", name) for name in REQUESTS] + [("read", name) for name in list(REQUESTS)[:9]],
)
def test_a_request_is_right_or_fails_and_then_works(mount, tmp_path, model, kind, name, tally):
    faults, request = Faults(tmp_path / "controls", kind), REQUESTS[name]
    expected = request(mount(model))
    for n in each_n(kind):
        m = Mount(model, tmp_path / "mnt", "io=pread", env=faults.env)
        try:
            faults.arm(n)
            result = outcome(request, m)
            has_fired = faults.disarm()
            assert result == expected or (has_fired and result is None), n
            assert request(m) == expected, n
            assert faults.stray_replies == 0, n
        finally:
            m.close()
        if not has_fired:
            break
        tally["faults injected in serving"] += 1
    assert n > 1
