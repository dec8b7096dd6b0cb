"""Checks that what `load` returns behaves as safetensors' own tensors do, on the first GPU.

Usage: python -m benchmarks.gpu_checks FOLDER     (it writes a small model there)
"""

import contextlib
import importlib
import io
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from benchmarks.gpu_model import DEVICE, Tensors
from benchmarks.harness import Bench

MIB = 1 << 20


def make_module() -> Any:
    """With large and small tensors, and two dtypes."""
    layers = torch.nn.Linear(1024, 768), torch.nn.BatchNorm1d(768), torch.nn.Linear(768, 512)
    return torch.nn.Sequential(*layers)


def require(condition: bool, fault: str) -> None:
    if not condition:
        raise AssertionError(fault)


def values(weights: Tensors, expected: Tensors) -> None:
    require(set(weights) == set(expected), "the names differ")
    for name, tensor in expected.items():
        found = weights[name].cpu()
        require(found.dtype == tensor.dtype and torch.equal(found, tensor), f"{name} differs")


def torch_save(weights: Tensors, expected: Tensors) -> None:
    whole, part = io.BytesIO(), io.BytesIO()
    torch.save(weights, whole)
    values(torch.load(io.BytesIO(whole.getvalue())), expected)
    torch.save(weights["0.bias"], part)
    require(part.tell() < 4 * expected["0.bias"].nbytes, "one tensor was saved with others")


def save_model(weights: Tensors, expected: Tensors) -> None:
    library = importlib.import_module("safetensors.torch")
    module = make_module()
    module.load_state_dict(weights, assign=True)
    with tempfile.NamedTemporaryFile() as file:
        library.save_model(module, file.name)
        values(library.load_file(file.name), expected)


def training(weights: Tensors, expected: Tensors) -> None:
    module = make_module()
    module.load_state_dict(weights, assign=True)
    loss = module[:1](torch.ones(2, 1024).to(DEVICE)).square().sum()
    weights["2.weight"].mul_(2)  # It takes no part in the loss, so backward must not mind.
    loss.backward()
    torch.optim.SGD(module.parameters(), lr=1e-3).step()
    changed = {name for name, w in weights.items() if not torch.equal(w.cpu(), expected[name])}
    require(changed == {"0.weight", "0.bias", "2.weight"}, f"what changed is {sorted(changed)}")


def unused_bytes() -> int:
    return int(torch.cuda.memory_reserved(DEVICE) - torch.cuda.memory_allocated(DEVICE))


def large_segments() -> int:
    return int(torch.cuda.memory_stats(DEVICE)["segment.large_pool.current"])


def reserved_memory() -> str:
    """Loads a model of its own, which is larger than the bundle's max_split_size_mb."""
    client = importlib.import_module("safetensors_fs")
    with tempfile.NamedTemporaryFile(suffix=".pt") as file:
        torch.save({f"w{n}": torch.zeros(12 * MIB, dtype=torch.uint8) for n in range(8)}, file.name)
        torch.cuda.empty_cache()
        unused, segments = unused_bytes(), large_segments()
        loaded = client.load(file.name, DEVICE)
    unused, segments = unused_bytes() - unused, large_segments() - segments
    # An expandable segment grows by 20 MiB at a time.
    require(unused <= 20 * MIB, f"{unused // MIB} MiB more are reserved and unused")
    if "max_split_size_mb" not in os.environ.get("PYTORCH_CUDA_ALLOC_CONF", ""):
        require(segments <= 1, f"{len(loaded)} tensors took {segments} segments")
    return f"{unused // MIB} MiB more unused, {segments} more segments"


def load_and_check(
    check: Callable[[Tensors, Tensors], None], source: Path, expected: Tensors
) -> str:
    weights = importlib.import_module("safetensors_fs").load(source, DEVICE)
    check(weights, expected)
    return str(weights.report.route)


def passes(name: str, trial: Callable[..., str], *arguments: Any) -> bool:
    try:
        verdict, detail = "right", trial(*arguments)
    except ImportError as error:
        verdict, detail = "unavailable", str(error)
    except Exception as error:
        verdict, detail = "wrong", repr(error)
    print(f"{verdict:<11}  {name:<36}  {detail}", flush=True)
    return verdict != "wrong"


def main() -> int:
    bench = Bench(Path(os.environ["STFS_BUILD"]), Path(sys.argv[1]), rounds=0)
    expected = make_module().state_dict()
    sources = [bench.folder / "module.pt"]
    torch.save(expected, sources[0])
    results = [passes("reserved_memory", reserved_memory)]
    with contextlib.ExitStack() as stack:
        if bench.can_mount(sources[0]):
            sources.append(stack.enter_context(bench.mount(sources[0])).path)
        for source in sources:
            way = "from a mount" if source.is_dir() else "with no mount"
            results += [
                passes(f"{check.__name__}, {way}", load_and_check, check, source, expected)
                for check in (values, torch_save, save_model, training)
            ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
