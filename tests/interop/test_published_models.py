"""Real models give the bytes that the safetensors library gives."""

import json
import random

import pytest
import transformers
from safetensors import safe_open

from support.published import DISTILGPT2, MINILM, download


def random_slice(rng, length):
    start = rng.randrange(length)
    return slice(start, rng.randint(start + 1, length), rng.choice([1, 1, 2, 7]))


def assert_equals_the_library(m, folder):
    rng, names = random.Random(1), []
    for file in folder.glob("*.safetensors"):
        with safe_open(file, "numpy") as reference:
            names += reference.keys()
            for name in reference.keys():  # noqa: SIM118
                tensor = reference.get_tensor(name)
                assert m.read(name) == tensor.tobytes(), name
                assert json.loads(m.attribute(name, "shape")) == list(tensor.shape)
                assert m.attribute(name, "dtype") == reference.get_slice(name).get_dtype()
                for _ in range(3):
                    index = tuple(random_slice(rng, length) for length in tensor.shape)
                    text = ",".join(f"{s.start}:{s.stop}:{s.step}" for s in index) or "..."
                    assert m.read(f"{name}[{text}]") == tensor[index].tobytes(), (name, text)
                    assert m.read(f"{name}[{text}].T") == tensor[index].T.tobytes(), (name, text)
    assert len(names) > 50 and sorted(m.names()) == sorted(names)


@pytest.mark.parametrize("name", [MINILM, DISTILGPT2])
def test_a_published_model(mount, name):
    folder = download(name)
    assert_equals_the_library(mount(f"hf:{name}"), folder)


def test_a_model_that_transformers_sharded(mount, tmp_path):
    model = transformers.AutoModelForCausalLM.from_pretrained(download(DISTILGPT2))
    model.save_pretrained(tmp_path / "shards", max_shard_size="40MB")
    assert len(list(tmp_path.glob("shards/*.safetensors"))) > 3
    m = mount(tmp_path / "shards")
    assert_equals_the_library(m, tmp_path / "shards")
    assert m.log == ""
