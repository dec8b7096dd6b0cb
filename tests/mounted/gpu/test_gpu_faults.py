"""GPU copies while the driver, the caller, the mount or the source fails."""

import collections
import contextlib
import os
import signal
import threading

import pytest

from support import checkpoints
from support.gpu import POISON, RING_SIZE, SLOT_SIZE, read_through_gpu
from support.gpu_ioctls import RELEASE, Batch, Copy, Device
from support.gpu_processes import device_state, is_alive, start_python, workers_of
from support.models import Tensor, random_tensor, write_model, write_shards
from support.mounts import errno_of, mount_entry, wait_until
from support.programs import run

pytest_plugins = ["support.gpu_fixtures"]
W = random_tensor("U8", [5000])
ILLEGAL_ADDRESS = 700


def holds_only_bytes_of(target, tensor):
    """Each slot's worth is either right or untouched."""
    data = target.read()
    parts = (slice(start, start + SLOT_SIZE) for start in range(0, len(data), SLOT_SIZE))
    return all(data[part] in (tensor.data[part], POISON * len(data[part])) for part in parts)


@contextlib.contextmanager
def handling(number):
    previous = signal.signal(number, lambda *_: None)
    yield
    signal.signal(number, previous)


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    "action, error",
    [(ILLEGAL_ADDRESS, "EREMOTEIO"), ("crash", "ECONNRESET"), ("stall", "ETIMEDOUT")],
)
def test_a_fault_at_each_driver_call_fails_that_request_only(
    gpu_mount, worker_driver, buffer, action, error
):
    long = random_tensor("U8", [RING_SIZE + 1])
    model = {"long": long, "w": W}
    targets = {name: buffer(tensor.size) for name, tensor in model.items()}
    m = gpu_mount(model, "gpu_idle=1000")
    worker_driver.record_calls()
    assert Batch.into(targets).send(m.path) is None
    counts = collections.Counter(worker_driver.calls())
    assert {"cuInit", "cuEventSynchronize", "cuIpcCloseMemHandle"} <= set(counts)

    # A stall takes a second, so only the first call of each function gets one.
    is_stall = action == "stall"
    faulty = gpu_mount(m.source, "gpu_timeout=1") if is_stall else m
    fired = set()
    for function, count in counts.items():
        for number in range(1, 2 if is_stall else count + 1):
            device_state(faulty, action=RELEASE)
            worker_driver.plan_fault(function, number, action)
            batch = Batch.into(targets)
            outcome = batch.send(faulty.path)
            # How often the worker waits for a slot depends on who is ahead.
            if not worker_driver.has_fired():
                assert outcome is None or (is_stall and outcome == error)
                continue
            fired.add(function)
            if (function, action) == ("cuCtxPopCurrent", ILLEGAL_ADDRESS):
                assert outcome is None  # The right context is still current.
                continue
            assert outcome == error, (function, number, batch.message)
            assert not workers_of(faulty)
            if action == ILLEGAL_ADDRESS:
                assert batch.cuda_error == action and function.encode() in batch.message
    assert fired == set(counts)
    assert holds_only_bytes_of(targets["long"], long)
    assert faulty.read("w") == read_through_gpu(m / "w") == W.data


@pytest.mark.parametrize("action", [ILLEGAL_ADDRESS, "crash"])
def test_the_next_request_gets_a_new_worker_and_other_gpus_keep_theirs(
    gpu_mount, worker_driver, action
):
    m = gpu_mount({"w": W}, "gpu_idle=1000")
    read_through_gpu(m / "w", 1)
    bystander = workers_of(m)
    for _ in range(2):
        device_state(m, action=RELEASE)
        worker_driver.plan_fault("cuStreamSynchronize", 2, action)
        assert read_through_gpu(m / "w") == W.data
        assert errno_of(read_through_gpu, m / "w") in ("EREMOTEIO", "ECONNRESET")
        assert workers_of(m) == bystander
        assert read_through_gpu(m / "w") == W.data
    assert len(m.log.splitlines()) == 1


def test_a_worker_that_died_while_idle_fails_no_request(gpu_mount):
    m = gpu_mount({"w": W}, "gpu_idle=1000")
    read_through_gpu(m / "w")
    os.kill(workers_of(m)[0], signal.SIGKILL)
    wait_until(lambda: not device_state(m).is_running, "the worker to die")
    assert read_through_gpu(m / "w") == W.data
    assert len(workers_of(m)) == 1


