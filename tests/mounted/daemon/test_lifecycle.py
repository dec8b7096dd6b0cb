"""The helper as mount(8) sees it: statuses, the daemon, signals, and what is left afterwards."""

import contextlib
import fcntl
import glob
import os
import pty
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support.models import Tensor, counting, write_model
from support.mounts import Mount, errno_of, mount_entry, unmount, wait_until
from support.programs import MOUNT, run

W = counting("F32", [4, 4])


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "model/m.safetensors", {"w": W})


@pytest.fixture
def point(fuse, tmp_path):
    """A mountpoint that does not exist yet. Whatever is on it ends with the test."""
    path = tmp_path / "new/mnt"
    yield path
    unmount(path)
    wait_until(lambda: not daemons_on(path), "the daemon to end")


def daemons_on(path):
    found = []
    for file in map(Path, glob.glob("/proc/[0-9]*/cmdline")):
        try:
            words = file.read_bytes().split(b"\0")
        except OSError:
            continue
        if words[0] == bytes(MOUNT) and bytes(path) in words:
            found.append(int(file.parent.name))
    return found


def at_a_terminal(*command):
    ours, theirs = pty.openpty()
    subprocess.run(command, stdout=theirs, check=True)
    os.close(theirs)
    text = b""
    with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while part := terminal.read(4096):  # The end is an error, EIO.
            text += part
    return text.decode()


def test_the_daemon_answers_at_once_and_holds_no_stream(model, point):
    result = run(MOUNT, model, point)
    assert (result.stdout, result.stderr) == ("", "")
    assert (point / "w").read_bytes() == W.data
    (daemon,) = daemons_on(point)
    assert {os.readlink(f"/proc/{daemon}/fd/{fd}") for fd in range(3)} == {"/dev/null"}
    run("fusermount3", "-u", point)
    wait_until(lambda: not point.parent.exists(), "the mountpoint to be removed")


def test_an_idle_daemon_never_wakes(mount, model):
    m = mount(model)
    assert m.read("w") == W.data
    threads = Path(f"/proc/{m.process.pid}/task")

    def time_on_a_core():
        return sum(int(file.read_text().split()[0]) for file in threads.glob("*/schedstat"))

    def stays_asleep():
        before = time_on_a_core()
        time.sleep(0.3)
        return time_on_a_core() == before > 0

    wait_until(stays_asleep, "the daemon to stop using the processor")


def test_closed_standard_streams(model, point):
    run("sh", "-c", '"$@" <&- >&- 2>&-', "-", MOUNT, model, point)
    assert (point / "w").read_bytes() == W.data


def test_a_terminal_gets_a_command_that_works(model, point):
    size, advice = at_a_terminal(MOUNT, model, point).splitlines()
    assert "1 tensor" in size and "64 B" in size
    assert run(*shlex.split(advice.removeprefix("Try:"))).stdout.split()[1] == "1.00000000e+00"


def test_fake_checks_and_mounts_nothing(model, point):
    assert "--foreground" in at_a_terminal(MOUNT, "-f", model, point)
    assert not point.exists() and not daemons_on(point)
    run(MOUNT, "-f", model.with_name("absent"), point, status=32)
    assert "/proc/x" in run(MOUNT, "-f", model, "/proc/x/y", status=32).stderr


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_unmounts_even_with_a_file_open(mount, model, ending):
    m = mount(model, wrapper=["env", "--default-signal=HUP"])
    with (m / "w").open("rb"):
        m.process.send_signal(ending)
        assert m.process.wait(30) == 0
    assert not mount_entry(m.path) and not m.path.exists()


def test_auto_unmount_cleans_up_after_a_kill(mount, model):
    # fusermount3 races with the kernel's closing of the device, so one try would prove little.
    for _ in range(20):
        m = mount(model, "auto_unmount")
        m.process.kill()
        wait_until(lambda path=m.path: not mount_entry(path), "fusermount3 to unmount")


def test_a_killed_daemon_leaves_errors_and_advice(mount, model):
    m = mount(model)
    with (m / "w").open("rb") as file:
        m.process.kill()
        m.process.wait()
        assert errno_of(file.read) == "ENOTCONN"
    assert "stale" in run(MOUNT, model, m.path, status=32).stderr


def test_a_lazy_unmount_serves_open_files_to_their_end(mount, model):
    m = mount(model)
    with (m / "w.T.T").open("rb") as file, (m / ".reports/SHA256SUMS").open("rb") as report:
        unmount(m.path)
        assert file.read() == W.data and report.read().endswith(b"./w\n")
    assert m.process.wait(30) == 0


