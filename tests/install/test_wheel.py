"""One pip package has the Python module and both programs, from a wheel or from a git URL."""

import os
import shutil
import sys

import pytest

from support.programs import PROJECT, run
from support.sandbox import SLICE, SLICE_BYTES, Sandbox

pytestmark = [pytest.mark.timeout(1200), pytest.mark.usefixtures("gpu_support", "fuse")]
FROM_GIT = f"git+{PROJECT.as_uri()}#subdirectory=src/client"


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_install_and_use(packages, tmp_path, origin):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    pip = [tmp_path / "venv/bin/python", "-m", "pip", "install"]
    if origin == "wheel":
        run(*pip, "--no-index", packages[2])
    else:
        # These settings only let ccache, where it is in use, find what the usual build compiled.
        env = os.environ | {"TMPDIR": str(tmp_path), "CCACHE_BASEDIR": str(tmp_path)}
        env |= {"SKBUILD_BUILD_DIR": "../../build", "CMAKE_ARGS": "-DSTFS_WERROR=ON", "CXX": "c++"}
        run(*pip, FROM_GIT, env=env)

    with Sandbox(tmp_path) as sandbox:
        if origin == "wheel":
            sandbox.as_root(
                "rm /usr/lib/*/lib{fuse3,fmt,simdjson,hwy,utf8proc,xxhash,deflate,crypto}.so.*"
            )
        use = f"""import safetensors_fs as fs
print(fs.info("mount point/{SLICE}"), fs.info("my model", "norm", options="dtype=f16").size)"""
        output = sandbox.as_user(
            f"""PATH=$PWD/venv/bin:$PATH
            mount.safetensors 'my model' 'mount point'
            cat 'mount point/{SLICE}'
            safetensors-fs cat 'my model' '{SLICE}'
            python -I -c '{use}'
            fusermount3 -u 'mount point'""",
            text=False,
        )
    assert output == 2 * SLICE_BYTES + b"Info(dtype='F32', shape=(3,), size=12) 8\n"


def test_a_missing_build_dependency_is_named_with_its_command(tmp_path):
    shutil.copy(PROJECT / "CMakeLists.txt", tmp_path)
    shutil.copytree(PROJECT / "src", tmp_path / "src")
    with Sandbox(tmp_path) as sandbox:
        sandbox.as_root("rm -r /usr/lib/*/{cmake/simdjson,pkgconfig/libhwy.pc}")
        output = sandbox.as_root("cmake -B out 2>&1", status=1)
    assert "sudo apt-get install libsimdjson-dev libhwy-dev" in output
