"""The models that the manual's examples take for granted."""

import json

import gguf
import torch
from safetensors.torch import load_file, save_file

from support import gguf_library
from support.published import DISTILGPT2, SMOLLM, download


def write_ggufs(folder, tensors):
    for kind in (gguf.GGMLQuantizationType.F16, gguf.GGMLQuantizationType.Q4_0):
        data = gguf.quantize(tensors["transformer.wte.weight"].numpy(), kind)
        # GPT-2's first tokens are the printable ASCII characters.
        tokens = [chr(code) for code in range(33, 127)]
        path = folder / f"model-{kind.name}.gguf"
        gguf_library.write(path, {"token_embd.weight": (data, kind)}, tokens)


def write_fp8(folder, tensors):
    name = "transformer.h.0.mlp.c_fc.weight"
    scale = tensors[name].abs().amax(1, keepdim=True) / 448
    tensors |= {name: (tensors[name] / scale).to(torch.float8_e4m3fn), f"{name}_scale": scale}
    (folder / "fp8").mkdir()
    save_file(tensors, folder / "fp8/model.safetensors")
    config = {"dtype": "float32", "quantization_config": {"quant_method": "fp8"}}
    (folder / "fp8/config.json").write_text(json.dumps(config))


def prepare(folder, page):
    model = download(DISTILGPT2)
    (folder / "model").mkdir()
    for name in ("config.json", "model.safetensors"):
        (folder / "model" / name).symlink_to(model / name)
    if "debug" in page.name:
        (folder / "base").symlink_to(download(SMOLLM))
    for topic, write in {"gguf": write_ggufs, "quantised": write_fp8}.items():
        if topic in page.name:
            write(folder, load_file(model / "model.safetensors"))
