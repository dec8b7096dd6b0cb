"""The bare ioctls: what they copy, and what they refuse."""

import fcntl
import os
import random
import termios
from pathlib import Path

import pytest

from support import gpu
from support.gguf import with_values, write_gguf
from support.gpu import POISON, RING_SIZE, read_through_gpu
from support.gpu_ioctls import ENDS_FILE, RELEASE, START, Batch, Copy, Device, Handle, Info, Item
from support.gpu_processes import device_state, workers_of
from support.models import counting, pack, random_tensor
from support.mounts import errno_of, wait_until
from support.programs import run
from support.quantised import awq

pytest_plugins = ["support.gpu_fixtures"]
W = counting("BF16", [8, 12])
MODEL = {
    "w": W,
    "v": random_tensor("U8", [1001]),
    "s": counting("F32", []),
    "e": counting("U8", [0]),
}


def test_info_describes_tensors_and_views_and_starts_nothing(mount):
    m = mount(MODEL | {"q": random_tensor("F4", [2, 6])}, "gpu=off")
    for name, expected in {
        "w": (b"BF16", [8, 12], 16, 192),
        "w[1:3].T.f64": (b"F64", [12, 2], 64, 192),
        ".slices/w/0": (b"BF16", [12], 16, 24),
        "s": (b"F32", [], 32, 4),
        "q": (b"F4", [2, 6], 4, 6),
    }.items():
        info = Info(shape=(7,) * 64)
        assert info.send(m / name) is None
        assert (info.dtype, info.shape[: info.rank], info.element_bits, info.size) == expected
        assert not any(info.shape[info.rank :])
    assert Info().refusal(m / "w.npy")[0] == "EINVAL"
    assert Info().refusal(m.path)[0] == "EISDIR"
    assert not workers_of(m)


def test_other_commands_are_not_ours(mount):
    with open(mount(MODEL) / "w", "rb") as file:
        for command in [termios.TCGETS, 0xC200B900, 0xC200B905, 0x8200B901, 0xB901]:
            assert errno_of(fcntl.ioctl, file, command, bytearray(512)) == "ENOTTY"


@pytest.mark.parametrize("io", ["mmap", "pread"])
def test_a_copy_gives_what_read_gives(gpu_mount, big, io):
    m = gpu_mount(MODEL | {"big": big}, f"io={io}")
    assert read_through_gpu(m / "w") == W.data
    assert read_through_gpu(m / "w[2,3:6].f32") == pack("F32", [27, 28, 29])
    for name in ["v", "s", "e", "w.T", "w[:,1of4]", "w[7and0,::-1].f16.be", ".slices/w/3"]:
        assert read_through_gpu(m / name) == m.read(name), name
    assert bool(read_through_gpu(m / "big") == big.data)
    assert bool(read_through_gpu(m / "big[::-1]") == big.data[::-1])


def test_a_copy_gives_a_quantised_weights_values(gpu_mount, tmp_path):
    case = awq(random.Random(1))
    m = gpu_mount(case.write(tmp_path / "awq"), "dequantize,dtype=f32")
    assert read_through_gpu(m / "l.weight") == case.array().tensor().data


def test_a_copy_gives_a_ggufs_blocks_or_its_values(gpu_mount, tmp_path):
    stored, values = with_values("Q4_0", [4, 64])
    m = gpu_mount(write_gguf(tmp_path / "m.gguf", {"w": stored}))
    assert read_through_gpu(m / "w") == stored.data
    assert read_through_gpu(m / "w.f32") == values.tensor().data


def test_a_range_may_cut_through_elements(gpu_mount, buffer):
    m, target = gpu_mount(MODEL), buffer(20)
    request = Copy.into(target, file_offset=5, length=10, device_offset=target.offset + 3)
    assert request.send(m / "w.f32") is None
    assert (request.done, request.item) == (10, -1)
    assert target.read() == POISON * 3 + pack("F32", range(4))[5:15] + POISON * 7


def test_a_struct_that_succeeded_can_be_sent_again(gpu_mount, buffer):
    m, target = gpu_mount(MODEL), buffer(96)
    request = Copy.into(target)
    for name in ["w[:4]", "w[4:]"]:
        assert request.send(m / name) is None
        assert target.read() == m.read(name)


