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


def passes(check: Callable[[Tensors, Tensors], None], source: Path, expected: Tensors) -> bool:
    client = importlib.import_module("safetensors_fs")
    try:
        weights = client.load(source, DEVICE)
        check(weights, expected)
        verdict, detail = "right", weights.report.route
    except ImportError as error:
        verdict, detail = "unavailable", str(error)
    except Exception as error:
        verdict, detail = "wrong", repr(error)
    name = f"{check.__name__}, {'from a mount' if source.is_dir() else 'with no mount'}"
    print(f"{verdict:<11}  {name:<36}  {detail}", flush=True)
    return verdict != "wrong"


def main() -> int:
    bench = Bench(Path(os.environ["STFS_BUILD"]), Path(sys.argv[1]), rounds=0)
    expected = make_module().state_dict()
    sources = [bench.folder / "module.pt"]
    torch.save(expected, sources[0])
    with contextlib.ExitStack() as stack:
        if bench.can_mount(sources[0]):
            sources.append(stack.enter_context(bench.mount(sources[0])).path)
        checks = (values, torch_save, save_model, training)
        results = [passes(check, source, expected) for source in sources for check in checks]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
