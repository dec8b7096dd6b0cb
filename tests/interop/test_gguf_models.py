"""The gguf package writes and quantises a real model. Our bytes and values equal its own."""

import json

import gguf
import safetensors.torch
import torch

from support import gguf_library
from support.programs import CLI, run
from support.published import SMOLLM, download

Type = gguf.GGMLQuantizationType


def test_a_real_model(mount, tmp_path):
    kinds = ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "MXFP4", "TQ1_0", "TQ2_0", "F16", "BF16"]
    weights = safetensors.torch.load_file(download(SMOLLM) / "model.safetensors")
    tensors = {}
    for name in sorted(name for name in weights if "embed" not in name and ".1" not in name):
        values = weights[name].float().numpy()
        kind = Type[kinds[0]] if values.ndim == 2 else Type.F32
        if values.shape[-1] % gguf.GGML_QUANT_SIZES[kind][0] != 0:
            kind = Type.Q8_0
        elif values.ndim == 2:
            kinds = kinds[1:] + kinds[:1]
        tensors[name] = gguf.quantize(values, kind), kind
    tokens = [f"tökén {i}" for i in range(49_152)]
    m = mount(gguf_library.write(tmp_path / "m.gguf", tensors, tokens))

    assert gguf_library.assert_same(m) == {*kinds, "F32"}
    (metadata,) = json.loads(m.text(".model/metadata.json")).values()
    assert json.loads(metadata["tokenizer.ggml.tokens"]) == tokens
    assert m.attribute("", "metadata.general.architecture") == "llama"

    assert run(CLI, "export", m.source, tmp_path / "out", "-o", "dequantize").stderr == ""
    exported = safetensors.torch.load_file(tmp_path / "out/model.safetensors")
    for name, (data, kind) in tensors.items():
        assert exported[name].float().equal(torch.tensor(gguf.dequantize(data, kind))), name


def test_random_blocks_of_the_types_that_it_cannot_quantise(mount, tmp_path):
    kinds = ["Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL", "IQ4_XS", "NVFP4"]
    tensors = {kind: gguf_library.random_blocks(Type[kind]) for kind in kinds}
    m = mount(gguf_library.write(tmp_path / "m.gguf", tensors))
    assert gguf_library.assert_same(m) == set(kinds)
