"""What FSDP2 saved of a real model exports to the original's bytes."""

import sys

import pytest
import safetensors.torch
import torch

from support.programs import CLI, PROJECT, run
from support.published import MINILM, download


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fsdp")
    run(sys.executable, PROJECT / "tests/support/save_with_fsdp.py", download(MINILM), folder)
    return folder


@pytest.mark.parametrize("kind", ["dcp", "dcp-safetensors", "safetensors", "dtensors"])
def test_the_export_is_the_original(saved, kind, tmp_path):
    assert run(CLI, "export", saved / kind, tmp_path / "out").stderr == ""
    exported = safetensors.torch.load_file(tmp_path / "out/model.safetensors")
    original = safetensors.torch.load_file(download(MINILM) / "model.safetensors")
    del original["embeddings.position_ids"]  # transformers no longer saves this buffer.
    assert exported.keys() == original.keys()
    for name, tensor in original.items():
        assert torch.equal(exported[name].view(torch.uint8), tensor.view(torch.uint8)), name
