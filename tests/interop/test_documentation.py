"""Runs the examples of the README and the manual, and compares what they print."""

import pytest

from support import example_models
from support.examples import PAGES, blocks_of, run_example
from support.mounts import mount_entry, unmount
from support.programs import CLI, PROJECT, run
from support.published import DISTILGPT2, download

WITH_EXAMPLES = [page for page in PAGES if any(block.commands for block in blocks_of(page))]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_examples(fuse, tmp_path, page):
    example_models.prepare(tmp_path, page)
    points = [tmp_path / "m", tmp_path / "mnt"]
    try:
        for block in blocks_of(page):
            if block.file_name:
                (tmp_path / block.file_name).write_text(
                    block.code.replace("/mnt/m", str(points[1]))
                )
            for command, expected in block.commands:
                assert run_example(command, tmp_path) == expected, command
        assert not any(map(mount_entry, points))
    finally:
        for point in points:
            unmount(point)


def test_the_readmes_figure_is_what_the_product_draws():
    words = ["cat", download(DISTILGPT2), "wpe.weight[:200,:320].svg", "-o", "strip=transformer."]
    is_same = (
        run(CLI, *words).stdout.rstrip() == (PROJECT / "mount/doc/figure.svg").read_text().rstrip()
    )
    assert is_same, f"make it again with: safetensors-fs {words}"
