"""patch=: tensors that replace a model's own."""

import math
import os
import random
import struct

import pytest

from support import gguf, naive
from support.exports import contents, files_in
from support.loose import as_npy, as_record, write_files, write_raw
from support.models import BITS, Tensor, counting, pack, random_tensor, tensor_of, write_model
from support.mounts import errno_of
from support.programs import CLI, run
from support.users import ALICE, BOB, can_read

W = counting("F32", [2, 3])
NEW = tensor_of("F32", [2, 3], [9, 8, 7, 6, 5, 4])


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "model/model.safetensors", {"fc.weight": W, "fc.bias": W}).parent


@pytest.fixture
def patch(tmp_path):
    return lambda files, name="edits": f"patch={write_files(tmp_path / name, files)}"


def every_value(dtype):
    """All finite values and zeros of a small float; random ones of any other dtype."""
    if dtype == "F4" or dtype.startswith("F8"):
        nans = {"F8_E5M2": {125, 127, 253, 255, 126, 254}}.get(dtype, set())
        data = bytes(0 if code in nans else code for code in range(256))
        return Tensor(dtype, [4, 2, 256 // BITS[dtype]], data)
    if dtype in ["I64", "U64", "BOOL"]:
        return tensor_of(dtype, [2, 3], [0, 1, 2**53 - 1, 1, 0, 7])
    if dtype in naive.MANTISSA_BITS:
        return naive.random_array(random.Random(1), [2, 3, 4], dtype).tensor()
    return random_tensor(dtype, [3, 4])


@pytest.mark.parametrize(
    "view",
    ["", ".T", ".be", ".rec", ".npy", ".T.npy", ".f64", ".f64.T.be.rec", ".T.f64.T", ".f64.npy"],
)
def test_a_view_that_is_patched_back_changes_nothing(mount, patch, view):
    tensors = {dtype: every_value(dtype) for dtype in BITS} | {"scalar": counting("F16", [])}
    m = mount(tensors)
    files = {
        name + view: m.read(name + view) for name in tensors if not errno_of(m.read, name + view)
    }
    assert len(files) >= len(tensors) - 4
    patched = mount(m.source, patch(files))
    assert contents(patched) == contents(m)
    for name in files:
        assert patched.attribute(name.removesuffix(view), "source").endswith(f"/edits/{name}")
    assert patched.text(".model/warnings.txt") == ""


@pytest.mark.parametrize("layout", ["flat", "nested"])
def test_a_copy_of_the_mount_is_a_patch(mount, tmp_path, layout):
    names = ["", "a", "a.b", "a/b", "%41", "x" * 300, "w.npy", "w", "w.T", "p.bin"]
    for component in "uv":
        tensors = {name: random_tensor("I16", [3], component + name) for name in names}
        write_model(tmp_path / f"model/{component}/model.safetensors", tensors)
    m = mount(tmp_path / "model", f"layout={layout}")
    for flags in ["-a", "-r"]:
        run("cp", flags, m.path, tmp_path / flags[1])
        patched = mount(tmp_path / "model", f"layout={layout},patch={tmp_path / flags[1]}")
        assert contents(patched) == contents(m)
        assert "/model/" not in patched.text(".model/tensors.json")


def test_values_are_rounded_once(mount, patch):
    just_over_half = 1 + 2**-8 + 2**-40  # By way of F32 it would be a tie, and go down.
    tensors = {
        "b": counting("BF16", [1]),
        "i": counting("I8", [4]),
        "e": Tensor("F8_E4M3", [6], bytes(6)),
    }
    files = {
        "b.f64": pack("F64", [just_over_half]),
        "i.f32": pack("F32", [0.5, 1.5, -2.5, -128.4]),
        "e.f64": pack("F64", [1.0625, 1.0625 + 2**-40, 1.1875, 464, -1e-9, math.nan]),
    }
    m = mount(tensors, patch(files))
    assert m.read("b.f64") == pack("F64", [1 + 2**-7])
    assert m.read("i") == pack("I8", [0, 2, -2, -128])
    assert m.read("e") == bytes([0x38, 0x39, 0x3A, 0x7E, 0x80, 0x7F])


@pytest.mark.parametrize(
    ("dtype", "value"), [("U8", 256), ("U8", -1), ("I32", math.nan), ("F8_E4M3", 500), ("BOOL", 2)]
)
def test_a_value_that_does_not_fit_is_an_error(tmp_path, patch, dtype, value):
    source = write_model(tmp_path / "a.safetensors", {"w": random_tensor(dtype, [1, 2])})
    options = patch({"w.f32": pack("F32", [0, value])})
    result = run(CLI, "export", source, tmp_path / "out", "-o", options, status=None)
    assert f"w.f32: the value {value} at [0,1] cannot be rounded to {dtype}" in result.stderr
    assert not (tmp_path / "out").exists()


def test_a_patch_sees_the_names_and_dtypes_that_the_other_options_gave(mount, model, patch):
    options = "strip=fc.,rename=weight:w,view=w:.T,dtype=f16," + patch(
        {"w": pack("F16", range(6, 12))}
    )
    assert contents(mount(model, options))["w"] == ("F16", [3, 2], pack("F16", range(6, 12)))


def test_npy_brings_its_shape_and_takes_the_dtype(mount, patch):
    larger = as_npy(counting("F64", [4, 3]))
    m = mount(
        {"f": counting("BF16", [1, 3]), "i": counting("I64", [1, 3])},
        patch({"f.npy": larger, "i.npy": larger}),
    )
    assert contents(m) == {
        "f": ("BF16", [4, 3], pack("BF16", range(12))),
        "i": ("I64", [4, 3], pack("I64", range(12))),
    }


def test_a_model_as_a_patch_counts_as_it_is_and_later_patches_win(mount, model, tmp_path, patch):
    first = write_model(
        tmp_path / "p.safetensors", {"fc.weight": NEW, "fc.bias": NEW, "fc.wieght": W}
    )
    m = mount(model, f"dtype=f16,patch={first}," + patch({"fc.bias.f64": pack("F64", [1] * 6)}))
    assert contents(m) == {
        "fc.weight": ("F32", [2, 3], NEW.data),
        "fc.bias": ("F32", [2, 3], pack("F32", [1] * 6)),
        "fc.wieght": ("F32", [2, 3], W.data),
    }
    assert "adds the new tensor 'fc.wieght'; did you mean 'fc.weight'?" in m.log


def test_one_file_is_a_patch(mount, model, tmp_path):
    path = (
        write_files(
            tmp_path, {"fc.weight.rec": as_record(NEW.data[:5], NEW.data[5:6], NEW.data[6:])}
        )
        / "fc.weight.rec"
    )
    assert mount(model, f"patch={path}").read("fc.weight") == NEW.data
    path = write_raw(tmp_path / "extra", b"12", shape="[2]", dtype="U8")
    assert mount(model, f"patch={path}").read("extra") == b"12"


def test_a_patch_inside_the_model_is_not_called_left_out(mount, model):
    write_files(model / "edits", {"fc.weight.npy": as_npy(NEW)})
    assert mount(model, f"patch={model}/edits").text(".model/warnings.txt") == ""


def test_loose_files_beside_other_weights_are_named(mount, model, tmp_path, patch):
    write_model(tmp_path / "edits/fc.bias.safetensors", {"fc.bias": NEW})
    m = mount(model, patch({"fc.weight": NEW.data}))
    assert (m.read("fc.bias"), m.read("fc.weight")) == (NEW.data, W.data)
    assert "edits/fc.weight is left out, as its folder holds other weights" in m.log


def test_a_patched_adapter_stays_the_adapter(model, tmp_path, patch):
    write_model(model / "adapter_model.safetensors", {"lora_A": W})
    run(CLI, "export", model, tmp_path / "out", "-o", patch({"lora_A": NEW.data}))
    assert files_in(tmp_path / "out") == ["adapter_model.safetensors", "model.safetensors"]
    assert (tmp_path / "out/adapter_model.safetensors").read_bytes().endswith(NEW.data)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"fc.weight": bytes(48)}, "has 48 bytes, but 24 were expected, for F32 [2,3]"),
        (
            {"fc.weight.T.f64.rec": as_record(bytes(24))},
            "24 bytes in its record, but 48 were expected, for F64 [3,2]",
        ),
        ({"fc.weight.rec": as_record(bytes(12)) * 2}, "holds more than one record"),
        ({"fc.weight.rec": as_record(bytes(24))[:-1]}, "ends before its closing marker"),
        ({"fc.weight.rec": struct.pack("<i24xi", 24, 25)}, "its markers disagree"),
        (
            {"fc.weight.T.npy": as_npy(W)},
            "holds F32 [2,3], but that view of 'fc.weight' has the shape [3,2]",
        ),
        ({"fc.wieght.T.f64": bytes(48)}, "did you mean 'fc.weight'?"),
        ({"fc.weight[0]": bytes(8)}, "has 8 bytes, but 12 were expected"),
        ({"fc.weight.txt": b"1"}, "line 1: it has 1 number, not 3"),
        ({"fc.weight.f46": b"1"}, "cannot end in '.f46'"),
        ({"fc.weight": W.data, "fc.weight.T": W.data}, "both give the tensor 'fc.weight'"),
        ({".hidden": b""}, "holds no tensor"),
    ],
)
def test_a_mistake_is_refused_even_under_partial(refusal, model, patch, files, cause):
    message = refusal(model, "partial," + patch(files))
    assert "/edits" in message
    assert cause in message


