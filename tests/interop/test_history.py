"""The figures of `history` against NumPy in float64."""

import json

import numpy
import pytest
import torch

from support.programs import CLI, run


def test_values_agree_with_numpy(tmp_path):
    torch.manual_seed(0)
    shapes = {"large": (300, 700), "turned": (33, 65), "scalar": (), "repeated": (5,)}
    weights = {name: torch.randn(shape, dtype=torch.float64) for name, shape in shapes.items()}
    saved = []
    for step, dtype in enumerate([torch.bfloat16, torch.float32, torch.float16, torch.float64] * 2):
        weights = {name: w + 0.01 * torch.randn_like(w) for name, w in weights.items()}
        if step == 5:
            weights["large"][200, 3], weights["turned"][1, 2] = torch.nan, torch.inf
        state = {name: w.to(dtype) for name, w in weights.items()}
        state |= {"turned": state["turned"].T, "repeated": state["repeated"].expand(99, 5)}
        torch.save(state, tmp_path / f"step-{step}.pt")
        saved.append({name: w.double().numpy().ravel() for name, w in state.items()})

    found = json.loads(run(CLI, "history", tmp_path, "--json", status=1).stdout)
    assert [tensor["name"] for tensor in found["tensors"]] == sorted(shapes)
    for tensor in found["tensors"]:
        values = [each[tensor["name"]] for each in saved]
        norms = [numpy.linalg.norm(v[numpy.isfinite(v)]) for v in values]
        changes = []
        for a, b in zip(values, values[1:]):
            both = numpy.isfinite(a) & numpy.isfinite(b)
            changes.append(numpy.linalg.norm(b[both] - a[both]) / numpy.linalg.norm(a[both]))
        assert tensor["l2"] == pytest.approx(norms, rel=1e-12)
        assert tensor["relative"][0] is None
        assert tensor["relative"][1:] == pytest.approx(changes, rel=1e-12)
        assert tensor["nonfinite"] == [numpy.sum(~numpy.isfinite(v)) for v in values]
