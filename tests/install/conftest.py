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


@pytest.fixture
def stand_in_driver(sandbox):
    """A setting for the shell that makes programs load the tests' libcuda."""
    driver = BUILD / "tests/fake-cuda/libcuda.so.1"
    if not driver.exists():
        pytest.skip("it needs the CUDA toolkit")
    (sandbox.folder / "driver").mkdir()
    shutil.copy(driver, sandbox.folder / "driver")
    return f"LD_LIBRARY_PATH={sandbox.folder}/driver"