def test_values_cannot_replace_blocks(refusal, tmp_path, patch):
    source = tmp_path / "a.gguf"
    source.write_bytes(gguf.as_gguf({"w": gguf.random_blocks("Q8_0", [32])}, []))
    assert "add -o dequantize" in refusal(source, patch({"w.f32": bytes(128)}))


def test_a_changed_patch_gives_eio(mount, model, tmp_path, patch):
    m = mount(model, patch({"fc.weight": NEW.data}))
    os.truncate(tmp_path / "edits/fc.weight", 0)
    assert errno_of(m.read, "fc.weight") == errno_of(m.read, "fc.weight.T.f64") == "EIO"
    assert m.read("fc.bias") == W.data


@pytest.mark.parametrize("private", ["edits", "edits/fc.weight"])
def test_a_private_patch_makes_the_mount_private(mount, root, model, tmp_path, patch, private):
    options = patch({"fc.weight": NEW.data})
    assert can_read(BOB, mount(model, options) / "fc.weight")
    (tmp_path / private).chmod(0o711)
    assert not can_read(BOB, mount(model, options) / "fc.bias")


def test_a_link_in_a_patch_shows_nobody_a_private_file(refusal, root, model, tmp_path):
    secret = write_files(tmp_path, {"secret": NEW.data}) / "secret"
    secret.chmod(0o600)
    (tmp_path / "edits").mkdir()
    (tmp_path / "edits/fc.weight").symlink_to(secret)
    os.chown(tmp_path / "edits", ALICE, ALICE)
    assert "another user's private file" in refusal(model, f"uid={ALICE},patch={tmp_path}/edits")
