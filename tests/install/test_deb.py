"""After the .deb, it is a filesystem like any other."""

import json
import shutil

import pytest

from support.programs import PROJECT
from support.sandbox import SLICE, SLICE_BYTES

READ = f"cat 'mount point/{SLICE}'"
FSTAB = r"{0}/my\040model {0}/mount\040point {1} user,nofail,exclude=norm 0 0"


@pytest.fixture(scope="module", autouse=True)
def _installed(sandbox, packages):
    shutil.copy(packages[0], sandbox.folder / "package.deb")
    sandbox.as_root("dpkg --install package.deb")


@pytest.fixture(autouse=True)
def _nothing_stays_mounted(sandbox):
    yield
    sandbox.as_root("! umount 'mount point'")


@pytest.mark.parametrize("kind", ["safetensors", "fuse.safetensors"])
def test_mount_findmnt_and_umount(sandbox, kind):
    sandbox.as_root(f"mount -t {kind} 'my model' 'mount point' -o noatime,dtype=f16")
    assert sandbox.as_user(READ, text=False) == SLICE_BYTES
    (entry,) = json.loads(sandbox.as_root("findmnt --json 'mount point'"))["filesystems"]
    assert (entry["source"], entry["fstype"]) == (f"{sandbox.folder}/my model", "fuse.safetensors")
    assert entry["options"].startswith("ro,nosuid,nodev")
    sandbox.as_root("umount 'mount point'")


@pytest.mark.parametrize("kind", ["safetensors", "fuse.safetensors"])
def test_an_fstab_line_for_root_and_for_a_user(sandbox, kind):
    sandbox.as_root("cat >/etc/fstab", input=FSTAB.format(sandbox.folder, kind) + "\n")
    for shell, mount in [
        (sandbox.as_root, "mount -a && mount -a"),
        (sandbox.as_user, 'mount "$PWD/mount point"'),
    ]:
        shell(mount)
        assert shell("ls 'mount point'") == "embed.weight\n"
        assert shell(READ, text=False) == SLICE_BYTES
        shell("umount 'mount point'")


def test_a_failure_reaches_the_caller_of_mount(sandbox):
    message = sandbox.as_root("mount -t safetensors absent 'mount point' 2>&1", status=32)
    assert "absent: No such file" in message


def test_a_descriptor_from_root_serves_an_unprivileged_daemon(sandbox):
    script = f"""
        exec 7<>/dev/fuse
        mount -i -t fuse.safetensors -o fd=7,rootmode=40000,user_id=0,group_id=0 m 'mount point'
        setpriv --reuid=tester --no-new-privs /sbin/mount.safetensors 'my model' /dev/fd/7
        {READ}
        umount 'mount point'
    """
    assert sandbox.as_root(script, text=False) == SLICE_BYTES


def test_every_page_of_the_manual(sandbox):
    pages = [path.stem for path in (PROJECT / "mount/doc").glob("*.[1-8].md")]
    assert "safetensors-fs.1" in pages
    for page in pages:
        name, section = page.rsplit(".", 1)
        assert sandbox.as_user(f"man {section} {name}").startswith(f"{name.upper()}({section})")
        # So wide that only faults of the markup are left, not tables that do not fit.
        man = "LC_ALL=C.UTF-8 MANWIDTH=200 man --warnings"
        assert not sandbox.as_user(f"{man} {section} {name} 2>&1 >/dev/null")
        assert f'"{name} - ' in sandbox.as_user(f"lexgrog $(man -w {section} {name})")
    assert "[--json]" in sandbox.as_user("man safetensors-fs")


def test_dependencies(sandbox):
    depends = sandbox.as_root("dpkg-query -Wf '${Depends}' safetensors-fs")
    assert {"fuse3", "libc6", "libstdc++6"} <= {item.split()[0] for item in depends.split(", ")}
    assert "libfuse3" in depends and "cuda" not in depends
    assert "libcuda" not in sandbox.as_root("dpkg --listfiles safetensors-fs")


def test_gpu_check(assert_gpu_check_passes):
    assert_gpu_check_passes("safetensors-fs")


def test_removal_leaves_nothing(sandbox):
    found = "find layers/usr -iname '*safetensors*' ! -type c"
    assert sandbox.as_root(found)
    sandbox.as_root("dpkg --purge safetensors-fs")
    left = sandbox.as_root(found)
    sandbox.as_root("dpkg --install package.deb")
    assert left == ""
