"""The GPU path where drivers and sandboxes refuse what they may refuse."""

import errno
import json
import os
import shutil

import pytest

from support import gpu
from support.gpu_ioctls import Copy
from support.gpu_processes import device_state, start_python
from support.models import Tensor, counting, random_tensor
from support.programs import CLI, run

pytest_plugins = ["support.gpu_fixtures"]
W = random_tensor("U8", [5000])
NO_IOCTLS = ["strace", "-fo", "/dev/null", "-e", "trace=ioctl", "-e", "inject=ioctl:error=ENOTTY"]


def give_own_traits(traits):
    os.environ["FAKE_CUDA_TRAITS"] = traits
    gpu.call("cuInit", 0)


@pytest.mark.parametrize(("route", "taken"), [("auto", "staged"), ("local", "local")])
def test_a_tensor_across_the_pieces_of_an_expandable_segment(
    gpu_mount, client, buffer, route, taken
):
    w = random_tensor("U8", [5 * gpu.MIB])
    target = buffer(w.size, kind="expandable")
    assert client.copy_into(gpu_mount({"w": w}).path, {"w": target}, route=route).route == taken
    assert target.holds(w.data)


@pytest.mark.parametrize("route", ["direct", "staged", "local"])
def test_where_pinning_is_refused(gpu_mount, client, buffer, big, route):
    m = gpu_mount({"big": big}, FAKE_CUDA_TRAITS="no_pinning")
    give_own_traits("no_pinning")
    target = buffer(big.size)
    client.copy_into(m.path, {"big": target}, route=route)
    assert target.holds(big.data) and device_state(m).pinned_bytes == 0


def test_where_two_handles_into_one_block_are_refused(gpu_mount, worker_driver, client, buffer):
    worker_driver.record_calls()
    m = gpu_mount({"w": W}, FAKE_CUDA_TRAITS="one_handle")
    targets = {f"w[{i}:{i + 10}]": buffer(10) for i in range(40)}
    assert client.copy_into(m.path, targets).route == "direct"
    assert [target.read() for target in targets.values()] == [W.data[i : i + 10] for i in range(40)]
    assert worker_driver.calls().count("cuIpcOpenMemHandle") > 40


def test_already_mapped_is_a_refusal_that_the_worker_survives(gpu_mount, worker_driver, buffer):
    worker_driver.record_calls()
    worker_driver.plan_fault("cuIpcOpenMemHandle", 1, 208)
    m, target = gpu_mount({"w": W}), buffer(W.size)
    assert Copy.into(target).send(m / "w") == "EBADR"
    assert Copy.into(target).send(m / "w") is None and target.holds(W.data)
    assert worker_driver.calls().count("cuInit") == 1


def test_where_a_sandbox_swallows_ioctls_the_files_are_read(gpu_mount):
    m = gpu_mount({"w": counting("F32", [4, 6]), "d": Tensor("U8", [65])})
    script = """
import os, sys, safetensors_fs as fs
from support.gpu import Buffer
m, target = sys.argv[1], Buffer(48, typestr="<f2")
report = fs.copy_into(m, {"w.T.f16": target})
assert target.read() == open(m + "/w.T.f16", "rb").read()
print(report.route, report.reason, fs.info(m + "/w[1]"), sep="\\n")
for path, size in [("w", 96), ("w.f16", 4), ("d.sha256", 65), (".model/README", 1)]:
    try:
        fs.copy_into(m, {path: Buffer(size, typestr="|V1" if path != "w" else "<i4")})
    except OSError as error:
        print(error.errno)
"""
    with start_python(script, m.path, wrapper=NO_IOCTLS) as caller:
        route, reason, info, *errors = caller.stdout.read().splitlines()
    assert (route, info) == (
        "local",
        "Info(dtype='F32', shape=(6,), size=24)",
    ) and "ioctl" in reason
    assert list(map(int, errors)) == [errno.EMEDIUMTYPE, errno.EBADE, errno.EINVAL, errno.EINVAL]


def gpu_check(*wrapper, env):
    # LeakSanitizer cannot work under strace.
    env = os.environ | env | {"ASAN_OPTIONS": "detect_leaks=0"}
    report = json.loads(run(*wrapper, CLI, "gpu-check", "--size=3", "--json", env=env).stdout)
    assert {trial["verdict"] for trial in report["trials"]} == {"right"}
    return report


def test_gpu_check_uses_its_relay_in_such_a_sandbox(fuse, worker_driver):
    assert "ioctl" in gpu_check(*NO_IOCTLS, env=worker_driver.environment)["why_not_mounted"]


def test_gpu_check_with_a_driver_that_refuses_what_it_may(worker_driver):
    report = gpu_check(
        env=worker_driver.environment | {"FAKE_CUDA_TRAITS": "no_pinning one_handle"}
    )
    assert "chosen route to expandable segments" in [trial["name"] for trial in report["trials"]]
    assert "pinning is refused" in report["timings"][0]["name"]


def test_a_containers_driver_is_found_without_ld_library_path(root, own_driver, tmp_path):
    (tmp_path / "local/nvidia/lib64").mkdir(parents=True)
    shutil.copy(gpu.STAND_IN, tmp_path / "local/nvidia/lib64")
    script = f'mount --bind {tmp_path}/local /usr/local && exec env -u HOME "$@"'
    gpu_check("unshare", "-m", "sh", "-c", script, "-", env={"LD_LIBRARY_PATH": ""})


def test_a_daemon_without_a_driver_says_so_in_its_log(gpu_mount, client, buffer, tmp_path):
    (tmp_path / "libcuda.so.1").write_text("This hides the driver, if the machine has one.")
    m = gpu_mount({"w": W}, LD_LIBRARY_PATH=str(tmp_path))
    assert client.copy_into(m.path, {"w": buffer(W.size)}).route == "local"
    assert "there is no CUDA driver" in m.log


def test_ml_dtypes_float8(gpu_mount, client, buffer):
    w = random_tensor("F8_E5M2", [8])
    client.copy_into(gpu_mount({"w": w}).path, {"w": (target := buffer(8, typestr="<f1"))})
    assert target.holds(w.data)