def test_a_slow_copy_holds_up_neither_reads_nor_other_copies(
    gpu_mount, worker_driver, background, big
):
    m = gpu_mount({"big": big, "w": W})
    worker_driver.plan_fault("cuMemcpyHtoDAsync", 2, "stall")
    slow = background(read_through_gpu, m / "big")
    worker_driver.wait_for_fault()
    assert m.names() == ["big", "w"] and m.read("w") == read_through_gpu(m / "w") == W.data
    state = device_state(m)
    assert (state.requests, state.pinned_bytes) == (1, 2 * RING_SIZE)
    assert Device(gpu=state.gpu, action=RELEASE).refusal(m.path)[0] == "EBUSY"
    assert not slow.done()
    worker_driver.end_stall()
    assert bool(slow.result() == big.data)


def test_the_queue_and_the_pinned_memory_are_capped(gpu_mount, buffer, background):
    m = gpu_mount({"w": W}, "gpu_idle=1000")
    read_through_gpu(m / "w")
    [worker] = workers_of(m)
    targets = [buffer(W.size) for _ in range(64)]
    os.kill(worker, signal.SIGSTOP)
    try:
        outcomes = [background(Copy.into(target).send, m / "w") for target in targets]
        wait_until(lambda: device_state(m).requests == 64, "a full queue")
        assert Copy.into(targets[0]).refusal(m / "w")[0] == "EAGAIN"
        assert m.read("w") == W.data
    finally:
        os.kill(worker, signal.SIGCONT)
    assert [outcome.result() for outcome in outcomes] == [None] * 64
    assert all(target.holds(W.data) for target in targets)
    assert device_state(m).pinned_bytes == 4 * RING_SIZE


def test_a_signal_stops_a_copy_and_the_same_struct_goes_on(
    gpu_mount, worker_driver, buffer, background, big
):
    m = gpu_mount({"w": W, "big": big, "z": W}, "debug")
    targets = {"w": buffer(W.size), "big": buffer(big.size), "z": buffer(W.size)}
    batch, caller = Batch.into(targets), threading.get_ident()
    worker_driver.plan_fault("cuIpcOpenMemHandle", 1, "stall")

    def interrupt_the_stalled_copy():
        worker_driver.wait_for_fault()
        signal.pthread_kill(caller, signal.SIGUSR1)
        wait_until(lambda: "INTERRUPT: " in m.log, "libfuse to hear of the signal")
        worker_driver.end_stall()

    with handling(signal.SIGUSR1):
        helper = background(interrupt_the_stalled_copy)
        assert batch.send(m.path, resumes=False) == "EINTR"
        helper.result()
    arrived = batch.done - W.size
    assert 0 < arrived < big.size and targets["z"].is_untouched()
    assert bool(targets["big"].read()[:arrived] == big.data[:arrived])

    targets["w"].start_filling(0)
    assert targets["w"].holds(bytes(W.size))
    assert batch.send(m.path) is None
    assert targets["big"].holds(big.data) and targets["z"].holds(W.data)
    assert targets["w"].holds(bytes(W.size)), "what was done is not done again"


def test_a_caller_who_is_interrupted_all_the_time_gets_to_the_end(gpu_mount, big):
    script = """
import hashlib, signal, sys
from support.gpu import read_through_gpu
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
data = read_through_gpu(sys.argv[1])
signal.setitimer(signal.ITIMER_REAL, 0)
print(hashlib.sha256(data).hexdigest())
"""
    m = gpu_mount({"big": big})
    assert start_python(script, m / "big").communicate()[0] == m.text("big.sha256")


def test_a_caller_killed_in_mid_copy_leaves_nothing_open(gpu_mount, worker_driver, big):
    m = gpu_mount({"big": big, "w": W}, "gpu_idle=1000")
    worker_driver.record_calls()
    worker_driver.plan_fault("cuMemcpyHtoDAsync", 2, "stall")
    script = "import sys, support.gpu; support.gpu.read_through_gpu(sys.argv[1])"
    with start_python(script, m / "big") as caller:
        worker_driver.wait_for_fault()
        caller.kill()
        worker_driver.end_stall()
    assert caller.returncode == -signal.SIGKILL
    wait_until(lambda: device_state(m).requests == 0, "the request to end")
    assert worker_driver.calls()[-1] == "cuIpcCloseMemHandle"
    assert read_through_gpu(m / "w") == W.data


@pytest.fixture
def stalled_copy(gpu_mount, worker_driver, buffer, background, big):
    m = gpu_mount({"big": big})
    m.target = buffer(big.size)
    worker_driver.plan_fault("cuMemcpyHtoDAsync", 3, "stall")
    m.outcome = background(Copy.into(m.target).send, m / "big")
    worker_driver.wait_for_fault()
    [m.worker] = workers_of(m)
    return m


