"""That the stand-in driver bites. Otherwise the other GPU tests would prove little."""

import ctypes
import signal
from ctypes import byref, c_size_t, c_uint64, c_void_p

import pytest

from support import gpu
from support.gpu_processes import start_python
from support.models import Tensor, random_tensor

pytest_plugins = ["support.gpu_fixtures"]
W = random_tensor("U8", [5000])


def test_reusing_a_slot_without_waiting_gives_wrong_bytes(gpu_mount, worker_driver, big):
    m = gpu_mount({"big": big})
    worker_driver.plan_fault("cuEventSynchronize", 1, "skip")
    assert bool(gpu.read_through_gpu(m / "big") != big.data)


def test_leaving_out_the_last_wait_is_caught(gpu_mount, worker_driver, own_driver, client, buffer):
    m, target = gpu_mount({"w": W}), buffer(W.size)
    for route in ["staged", "local"]:
        own_driver.plan_fault("cuStreamSynchronize", 1, "skip")
        client.copy_into(m.path, {"w": target}, route=route)
        assert target.is_untouched()
        assert "nobody waited" in own_driver.take_violations()


def test_not_waiting_for_the_callers_work_gives_wrong_bytes(gpu_mount, own_driver, client, buffer):
    m, target = gpu_mount({"w": W}), buffer(W.size)
    target.start_filling(0)
    own_driver.plan_fault("cuCtxSynchronize", 1, "skip")
    client.copy_into(m.path, {"w": target})
    assert target.holds(bytes(W.size))


def test_a_handle_that_stays_open_is_caught(gpu_mount, worker_driver, own_driver):
    m = gpu_mount({"w": Tensor("U8", [10])})
    worker_driver.plan_fault("cuIpcCloseMemHandle", 1, "skip")
    with pytest.raises(AssertionError, match="cuMemFree"):
        gpu.read_through_gpu(m / "w")
    assert "freed while another process had it open" in own_driver.take_violations()
    m.close()
    assert "exit: a handle is still open" in worker_driver.take_violations()


def test_each_misuse_is_a_violation(own_driver, buffer):
    target, host = buffer(10), ctypes.create_string_buffer(5000)
    handle = type("ByValue", (ctypes.Structure,), {"_fields_": [("bytes", gpu.Handle)]})

    def violation(function, *arguments):
        with pytest.raises(AssertionError):
            gpu.call(function, *arguments)
        return own_driver.take_violations()

    assert "no context" in violation("cuMemAlloc_v2", byref(c_uint64()), c_size_t(1))
    with gpu.current():
        opening = ("cuIpcOpenMemHandle_v2", byref(c_uint64()), handle(target.handle), 1)
        assert "its own process" in violation(*opening)
        assert "the base" in violation("cuIpcGetMemHandle", host, c_uint64(target.address))
        copying = ("cuMemcpyHtoDAsync_v2", target.base, host)
        assert "not pinned" in violation(*copying, c_size_t(1), c_void_p())
        gpu.call("cuMemHostRegister_v2", host, c_size_t(len(host)), 0)
        assert "not inside" in violation(*copying, c_size_t(2011), c_void_p())
        gpu.call("cuMemHostUnregister", host)


@pytest.mark.parametrize(
    "script, rule",
    [
        ("ctypes.CDLL('libcuda.so.1').cuCtxSynchronize()", "before cuInit"),
        ("gpu.uuid_of(0); os.wait() if os.fork() else gpu._driver().cuInit(0)", "after a fork"),
    ],
)
def test_a_call_at_the_wrong_time_is_a_violation(own_driver, script, rule):
    # The folder is known only after cuInit, so the first of these can only abort.
    prelude = "import ctypes, os, resource; from support import gpu; os.dup2(1, 2)\n"
    no_core = "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
    assert rule in start_python(prelude + no_core + script).communicate()[0]
    own_driver.take_violations()


def test_the_host_cannot_touch_device_memory(own_driver):
    script = """
import ctypes, resource
from support import gpu
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
ctypes.string_at(gpu.Buffer(10).address, 1)
"""
    with start_python(script) as process:
        assert process.wait() == -signal.SIGSEGV
