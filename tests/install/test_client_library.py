"""Someone else's C program finds the installed client library, from either package."""

import shutil

import pytest

from support.sandbox import SLICE

pytestmark = pytest.mark.usefixtures("gpu_support")

PROGRAM = r"""
#include <safetensors_fs.h>
#include <stdio.h>

int main(int argc, char** argv) {
  struct stfs_info info;
  if (argc != 2 || stfs_describe(argv[1], &info) != 0) return 1;
  printf("%s %d\n", info.dtype, (int)info.size);

  struct stfs_model* model;
  if (stfs_model_open("../../my model", "dtype=f64", NULL, &model, NULL) != 0) return 1;
  if (stfs_model_describe(model, "norm", &info) != 0) return 1;
  printf("%s %d\n", info.dtype, stfs_model_is_mounted(model));
  stfs_model_close(model);
}
"""
CMAKE_LISTS = """
cmake_minimum_required(VERSION 3.22)
project(describe C)
find_package(safetensors_fs REQUIRED)
add_executable(describe describe.c)
target_link_libraries(describe safetensors_fs::safetensors_fs)
"""
BUILD_COMMANDS = {
    "pkg-config": "cc describe.c -o describe $(pkg-config --cflags --libs safetensors_fs)",
    "cmake": "cmake -G Ninja . && ninja",
}


@pytest.fixture(scope="module", params=["deb", "tarball"])
def search_paths(request, sandbox, packages):
    """Installs one package alone, and gives the settings that its users need."""
    deb, tarball = (shutil.copy(package, sandbox.folder) for package in packages[:2])
    if request.param == "deb":
        sandbox.as_root(f"dpkg --install '{deb}' && mount -t safetensors 'my model' 'mount point'")
        yield ""
        sandbox.as_root("umount 'mount point' && dpkg --purge safetensors-fs")
    else:
        top = sandbox.folder / "unpacked"
        sandbox.as_root(f"mkdir {top} && tar -C {top} --strip-components=1 -xf '{tarball}'")
        sandbox.as_root(f"{top}/sbin/mount.safetensors 'my model' 'mount point'")
        paths = f"PKG_CONFIG_PATH={top}/lib/pkgconfig LD_LIBRARY_PATH={top}/lib"
        yield f"export {paths} CMAKE_PREFIX_PATH={top}"
        sandbox.as_root(f"umount 'mount point' && rm -r {top}")


@pytest.mark.parametrize("tool", BUILD_COMMANDS)
def test_build_against_it(sandbox, search_paths, tool):
    (sandbox.folder / "describe.c").write_text(PROGRAM)
    (sandbox.folder / "CMakeLists.txt").write_text(CMAKE_LISTS)
    output = sandbox.as_user(f"""
        {search_paths}
        cd "$(mktemp -dp home)" && cp ../../describe.c ../../CMakeLists.txt .
        ({BUILD_COMMANDS[tool]}) >&2
        ./describe '../../mount point/{SLICE}'
        patchelf --print-needed describe
    """)
    assert output.splitlines()[:3] == ["F32 12", "F64 0", "libsafetensors_fs.so.1"]
