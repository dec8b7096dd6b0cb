"""Running a program with a terminal, as people do."""

import contextlib
import os
import pty
import re
import struct
import subprocess
import termios
import tty
from fcntl import ioctl


def open_terminal(columns):
    """Our end, and the program's."""
    ours, theirs = pty.openpty()
    ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 50, columns, 0, 0))
    return ours, theirs


def on_terminal(*command, columns=80, status=0, stream="stdout", env=None):
    """What the program wrote to the one stream that is a terminal, and to the other."""
    ours, theirs = open_terminal(columns)
    tty.setraw(theirs)
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, stream: theirs}
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": ""} | (env or {})
    with subprocess.Popen(command, env=environment, **streams) as process:
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
            while part := terminal.read(65536):  # The end is an error, EIO.
                shown += part
        other = (process.stdout or process.stderr).read().decode()
    assert process.returncode == status, (shown, other)
    return shown.decode(), other


def without_colour(text):
    return re.sub(r"\x1b\[\d+m", "", text)
