"""Fixtures for installing. `scripts/test-install` brings what they need."""

import shutil
import tempfile
from pathlib import Path

import pytest

from support.programs import BUILD, PROJECT, run
from support.sandbox import Sandbox


@pytest.fixture(scope="session")
def packages(tmp_path_factory):
    """The paths of the .deb and of the tarball."""
    output = run(PROJECT / "scripts/package", tmp_path_factory.mktemp("packages")).stdout
    return [Path(line) for line in output.splitlines()]


@pytest.fixture(scope="module")
def sandbox(fuse):
    with tempfile.TemporaryDirectory(prefix="stfs-") as folder, Sandbox(Path(folder)) as sandbox:
        yield sandbox


@pytest.fixture(scope="session")
def gpu_support():
    if not (BUILD / "libsafetensors_fs.so").exists():
        pytest.skip("it needs a build with GPU support, and so the CUDA toolkit")


@pytest.fixture
def stand_in_driver(gpu_support, sandbox):
    """A setting for the shell that makes programs load the tests' libcuda."""
    (sandbox.folder / "driver").mkdir()
    shutil.copy(BUILD / "tests/fake-cuda/libcuda.so.1", sandbox.folder / "driver")
    return f"LD_LIBRARY_PATH={sandbox.folder}/driver"
