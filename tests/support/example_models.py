"""The models that the manual's examples take for granted."""

import json

import gguf
import torch
from safetensors.torch import load_file, save_file

from support import gguf_library
from support.adapters import matrix, pair, write_peft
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


def write_adapter(folder, _tensors):
    factors = {}
    for layer in (3, 4, 5):
        module = f"transformer.h.{layer}.attn.c_attn"
        factors |= pair(module, matrix(2304, 2, layer), matrix(2, 768, layer))
    write_peft(folder / "adapter", factors, lora_alpha=0.002, fan_in_fan_out=True)


def write_step(folder, tensors):
    state = {f"module.{name}": tensor for name, tensor in tensors.items()}
    torch.save({"model": state, "optimizer": {"step": torch.ones(1)}}, folder / "step-900.pt")


WRITERS = {
    "gguf": [write_ggufs],
    "quantised": [write_fp8],
    "sums": [write_adapter],
    "recipes": [write_fp8, write_adapter, write_step],
    "README": [write_adapter, write_step],
}


def prepare(folder, page):
    model = download(DISTILGPT2)
    (folder / "model").mkdir()
    for name in ("config.json", "model.safetensors"):
        (folder / "model" / name).symlink_to(model / name)
    if "debug" in page.name:
        (folder / "base").symlink_to(download(SMOLLM))
    for topic, writers in WRITERS.items():
        for write in writers if topic in page.name else []:
            write(folder, load_file(model / "model.safetensors"))
