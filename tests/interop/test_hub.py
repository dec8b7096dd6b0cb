"""A model on the real Hub, or its mirror, equals its download."""

import os

from huggingface_hub import snapshot_download

from support.programs import CLI, run
from support.published import DISTILGPT2, MINILM, download


def test_a_remote_model_equals_its_download(tmp_path):
    local = download(DISTILGPT2)
    env = os.environ | {"HF_HUB_CACHE": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    assert run(CLI, "diff", f"hf://{DISTILGPT2}", local, env=env).stdout.startswith("same: 82")
    fetched = sum(path.stat().st_size for path in tmp_path.glob("safetensors-fs/*/*"))
    assert fetched > (local / "model.safetensors").stat().st_size


def test_check_verifies_the_hubs_hash_of_a_download(tmp_path):
    snapshot_download(MINILM, allow_patterns=["model.safetensors"], local_dir=tmp_path)
    for folder in [download(DISTILGPT2), tmp_path]:
        assert run(CLI, "check", folder).stdout.endswith("; 1 file verified by the Hub's hash\n")
