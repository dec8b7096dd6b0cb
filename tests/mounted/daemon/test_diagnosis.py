"""Where mounting is impossible, the message says what to run. Each test makes such a place in a
mount namespace of its own."""

import os
import shlex
import shutil

import pytest

from support.models import counting, write_model
from support.programs import CLI, MOUNT, run
from support.users import as_user

NOBODY = 65534
AS_NOBODY = shlex.join(as_user(NOBODY))
NO_DEVICE = "mount -t tmpfs none /dev && mknod -m 666 /dev/null c 1 3"
DEVICE = f"{NO_DEVICE} && mknod -m 666 /dev/fuse c 10 229"
NO_HELPER = "mount --bind /dev/null $(command -v fusermount3)"
NO_CAPABILITY = "setpriv --bounding-set=-sys_admin --inh-caps=-sys_admin"
TRY = "./mount.safetensors m own/mnt"
W = counting("U8", [4])


@pytest.fixture
def shell(fuse, root, tmp_path):
    """`shell(step...)` runs shell commands beside the programs, a model and a user's folder."""
    for program in (MOUNT, CLI):
        shutil.copy(program, tmp_path)
    write_model(tmp_path / "m", {"w": W})
    (tmp_path / "own").mkdir()
    os.chown(tmp_path / "own", NOBODY, NOBODY)

    def run_steps(*steps, status=32):
        result = run("unshare", "-m", "sh", "-c", " && ".join(steps), cwd=tmp_path, status=status)
        assert not list((tmp_path / "own").iterdir()) or status == 0
        return result

    return run_steps


@pytest.mark.parametrize(
    ("steps", "cause", "remedy"),
    [
        ([NO_DEVICE, TRY], "no /dev/fuse", "--device /dev/fuse"),
        ([DEVICE, "chmod 600 /dev/fuse", f"{AS_NOBODY} {TRY}"], "no permission", "chmod 666"),
        ([DEVICE, NO_HELPER, f"{AS_NOBODY} {TRY}"], "fusermount3 is not", "apt-get install fuse3"),
        ([DEVICE, NO_HELPER, f"{TRY} -o auto_unmount"], "fusermount3 is not", "install fuse3"),
        ([DEVICE, f"{NO_CAPABILITY} {TRY}"], "CAP_SYS_ADMIN", "--cap-add SYS_ADMIN"),
        ([DEVICE, NO_HELPER, f"{NO_CAPABILITY} {TRY}"], "CAP_SYS_ADMIN", "--cap-add SYS_ADMIN"),
        ([DEVICE, f"{AS_NOBODY} --no-new-privs {TRY}"], "no_new_privs", "unshare -Urm"),
        ([DEVICE, f"{AS_NOBODY} ./mount.safetensors m mnt"], "to create", "folder of your own"),
        (
            [DEVICE, "mkdir mnt", f"{AS_NOBODY} ./mount.safetensors m mnt"],
            "no write access",
            "folder of your own",
        ),
        (
            [DEVICE, "mount --bind /dev/null /etc/fuse.conf", f"{AS_NOBODY} {TRY} -o allow_other"],
            "user_allow_other",
            "Add that line to /etc/fuse.conf",
        ),
    ],
)
def test_a_refusal_gives_the_cause_and_the_remedy(shell, steps, cause, remedy):
    (message,) = shell(*steps).stderr.splitlines()
    assert cause in message and remedy in message and "'safetensors-fs cat'" in message


def test_cat_needs_none_of_it(shell):
    result = shell(NO_DEVICE, NO_HELPER, f"{AS_NOBODY} ./safetensors-fs cat m w", status=0)
    assert result.stdout.encode() == W.data


def test_a_user_namespace_needs_no_helper(shell):
    if run(*as_user(NOBODY), "unshare", "-Urm", "true", status=None).returncode != 0:
        pytest.skip("ordinary users cannot make user namespaces here")
    inside = f"{TRY} && cat own/mnt/w && umount own/mnt"
    command = f"{AS_NOBODY} --no-new-privs unshare -Urm sh -c '{inside}'"
    assert shell(DEVICE, NO_HELPER, command, status=0).stdout.encode() == W.data


def test_the_command_for_a_stale_mountpoint_works(mount, tmp_path):
    m = mount({"w": W})
    m.process.kill()
    m.process.wait()
    message = run(MOUNT, m.source, m.path, status=32).stderr
    assert "stale" in message and "'safetensors-fs cat'" in message
    run("sh", "-c", message.split('"')[1])
    assert os.listdir(m.path) == []