def test_a_batch_takes_paths_from_its_folder(gpu_mount, buffer, big):
    m = gpu_mount({"a.w": W, "a.b.v": MODEL["v"], "big": big, "e": MODEL["e"]}, "layout=nested")
    for folder, paths in {
        "": ["a/w", "e", "big", "a/b/v[1:]", ".slices/a/w/2:4.f64", "./a//w.T"],
        "a": ["w[0]", "b/v"],
        ".slices/a/w": ["1", "::2"],
    }.items():
        targets = {path: buffer((m / folder / path).stat().st_size) for path in paths}
        batch = Batch.into(targets)
        assert batch.send(m / folder) is None
        assert batch.done == sum(target.size for target in targets.values())
        for path, target in targets.items():
            assert target.holds((m / folder / path).read_bytes()), path


def test_small_tensors_that_lie_together_take_one_driver_call(gpu_mount, worker_driver, buffer):
    w = random_tensor("U8", [128, 512])
    m, target = gpu_mount({"w": w}), buffer(w.size)
    worker_driver.record_calls()
    batch = Batch.into({"w": target})
    batch.item_count = 128
    for i in range(128):
        batch.items[i] = Item(512 * i, 512, target.offset + 512 * i)
    assert batch.send(m.path) is None
    assert target.holds(w.data)
    assert worker_driver.calls().count("cuMemcpyHtoDAsync") == 1


def test_a_wrong_copy_is_refused_and_writes_nothing(gpu_mount, buffer):
    m, target, freed = gpu_mount(MODEL), buffer(W.size), buffer(W.size)
    stale = freed.handle
    freed.free()
    for fields, error, words in [
        ({"version": 2}, "EPROTO", "version 2"),
        ({"reserved": (0, 0, 1)}, "EINVAL", "reserved"),
        ({"error": 4, "done": 193}, "EINVAL", "193 bytes"),
        ({"length": 193}, "ERANGE", "which has 192"),
        ({"file_offset": 2**64 - 1}, "ERANGE", "which has 192"),
        ({"device_offset": 2 * gpu.GUARD_SIZE + 1}, "EOVERFLOW", "an allocation of 2192"),
        ({"device_offset": 2**64 - 1}, "EOVERFLOW", "an allocation of 2192"),
        ({"handle": Handle()}, "EBADR", "INVALID_VALUE"),
        ({"handle": stale}, "EBADR", "INVALID_HANDLE"),
        ({"gpu": gpu.uuid_of(1)}, "EBADR", "PEER_ACCESS"),
        ({"gpu": (0xAB,) * 16}, "ENODEV", "GPU-abababab-abab-abab-abab-abababababab"),
    ]:
        name, message = Copy.into(target, **fields).refusal(m / "w")
        assert name == error and words in message, (fields, message)
    for size in [0, 3, 100, 512, 639]:
        assert Copy.into(target).send(m / "w", size) == "EMSGSIZE"
    assert Copy.into(target).refusal(m / "w.npy")[0] == "EINVAL"
    assert Copy.into(target).refusal(m.path)[0] == "EISDIR"
    assert target.is_untouched()
    assert read_through_gpu(m / "w") == W.data
    assert not m.log


def test_one_wrong_item_keeps_the_whole_batch_from_being_written(gpu_mount, buffer):
    m, first, second = gpu_mount(MODEL), buffer(W.size), buffer(100)

    def refusal(path="v", **fields):
        batch = Batch.into({"w": first, path: second})
        for name, value in fields.items():
            setattr(batch.items[1], name, value)
        error = batch.refusal(m.path)[0]
        assert (batch.item, batch.done) == (1, 0)
        return error

    assert refusal("missing") == "ENOENT"
    assert refusal("w[1,2,3]") == refusal("../v") == refusal("/v") == refusal("v.npy") == "EINVAL"
    assert refusal(".model/README") == refusal(name=8192) == refusal(flags=2) == "EINVAL"
    assert refusal(".slices") == "EISDIR"
    assert refusal("x" * 256) == "ENAMETOOLONG"
    assert refusal(file_offset=902) == "ERANGE"
    assert refusal(flags=ENDS_FILE) == "EBADE"
    assert refusal(dtype=b"I8") == "EMEDIUMTYPE"
    assert refusal(handle=2) == "EBADR"
    assert refusal(device_offset=2001) == "EOVERFLOW"

    batch = Batch.into({"w": first, "v": second})
    assert batch.refusal(m / "w")[0] == "ENOTDIR"
    batch.handles[1] = Handle()
    assert (batch.refusal(m.path)[0], batch.item, batch.cuda_error) == ("EBADR", 1, 1)
    batch.item_count = 129
    assert batch.refusal(m.path)[0] == "E2BIG"
    assert first.is_untouched() and second.is_untouched()


