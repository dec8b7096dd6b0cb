"""The models that the suites measure. Each is written once in a run, when first asked for."""

import json
from pathlib import Path

import torch
from safetensors.torch import save_file

from benchmarks.harness import Bench

ROWS, COLUMNS = 131072, 4096


def weights(*shape: int) -> torch.Tensor:
    return torch.empty(shape, dtype=torch.bfloat16).normal_(std=0.02)


def expert_name(number: int) -> str:
    """Names as long, and as alike, as those of a large mixture of experts."""
    layer, rest = divmod(number, 3 * 256)
    expert, part = divmod(rest, 3)
    return f"model.layers.{layer}.mlp.experts.{expert}.{('gate', 'up', 'down')[part]}_proj.weight"


def save(tensors: dict[str, torch.Tensor], path: Path) -> None:
    save_file(tensors, path)
    path.chmod(0o644)


def write_experts(path: Path, numbers: range, size: int) -> None:
    """Writes the header directly, since the library takes minutes over so many tensors."""
    entries = {
        expert_name(number): {
            "dtype": "BF16",
            "shape": [4, size // 8],
            "data_offsets": [place * size, (place + 1) * size],
        }
        for place, number in enumerate(numbers)
    }
    header = json.dumps(entries, separators=(",", ":"), sort_keys=True).encode()
    header += b" " * (-len(header) % 8)
    data = weights(len(numbers) * size // 2).view(torch.uint8).numpy().tobytes()
    path.write_bytes(len(header).to_bytes(8, "little") + header + data)


def one_matrix(bench: Bench) -> Path:
    """1 GiB in the tensor `w`."""
    path = bench.folder / "matrix.safetensors"
    if not path.exists():
        save({"w": weights(ROWS, COLUMNS)}, path)
    return path


def many_matrices(bench: Bench) -> Path:
    """1 GiB in 128 tensors."""
    path = bench.folder / "matrices.safetensors"
    if not path.exists():
        save({expert_name(number): weights(1024, COLUMNS) for number in range(128)}, path)
    return path


def experts(bench: Bench, count: int, size: int = 64) -> Path:
    path = bench.folder / f"experts-{count}-{size}.safetensors"
    if not path.exists():
        write_experts(path, range(count), size)
    return path


def sharded_experts(bench: Bench, count: int, shards: int) -> Path:
    folder = bench.folder / f"sharded-{count}-{shards}"
    if folder.exists():
        return folder
    folder.mkdir()
    weight_map: dict[str, str] = {}
    for shard in range(shards):
        name = f"model-{shard + 1:05}-of-{shards:05}.safetensors"
        numbers = range(shard * count // shards, (shard + 1) * count // shards)
        write_experts(folder / name, numbers, 64)
        weight_map.update(dict.fromkeys(map(expert_name, numbers), name))
    index = json.dumps({"metadata": {}, "weight_map": weight_map}, indent=2, sort_keys=True)
    (folder / "model.safetensors.index.json").write_text(index)
    return folder
