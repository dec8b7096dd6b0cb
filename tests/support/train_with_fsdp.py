"""Trains a model for one step under FSDP2 on loopback: train_with_fsdp.py MODEL FOLDER.

FOLDER gets the checkpoint with its optimizer in step/, and the trained weights in whole.pt.
"""

import os
import sys
from pathlib import Path

import torch
import torch.distributed.checkpoint as dcp
import transformers
from torch.distributed.checkpoint.state_dict import get_state_dict
from torch.distributed.fsdp import fully_shard

RANKS = 2


def train(rank, model, folder):
    torch.set_num_threads(1)  # Autograd's threads would race to remake the pool that forking lost.
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    store = f"file://{folder}/store"
    torch.distributed.init_process_group("gloo", init_method=store, rank=rank, world_size=RANKS)
    mesh = torch.distributed.init_device_mesh("cpu", (RANKS,))
    for part in [*model.model.layers, model]:
        fully_shard(part, mesh=mesh)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    tokens = torch.arange(rank, rank + 24).view(2, 12)
    model(input_ids=tokens, labels=tokens).loss.backward()
    optimizer.step()

    weights, moments = get_state_dict(model, optimizer)
    dcp.save({"model": weights, "optimizer": moments}, checkpoint_id=folder / "step")
    whole = {name: tensor.full_tensor() for name, tensor in weights.items()}
    if rank == 0:
        torch.save(whole, folder / "whole.pt")
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    # The ranks are forked, which is safe only while torch has started no threads.
    torch.set_num_threads(1)
    base = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=torch.float32)
    torch.multiprocessing.start_processes(
        train, (base, Path(sys.argv[2])), RANKS, start_method="fork"
    )