def test_a_replaced_daemon_leaves_its_successor_mounted(mount, model):
    old = mount(model)
    with (old / "w").open("rb"):
        unmount(old.path)
        run(MOUNT, model, old.path)
        old.process.terminate()
        assert old.process.wait(30) == 0
    assert old.read("w.T.T") == W.data


def test_a_mountpoint_that_vanishes_is_made_again(mount, model, tmp_path):
    # A mkdir that only seems to work is like a predecessor that removes the folder just then.
    trace = tmp_path / "trace"
    strace = ["strace", "--daemonize", "-o", trace, "-e", "inject=/^mkdir:retval=0:when=1"]
    m = mount(model, wrapper=strace, env={"LSAN_OPTIONS": "detect_leaks=0"})
    assert "INJECTED" in trace.read_text()
    assert m.read("w") == W.data


def test_a_device_that_cannot_be_read_is_a_failure(fuse, model, tmp_path):
    m = Mount(model, tmp_path / "mnt", env={"LSAN_OPTIONS": "detect_leaks=0"})
    try:
        with m.traced("-P", "/dev/fuse", "-e", "inject=read:error=EIO"):
            assert errno_of(m.read, "w")
            assert m.process.wait(30) == 32
        assert "/dev/fuse cannot be read: Input/output error" in m.log
        assert not mount_entry(m.path)
    finally:
        m.is_ready = False
        m.close()


def test_the_messages_of_libfuse_go_to_our_log(mount, model):
    m = mount(model, env={"LSAN_OPTIONS": "detect_leaks=0"})
    with m.traced("-P", "/dev/fuse", "-e", "inject=read:retval=1:when=1"):
        wait_until(lambda: errno_of(os.statvfs, m.path) or m.log, "libfuse to complain")
        m.process.wait(30)
    m.is_ready = False
    assert "mount.safetensors: short read on fuse device" in m.log


def test_a_failed_start_answers_the_reads_that_have_begun(point, tmp_path):
    """The daemon is held up at its announcement, by a full pipe, while its parent is killed."""
    model = write_model(tmp_path / "large.safetensors", {"w": Tensor("U8", [1 << 40])})
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    command = [MOUNT, "-v", model, point]
    with open(reader, "rb") as output, subprocess.Popen(command, stdout=writer) as parent:
        os.close(writer)
        wait_until(lambda: mount_entry(point), "the mount")
        (daemon,) = set(daemons_on(point)) - {parent.pid}
        digest = ["dd", f"if={point}/w.sha256", "count=1"]
        with subprocess.Popen(digest, stderr=subprocess.PIPE) as dd:
            wait_until(lambda: has_niced_thread(daemon), "the digest to be under way")
            parent.kill()
            parent.wait()
            output.read()
            assert dd.wait(30) == 1
    wait_until(lambda: not daemons_on(point), "the daemon to end")
    # A daemon that crashed would leave the folders that it made.
    assert not point.parent.exists()


def has_niced_thread(pid):
    priorities = {os.getpriority(os.PRIO_PROCESS, int(t)) for t in os.listdir(f"/proc/{pid}/task")}
    return len(priorities) > 1


def test_wrong_usage_is_status_1(model, point, refusal):
    assert "'colour'" in refusal(model, "colour=red", status=1)
    assert "layout" in refusal(model, "layout=round", status=1)
    run(MOUNT, model, status=1)
    run(MOUNT, "-sn", model, point, "-t", "safetensors", "-o", "colour=red")
    assert mount_entry(point)


def test_help_and_version():
    assert "MOUNTPOINT" in run(MOUNT, "--help").stdout
    assert run(MOUNT, "--version").stdout.startswith("mount.safetensors ")


def test_a_failure_leaves_nothing(model, point):
    assert "absent" in run(MOUNT, model.with_name("absent"), point, status=32).stderr
    assert not point.parent.exists() and not daemons_on(point)


def test_mountpoints_that_will_not_do(mount, model):
    assert "hide" in run(MOUNT, model, model.parent, status=32).stderr
    assert "not a folder" in run(MOUNT, model, model, status=32).stderr
    assert "already mounted" in run(MOUNT, model, mount(model).path, status=32).stderr


def test_a_descriptor_as_the_mountpoint(root, model, point):
    point.mkdir(parents=True)
    with open("/dev/fuse", "r+b", buffering=0) as device:
        fd = device.fileno()
        options = f"fd={fd},rootmode=40000,user_id=0,group_id=0"
        run("mount", "-i", "-t", "fuse", "-o", options, "test", point, pass_fds=[fd])
        run(MOUNT, model, f"/dev/fd/{fd}", pass_fds=[fd])
    assert (point / "w").read_bytes() == W.data
