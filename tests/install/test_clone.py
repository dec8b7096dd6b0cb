"""From a clone of the last commit, with the commands that the manual gives."""

import pytest

from support.programs import PROJECT, run
from support.sandbox import SLICE, SLICE_BYTES


@pytest.mark.timeout(1800)
def test_build_install_and_mount(sandbox):
    run("git", "clone", "--depth=1", PROJECT.as_uri(), sandbox.folder / "clone")
    sandbox.as_root("""
        cd clone
        # Where ccache is in use, it need not compile the same files again.
        STFS_BUILD= CCACHE_BASEDIR=$PWD scripts/build -DSTFS_TESTS=OFF -DSTFS_WERROR=ON >&2
        cmake --install build --prefix /usr
        cd .. && rm -r clone
        mount -t safetensors 'my model' 'mount point'
    """)
    assert sandbox.as_user(f"cat 'mount point/{SLICE}'", text=False) == SLICE_BYTES
    assert sandbox.as_user(f"safetensors-fs cat 'my model' '{SLICE}'", text=False) == SLICE_BYTES
    sandbox.as_root("umount 'mount point'")
