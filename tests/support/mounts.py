"""Mounts that are always cleaned up. The daemon is a child process, never this one."""

import contextlib
import errno
import os
import re
import select
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from support.programs import MOUNT, run


def wait_until(condition, what, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.002)


def mount_entry(path):
    """The fields of the line of /proc/self/mounts for this mountpoint, or None."""
    for line in Path("/proc/self/mounts").read_text(errors="replace").splitlines():
        fields = [re.sub(r"\\(\d{3})", lambda m: chr(int(m[1], 8)), f) for f in line.split(" ")]
        if fields[1] == str(path):
            return fields
    return None


def unmount(path):
    if mount_entry(path):
        run("fusermount3", "-uz", path, status=None)


def fusermount_complaint():
    """Has fusermount3 make a mount that nobody serves. Returns why it could not, or None."""
    ours, theirs = socket.socketpair()
    with ours, theirs, tempfile.TemporaryDirectory() as folder:
        path, fd = Path(folder).resolve(), theirs.fileno()
        env = os.environ | {"_FUSE_COMMFD": str(fd)}
        result = run("fusermount3", path, status=None, env=env, pass_fds=[fd])
        # The socket holds the only descriptor of the mount, so nothing can wait on it after this.
        ours.close()
        unmount(path)
    return result.stderr if result.returncode else None


class Mount:
    """A daemon in the foreground, so that its log and its exit status can be checked."""

    def __init__(self, source, path, options="", env=None, wrapper=()):
        self.path = Path(path)
        self._log = self.path.with_name(self.path.name + ".log")
        command = [*wrapper, MOUNT, source, path, "--foreground", "-v"]
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                command + (["-o", options] if options else []),
                stdout=subprocess.PIPE,
                stderr=log,
                env=os.environ | (env or {}),
            )
        if not select.select([self.process.stdout], [], [], 120)[0]:
            self.process.kill()
            unmount(self.path)
            raise TimeoutError(f"{command} neither mounted nor failed:\n{self.log}")
        self.is_ready = self.process.stdout.readline().startswith(b"Mounted")

    def __truediv__(self, name):
        return self.path / name

    def read(self, name):
        return (self.path / name).read_bytes()

    def text(self, name):
        return self.read(name).decode()

    def attribute(self, name, key):
        return os.getxattr(self.path / name, f"user.{key}").decode()

    def names(self, folder=""):
        """The listing, in its own order, without the names that start with a dot."""
        return [name for name in os.listdir(self.path / folder) if not name.startswith(".")]

    @property
    def log(self):
        return self._log.read_text(errors="backslashreplace")

    def daemon_figure(self, file, key):
        """A number from /proc/PID/status (in KiB) or /proc/PID/io."""
        text = Path(f"/proc/{self.process.pid}/{file}").read_text()
        return int(re.search(rf"^{key}:\s*(\d+)", text, re.MULTILINE)[1])

    @contextlib.contextmanager
    def traced(self, *flags):
        """Runs strace on the daemon meanwhile, and gives the file that it writes."""
        trace = self._log.with_suffix(".trace")
        command = ["strace", "-f", "-p", str(self.process.pid), "-o", trace, *flags]
        with subprocess.Popen(command, stderr=subprocess.PIPE) as tracer:
            try:
                assert b"attached" in tracer.stderr.readline()
                yield trace
            finally:
                tracer.terminate()

    def close(self):
        """Fails if the daemon crashed, or a sanitizer found something. A test may kill it."""
        try:
            self.process.terminate()
            status = self.process.wait(30)
        finally:
            self.process.kill()
            self.process.stdout.close()
            unmount(self.path)
        allowed = (0, -signal.SIGKILL) if self.is_ready else (32,)
        assert status in allowed, f"the daemon ended with status {status}:\n{self.log}"


def errno_of(action, *arguments):
    """The name of the error that an action fails with, or None."""
    try:
        action(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]
    return None


def read_direct(path, offset, length):
    """Reads past the mount's page cache, so that the daemon sees exactly this range."""
    fd = os.open(path, os.O_RDONLY | os.O_DIRECT)
    try:
        return os.pread(fd, length, offset)
    finally:
        os.close(fd)
