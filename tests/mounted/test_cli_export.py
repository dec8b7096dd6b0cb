"""`safetensors-fs export`."""

import os
from math import inf

import pytest

from support.checkpoints import write
from support.models import counting, random_tensor, tensor_of, write_model
from support.programs import CLI, run
from support.terminal import on_terminal

W = counting("F32", [2, 3])


@pytest.fixture
def model(tmp_path):
    large = random_tensor("F32", [9_000_001])
    write_model(tmp_path / "m/unet/model.safetensors", {"w": W, "large": large})
    write(tmp_path / "m/unet/config.json", b'{"dtype": "float32"}')
    return tmp_path / "m"


@pytest.mark.parametrize("options", ["ro", "dtype=f64,shard=1MB"])
@pytest.mark.parametrize("export", ["safetensors", "pytorch"])
def test_it_writes_what_the_mount_shows(mount, model, tmp_path, export, options):
    result = run(CLI, "export", model, tmp_path / "a/b/", "--format", export, "-o", options)
    assert (result.stdout, result.stderr) == ("", "")
    run("diff", "-r", tmp_path / "a/b", mount(model, options) / ".export" / export)
    assert os.listdir(tmp_path / "a") == ["b"]


def test_an_unknown_format_is_refused(model, tmp_path):
    result = run(CLI, "export", model, tmp_path / "x", "--format", "onnx", status=2)
    assert "pytorch" in result.stderr


def test_values_that_became_infinite_are_counted(tmp_path):
    tensors = {
        "big": tensor_of("F32", [4], [1e5, -7e4, inf, 1]),
        "mask": tensor_of("F32", [1], [-inf]),
    }
    source = write_model(tmp_path / "m.sft", tensors)
    (line,) = run(CLI, "export", source, tmp_path / "a", "-o", "dtype=f16").stderr.splitlines()
    assert "2 values of tensor 'big' became infinite" in line
    assert run(CLI, "export", source, tmp_path / "b", "-o", "dtype=bf16").stderr == ""


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        ("view=big:.f16.f32", "1 value of tensor 'big' became infinite"),
        ("view=big:.f16,dtype=f64", "1 value of tensor 'big' became infinite"),
        ("view=vast:.l2", "1 value of tensor 'vast' became infinite"),
        ("patch=edits/half.f32", "1 value of tensor 'half' became infinite"),
        ("include=tiny,include=zero,dtype=f16", "tensor 'tiny' became all zeros"),
        ("view=tiny:.f16.f32", "tensor 'tiny' became all zeros"),
        ("patch=edits/byte.f32", "tensor 'byte' became all zeros"),
    ],
)
def test_what_any_step_did_to_values_is_said(tmp_path, options, warning):
    tensors = {"big": [1e5, 1], "vast": [3e38, 3e38], "tiny": [1e-9, 0], "zero": [0, 0]}
    tensors = {name: tensor_of("F32", [1, 2], values) for name, values in tensors.items()}
    write(tmp_path / "edits/half.f32", tensors["big"].data)
    write(tmp_path / "edits/byte.f32", tensors["tiny"].data)
    others = {"half": counting("F16", [1, 2]), "byte": random_tensor("F8_E4M3", [1, 2])}
    source = write_model(tmp_path / "m.sft", tensors | others)
    messages = run(CLI, "export", source, "out", "-o", options, cwd=tmp_path).stderr
    assert warning in messages and messages.count("became") == 1


def test_a_private_models_export_is_private(model, tmp_path):
    model.chmod(0o700)
    run(CLI, "export", model, tmp_path / "out")
    modes = [(tmp_path / name).stat().st_mode & 0o777 for name in ["out", "out/unet/config.json"]]
    assert modes == [0o700, 0o600]


def test_it_says_what_it_wrote_and_what_is_missing(model, tmp_path):
    write(model / "unet/other_model.onnx", b"")
    write(model / "unet/custom.py", b"")
    shown, messages = on_terminal(CLI, "export", model, tmp_path / "out")
    assert "4 files" in shown and f"{tmp_path}/out/OMITTED.txt" in messages
