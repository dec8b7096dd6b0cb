"""Packs matrices as GPTQ and as AWQ. It is a program, since auto-round patches transformers.

Usage: python -m support.pack_with_auto_round FOLDER NAME...

It reads FOLDER/weights.pt. For each NAME, such as gptq-4, it writes the packed tensors and the
values that they stand for to FOLDER/NAME.pt.
"""

import sys
from pathlib import Path

import torch
from auto_round.export.export_to_awq.utils import WQLinear_GEMM
from auto_round_extension.torch.qlinear_torch_zp import QuantLinear

GROUP = 64


def rounded_in_groups(weight, bits):
    """Gives the scales, the zero points, and the values that the codes stand for."""
    groups, most = weight.view(len(weight), -1, GROUP), 2**bits - 1
    low, high = groups.amin(2, keepdim=True), groups.amax(2, keepdim=True)
    scales = ((high - low) / most).half().float()
    zeros = (-low / scales).round().clamp(1, most)  # GPTQ v1 cannot store a zero point of 0.
    codes = (groups / scales + zeros).round().clamp(0, most)
    return scales[..., 0], zeros[..., 0], ((codes - zeros) * scales).view_as(weight)


def packed(method, bits, weight, scales, zeros):
    outputs, inputs = weight.shape
    linear = torch.nn.Linear(inputs, outputs, bias=False).requires_grad_(False)
    linear.weight.copy_(weight)
    if method == "awq":
        factors = {"scales": scales.T.contiguous(), "zeros": zeros.T.contiguous()}
        return WQLinear_GEMM.from_linear(linear, bits, GROUP, device="cpu", **factors)
    layer = QuantLinear(bits, GROUP, inputs, outputs, bias=False)
    layer.pack(linear, scales, zeros, device="cpu")
    return layer


def main(folder, *names):
    for name in names:
        method, bits = name.split("-")
        tensors, values = {}, {}
        for layer, weight in torch.load(Path(folder, "weights.pt")).items():
            scales, zeros, values[layer] = rounded_in_groups(weight, int(bits))
            module = packed(method, int(bits), weight, scales, zeros)
            tensors |= module.state_dict(prefix=f"{layer}.")
        torch.save((tensors, values), Path(folder, f"{name}.pt"))


if __name__ == "__main__":
    main(*sys.argv[1:])
