"""Loose tensors as a source: .npy and .npz files, and raw files with attributes."""

import json
import os
import random
import struct
import zipfile

import pytest

from support import gguf, naive
from support.exports import SAFETENSORS, contents, header_of
from support.loose import NUMPY_TYPES, as_npy, npy_with, write_files, write_npz, write_raw
from support.models import BITS, counting, pack, random_tensor, write_model
from support.programs import CLI, run

W = counting("F32", [2, 3])
ODD_NAMES = [
    "",
    ".",
    "a",
    "a.b",
    "a/b",
    "%41",
    "é\n",
    "x" * 300,
    "w.npy",
    "w.T",
    "c.model",
    "p.bin",
]


def described(tensor):
    return tensor.dtype, tensor.shape, tensor.data


@pytest.mark.parametrize("version", [1, 2, 3])
def test_every_dtype_of_numpy(mount, tmp_path, version):
    tensors = {dtype: random_tensor(dtype, [2, 3]) for dtype in NUMPY_TYPES}
    tensors |= {"scalar": random_tensor("F64", []), "empty": random_tensor("I8", [0, 3])}
    files = {f"{name}.npy": as_npy(tensor, version) for name, tensor in tensors.items()}
    m = mount(write_files(tmp_path / "loose", files))
    assert contents(m) == {name: described(tensor) for name, tensor in tensors.items()}
    assert m.text(".model/warnings.txt") == ""


def test_either_order_of_axes_and_of_bytes(mount, tmp_path):
    array = naive.random_array(random.Random(1), [2, 3, 4], "I32")
    data = struct.pack(">24i", *array.transposed().values)
    header = '{"shape":(2L,3L,4L),"fortran_order":True,"descr":">i4"}'
    m = mount(write_files(tmp_path, {"a%2Fb.NPY": npy_with(header, data)}) / "a%2Fb.NPY")
    assert contents(m) == {"a%2Fb": described(array.tensor())}
    assert m.attribute("a%2Fb", "name") == "a/b"


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_npz_names_what_it_cannot_show(mount, tmp_path, compression):
    words = npy_with("{'descr': '<U2', 'fortran_order': False, 'shape': ()}", bytes(8))
    members = {"a/w.npy": as_npy(W), "words.npy": words, "notes.txt": b"hello"}
    m = mount(write_npz(tmp_path / "arrays.npz", members, compression))
    assert contents(m) == {"a%2Fw": described(W)}
    assert "'words' is left out, as it holds NumPy's type '<U2'" in m.log
    assert "'notes.txt' is left out" in m.log


def test_check_verifies_the_crcs_of_an_npz(tmp_path):
    path = write_npz(tmp_path / "a.npz", {"w.npy": as_npy(W)})
    run(CLI, "check", path)
    path.write_bytes(path.read_bytes().replace(W.data, W.data[::-1]))
    result = run(CLI, "check", path, status=None)
    assert result.returncode != 0
    assert "has the CRC" in result.stdout + result.stderr


