"""`pip install` of the Python module, which brings its own C library."""

import sys
from pathlib import Path

import pytest

from support.models import counting
from support.programs import PROJECT, run

pytestmark = [pytest.mark.timeout(900), pytest.mark.usefixtures("gpu_support")]

USE = """
import sys, safetensors_fs
found = safetensors_fs.info(sys.argv[1])
print(found.dtype, found.shape, found.size)
print(next(line.split()[-1] for line in open("/proc/self/maps") if "libsafetensors_fs" in line))
"""


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_install_and_use(mount, tmp_path, origin):
    environment = tmp_path / "venv"
    run(sys.executable, "-m", "venv", environment)
    pip = environment / "bin/pip"
    if origin == "wheel":
        run(pip, "wheel", "--wheel-dir", tmp_path, PROJECT / "src/client")
        run(pip, "install", "--no-index", *tmp_path.glob("safetensors_fs-*.whl"))
    else:
        run(pip, "install", f"git+{PROJECT.as_uri()}#subdirectory=src/client")

    view = mount({"w": counting("BF16", [3, 4])}) / "w[1:].f32"
    output = run(environment / "bin/python", "-I", "-c", USE, view, cwd=tmp_path).stdout
    described, library = output.splitlines()
    assert described == "F32 (2, 4) 32"
    assert Path(library).is_relative_to(environment)
    assert Path(library).with_name("py.typed").exists()
