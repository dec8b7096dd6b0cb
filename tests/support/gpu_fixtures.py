"""Fixtures for tests that use the stand-in GPU. tests/fake-cuda/rules.h tells how it is steered."""

import concurrent.futures
import importlib
import os

import pytest

from support import gpu
from support.models import random_tensor
from support.mounts import wait_until
from support.programs import PYTHON_PACKAGE


class Driver:
    """The stand-in's controls, for all processes that get `environment`."""

    def __init__(self, folder):
        folder.mkdir()
        folder.chmod(0o777)
        self.folder = folder
        self.environment = gpu.ENVIRONMENT | {"FAKE_CUDA_FOLDER": str(folder)}

    def plan_fault(self, function, number, action):
        (self.folder / "fired").unlink(missing_ok=True)
        (self.folder / "fault").write_text(f"{function} {number} {action}")

    def has_fired(self):
        return (self.folder / "fired").exists()

    def wait_for_fault(self):
        wait_until(self.has_fired, "the planned fault")

    def end_stall(self):
        (self.folder / "fired").unlink(missing_ok=True)

    def record_calls(self):
        (self.folder / "calls").write_text("")

    def calls(self):
        return (self.folder / "calls").read_text().split()

    def take_violations(self):
        path = self.folder / "violations"
        text = path.read_text() if path.exists() else ""
        path.unlink(missing_ok=True)
        return text


class OwnDriver(Driver):
    """The same for this process, which reads the controls at each cuInit."""

    def plan_fault(self, function, number, action):
        super().plan_fault(function, number, action)
        gpu.call("cuInit", 0)

    def record_calls(self):
        super().record_calls()
        gpu.call("cuInit", 0)


@pytest.fixture
def own_driver(tmp_path, monkeypatch):
    if not gpu.HAS_STAND_IN:
        pytest.skip(gpu.WHY_NO_STAND_IN)
    driver = OwnDriver(tmp_path / "own-driver")
    with monkeypatch.context() as patch:
        patch.setenv("FAKE_CUDA_FOLDER", str(driver.folder))
        gpu.call("cuInit", 0)
        yield driver
    os.environ.pop("FAKE_CUDA_TRAITS", None)
    gpu.call("cuInit", 0)
    assert not driver.take_violations()


@pytest.fixture
def worker_driver(tmp_path, own_driver):
    driver = Driver(tmp_path / "worker-driver")
    yield driver
    assert not driver.take_violations()


@pytest.fixture
def gpu_mount(worker_driver, mount):
    """Like `mount`, with the stand-in for its workers."""
    mounts = []

    def start(source, options="", **environment):
        mounts.append(mount(source, options, env=worker_driver.environment | environment))
        return mounts[-1]

    yield start
    worker_driver.end_stall()
    for mounted in mounts:
        mounted.close()
        # A worker's exit status reaches nobody, but its standard error is the daemon's.
        assert "SUMMARY: " not in mounted.log, mounted.log


@pytest.fixture
def buffer(own_driver):
    """Makes buffers, and checks at the end that nobody has them open."""
    made = []

    def make(size, **options):
        is_expandable = options.get("kind") == "expandable"
        made.append(gpu.ExpandableBuffer(size) if is_expandable else gpu.Buffer(size, **options))
        return made[-1]

    yield make
    for each in made:
        each.free()


@pytest.fixture
def background(worker_driver):
    """`background(function, ...)` gives a future."""
    with concurrent.futures.ThreadPoolExecutor(100) as threads:
        yield threads.submit
        worker_driver.end_stall()


@pytest.fixture(scope="session")
def big():
    """A tensor that goes round the ring more than twice, and ends in the middle of a slot."""
    return random_tensor("U8", [2 * gpu.RING_SIZE + gpu.SLOT_SIZE + 12345])


@pytest.fixture
def client(own_driver, monkeypatch):
    """The Python module, as the build folder has it."""
    monkeypatch.syspath_prepend(PYTHON_PACKAGE)
    return importlib.import_module("safetensors_fs")
