"""Loads tensors straight into GPU memory, from a safetensors-fs mount or with none.

    weights = safetensors_fs.load("/mnt/m", device="cuda:0")
    weights = safetensors_fs.load("model/", device="cuda:0", options="dequantize")
    safetensors_fs.copy_into("/mnt/m", {"lm_head.weight[0of4]": shard})

A failure is an OSError with the errno of safetensors-fs-gpu(7). Only `load` imports torch.
"""

from safetensors_fs._calls import Info, Report, Route, Worker, copy_into, info, worker
from safetensors_fs._load import Weights, load

__all__ = ["Info", "Report", "Route", "Weights", "Worker", "copy_into", "info", "load", "worker"]
