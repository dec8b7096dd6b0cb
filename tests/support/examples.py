"""The examples in the README and the manual.

A `console` block is run, and its output is compared. A block whose first line is a comment with a
file's name is saved under that name. Any other is a diagram (`text`), or a synopsis, or follows a
comment that names the test that runs it or says why none does.
"""

import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from support import gpu
from support.gpu_processes import STAND_IN_TORCH
from support.programs import BUILD, PROJECT
from support.terminal import on_terminal

PAGES = [PROJECT / "README.md", PROJECT / "src/README.md", *sorted(PROJECT.glob("mount/doc/*.md"))]


@dataclass
class Block:
    before: str  # The last line with anything on it.
    language: str
    code: str

    @property
    def file_name(self):
        found = re.match(r"(?:!|//|#) (\w+\.\w+)\n", self.code)
        return found and found[1]

    @property
    def commands(self):
        """Each with its output."""
        examples = re.split(r"^\$ ", self.code, flags=re.MULTILINE)[1:]
        return [example.split("\n", 1) for example in examples if self.language == "console"]


def blocks_of(page):
    pattern = r"([^\n]*)\n+```(\w*)\n(.*?)^```"
    return [
        Block(*found) for found in re.findall(pattern, page.read_text(), re.DOTALL | re.MULTILINE)
    ]


def run_example(command, folder):
    """What a terminal of 80 columns shows. Only a command that finds something may fail."""
    point = str(folder / "mnt")
    command = command.replace("/mnt/m", point).removeprefix("sudo ")
    if os.geteuid() != 0:
        command = re.sub("^umount", "fusermount3 -u", command)
    env = {"PATH": f"{BUILD}:{Path(sys.executable).parent}:{os.environ['PATH']}", "NO_COLOR": "1"}
    env |= gpu.ENVIRONMENT if "mount.safetensors" in command else {}
    env |= gpu.ENVIRONMENT | {"PYTHONPATH": STAND_IN_TORCH} if "load.py" in command else {}
    may_find = re.match(r"safetensors-fs (diff|check|history)", command)
    script = f"cd {folder}\n{command}\n" + ("[[ $? -lt 2 ]]" if may_find else "")
    shown, _ = on_terminal("bash", "-o", "pipefail", "-c", script, env=env)
    return shown.replace(point, "/mnt/m").replace(str(folder), "/home/you")
