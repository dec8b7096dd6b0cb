"""The FUSE filesystems that we are compared with, each serving the same bytes as a mount."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

from benchmarks.harness import Bench, Contestant, run, seconds_of

# What the kernel has learnt never needs to be asked again.
CACHING = "ro,kernel_cache,entry_timeout=3600,attr_timeout=3600"


def unpack(bench: Bench, source: Path) -> Path:
    """A folder on disk with a file for each tensor."""
    folder = source.with_suffix(".unpacked")
    if not folder.exists():
        with bench.mount(source) as mounted:
            shutil.copytree(mounted.path, folder, ignore=shutil.ignore_patterns(".*"))
    return folder


def commands_serving(folder: Path) -> dict[str, list[str | Path]]:
    """Each peer in the foreground, less its mountpoint. Threads help some work and hurt other."""
    image, archive, tar = (folder.with_suffix(suffix) for suffix in (".squashfs", ".zip", ".tar"))
    if not tar.exists():
        uncompressed = ("-noI", "-noD", "-noF", "-noX", "-b", "1M")
        run("mksquashfs", folder, image, *uncompressed, "-no-progress")
        subprocess.run(["zip", "-q0r", archive, "."], cwd=folder, check=True)
        run("tar", "-cf", tar, "-C", folder, ".")
    bindfs = ["bindfs", "-f", "--no-allow-other", "-o", CACHING]
    return {
        "bindfs": [*bindfs, folder],
        "bindfs --multithreaded": [*bindfs, "--multithreaded", folder],
        "squashfuse_ll": ["squashfuse_ll", "-f", image],
        "fuse-zip": ["fuse-zip", "-f", "-r", "-o", CACHING, archive],
        "ratarmount": ["ratarmount", "-f", "-o", CACHING, tar],
    }


def direct_commands(folder: Path) -> dict[str, list[str | Path]]:
    """Those that have a direct mode, in it."""
    direct = CACHING.replace("kernel_cache", "direct_io")
    return {
        f"{name}, direct": [direct if word == CACHING else word for word in command]
        for name, command in commands_serving(folder).items()
        if CACHING in command
    }


@contextlib.contextmanager
def mount_peer(bench: Bench, command: list[str | Path]) -> Iterator[Path]:
    with (
        tempfile.TemporaryDirectory(dir=bench.folder) as path,
        subprocess.Popen([*command, path], stdout=subprocess.DEVNULL) as daemon,
    ):
        try:
            while not os.path.ismount(path):
                if daemon.poll() is not None:
                    raise RuntimeError(f"{command[0]} could not mount")
                time.sleep(0.01)
            yield Path(path)
        finally:
            if subprocess.run(["fusermount3", "-uz", path], check=False).returncode != 0:
                daemon.terminate()


def contestants(
    bench: Bench, source: Path, work: Callable[[Path], object], is_direct: bool = False
) -> dict[str, Contestant]:
    """Each peer doing `work` on a fresh mount of the tensors of `source`."""

    def turn(command: list[str | Path]) -> float:
        with mount_peer(bench, command) as path:
            return seconds_of(lambda: work(path))

    commands = (direct_commands if is_direct else commands_serving)(unpack(bench, source))
    return {name: partial(turn, command) for name, command in commands.items()}


def best(times: Mapping[str, float], among: Mapping[str, Contestant]) -> tuple[str, float]:
    return min(((name, times[name]) for name in among), key=lambda entry: entry[1])
