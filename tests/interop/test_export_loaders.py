"""The usual loaders open the exports, in place and as copies."""

import pytest
import safetensors.torch
import torch
import transformers

from support.checkpoint_reference import CODES, assert_shows, described, random_tensor
from support.programs import run
from support.published import DISTILGPT2, download

SAFETENSORS = ".export/safetensors/model.safetensors"
PYTORCH = ".export/pytorch/pytorch_model.bin"


@pytest.fixture
def every_dtype(mount, tmp_path):
    tensors = {code: random_tensor(dtype, [300, 6])[:, 1:] for dtype, code in CODES.items()}
    tensors |= {"scalar": torch.tensor(1.5), "empty": torch.empty(2, 0, 3), "é": torch.eye(3).T}
    torch.save(tensors, tmp_path / "m.pt")
    return mount(tmp_path / "m.pt", "force")  # Safetensors cannot hold C128.


@pytest.mark.parametrize("mmap", [False, True])
def test_torch_loads_the_pytorch_export(every_dtype, mmap):
    loaded = torch.load(every_dtype / PYTORCH, weights_only=True, mmap=mmap)
    assert_shows(every_dtype, loaded)
    assert all(tensor.is_contiguous() for tensor in loaded.values())


def test_unzip_finds_no_fault_in_the_pytorch_export(every_dtype):
    assert "No errors" in run("unzip", "-tq", every_dtype / PYTORCH).stdout


def test_the_library_loads_the_safetensors_export(every_dtype):
    loaded = safetensors.torch.load_file(every_dtype / SAFETENSORS)
    assert_shows(every_dtype, loaded | {"C128": torch.load(every_dtype.source)["C128"]})
    assert every_dtype.text(".export/safetensors/OMITTED.txt").startswith("C128:")


def test_a_cast_export_is_the_file_that_the_library_writes(mount, tmp_path):
    tensors = {"b": torch.randn(5, 7).T, "a": torch.randn(3), "n": torch.arange(3)}
    torch.save(tensors, tmp_path / "m.pt")
    cast = {k: (t.bfloat16() if k != "n" else t).contiguous() for k, t in tensors.items()}
    expected = safetensors.torch.save(cast, {"format": "pt"})
    assert mount(tmp_path / "m.pt", "dtype=bf16").read(SAFETENSORS) == expected


def test_torch_maps_an_export_past_4_gib(mount, tmp_path):
    row = random_tensor(torch.uint8, [2**20])
    torch.save({"big": row.expand(4097, -1), "after": torch.arange(5)}, tmp_path / "m.pt")
    loaded = torch.load(mount(tmp_path / "m.pt") / PYTORCH, weights_only=True, mmap=True)
    assert described(loaded["big"][-1]) == described(row)
    assert loaded["after"].tolist() == [0, 1, 2, 3, 4]


def logits_of(folder):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    with torch.no_grad():
        return model(torch.tensor([[464, 3290, 318, 257]])).logits


def test_distilgpt2_goes_to_pytorch_and_back(mount, tmp_path):
    original = mount(download(DISTILGPT2))
    run("cp", "-r", original / ".export/pytorch", tmp_path / "pytorch")
    converted = mount(tmp_path / "pytorch")
    run("cp", "-r", converted / ".export/safetensors", tmp_path / "back")

    expected = logits_of(original.source)
    assert torch.equal(logits_of(tmp_path / "pytorch"), expected)
    assert torch.equal(logits_of(tmp_path / "back"), expected)
    run("cmp", original / SAFETENSORS, tmp_path / "back/model.safetensors")
    assert original.log == converted.log == ""
