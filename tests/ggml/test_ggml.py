"""What needs llama.cpp, and so is not a part of scripts/test. After `scripts/test --interop`:

micromamba create -p LLAMA -c conda-forge llama.cpp
STFS_LLAMA=LLAMA ~/.cache/safetensors-fs/venv/bin/python -m pytest tests/ggml
"""

import os
from pathlib import Path

import gguf
import pytest
import safetensors.torch

from support import gguf_library
from support.programs import run
from support.published import SMOLLM, download


@pytest.fixture
def llama():
    if "STFS_LLAMA" not in os.environ:
        pytest.skip("STFS_LLAMA does not name an installation of llama.cpp")
    return Path(os.environ["STFS_LLAMA"]).resolve()


def test_the_grid_types(mount, tmp_path, llama):
    kinds = ["IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S"]
    tensors = {kind: gguf_library.random_blocks(gguf.GGMLQuantizationType[kind]) for kind in kinds}
    source = gguf_library.write(tmp_path / "m.gguf", tensors)
    m = mount(source, env={"LD_LIBRARY_PATH": str(llama / "lib")})
    assert gguf_library.assert_same(m) == set(kinds)


def write_smollm(path):
    """With ggml's names and the keys that llama-quantize asks for. Heads are not interleaved."""
    writer, names = (
        gguf.GGUFWriter(path, "llama"),
        gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 30),
    )
    writer.add_block_count(30)
    writer.add_context_length(8192)
    writer.add_embedding_length(576)
    writer.add_feed_forward_length(1536)
    writer.add_head_count(9)
    writer.add_head_count_kv(3)
    writer.add_layer_norm_rms_eps(1e-5)
    for name, weight in safetensors.torch.load_file(download(SMOLLM) / "model.safetensors").items():
        values = weight.half() if weight.ndim == 2 else weight.float()
        writer.add_tensor(names.get_name(name, [".weight"]), values.numpy())
    gguf_library.finish(writer)


def test_a_model_from_llama_quantize(mount, tmp_path, llama):
    whole, quantised = tmp_path / "m-F16.gguf", tmp_path / "m-Q4_K_M.gguf"
    write_smollm(whole)
    run(llama / "bin/llama-quantize", whole, quantised, "Q4_K_M")
    m = mount(quantised)
    assert gguf_library.assert_same(m) == {"F32", "Q4_K", "Q5_0", "Q6_K", "Q8_0"}

    run(llama / "bin/llama-gguf-split", "--split-max-tensors", 100, quantised, tmp_path / "part")
    parts = mount(tmp_path / "part-00002-of-00003.gguf")
    assert parts.read(".reports/SHA256SUMS") == m.read(".reports/SHA256SUMS")
