"""Saves a model with FSDP2 from three processes on loopback: save_with_fsdp.py MODEL FOLDER."""

import os
import sys
from pathlib import Path

import torch
import torch.distributed.checkpoint as dcp
import transformers
from torch.distributed.checkpoint.filesystem import SerializationFormat
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Shard

RANKS = 3


def by_columns_if_even(parameter):
    return Shard(1) if parameter.ndim == 2 and parameter.shape[1] % RANKS == 0 else None


def save(rank, model, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    store = f"file://{folder}/store"
    torch.distributed.init_process_group("gloo", init_method=store, rank=rank, world_size=RANKS)
    mesh = torch.distributed.init_device_mesh("cpu", (RANKS,))
    for layer in model.encoder.layer:
        fully_shard(layer, mesh=mesh, shard_placement_fn=by_columns_if_even)
    state = fully_shard(model, mesh=mesh).state_dict()

    writers = {
        "dcp": dcp.FileSystemWriter(folder / "dcp", sync_files=False, thread_count=2),
        "dcp-safetensors": dcp.FileSystemWriter(
            folder / "dcp-safetensors", serialization_format=SerializationFormat.SAFETENSORS
        ),
        "safetensors": dcp.HuggingFaceStorageWriter(
            str(folder / "safetensors"), save_distributed=True
        ),
    }
    for writer in writers.values():
        dcp.save(state, storage_writer=writer)
    (folder / "dtensors").mkdir(exist_ok=True)
    torch.save(state, folder / f"dtensors/model_world_size_{RANKS}_rank_{rank}.pt")
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    # The ranks are forked, which is safe only while torch has started no threads.
    torch.set_num_threads(1)
    arguments = (transformers.AutoModel.from_pretrained(sys.argv[1]), Path(sys.argv[2]))
    torch.multiprocessing.start_processes(save, arguments, RANKS, start_method="fork")
