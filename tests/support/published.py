"""Published models, from the Hugging Face hub or its local cache."""

from pathlib import Path

from huggingface_hub import snapshot_download

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
DISTILGPT2 = "distilbert/distilgpt2"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
T5_SMALL = "google-t5/t5-small"


def download(name):
    patterns = ["model.safetensors", "config.json", "modules.json"]
    return Path(snapshot_download(name, allow_patterns=patterns))
