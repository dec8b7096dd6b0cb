"""Reports, and slow files in general: they stream, stop, and hold up nobody."""

import math
import os
import signal
import subprocess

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
def test_head_gets_its_lines_and_ends_the_work(mount, report):
    m = mount(
        {"a": random_tensor("U8", [9]), "b": random_tensor("U8", [9]), "z": ENDLESS}, "io=pread"
    )
    assert run("head", "-n2", m / ".reports" / report).stdout.count("\n") == 2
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
