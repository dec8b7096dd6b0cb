"""scripts/gpu-bundle, on a machine that has nothing but glibc, a shell and the driver."""

import re
import shutil
from pathlib import Path

import pytest

from support import gpu
from support.programs import PROJECT, run

pytestmark = [pytest.mark.timeout(900), pytest.mark.usefixtures("gpu_support", "root")]


def test_the_bundle_checks_a_bare_machine_and_names_what_it_skips(tmp_path):
    bundle = tmp_path / "bundle"
    run(PROJECT / "scripts/gpu-bundle", bundle)
    assert sum(path.lstat().st_size for path in bundle.rglob("*")) < 40 << 20

    needed = re.findall(r"/\S*/(?:ld-linux\S*|lib[cm]\.so\S*)", run("ldd", gpu.STAND_IN).stdout)
    for path in map(Path, [*needed, "/bin/sh", "/usr/bin/dirname", "/usr/bin/timeout"]):
        copy = tmp_path / path.relative_to("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    for folder in ("driver", "dev", "proc", "tmp"):
        (tmp_path / folder).mkdir()
    shutil.copy(gpu.STAND_IN, tmp_path / "driver")

    script = """mount -t tmpfs none dev && mknod -m 666 dev/null c 1 3 && mount -t proc none proc
        LD_LIBRARY_PATH=/driver TMPDIR=/tmp chroot . /bundle/run --size 9"""
    result = run("unshare", "-m", "sh", "-ec", script, cwd=tmp_path)
    assert "Every byte was right" in result.stdout and "/dev/fuse" in result.stdout
    assert "Skipped the loading benchmark: there is no python3" in result.stderr
