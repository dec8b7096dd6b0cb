"""A source that stops answering holds its own readers, and nobody else."""

import contextlib
import glob
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.models import random_tensor, write_model
from support.mounts import mount_entry, read_direct, wait_until

FAR, NEAR = random_tensor("U16", [2048, 1024]), random_tensor("U16", [100, 100])


@pytest.fixture
def server(mount):
    """Another mount stands in for a network filesystem, since a signal can stop it."""
    return mount({"far": FAR}, "direct_io")


@pytest.fixture
def m(mount, server, tmp_path):
    folder = write_model(tmp_path / "model/near.safetensors", {"near": NEAR}).parent
    (folder / "far.safetensors").symlink_to(server / "far.safetensors")
    return mount(folder)


def is_halted(thread):
    with contextlib.suppress(OSError):
        return "T (stopped)" in (thread / "status").read_text()
    return True


@contextlib.contextmanager
def stopped(server):
    server.process.send_signal(signal.SIGSTOP)
    try:
        # The signal takes a moment to reach every thread, and until then they go on answering.
        threads = Path(f"/proc/{server.process.pid}/task")
        wait_until(lambda: all(map(is_halted, threads.iterdir())), "the server to stop")
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


def threads_in_fuse(m):
    """How many of the daemon's threads wait for the stopped server."""
    count = 0
    for file in map(Path, glob.glob(f"/proc/{m.process.pid}/task/*/syscall")):
        with contextlib.suppress(OSError, IndexError):
            descriptor = int(file.read_text().split()[1], 16)
            count += Path(f"/proc/{m.process.pid}/fd/{descriptor}").readlink().stem == "far"
    return count


def test_other_shards_and_listings_answer(root, server, m):
    with ThreadPoolExecutor(60) as pool, stopped(server):
        rows = [pool.submit(read_direct, m / f"far[{row}]", 0, 2048) for row in range(40)]
        others = [pool.submit(m.read, name) for name in ["far", "far.T", "far.stats"]]
        wait_until(lambda: threads_in_fuse(m) >= 40, "the readers to be stuck")
        assert m.names() == ["far", "near"] and m.attribute("far.T", "shape") == "[1024,2048]"
        assert m.read("near") == m.read("near.T.T") == NEAR.data
        assert b'"count"' in m.read("near.stats")
        assert not any(reader.done() for reader in rows + others)
    assert b"".join(row.result() for row in rows) == FAR.data[: 40 * 2048]
    assert others[0].result() == FAR.data
    wait_until(lambda: m.daemon_figure("status", "Threads") < 40, "the extra threads to end")


def test_a_slow_source_is_read_side_by_side(root, mount):
    """It never stalls for long enough to alarm the watchdog, but two threads would be too few."""
    m = mount({"w": FAR}, "io=pread")
    delay = ["-e", "trace=pread64", "-e", "inject=pread64:delay_enter=5000"]
    with ThreadPoolExecutor(32) as pool, m.traced(*delay):
        rows = pool.map(lambda row: read_direct(m / "w", row * 2048, 2048), range(2048))
        wait_until(lambda: m.daemon_figure("status", "Threads") > 16, "more workers")
    assert b"".join(rows) == FAR.data


def test_a_signal_unmounts_although_a_request_is_stuck(root, server, m):
    with ThreadPoolExecutor(1) as pool, stopped(server):
        pool.submit(read_direct, m / "far", 0, 4096)
        wait_until(lambda: threads_in_fuse(m) >= 1, "the reader to be stuck")
        m.process.terminate()
        wait_until(lambda: not mount_entry(m.path), "the mount to end")
