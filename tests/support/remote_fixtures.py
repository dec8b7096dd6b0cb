"""A stand-in Hub with a sharded model, and an environment that leads to it alone."""

import os

import pytest

from support.hub import Hub
from support.models import random_tensor, write_shards

MODEL = "hf://org/name"
SHARDS = [{"a": random_tensor("F32", [300, 256])}, {"b": random_tensor("BF16", [8])}]
A = SHARDS[0]["a"].data


@pytest.fixture
def hub(tmp_path, monkeypatch):
    served = Hub(write_shards(tmp_path / "served", SHARDS))
    (served.folder / "config.json").write_text("{}")
    for name in list(os.environ):
        if name.startswith(("HF_", "HUGGING", "TRANSFORMERS_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HF_ENDPOINT", served.url)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    yield served
    served.close()


@pytest.fixture
def impatient(hub, monkeypatch):
    """The waits between retries shrink with the timeout."""
    monkeypatch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "1")
