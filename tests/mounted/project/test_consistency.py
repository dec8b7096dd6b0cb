"""What is written in several places must agree: the folders, the options and the manual."""

import re

import pytest

from support.examples import PAGES, blocks_of
from support.programs import CLI, MOUNT, PROJECT, run


def test_each_folder_includes_only_those_above_it_in_the_map():
    table = (PROJECT / "src/README.md").read_text().split("\n## ")[0]
    order = re.findall(r"^\| `(?:\.\./)?(\w+)` \|", table, re.MULTILINE)
    folders = [path for path in (PROJECT / "src").iterdir() if path.is_dir()] + [PROJECT / "mount"]
    assert sorted(order) == sorted(folder.name for folder in folders)
    for folder in folders:
        for file in [*folder.rglob("*.h"), *folder.rglob("*.cpp")]:
            included = set(re.findall(r'#include "(\w+)/', file.read_text()))
            assert included <= set(order[: order.index(folder.name) + 1]), file


def options_of(program):
    text = re.search(r"\nOptions[^\n]*:\n( To (?:.+\n)+)", run(program, "--help").stdout)[1]
    return re.findall(r"^  (\S+)", text, re.MULTILINE)


@pytest.mark.parametrize(
    ("file", "pattern"),
    [
        ("mount/doc/mount.safetensors.8.md", "`{}[=`]"),
        ("src/cli/completions/safetensors-fs.bash", "[ ('\"]{}[= ]|{}$"),
        ("src/cli/completions/safetensors-fs.zsh", r"['\"*]{}\["),
    ],
)
def test_every_option_is_in_the_manual_and_the_completions(file, pattern):
    text = (PROJECT / file).read_text()
    names = [usage.split("=")[0] for usage in options_of(MOUNT)]
    assert "partial" in names
    assert [n for n in names if not re.search(pattern.replace("{}", n), text, re.MULTILINE)] == []


def test_the_command_has_the_options_that_need_no_mount():
    mount = options_of(MOUNT)
    assert options_of(CLI) == mount[: mount.index("direct_io")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(PROJECT)))
def test_every_example_is_run_or_says_why_not(page):
    blocks = blocks_of(page)
    commands = "\n".join(command for block in blocks for command, _ in block.commands)
    for block in blocks:
        if block.file_name:
            assert block.file_name in commands
        elif test := re.fullmatch(r"<!-- run by (\S+) -->", block.before):
            assert (PROJECT / test[1]).exists()
        elif block.before == "# SYNOPSIS":
            assert all(re.search("[A-Z]{3}", line) for line in block.code.splitlines())
        else:
            assert block.commands or block.language == "text" or "<!-- not run: " in block.before


def test_the_readme_links_to_every_page():
    links = set(re.findall(r"\]\(([^)]+)\)", (PROJECT / "README.md").read_text()))
    assert links == {str(page.relative_to(PROJECT)) for page in PAGES[1:]}
