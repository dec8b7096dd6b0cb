"""PyTorch files that are cut, foreign, self-contradicting, or changed under the mount."""

import os
import pickle
import struct
import zipfile

import pytest

from support.checkpoints import (
    FORMATS,
    Call,
    Storage,
    as_deflated,
    as_stream,
    as_tar,
    as_zip,
    numpy_array,
    saved,
    tarred,
    view,
    write,
    zip_members,
    zipped,
)
from support.models import counting, random_tensor
from support.mounts import errno_of, read_direct
from support.programs import MOUNT, run

W = counting("F32", [2, 3])
SIX = Storage("F32", W.data, key="7")
MEMBERS = zip_members({"w": view(SIX, [6])})
SPARSE = Call("torch._utils._rebuild_sparse_tensor", (None, (saved(W), saved(W))))
EXPORTS = [".export/safetensors/model.safetensors", ".export/pytorch/pytorch_model.bin"]


@pytest.fixture
def refuse(refusal, tmp_path):
    def attempt(data, options=""):
        message = refusal(write(tmp_path / "model.pt", data), options)
        assert "model.pt" in message
        return message

    return attempt


def patched(data, offset, new):
    return data[:offset] + new + data[offset + len(new) :]


def with_entry_field(data, name, offset, value):
    """Changes 32 bits of a member's entry in the directory of a zip archive."""
    entry = data.rindex(b"archive/" + name) - 46
    return patched(data, entry + offset, struct.pack("<I", value))


def with_pickle(data):
    return zipped(MEMBERS | {"data.pkl": data})


def wrapped_in_itself():
    parameter = Call("torch.nn.parameter.Parameter")
    parameter.state = (parameter, None, None, True, False)
    return parameter


@pytest.mark.parametrize(
    ("tensor", "cause"),
    [
        (view(SIX, [7]), "need 7 elements, but its storage has 6"),
        (view(SIX, [], offset=6), "need 7 elements"),
        (view(SIX, [2, 2], [5, 1]), "need 7 elements"),
        (view(SIX, [5], [2**62]), "overflow"),
        (view(SIX, [2**32, 2**32], [0, 0]), "overflows"),
        (view(SIX, [2**62], [0]), "overflows"),
        (view(SIX, [2], [-1], 1), "non-negative"),
        (view(SIX, [2**64], [0]), "18446744073709551616"),
        (view(SIX, [2], offset=-1), "offset"),
        (view(SIX, [2, 3], [1]), "strides [1]"),
        (view(Storage("F32", W.data, count=7), [6]), "should have 28 bytes, but has 24"),
        (view(Storage("Odd", W.data), [6]), "torch.OddStorage"),
        (numpy_array("f4", [3], b"1234"), "has 4 bytes"),
        (wrapped_in_itself(), "in itself"),
    ],
)
def test_a_tensor_that_contradicts_itself(refuse, mount, tmp_path, tensor, cause):
    data = as_zip({"good": saved(W), "bad": {"one": tensor}})
    message = refuse(data)
    assert "'bad.one'" in message and cause in message
    m = mount(tmp_path / "model.pt", "partial")
    assert m.names() == ["good"] and cause in m.log


DAMAGED_FILES = {
    "TorchScript": zipped(MEMBERS | {"constants.pkl": b""}),
    "no data.pkl, and starts with 'archive/inner.pth'": zipped({"inner.pth": as_zip(saved(W))}),
    "several checkpoints": zipped(MEMBERS | {"b/data.pkl": b""}),
    "'data/7', which is missing": zipped({"data.pkl": MEMBERS["data.pkl"]}),
    "not 'middle'": zipped(MEMBERS | {"byteorder": b"middle"}),
    "method 12": zipped(MEMBERS, zipfile.ZIP_BZIP2),
    "is encrypted": with_entry_field(zipped(MEMBERS), b"data/7", 8, 1),
    "cannot give": with_entry_field(zipped(MEMBERS, zipfile.ZIP_DEFLATED), b"data/7", 24, 2**31),
    "overlaps": with_entry_field(zipped(MEMBERS), b"data/7", 42, 2**30),
    "has no header": zipped(MEMBERS).replace(b"data/7", b"data/8", 1),
    "more than once": zipped(MEMBERS | {"data/8": b""}).replace(b"data/8", b"data/7"),
    "the byte 0xFF": with_pickle(b"\x80\x02\xff."),
    "unknown protocol 6": with_pickle(b"\x80\x06N."),
    "too few values": with_pickle(b"\x80\x02N\x86."),
    "unknown memo 5": with_pickle(b"\x80\x02h\x05."),
    "a record needs": with_pickle(b"\x80\x04\x8d" + struct.pack("<Q", 2**60)),
    "lacks torch's magic number": pickle.dumps({"a": 1}, 2),
    "should have 5 elements, but has 6": as_stream(view(Storage("F32", W.data, count=5), [5])),
    "a view of 5 elements from offset 2": as_stream(view(Storage("F32", W.data, view=(2, 5)), [1])),
    "no member 'pickle'": tarred({"model.pt": as_zip(saved(W))}),
    "wrong checksum": patched(as_tar(saved(W)), 1024, b"X"),
    "its storage has 6": as_tar(view(SIX, [2], [-1])),
    "both named 'a.b'": as_zip({"a.b": saved(W), "a": {"b": saved(W)}}),
    "none of its tensors can be shown: 's' is sparse": as_zip({"s": SPARSE}),
}


