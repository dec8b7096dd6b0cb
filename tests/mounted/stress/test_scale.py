"""The largest models, and memory that returns to where it was."""

import os
import signal
import sys

import pytest

from support.models import Tensor, write_shards
from support.mounts import wait_until
from support.programs import IS_LONG, run

pytestmark = pytest.mark.timeout(900)

SLACK_KIB = 2048

# A large model's tables ask for huge pages, which the kernel rounds up to 2 MiB when it pleases.
WITHOUT_HUGE_PAGES = """
import ctypes, os, sys
PR_SET_THP_DISABLE = 41
assert ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, *map(ctypes.c_ulong, [1, 0, 0, 0])) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""


def memory_returns_to(m, before, slack=SLACK_KIB):
    wait_until(
        lambda: m.daemon_figure("status", "RssAnon") < before + slack,
        f"memory to return to {before} KiB",
    )


def forget_unused_names(m):
    """Remounting makes the kernel drop this mount's names, and no other's. The daemon is stopped
    meanwhile, as on a busy machine, so it then hears of them in the largest requests."""
    m.process.send_signal(signal.SIGSTOP)
    try:
        os.waitid(os.P_PID, m.process.pid, os.WSTOPPED)
        run("mount", "--internal-only", "-o", "remount,ro", m.path, timeout=300)
    finally:
        m.process.send_signal(signal.SIGCONT)


def test_half_a_million_tensors_under_256_descriptors(mount, tmp_path):
    count, shard_count = 500_000, 350
    shards = [
        {f"experts.{n}.w": Tensor("U32", [], n.to_bytes(4, "little")) for n in range(s, count, 350)}
        for s in range(shard_count)
    ]
    m = mount(write_shards(tmp_path / "model", shards), wrapper=["prlimit", "--nofile=256:"])
    assert m.names() == [f"experts.{n}.w" for n in range(count)]
    for n in range(count - shard_count, count):
        assert m.read(f"experts.{n}.w") == n.to_bytes(4, "little")


def test_forgotten_views_leave_no_memory(root, mount, measures_memory, tally):
    count = 1_000_000 if IS_LONG else 50_000
    m = mount({"w": Tensor("U8", [count, 2])})
    before = m.daemon_figure("status", "RssAnon")
    for row in range(count):
        assert os.stat(f"{m.path}/w[{row}:]").st_size == 2 * (count - row)
    assert m.daemon_figure("status", "RssAnon") > before + SLACK_KIB
    # A few that are scattered over the heap go last.
    held = [os.open(m / f"w[{row}:]", os.O_PATH) for row in range(0, count, count // 900)]
    forget_unused_names(m)
    for descriptor in held:
        os.close(descriptor)
    forget_unused_names(m)
    if measures_memory:
        memory_returns_to(m, before)
    tally["views looked up and forgotten"] += count


def test_the_largest_request_leaves_no_memory(root, mount, measures_memory):
    """Each forgotten inode takes 16 bytes of a request, so these fill 1 MiB of a worker's buffer.
    Unlike views, tensors free nothing when they are forgotten, which could hide that."""
    count = 65_536
    model = {f"t{n}": Tensor("U8", [1]) for n in range(count)}
    m = mount(model, wrapper=[sys.executable, "-c", WITHOUT_HUGE_PAGES])
    assert len(m.names()) == count
    before, received = m.daemon_figure("status", "RssAnon"), m.daemon_figure("io", "rchar")
    forget_unused_names(m)
    wait_until(lambda: m.daemon_figure("io", "rchar") >= received + 16 * count, "the request")
    if measures_memory:
        memory_returns_to(m, before, slack=512)


def test_listing_a_million_rows_takes_no_memory(mount, measures_memory):
    m = mount({"w": Tensor("U8", [1_000_000, 2])})
    before = m.daemon_figure("status", "RssAnon")
    assert os.listdir(m / ".slices/w") == [str(row) for row in range(1_000_000)]
    if measures_memory:
        memory_returns_to(m, before)
