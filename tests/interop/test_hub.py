"""A model on the real Hub, or its mirror, equals its download."""

import os

from support.programs import CLI, run
from support.published import DISTILGPT2, download


def test_a_remote_model_equals_its_download(tmp_path):
    local = download(DISTILGPT2)
    env = os.environ | {"HF_HUB_CACHE": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    assert run(CLI, "diff", f"hf://{DISTILGPT2}", local, env=env).stdout.startswith("same: 82")
    fetched = sum(path.stat().st_size for path in tmp_path.glob("safetensors-fs/*/*"))
    assert fetched > (local / "model.safetensors").stat().st_size
