"""Acting as other users, without changing the machine."""

import shutil

from support.programs import MOUNT, run

ALICE, BOB = 61001, 61002


def as_user(uid):
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]


def can_read(uid, path):
    return run(*as_user(uid), "cat", path, status=None, text=False).returncode == 0


def run_unprivileged(folder, script):
    """Runs a shell script as nobody, in a mount namespace where /dev/fuse has its usual mode."""
    shutil.copy(MOUNT, folder)
    shutil.chown(folder, "nobody")
    (folder / "dev").mkdir()
    prepare = (
        "mount -t tmpfs none dev && mknod -m 666 dev/fuse c 10 229"
        ' && mount --bind dev/fuse /dev/fuse && exec "$@"'
    )
    nobody = as_user(folder.stat().st_uid)
    return run("unshare", "-m", "sh", "-c", prepare, "-", *nobody, "sh", "-ec", script, cwd=folder)
