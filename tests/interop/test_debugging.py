"""The figures that help to debug a model agree with NumPy's, in float64, on real weights."""

import io
import json

import numpy
import pytest
from safetensors.numpy import load_file, save_file

from support.programs import CLI, run
from support.published import DISTILGPT2, download

NAMES = [f"transformer.{name}.weight" for name in ("wte", "h.2.attn.c_attn", "h.2.ln_1")]


@pytest.fixture(scope="module")
def model():
    return download(DISTILGPT2) / "model.safetensors"


def cat(model, path):
    return run(CLI, "cat", model, path, text=False).stdout


@pytest.mark.parametrize("steps", ["", ".T"])
@pytest.mark.parametrize("name", NAMES)
def test_reductions_and_statistics(model, name, steps):
    w = load_file(model)[name].astype(numpy.float64)
    w = w.T if steps else w
    for step, expected in {"l2": numpy.linalg.norm(w, axis=-1), "amax": abs(w).max(-1)}.items():
        found = numpy.load(io.BytesIO(cat(model, f"{name}{steps}.{step}.npy")))
        numpy.testing.assert_array_max_ulp(found, numpy.float32(expected), 1)
    found = json.loads(cat(model, f"{name}{steps}.stats"))
    assert found["l2"] == pytest.approx(numpy.linalg.norm(w), rel=1e-12)
    assert tuple(found["min_at"]) == numpy.unravel_index(w.argmin(), w.shape)
    assert tuple(found["max_at"]) == numpy.unravel_index(w.argmax(), w.shape)


def test_what_rounding_costs(model, tmp_path):
    a = {name: w for name, w in load_file(model).items() if name in NAMES}
    b = {name: w.astype(numpy.float16) for name, w in a.items()}
    save_file(b, tmp_path / "b")
    report = json.loads(run(CLI, "diff", model, tmp_path / "b", "--json", status=1).stdout)
    assert len(report["retyped"]) == len(NAMES)
    for entry in report["retyped"]:
        x, y = (side[entry["name"]].astype(numpy.float64) for side in (a, b))
        expected = numpy.linalg.norm(x - y) / numpy.linalg.norm(x)
        assert entry["values"]["relative"] == pytest.approx(expected, rel=1e-10)
