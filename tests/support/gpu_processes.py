"""The other processes of a GPU test: callers, and a daemon's workers."""

import glob
import os
import subprocess
import sys
from pathlib import Path

from support import gpu
from support.gpu_ioctls import STATUS, Device
from support.programs import PROJECT, PYTHON_PACKAGE

# A PYTHONPATH with which torch allocates on the stand-in.
STAND_IN_TORCH = f"{PROJECT}/tests/support/stand_in_torch:{PROJECT}/tests:{PYTHON_PACKAGE}"


def start_python(script, *arguments, wrapper=(), **environment):
    """Another process, which can import `support` and the Python module."""
    path = f"{PROJECT / 'tests'}:{PYTHON_PACKAGE}"
    return subprocess.Popen(
        [*wrapper, sys.executable, "-c", script, *map(str, arguments)],
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | gpu.ENVIRONMENT | {"PYTHONPATH": path} | environment,
    )


def device_state(mounted, device=0, action=STATUS):
    request = Device(gpu=gpu.uuid_of(device), action=action)
    assert request.send(mounted.path) is None, request.message
    return request


def workers_of(mounted):
    """The ids of the daemon's children."""
    return sorted(
        int(stat.parent.name)
        for stat in map(Path, glob.glob("/proc/[0-9]*/stat"))
        if (fields := _status_fields(stat)) and int(fields[1]) == mounted.process.pid
    )


def is_alive(pid):
    """The first thread can be a zombie while others still hold the process's memory and files."""
    threads = map(_status_fields, map(Path, glob.glob(f"/proc/{pid}/task/*/stat")))
    return any(fields and fields[0] not in "ZX" for fields in threads)


def _status_fields(path):
    try:
        return path.read_text(errors="replace").rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
