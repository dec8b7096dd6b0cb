"""Reports, and slow files in general: they answer in full, stop, and hold up nobody."""

import contextlib
import math
import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

from support.models import Tensor, random_tensor, tensor_of
from support.mounts import wait_until
from support.programs import run

ENDLESS = Tensor("F32", [1 << 20, 1 << 19])  # No machine hashes 2 TiB within a test's timeout.


def is_idle(m):
    """Whether the daemon read nothing while this process asked it a hundred things."""
    before = m.daemon_figure("io", "rchar")
    for _ in range(100):
        os.statvfs(m.path)
    return m.daemon_figure("io", "rchar") - before < 64 * 1024


def is_reading(process):
    """Whether `cat` has its file open, and sleeps."""
    folder = Path(f"/proc/{process.pid}")
    return (folder / "fd/3").is_symlink() and ") S " in (folder / "stat").read_text()


def test_statistics_table(mount):
    good, bad = tensor_of("F32", [2], [1, 3]), tensor_of("BF16", [3], [0, math.nan, -math.inf])
    m = mount({"l.10": bad, "l.2": good, "z": random_tensor("C64", [1])})
    lines = m.text(".reports/stats.txt").splitlines()
    assert [" ".join(line.split()) for line in lines] == [
        "dtype count nan inf zeros min max mean std path",
        "F32 2 0 0 0 1 3 2 1 l.2",
        "BF16 3 1 1 1 0 0 0 0 l.10",
        "C64 1 - - - - - - - z",
    ]
    assert len({line.rindex(" ") for line in lines}) == 1


def test_checksums_of_many_tensors(mount):
    m = mount({f"t{i}": random_tensor("U8", [i % 300], i) for i in range(5000)})
    text = m.text(".reports/SHA256SUMS")
    assert len(text) == (m / ".reports/SHA256SUMS").stat().st_size
    assert text == run("sha256sum", *(f"./t{i}" for i in range(5000)), cwd=m.path).stdout
    assert run("tail", "-n1", m / ".reports/SHA256SUMS").stdout == text.splitlines(True)[-1]


@pytest.mark.parametrize("name", ["w.sha256", "w.stats", "w.png", ".reports/SHA256SUMS"])
def test_a_result_is_computed_once(mount, name):
    m = mount({"w": random_tensor("U8", [2048, 2048])}, "io=pread")
    first = m.read(name)
    before = m.daemon_figure("io", "rchar")
    assert m.read(name) == first
    assert m.daemon_figure("io", "rchar") - before < 64 * 1024


@pytest.mark.parametrize("report", ["SHA256SUMS", "stats.txt"])
def test_only_the_lines_that_are_read_are_made(mount, report):
    small = {f"a{i}": random_tensor("U8", [9]) for i in range(500)}
    m = mount(small | {"z": ENDLESS}, "io=pread")
    assert run("head", "-n2", m / ".reports" / report).stdout.count("\n") == 2
    wait_until(lambda: is_idle(m), "the work to end")


def test_a_report_is_never_answered_short(mount):
    m = mount({"a": Tensor("U8", [1]), "b": Tensor("U8", [1 << 28]), "c": Tensor("U8", [1])})
    archive = run("tar", "-cf", "-", "-C", m / ".reports", "SHA256SUMS", text=False).stdout
    assert m.read(".reports/SHA256SUMS") in archive


def test_open_reports_hold_no_threads(mount):
    m = mount({"w": random_tensor("U8", [9])})
    with contextlib.ExitStack() as stack:
        for _ in range(100):
            assert stack.enter_context((m / ".reports/SHA256SUMS").open("rb", 0)).read(9)
        wait_until(lambda: m.daemon_figure("status", "Threads") < 20, "the threads to end")


@contextlib.contextmanager
def reading(m, *command):
    """Starts a reader, and waits until the daemon works for it."""
    before = m.daemon_figure("io", "rchar")
    with subprocess.Popen(command, stdout=subprocess.PIPE) as reader:
        try:
            wait_until(lambda: m.daemon_figure("io", "rchar") > before + 2**20, "the work to start")
            yield reader
        finally:
            reader.kill()


def test_a_timer_and_a_pause_do_not_fail_a_read(mount):
    m = mount({"w": Tensor("U8", [1 << 29])}, "io=pread")
    # Unlike Python's own, libc's read is not tried again.
    script = f"""if True:
        import ctypes, os, signal
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
        file = os.open("{m / "w.sha256"}", os.O_RDONLY)
        size = ctypes.CDLL(None).read(file, ctypes.create_string_buffer(99), 99)
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(size)"""
    with reading(m, sys.executable, "-c", script) as reader:
        reader.send_signal(signal.SIGSTOP)
        time.sleep(0.05)
        reader.send_signal(signal.SIGCONT)
        assert reader.stdout.read() == b"65\n"


@pytest.mark.parametrize("ending", ["INT", "TERM", "HUP", "KILL", "USR1", "QUIT"])
def test_a_reader_can_be_ended_after_another_signal(mount, ending):
    m = mount({"w": ENDLESS}, "io=pread")
    script = f"""if True:
        import os, resource, signal
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGALRM, lambda *_: None)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: os._exit(3))
        open("{m / "w.sha256"}").read()"""
    with reading(m, "env", "--default-signal", sys.executable, "-c", script) as reader:
        reader.send_signal(signal.SIGALRM)
        time.sleep(0.1)
        number = signal.Signals[f"SIG{ending}"]
        reader.send_signal(number)
        assert reader.wait(60) == (3 if ending in ("INT", "TERM", "HUP") else -number)
    wait_until(lambda: is_idle(m), "the work to end")


def test_slow_readers_hold_up_nobody_and_can_be_interrupted(mount):
    small = random_tensor("U8", [4, 4])
    m = mount({"big": ENDLESS, "small": small}, "io=pread")
    names = [f"big[{i % 12}:].sha256" for i in range(80)] + [
        "big.stats",
        "big.png",
        ".reports/SHA256SUMS",
    ]
    readers = [subprocess.Popen(["cat", m / name]) for name in names]
    try:
        wait_until(lambda: m.daemon_figure("status", "Threads") > len(names), "the work to start")
        assert m.names() == ["big", "small"]
        assert m.read("small[1]") == small.data[4:8]
        assert len(m.read("small.sha256")) == 65
    finally:
        for reader in readers:
            reader.terminate()
    assert [reader.wait(60) for reader in readers] == [-signal.SIGTERM] * len(names)
    wait_until(lambda: is_idle(m), "the work to end")


def test_slow_readers_take_bounded_threads_and_a_queued_one_can_be_ended(mount):
    m = mount({"w": ENDLESS}, "io=pread")
    readers = [subprocess.Popen(["cat", m / "w.sha256"]) for _ in range(128)]
    try:
        wait_until(lambda: m.daemon_figure("status", "Threads") > 128, "the work to start")
        late = [subprocess.Popen(["cat", m / "w.sha256"]) for _ in range(60)]
        readers += late
        for reader in late:
            wait_until(partial(is_reading, reader), "the late readers to wait")
        # On a starved machine the watchdog adds FUSE workers, which end once they have no work.
        wait_until(lambda: m.daemon_figure("status", "Threads") < 170, "spare threads to end")
        for reader in late:
            reader.terminate()
        assert {reader.wait(60) for reader in late} == {-signal.SIGTERM}
    finally:
        for reader in readers:
            reader.kill()
        for reader in readers:
            reader.wait(60)
