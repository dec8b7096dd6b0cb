"""Who may use the ioctls, and what they tell others."""

import contextlib
import os
import re
import shutil
from pathlib import Path

import pytest

from support import gpu
from support.gpu_ioctls import RELEASE, START, Batch, Copy, Device, Info
from support.gpu_processes import workers_of
from support.models import counting, write_model
from support.mounts import errno_of
from support.programs import run
from support.users import ALICE, BOB, as_user

pytest_plugins = ["support.gpu_fixtures"]
pytestmark = pytest.mark.usefixtures("root")
W = counting("U8", [40])


@contextlib.contextmanager
def acting_as(uid):
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(0)


def test_others_may_ask_about_a_public_tensor_but_use_no_gpu(gpu_mount, buffer):
    m, target = gpu_mount({"w": W}, f"uid={ALICE},allow_other"), buffer(W.size)
    requests = [
        (Copy.into(target), "w"),
        (Batch.into({"w": target}), ""),
        (Device(gpu=target.uuid, action=START), ""),
        (Device(gpu=target.uuid, action=RELEASE), ""),
        (Device(gpu=target.uuid), "w"),
    ]
    with acting_as(BOB):
        assert Info().send(m / "w") is None
        assert [request.refusal(m / name)[0] for request, name in requests] == ["EPERM"] * 5
    assert target.is_untouched() and not workers_of(m)


def test_others_learn_nothing_of_a_private_model(gpu_mount, buffer, tmp_path):
    model = write_model(tmp_path / "private.safetensors", {"hidden": W})
    model.chmod(0o600)
    m, target = gpu_mount(model, f"uid={ALICE}"), buffer(W.size)
    right, absent, too_long = (Batch.into({name: target}) for name in ["hidden", "x", "hidden[:9]"])
    folder = os.open(m.path, os.O_RDONLY)
    try:
        with acting_as(BOB):
            assert errno_of(Info().send, m / "hidden") == errno_of(right.send, m.path) == "EACCES"
            unopened = os.open(m.path, os.O_PATH)
            assert right.send_to(unopened) == "EBADF"
            os.close(unopened)
            # Even with the owner's descriptor, a right guess and a wrong one look the same.
            assert {batch.send_to(folder) for batch in (right, absent, too_long)} == {"EPERM"}
    finally:
        os.close(folder)
    assert len({bytes(batch)[:512] for batch in (right, absent, too_long)}) == 1
    assert target.is_untouched() and not workers_of(m)


@pytest.fixture
def alices_mount(gpu_mount, tmp_path):
    """Root's mount for Alice, with a copy of the stand-in where she can reach it."""
    for program in (gpu.STAND_IN, gpu.STAND_IN.with_name("ioctl-example")):
        shutil.copy(program, tmp_path)
    owner = {"SUDO_UID": str(ALICE), "SUDO_GID": str(ALICE)}
    return gpu_mount({"w": W}, "gpu_idle=1000", LD_LIBRARY_PATH=str(tmp_path), **owner)


def test_the_worker_for_the_owner_runs_as_the_owner(alices_mount, tmp_path):
    m, environment = alices_mount, os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    example = [*as_user(ALICE), tmp_path / "ioctl-example", m / "w"]
    assert run(*example, env=environment, text=False).stdout == W.data
    [worker] = workers_of(m)
    status = Path(f"/proc/{worker}/status").read_text()
    for field, expected in [("Uid", [ALICE] * 4), ("Gid", [ALICE] * 4), ("Groups", [])]:
        assert [int(n) for n in re.search(rf"{field}:(.*)", status)[1].split()] == expected
    assert gpu.read_through_gpu(m / "w") == W.data
    assert len(workers_of(m)) == 2


def test_roots_mount_does_not_write_to_roots_memory_for_the_owner(alices_mount, buffer):
    target = buffer(W.size)
    request = Copy.into(target)
    with acting_as(ALICE):
        assert request.refusal(alices_mount / "w")[0] == "EBADR"
    assert target.is_untouched()
    assert bytes(request.handle).hex()[:16] not in alices_mount.log + request.message.decode()