def test_gpu_off_refuses_every_gpu_command(mount, refusal):
    m = mount(MODEL, "gpu=off")
    for request, name in [(Copy(), "w"), (Batch(), ""), (Device(), "")]:
        assert request.refusal(m / name) == ("EOPNOTSUPP", "this was mounted with gpu=off")
    for option in ["gpu=no", "gpu", "gpu_idle=0", "gpu_timeout=soon"]:
        assert option.split("=")[0] in refusal(m.source, option, status=1)


def test_without_a_driver_the_mount_works_and_a_copy_says_why_not(mount, tmp_path):
    (tmp_path / "libcuda.so.1").write_text("This hides the driver, if the machine has one.")
    m = mount(MODEL, env={"LD_LIBRARY_PATH": str(tmp_path)})
    error, message = Copy(length=1).refusal(m / "w")
    if gpu.HAS_STAND_IN:
        assert error == "ELIBACC" and "no CUDA driver" in message
    else:
        assert error == "EOPNOTSUPP" and "without the CUDA Toolkit" in message
    assert m.read("w") == W.data and not workers_of(m)


def test_a_full_device_is_named(gpu_mount, worker_driver, buffer):
    m, target = gpu_mount(MODEL), buffer(W.size)
    worker_driver.plan_fault("cuDevicePrimaryCtxRetain", 1, 2)
    request = Copy.into(target)
    error, message = request.refusal(m / "w")
    assert (error, request.cuda_error) == ("ENOSPC", 2) and "OUT_OF_MEMORY" in message
    assert target.is_untouched()


def test_an_exclusive_gpu_gets_no_context(gpu_mount, worker_driver, buffer):
    m = gpu_mount(MODEL, FAKE_CUDA_TRAITS="exclusive")
    worker_driver.record_calls()
    assert Copy.into(buffer(W.size)).refusal(m / "w")[0] == "EBUSY"
    assert worker_driver.calls()[-1] != "cuInit"
    assert "cuDevicePrimaryCtxRetain" not in worker_driver.calls()


def test_devices_are_found_by_uuid_whatever_their_order(gpu_mount):
    m = gpu_mount(MODEL, CUDA_VISIBLE_DEVICES="1,0")
    for device in (0, 1):
        assert read_through_gpu(m / "w", device) == W.data
        assert device_state(m, device).name == b"Stand-in GPU %d" % device
    assert len(workers_of(m)) == 2

    only_second = gpu_mount(MODEL, CUDA_VISIBLE_DEVICES="1")
    assert read_through_gpu(only_second / "w", 1) == W.data
    assert errno_of(read_through_gpu, only_second / "w", 0) == "ENODEV"
    assert errno_of(read_through_gpu, gpu_mount(MODEL, CUDA_VISIBLE_DEVICES="") / "w") == "ENODEV"


def test_a_worker_is_started_kept_and_released(gpu_mount):
    m = gpu_mount(MODEL, "gpu_idle=1000")
    assert not device_state(m).is_running and not device_state(m, action=RELEASE).is_running
    state = device_state(m, action=START)
    assert (state.is_running, state.requests, state.pinned_bytes) == (1, 0, RING_SIZE)
    assert state.driver_version >= 12000
    [worker] = workers_of(m)
    read_through_gpu(m / "w")
    assert workers_of(m) == [worker]
    assert not device_state(m, action=RELEASE).is_running
    assert not workers_of(m)
    assert Device(action=3).refusal(m.path)[0] == "EINVAL"


def test_an_idle_worker_ends(gpu_mount):
    m = gpu_mount(MODEL, "gpu_idle=1")
    for _ in range(2):
        assert read_through_gpu(m / "w") == W.data
        wait_until(lambda: not workers_of(m), "the idle worker to end")


def test_cuda_stays_in_the_worker_and_fuse_in_the_daemon(gpu_mount):
    m = gpu_mount(MODEL, "gpu_idle=1000")
    read_through_gpu(m / "w")
    [worker] = workers_of(m)
    files = [os.readlink(fd) for fd in Path(f"/proc/{worker}/fd").iterdir()]
    assert "/dev/fuse" not in files and str(m.source) not in files
    assert not any("device memory" in file for file in files)
    assert "libcuda" in Path(f"/proc/{worker}/maps").read_text()
    assert "libcuda" not in Path(f"/proc/{m.process.pid}/maps").read_text()


def test_the_example_program_works(gpu_mount):
    m = gpu_mount(MODEL)
    example = gpu.STAND_IN.with_name("ioctl-example")
    assert run(example, m / "w[0].f32", text=False).stdout == pack("F32", range(12))
    assert "not a tensor" in run(example, m / "w.npy", status=1).stderr
