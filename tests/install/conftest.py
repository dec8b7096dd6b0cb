"""Fixtures for installing. `scripts/test-install` brings what they need."""

import json
import shutil
import tempfile
from pathlib import Path

import pytest

from support.programs import BUILD, PROJECT, run
from support.sandbox import Sandbox


@pytest.fixture(scope="session")
def packages(tmp_path_factory):
    """The paths of the .deb, the tarball and the wheel."""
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
def assert_gpu_check_passes(gpu_support, sandbox):
    """Runs an installed program's gpu-check as a user, against the stand-in driver."""
    driver = sandbox.folder / "driver"
    driver.mkdir()
    shutil.copy(BUILD / "tests/fake-cuda/libcuda.so.1", driver)

    def check(program):
        command = f"LD_LIBRARY_PATH={driver} {program} gpu-check --size 8 --json"
        report = json.loads(sandbox.as_user(command))
        assert report["mounted"], report["why_not_mounted"]
        assert {trial["verdict"] for trial in report["trials"]} == {"right"}
        sandbox.as_user(f"{command} >/dev/full", status=2)

    return check