@pytest.mark.parametrize("cause", DAMAGED_FILES)
def test_a_file_is_refused_with_its_cause(refuse, cause):
    assert cause in refuse(DAMAGED_FILES[cause])


@pytest.mark.parametrize("write_as", FORMATS.values())
def test_a_file_is_refused_wherever_it_is_cut(refuse, write_as):
    data = write_as({"a": saved(W), "b": saved(counting("I16", [9]))}).rstrip(b"\0")
    for length in range(600, len(data), 61) if write_as is as_tar else range(5, len(data), 11):
        assert "cut short" in refuse(data[:length]), length


@pytest.mark.parametrize("name", ["zip", "stream", "tar"])
def test_partial_keeps_the_tensors_before_a_cut(mount, tmp_path, name):
    tensors = [random_tensor("U8", [5000], seed) for seed in range(3)]
    data = FORMATS[name]([saved(tensor) for tensor in tensors])
    m = mount(write(tmp_path / "cut.pt", data[: data.index(tensors[2].data) + 100]), "partial")
    assert [m.read(name) for name in m.names()] == [tensors[0].data, tensors[1].data]
    assert "cut short" in m.log and "tensor '2'" in m.log


@pytest.mark.parametrize(
    ("data", "warning"),
    [
        (as_zip(saved(W)) + b"extra", "ignoring 5 bytes"),
        (as_stream(saved(W)) + b"extra", "ignoring 5 bytes"),
        (as_zip({"name": saved(W)}).replace(b"name", b"nome"), "wrong CRC"),
        (as_zip({"w": saved(W), "s": SPARSE}), "'s' is left out: it is sparse"),
        (as_zip(view(Storage("QInt8", b"ab"), [2], function="qtensor")), "without their scale"),
    ],
    ids=range(5),
)
def test_what_is_only_odd_is_a_warning(tmp_path, data, warning):
    assert warning in run(MOUNT, "-f", write(tmp_path / "m.pt", data), tmp_path / "mnt").stderr


def test_a_damaged_deflate_stream_fails_alone(mount, tmp_path):
    noise = random_tensor("U8", [5000])
    data = as_deflated({"bad": saved(noise), "good": saved(W)})
    m = mount(write(tmp_path / "m.pt", patched(data, data.index(noise.data[:20]), b"oops")))
    assert errno_of(m.read, "bad") == "EIO" and "CRC is wrong" in m.log
    assert m.read("good") == W.data


def rewrite(path):
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))
    os.utime(path, ns=(0, 0))


def append(path):
    with path.open("ab") as file:
        file.write(b"more")


@pytest.fixture(params=[(name, io) for name in FORMATS for io in ("mmap", "pread")], ids="-".join)
def two_files(request, mount, tmp_path):
    """A mount whose tensors come from a.pt, but for `other`."""
    name, io = request.param
    storage = Storage("F32", random_tensor("F32", [200_000]).data)
    tensors = {"w": view(storage, [200_000]), "t": view(storage, [400, 500], [1, 400])}
    write(tmp_path / "m/a.pt", FORMATS[name](tensors | {"n": numpy_array("u1", [2], b"ab")}))
    write(tmp_path / "m/b.pt", FORMATS[name]({"other": saved(W)}))
    return mount(tmp_path / "m", f"io={io}")


def read_everything(m):
    """Past the page cache. Each export is read where it holds `t`."""
    return {
        name: errno_of(read_direct, m / name, offset, 4096) or read_direct(m / name, offset, 4096)
        for name, offset in [("w", 0), ("t", 0), ("n", 0), ("w.f16", 0)]
        + [(export, 1_200_000) for export in EXPORTS]
    }


@pytest.mark.parametrize("change", [rewrite, append, lambda path: os.truncate(path, 100)])
def test_a_source_that_changes_in_place_gives_errors(two_files, change):
    m = two_files
    assert all(isinstance(result, bytes) for result in read_everything(m).values())
    change(m.source / "a.pt")
    assert set(read_everything(m).values()) == {"EIO"}
    assert m.log.count("a.pt changed") == 1
    assert m.read("other") == W.data


def test_a_source_that_is_replaced_gives_the_old_bytes(two_files, mount):
    expected = read_everything(mount(two_files.source))
    write(two_files.source / "new", as_zip({"w": saved(W)})).rename(two_files.source / "a.pt")
    assert read_everything(two_files) == expected


@pytest.mark.parametrize("export", EXPORTS)
def test_an_export_that_is_being_copied_never_mixes_two_versions(two_files, mount, export):
    whole = mount(two_files.source).read(export)
    assert read_direct(two_files / export, 0, 500_000) == whole[:500_000]
    rewrite(two_files.source / "a.pt")
    assert errno_of(read_direct, two_files / export, 500_000, 500_000) == "EIO"
    if export.endswith(".bin"):
        assert errno_of(read_direct, two_files / export, len(whole) - 400, 400) == "EIO"
