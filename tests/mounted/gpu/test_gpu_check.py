"""safetensors-fs gpu-check."""

import json
import os
import re
from pathlib import Path

import pytest

from support import gpu
from support.programs import BUILD, CLI, run

pytest_plugins = ["support.gpu_fixtures"]


@pytest.fixture
def check(tmp_path):
    """Runs it, and sees that it leaves nothing behind."""
    (tmp_path / "tmp").mkdir()

    def attempt(*flags, status, **environment):
        environment = os.environ | {"TMPDIR": str(tmp_path / "tmp")} | environment
        result = run(CLI, "gpu-check", "--size", 9, *flags, status=status, env=environment)
        assert not os.listdir(tmp_path / "tmp") and "SUMMARY: " not in result.stderr
        return result

    return attempt


def verdicts(result):
    return {trial["name"]: trial["verdict"] for trial in json.loads(result.stdout)["trials"]}


def test_it_passes_through_a_mount(fuse, check, worker_driver):
    result = check("--json", "--device", 1, status=0, **worker_driver.environment)
    report = json.loads(result.stdout)
    assert (report["status"], report["mounted"], report["error"]) == (0, True, None)
    assert report["device"] == "Stand-in GPU 1" and report["driver"].startswith("CUDA ")
    assert set(verdicts(result).values()) == {"right"}
    assert {"direct route", "staged route", "local route"} < set(verdicts(result))
    assert report["trials"][-1]["detail"].endswith("MiB staged")
    assert [timing["name"] for timing in report["timings"][:2]] == ["plain pinned copy", "ioctl"]


def test_it_passes_without_a_mount_and_says_so(check, worker_driver):
    text = check("--no-mount", status=0, **worker_driver.environment).stdout
    assert "Stand-in GPU 0" in text and "with no mount" in text and "Every byte was right" in text


def test_it_does_without_a_mount_where_there_is_no_dev_fuse(root, worker_driver):
    script = 'mount -t tmpfs none /dev && mknod -m 666 /dev/null c 1 3 && exec "$@"'
    command = ["unshare", "-m", "sh", "-c", script, "-", CLI, "gpu-check", "--size=3", "--json"]
    report = json.loads(run(*command, env=os.environ | worker_driver.environment).stdout)
    assert not report["mounted"] and "/dev/fuse" in report["why_not_mounted"]


@pytest.mark.parametrize("function", ["cuMemcpyHtoDAsync", "cuMemcpyDtoDAsync"])
def test_a_byte_that_does_not_arrive_is_status_1(check, worker_driver, function):
    worker_driver.plan_fault(function, 2, "skip")
    result = check("--no-mount", status=1, **worker_driver.environment)
    assert re.search(r"wrong +staged route +byte \d+ of \S+ is 0x", result.stdout)
    assert re.search(r"right +local route", result.stdout)
    assert "GB/s  local route" in result.stdout and "GB/s  staged route" not in result.stdout


def test_routes_that_the_machine_forbids_are_status_2(check, worker_driver):
    environment = worker_driver.environment | {"FAKE_CUDA_TRAITS": "exclusive"}
    found = verdicts(check("--json", "--no-mount", status=2, **environment))
    assert (found["direct route"], found["local route"]) == ("unavailable", "right")


def test_no_driver_is_status_2(check, tmp_path):
    (tmp_path / "libcuda.so.1").write_text("This hides the driver, if the machine has one.")
    result = check("--json", status=2, LD_LIBRARY_PATH=str(tmp_path))
    reason = "no CUDA driver" if gpu.HAS_STAND_IN else "without the CUDA Toolkit"
    assert reason in result.stderr and reason in json.loads(result.stdout)["error"]


def test_the_toolkits_stub_is_no_driver(own_driver, check, tmp_path):
    include = re.search(r"STFS_CUDA_INCLUDE:PATH=(.*)", (BUILD / "CMakeCache.txt").read_text())[1]
    stubs = list(Path(include).parent.glob("lib*/stubs/libcuda.so"))
    if stubs:
        (tmp_path / "libcuda.so.1").symlink_to(stubs[0])
    else:  # The headers came alone, from PyPI. The stub answers every call like this.
        code = "int cuGetProcAddress_v2() { return 34; /* CUDA_ERROR_STUB_LIBRARY */ }"
        run("cc", "-shared", "-xc", "-", "-o", tmp_path / "libcuda.so.1", input=code)
    assert "stub" in check(status=2, LD_LIBRARY_PATH=str(tmp_path)).stderr.lower()


def test_no_such_device_is_status_2(check, worker_driver):
    assert "no GPU 2" in check("--device", 2, status=2, **worker_driver.environment).stderr
