"""Who may read."""

import os
import stat

import pytest

from support.models import counting, write_model, write_shards
from support.programs import run
from support.users import ALICE, BOB, as_user, can_read, run_unprivileged

pytestmark = pytest.mark.usefixtures("root")
W = counting("U8", [4])


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "model/m.safetensors", {"hidden": W}, {"secret": "value"})


def modes(m):
    return [stat.S_IMODE(path.stat().st_mode) for path in (m.path, m / "hidden", m / "hidden[0]")]


def test_a_public_model_is_public(mount, model):
    m = mount(model)
    assert modes(m) == [0o755, 0o644, 0o644]
    assert can_read(BOB, m / "hidden") and can_read(BOB, m / ".slices/hidden/1")


@pytest.mark.parametrize("private", ["file", "folder"])
def test_another_user_learns_nothing_of_a_private_model(mount, model, private):
    (model if private == "file" else model.parent).chmod(0o700)
    m = mount(model, env={"SUDO_UID": str(ALICE), "SUDO_GID": str(ALICE)})
    assert modes(m) == [0o700, 0o600, 0o600]
    assert can_read(ALICE, m / "hidden")
    for name in ["hidden", "hidden[0]", ".model/tensors.txt", ".virtual/reports/stats.txt"]:
        assert not can_read(BOB, m / name)
    assert "denied" in run(*as_user(BOB), "ls", m.path, status=2).stderr
    assert "denied" in run(*as_user(BOB), "stat", m / "hidden", status=1).stderr
    assert "secret" in run(*as_user(ALICE), "getfattr", "-d", m.path).stdout
    listing = run(*as_user(BOB), "getfattr", "-d", m.path, status=None)
    assert "secret" not in listing.stdout + listing.stderr
    assert run(*as_user(BOB), "stat", "-fc", "%b %c", m.path).stdout == "0 0\n"


@pytest.mark.parametrize(
    "target", ["model-00002-of-00002.safetensors", "model.safetensors.index.json"]
)
def test_a_symlink_to_a_private_file_makes_the_mount_private(mount, tmp_path, target):
    folder = write_shards(tmp_path / "model", [{"a": W}, {"b": W}])
    (tmp_path / "vault").mkdir(0o700)
    (folder / target).symlink_to((folder / target).rename(tmp_path / "vault/file"))
    m = mount(folder)
    assert not can_read(BOB, m / "a") and not can_read(BOB, m / "b")


def test_root_follows_no_link_that_a_user_planted_to_a_private_file(
    mount, refusal, model, tmp_path
):
    model.chmod(0o600)
    link = tmp_path / "alice/model.safetensors"
    link.parent.mkdir()
    link.symlink_to(model)
    os.lchown(link, ALICE, ALICE)
    assert "another user's private file" in refusal(link.parent, f"uid={ALICE}")
    os.chown(model, ALICE, ALICE)
    assert can_read(ALICE, mount(link.parent, f"uid={ALICE}") / "hidden")


@pytest.mark.parametrize("where", ["file", "folder"])
def test_an_access_list_that_shuts_a_user_out_makes_the_mount_private(mount, model, where):
    listed = model if where == "file" else model.parent
    run("setfacl", "-m", f"u:{ALICE}:rwx", listed)
    assert can_read(BOB, mount(model) / "hidden")
    run("setfacl", "-m", f"u:{BOB}:-", listed)
    assert not can_read(BOB, model)
    assert not can_read(BOB, mount(model) / "hidden")


def test_uid_gid_and_umask(mount, model):
    m = mount(model, f"uid={ALICE},gid={BOB},umask=027,allow_other", env={"SUDO_UID": "5"})
    status = os.stat(m / "hidden")
    assert (status.st_uid, status.st_gid, modes(m)) == (ALICE, BOB, [0o750, 0o640, 0o640])
    assert can_read(BOB, m / "hidden") and not can_read(BOB + 1, m / "hidden")


def test_an_unprivileged_mount(fuse, model, tmp_path):
    script = """./mount.safetensors model m
        trap 'umount m' EXIT
        od -An -tu1 'm/hidden[::-1]'
        stat -c %U m/hidden
        grep " $PWD/m " /proc/self/mounts"""
    values, owner, entry = run_unprivileged(tmp_path, script).stdout.splitlines()
    assert (values.split(), owner) == (["3", "2", "1", "0"], "nobody")
    assert "fuse.safetensors" in entry and "allow_other" not in entry
