"""The tarball runs from an ordinary user's home folder, on a machine without our libraries."""

import shutil

import pytest

from support.sandbox import SLICE, SLICE_BYTES

TOP = "'home/moved here'"
# PCRE2 is bundled too, but ls needs it.
LIBRARIES = "{fuse3,fmt,simdjson,hwy,utf8proc,xxhash,deflate,crypto,z}"


@pytest.fixture(scope="module", autouse=True)
def _unpacked(sandbox, packages):
    shutil.copy(packages[1], sandbox.folder / "package.tar.gz")
    sandbox.as_user(f"tar -C home -xf package.tar.gz && mv home/safetensors-fs-* {TOP}")
    sandbox.as_root(f"rm /usr/lib/*/lib{LIBRARIES}.so.*")


def test_mount_and_read(sandbox):
    script = f"""
        {TOP}/sbin/mount.safetensors 'my model' home/mnt
        cat 'home/mnt/{SLICE}'
        fusermount3 -u home/mnt
    """
    assert sandbox.as_user(script, text=False) == SLICE_BYTES


def test_the_command_through_a_link(sandbox):
    script = f"ln -s \"$PWD\"/{TOP}/bin/safetensors-fs home && home/safetensors-fs cat 'my model'"
    assert sandbox.as_user(f"{script} '{SLICE}'", text=False) == SLICE_BYTES


def test_each_bundled_library_has_its_licence(sandbox):
    libraries = sandbox.as_user(f"ls {TOP}/lib/safetensors-fs").split()
    notices = sandbox.as_user(f"ls {TOP}/share/doc/safetensors-fs/bundled").split()
    assert len(libraries) + 1 == len(notices) and "libssl-dev" in notices  # That one is static.


def test_gpu_check(assert_gpu_check_passes):
    assert_gpu_check_passes(f"{TOP}/bin/safetensors-fs")
