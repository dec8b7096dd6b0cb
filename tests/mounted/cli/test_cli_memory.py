"""`check`, `diff` and `cat` stream: they work under a limit far below the model's size."""

import subprocess

import pytest

from support import checkpoints
from support.models import Tensor, write_model
from support.programs import CLI, run


@pytest.fixture
def limits(measures_memory):
    """The limit counts private writable mappings, which hold all anonymous memory, and also the
    threads' stacks, touched or not."""
    return ["prlimit", f"--data={64 << 20}", f"--stack={1 << 20}"] if measures_memory else []


@pytest.mark.parametrize("io", ["mmap", "pread"])
@pytest.mark.parametrize(("words", "status"), [("check a", 0), ("diff a b", 1), ("cat b w.f32", 0)])
def test_in_64_mib(limits, tmp_path, words, status, io):
    small = {f"layers.{i}.weight": Tensor("F32", [4]) for i in range(20_000)}
    for name, dtype in [("a", "F32"), ("b", "BF16")]:
        write_model(tmp_path / name, {"w": Tensor(dtype, [8192, 8192])} | small)
    command = [*limits, CLI, *words.split(), "-o", f"io={io}"]
    result = subprocess.run(
        command, cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    assert (result.returncode, result.stderr) == (status, b"")


def test_a_compressed_checkpoint_in_64_mib(limits, tmp_path):
    zeros = checkpoints.saved(Tensor("F32", [1 << 25], bytes(1 << 27)))
    path = checkpoints.write(tmp_path / "m.bin", checkpoints.as_deflated({"w": zeros}))
    assert run(*limits, CLI, "diff", path, path).stdout.startswith("same")
