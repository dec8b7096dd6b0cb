"""A copy of this machine to install on, which leaves no trace."""

import os
import subprocess

import pytest

from support.models import counting, pack, write_shards
from support.programs import BUILD, PROJECT, run
from support.users import ALICE

# In the sandbox's folder are the model "my model", and an empty folder "mount point" of the user's.
SLICE, SLICE_BYTES = "embed.weight[2,1:].f32", pack("F32", [9, 10, 11])

SET_UP = f"""
mkdir layers
mount -t tmpfs none layers
for top in usr etc var; do
  mkdir layers/$top layers/$top.work
  mount -t overlay -o lowerdir=/$top,upperdir=layers/$top,workdir=layers/$top.work none /$top
done
mknod -m 666 layers/fuse c 10 229
mount --bind layers/fuse /dev/fuse
for hidden in /run "$@"; do mount -t tmpfs -o mode=755 none "$hidden"; done
[ -e /etc/mtab ] || ln -s /proc/mounts /etc/mtab  # A root that never booted has none.
useradd --uid {ALICE} --user-group --no-log-init -K UID_MAX=65000 --home-dir "$PWD/home" tester
install -d -o tester home 'mount point'
echo ready
read -r never
"""


class Sandbox:
    """Has overlays on /usr, /etc and /var, and cannot see the checkout or the build. Its processes
    and mounts end with it. Only `folder` is shared with the outside."""

    def __init__(self, folder):
        if os.geteuid() != 0:
            pytest.skip("it needs root, to make a sandbox")
        self.folder = folder
        folder.chmod(0o755)
        shards = [{"embed.weight": counting("BF16", [3, 4])}, {"norm": counting("F32", [4])}]
        write_shards(folder / "my model", shards)

    def __enter__(self):
        namespaces = ["unshare", "--mount", "--pid", "--fork", "--mount-proc"]
        self._keeper = subprocess.Popen(
            [*namespaces, "sh", "-ec", SET_UP, "-", BUILD, PROJECT],
            cwd=self.folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._keeper.stdout.readline() == b"ready\n", "the sandbox could not be set up"
        return self

    def __exit__(self, *_):
        self._keeper.communicate()

    def as_root(self, script, **options):
        """Runs a bash script in `folder`, and gives its output."""
        return self._run([], script, **options)

    def as_user(self, script, **options):
        user = ["setpriv", "--reuid=tester", "--regid=tester", "--clear-groups", "--reset-env"]
        return self._run(user, script, **options)

    def _run(self, wrapper, script, **options):
        namespaces = f"/proc/{self._keeper.pid}/ns"
        enter = ["nsenter", f"--mount={namespaces}/mnt", f"--pid={namespaces}/pid_for_children"]
        shell = ["env", "-C", self.folder, "bash", "-euo", "pipefail", "-c", script]
        return run(*enter, *wrapper, *shell, **options).stdout
