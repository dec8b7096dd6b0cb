"""Runs the `console` examples of the docs on the model that they use, and checks their output.

A block of code whose first line is a comment with a file's name is saved under that name.
"""

import os
import re
import sys
from pathlib import Path

import pytest

from support.mounts import mount_entry, unmount, wait_until
from support.programs import BUILD, PROJECT, run
from support.published import DISTILGPT2, download

PAGES = [
    "README.md",
    "mount/doc/mount.safetensors.8.md",
    "mount/doc/safetensors-fs-views.7.md",
    "mount/doc/safetensors-fs-edit.7.md",
]


@pytest.mark.parametrize("page", PAGES)
def test_examples(fuse, tmp_path, page):
    (tmp_path / "model").symlink_to(download(DISTILGPT2))
    point = tmp_path / "m"
    text = (PROJECT / page).read_text().replace("/mnt/m", str(point)).replace("$ sudo ", "$ ")
    if os.geteuid() != 0:
        text = text.replace("$ umount", "$ fusermount3 -u")
    for code, name in re.findall(r"```\w+\n((?:!|//|#) (\w+\.\w+)\n.*?)```", text, re.DOTALL):
        (tmp_path / name).write_text(code)
    session = "".join(re.findall(r"```console\n(.*?)```", text, re.DOTALL))
    examples = re.split(r"^\$ ", session, flags=re.MULTILINE)[1:]
    assert len(examples) >= 4

    env = os.environ | {"PATH": f"{BUILD}:{Path(sys.executable).parent}:{os.environ['PATH']}"}
    try:
        for example in examples:
            command, expected = example.split("\n", 1)
            output = run("bash", "-o", "pipefail", "-c", command, cwd=tmp_path, env=env).stdout
            assert output == expected, command
        assert not mount_entry(point)
        wait_until(lambda: not point.exists(), "the mountpoint to be removed")
    finally:
        unmount(point)