def test_ending_the_daemon_in_mid_copy_ends_the_worker_before_the_reply(stalled_copy, big):
    m = stalled_copy
    m.process.terminate()
    assert m.outcome.result() == "ESHUTDOWN"
    assert not is_alive(m.worker)
    assert m.process.wait() == 0 and not mount_entry(m.path) and not m.log
    assert holds_only_bytes_of(m.target, big)


def test_a_lazy_unmount_lets_a_copy_finish(stalled_copy, worker_driver, big):
    m = stalled_copy
    run("fusermount3", "-uz", m.path)
    worker_driver.end_stall()
    assert m.outcome.result() is None and m.target.holds(big.data)
    assert m.process.wait() == 0 and not is_alive(m.worker)


def test_a_killed_daemon_leaves_no_worker_even_if_that_is_stuck(stalled_copy):
    m = stalled_copy
    m.process.kill()
    assert m.outcome.result() in ("ECONNABORTED", "ENOTCONN")
    wait_until(lambda: not is_alive(m.worker), "its end")


def rewrite(path):
    with path.open("r+b") as file:
        file.seek(1000)
        file.write(bytes(path.stat().st_size - 1000))


def append(path):
    with path.open("ab") as file:
        file.write(b"more")


def replace(path):
    write_model(path.with_name("new"), {"big": W}).replace(path)


CHANGES = {
    "cut": (lambda path: os.truncate(path, 1000), "EIO"),
    "rewritten": (rewrite, "EIO"),
    "appended": (append, "EIO"),
    "replaced": (replace, None),
    "deleted": (os.unlink, None),
}


FORMATS = {
    "zip": checkpoints.as_zip,
    "deflated": checkpoints.as_deflated,
    "stream": checkpoints.as_stream,
    "tar": checkpoints.as_tar,
}


@pytest.fixture(scope="module")
def pytorch_files():
    long = Tensor("U8", [RING_SIZE + 3 * SLOT_SIZE])
    # It repeats, so that deflating it is quick.
    long.data = (W.data * (long.size // W.size + 1))[: long.size]
    return long, {name: save({"w": checkpoints.saved(long)}) for name, save in FORMATS.items()}


@pytest.mark.parametrize("io", ["mmap", "pread"])
@pytest.mark.parametrize("change", ["cut", "rewritten", "deleted"])
@pytest.mark.parametrize("form", FORMATS)
def test_a_pytorch_file_that_changes_in_mid_copy(
    gpu_mount, worker_driver, buffer, background, tmp_path, pytorch_files, form, change, io
):
    long, files = pytorch_files
    path = tmp_path / "model.bin"
    path.write_bytes(files[form])
    os.utime(path, (1, 1))
    m, target = gpu_mount(path, f"io={io}"), buffer(long.size)
    action, error = CHANGES[change]

    worker_driver.plan_fault("cuMemcpyHtoDAsync", 1, "stall")
    outcome = background(Copy.into(target).send, m / "w")
    worker_driver.wait_for_fault()
    action(path)
    worker_driver.end_stall()
    assert outcome.result() == error
    assert holds_only_bytes_of(target, long) if error else target.holds(long.data)


@pytest.mark.parametrize("when", ["before", "during"])
@pytest.mark.parametrize("io", ["mmap", "pread"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_source_gives_old_bytes_or_an_error(
    gpu_mount, worker_driver, buffer, background, tmp_path, big, change, io, when
):
    folder = write_shards(tmp_path / "model", [{"big": big}, {"w": W}])
    shard = folder / "model-00001-of-00002.safetensors"
    os.utime(shard, (1, 1))
    m = gpu_mount(folder, f"io={io},gpu_idle=1000")
    action, error = CHANGES[change]
    targets = {"big": buffer(big.size), "w": buffer(W.size)}
    batch = Batch.into(targets)

    # Stalled there, the worker has the first slots, and the daemon has yet to fill the last.
    worker_driver.plan_fault("cuMemcpyHtoDAsync" if when == "during" else "cuInit", 1, "stall")
    outcome = background(batch.send, m.path)
    worker_driver.wait_for_fault()
    worker = workers_of(m)
    action(shard)
    worker_driver.end_stall()

    assert outcome.result() == error
    if error:
        assert batch.item == 0 and f"{shard} changed".encode() in batch.message
        assert holds_only_bytes_of(targets["big"], big)
        assert errno_of(read_through_gpu, m / "big[::2].f32") == errno_of(m.read, "big") == "EIO"
        assert m.log.count("changed") == 1
    else:
        assert targets["big"].holds(big.data)
    assert read_through_gpu(m / "w") == W.data and workers_of(m) == worker
