"""Where the programs under test are, and how to run one."""

import os
import re
import subprocess
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("STFS_BUILD", PROJECT / "build")).resolve()
MOUNT = BUILD / "mount.safetensors"
CLI = BUILD / "safetensors-fs"

# The sanitizers that replace malloc, and the function that starts each one's runtime.
RUNTIMES = {"address": b"__asan_init", "thread": b"__tsan_init"}


def configured_sanitizers(build):
    cache = (build / "CMakeCache.txt").read_text()
    (setting,) = re.findall(r"^STFS_SANITIZE:\w+=(.*)$", cache, re.MULTILINE)
    return set(setting.split(",")) & set(RUNTIMES)


def linked_sanitizers(program):
    code = program.read_bytes()
    return {name for name, symbol in RUNTIMES.items() if symbol in code}


# conftest.py lets no test run unless the programs agree. For memory, see `measures_memory` there.
SANITIZERS = configured_sanitizers(BUILD)
IS_SANITIZED = bool(SANITIZERS)

# Python cannot load a sanitized library, so such a build's tests take that of the usual one.
PYTHON_PACKAGE = (PROJECT / "build" if IS_SANITIZED else BUILD) / "python"

# Set by scripts/endurance: tests that have a short form run in full.
IS_LONG = bool(os.environ.get("STFS_LONG"))


def run(*command, status=0, text=True, **options):
    """Runs a command and checks its exit status, unless `status` is None."""
    words = [str(word) for word in command]
    errors = "backslashreplace" if text else None
    result = subprocess.run(words, capture_output=True, errors=errors, **options)
    assert status in (None, result.returncode), f"{words}: {result.returncode}: {result.stderr}"
    return result