def header(descr="'<f4'", shape="(2, 3)"):
    return f"{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (npy_with(header("'|O'"), b"cos\nsystem\n"), "never unpickled"),
        (npy_with(header("[('a', '<f4'), ('b', '|O')]")), "never unpickled"),
        (npy_with(header("[('a]', '<f4')]")), "holds records"),
        (npy_with(header("'<V1'"), bytes(6)), "type '<V1'"),
        (npy_with(header(), bytes(23)), "F32 [2,3] takes 24 bytes, but 23 follow"),
        (npy_with(header(shape=f"({2**62}, 4)")), "takes too many"),
        (npy_with(header(shape="(-1,)")), "expected an axis's length"),
        (npy_with("{'descr': '<f4'}"), "expected descr, fortran_order and shape"),
        (npy_with(header(), version=4), "version 4"),
        (npy_with(header())[:20], "cut short inside its header"),
        (b"\x93NUMPY\2\0\xff\xff\xff\xff", "over the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_npy_is_refused_by_name(refusal, tmp_path, data, cause):
    message = refusal(write_files(tmp_path, {"bad.npy": data}) / "bad.npy")
    assert "bad.npy" in message
    assert cause in message


def test_objects_refuse_an_npz_unless_partial(mount, refusal, tmp_path):
    path = write_npz(tmp_path / "a.npz", {"o.npy": npy_with(header("'|O'")), "w.npy": as_npy(W)})
    assert "'o.npy' is an array of Python objects" in refusal(path)
    assert mount(path, "partial").names() == ["w"]


@pytest.mark.parametrize("layout", ["flat", "nested"])
def test_a_copy_of_a_mount_exports_to_the_same_tensors(mount, tmp_path, layout):
    tensors = {f"t.{dtype}": random_tensor(dtype, [2, 4]) for dtype in BITS}
    tensors |= {name: random_tensor("I16", [3], name) for name in ODD_NAMES}
    for component in ["unet", "vae"]:
        write_model(tmp_path / f"model/{component}/model.safetensors", tensors, {"by": "me"})
    m = mount(tmp_path / "model", f"layout={layout}")
    run("cp", "-a", m.path, tmp_path / "copy")
    assert run(CLI, "export", tmp_path / "copy", tmp_path / "out").stderr == ""
    assert sorted(os.listdir(tmp_path / "out")) == ["unet", "vae"]
    assert contents(mount(tmp_path / "out")) == contents(mount(tmp_path / "model"))
    for component in ["unet", "vae"]:
        exported = header_of((tmp_path / "out" / component / "model.safetensors").read_bytes())
        assert exported["__metadata__"]["by"] == "me"


def test_a_copy_of_gguf_blocks_keeps_their_values(mount, tmp_path):
    source = tmp_path / "a.gguf"
    source.write_bytes(gguf.as_gguf({"w": gguf.random_blocks("Q4_K", [2, 256])}, []))
    m = mount(source)
    run("cp", "-a", m.path, tmp_path / "copy")
    assert mount(tmp_path / "copy", "dequantize").read("w") == m.read("w.f32")


def test_copies_of_views_are_never_misread(mount, tmp_path):
    m = mount({"w": W})
    (tmp_path / "copy").mkdir()
    run("cp", "-a", m / "w.be", m / "w.T.npy", m / "w.rec", tmp_path / "copy")
    copy = mount(tmp_path / "copy")
    assert contents(copy) == {"w.be": described(W), "w.T": ("F32", [3, 2], m.read("w.T"))}
    assert "w.rec is the copy of a view in a format" in copy.log


def test_any_program_can_write_safetensors(mount, tmp_path):
    write_raw(tmp_path / "new/a", pack("BF16", [1, 2]), shape="(2,)", dtype="bf16")
    write_files(tmp_path / "new", {"config.json": b"{}", "README.md": b"", "lost": b"1234"})
    m = mount(tmp_path / "new")
    assert header_of(m.read(SAFETENSORS))["a"] == {
        "dtype": "BF16",
        "shape": [2],
        "data_offsets": [0, 4],
    }
    assert m.read(".export/safetensors/config.json") == b"{}"
    [warning] = m.text(".model/warnings.txt").splitlines()
    assert "lost is left out" in warning


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        (
            {"shape": "[3]", "dtype": "F32"},
            "has 8 bytes, but its attributes say F32 [3], which takes 12",
        ),
        ({"shape": "2x1", "dtype": "F32"}, "user.shape should be like [3,4], not '2x1'"),
        ({"shape": "[2]", "dtype": "real"}, "user.dtype should be a code"),
        ({"shape": "[2]"}, "raw bytes with user.shape and user.dtype"),
    ],
)
def test_wrong_attributes_are_refused(refusal, tmp_path, attributes, cause):
    assert cause in refusal(write_raw(tmp_path / "new/a", bytes(8), **attributes).parent)


def test_a_name_that_two_files_give_is_refused(refusal, tmp_path):
    write_raw(tmp_path / "new/a", W.data, shape="[6]", dtype="F32")
    assert "'a' is also in" in refusal(write_files(tmp_path / "new", {"a.npy": as_npy(W)}))


def test_loose_files_count_only_without_other_weights(mount, refusal, tmp_path):
    folder = write_files(tmp_path / "m", {"loss.npy": as_npy(W)})
    deep = write_model(folder / "a/b/model.safetensors", {"w": W})
    assert "holds no weights" in refusal(folder)
    write_files(folder, {"voices.bin": as_npy(W)})
    deep.rename(folder / deep.name)
    m = mount(folder)
    assert m.names() == ["w"]
    assert "loss.npy is left out; mount it by its own path" in m.log


def test_a_loop_of_links_ends(tmp_path):
    folder = write_files(tmp_path / "m", {"a/w.npy": as_npy(W)})
    (folder / "a/up").symlink_to("..")
    assert [t["path"] for t in json.loads(run(CLI, "ls", folder, "--json").stdout)] == ["a/w"]
