"""A GGUF file's stored tensors and keys, and what is refused."""

import json
import math
import os
import struct

import pytest

from support.exports import SAFETENSORS, contents, header_of
from support.gguf import TYPES, Stored, as_gguf, encode, random_blocks, write_gguf
from support.gpu_ioctls import Info
from support.models import STRUCT_CODES, with_header
from support.mounts import errno_of
from support.programs import CLI, run

A, B = random_blocks("Q8_0", [4, 64]), random_blocks("F32", [3])


@pytest.mark.parametrize("more", [{}, {"version": 2}, {"pad_end": False}, {"alignment": 256}])
def test_each_file_has_the_stored_bytes(mount, tmp_path, more):
    tensors = {dtype: random_blocks(dtype, [3, 1, 2 * n]) for dtype, (_, n, _) in TYPES.items()}
    tensors |= {"scalar": random_blocks("F16", []), "empty": random_blocks("Q4_K", [0, 256])}
    keys = [("general.alignment", "I", more["alignment"])] if "alignment" in more else []
    source = write_gguf(tmp_path / "sha256-00ff", tensors, keys, **more)
    m, stored = mount(source), source.read_bytes()
    assert contents(m) == {name: (t.dtype, t.shape, t.data) for name, t in tensors.items()}
    assert m.log == ""
    for name, tensor in tensors.items():
        assert stored[int(m.attribute(name, "offset")) :].startswith(tensor.data)
    assert m.attribute("Q4_K", "quantization") == "Q4_K"
    assert errno_of(m.attribute, "F16", "quantization") == "ENODATA"
    info = Info()
    assert info.send(m / "Q4_K") is None
    assert (info.dtype, info.element_bits, info.size) == (b"Q4_K", 0, 6 * 144)


def test_a_big_endian_file_gives_little_endian_elements_and_untouched_blocks(mount, tmp_path):
    codes = {dtype: STRUCT_CODES[dtype] for dtype in ["F16", "F32", "F64", "I8", "I16", "I64"]}
    tensors = {d: Stored(d, [3], struct.pack(f">3{code}", 1, 2, -3)) for d, code in codes.items()}
    keys = [("count", "I", 7), ("list", "a", ("h", [1, -2]))]
    m = mount(write_gguf(tmp_path / "m.gguf", tensors | {"q": A}, keys, order=">"))
    for dtype, code in codes.items():
        assert struct.unpack(f"<3{code}", m.read(dtype)) == (1, 2, -3)
    assert m.read("q") == A.data and m.read("q[1]") == A.data[68:136]
    assert metadata_of(m) == {"count": "7", "list": "[1,-2]"}


def metadata_of(m):
    (metadata,) = json.loads(m.text(".model/metadata.json")).values()
    return metadata


def test_keys_are_strings_and_arrays_are_only_in_metadata_json(mount, tmp_path):
    singles = {
        "u8": ("B", 255, "255"),
        "i8": ("b", -1, "-1"),
        "u64": ("Q", 2**64 - 1, str(2**64 - 1)),
        "i64": ("q", -(2**63), str(-(2**63))),
        "f32": ("f", 1e-5, "1e-05"),
        "f64": ("d", -math.inf, "-inf"),
        "bool": ("?", True, "true"),
        "text": ("s", 'a "b"\n\x1bé', 'a "b"\n\x1bé'),
    }
    arrays = {
        "tokens": (("s", ["é", b"\xff", '"\n', "nan", "7"]), ["é", "\ufffd", '"\n', "nan", "7"]),
        "scores": (("f", [0.5, math.nan, math.inf]), [0.5, "nan", "inf"]),
        "nested": (("a", [("?", [False]), ("a", [("B", [])])]), [[False], [[]]]),
    }
    keys = [(key, "a", value) for key, (value, _) in arrays.items()]
    keys += [(key, kind, value) for key, (kind, value, _) in singles.items()]
    m = mount(write_gguf(tmp_path / "m.gguf", {"b": B}, keys))
    texts = {key: text for key, (_, _, text) in singles.items()}

    metadata = metadata_of(m)
    assert list(metadata) == [*arrays, *singles]
    assert {key: json.loads(metadata.pop(key)) for key in arrays} == {
        key: items for key, (_, items) in arrays.items()
    }
    assert metadata == texts
    assert sorted(os.listxattr(m.path)) == sorted(f"user.metadata.{key}" for key in singles)
    assert header_of(m.read(SAFETENSORS))["__metadata__"] == texts | {"format": "pt"}


def test_a_vocabulary_is_read_only_for_metadata_json(mount, tmp_path):
    scores = ("f", [0.25] * 500_000)
    m = mount(write_gguf(tmp_path / "m.gguf", {"b": B}, [("scores", "a", scores)]), "io=pread")
    assert "metadata.json" in os.listdir(m / ".model") and os.listxattr(m.path) == []
    assert m.daemon_figure("io", "rchar") < 1_000_000
    assert json.loads(metadata_of(m)["scores"]) == scores[1]


def test_comfyuis_true_shape(mount, tmp_path):
    stored, name = random_blocks("Q4_K", [3, 256]), "x" * 127
    keys = [(f"comfy.gguf.orig_shape.{name}", "a", ("i", [4, 8, 1, 3, 8]))]
    m = mount(write_gguf(tmp_path / "m.gguf", {name: stored, "flat": stored}, keys))
    assert (m.attribute(name, "shape"), m.read(name)) == ("[4,8,1,3,8]", stored.data)
    assert m.read(f"{name}.f32[1]") == m.read("flat.f32")[192 * 4 : 384 * 4]
    assert errno_of(m.read, f"{name}[1]") == "EINVAL" and m.names(f".slices/{name}") == []


def header(tensors, keys, rest=b""):
    return b"GGUF" + struct.pack("<IQQ", 3, tensors, keys) + rest + bytes(64)


def key(kind, rest):
    return header(0, 1, encode("s", "k") + encode("I", kind) + rest)


def true_shape(kind, lengths):
    return as_gguf({"a": A}, [("comfy.gguf.orig_shape.a", "a", (kind, lengths))])


REFUSED = {
    "version 1": as_gguf({"a": A}, version=1),
    "version 4": as_gguf({"a": A}, version=4, order=">"),
    "cut short": b"GGUF\3\0",
    "promises 1152921504606846976 tensors": header(1 << 60, 0),
    "promises 4000 keys": header(0, 4000),
    "promises 18446744073709551615 bytes of text": key(8, encode("Q", 2**64 - 1)),
    "promises 2305843009213693952 items": key(9, struct.pack("<IQ", 12, 1 << 61)),
    "'k' has a value of the unknown type 13": key(13, b""),
    "nested deeper": key(9, struct.pack("<IQ", 9, 1) * 300),
    "key 'k' is in the header more than once": as_gguf({}, [("k", "B", 1), ("k", "B", 1)]),
    "power of two, but is 0": as_gguf({}, [("general.alignment", "I", 0)]),
    "split.count should be a count": as_gguf({}, [("split.count", "s", "two")]),
    "rank 64": header(1, 0, encode("s", "a") + encode("I", 2**32 - 1)),
    "tensor 'a' is in the header more than once": as_gguf([("a", A), ("a", B)]),
    "tensor 'a' has the unknown type 4": as_gguf({"a": Stored(4, [32], bytes(17))}),
    "not whole blocks of 32": as_gguf({"a": Stored("Q8_0", [2, 16], bytes(34))}),
    "overflows": as_gguf({"a": Stored("F32", [1 << 40, 1 << 40], b"")}),
    "no multiple of 32": as_gguf({"a": Stored("F32", [1], bytes(4), offset=4)}),
    "overlaps 'a'": as_gguf({"a": A, "b": Stored("F32", [1], bytes(4), offset=32)}),
    "may not be Q8_1": as_gguf({"a": Stored("Q8_1", [16, 32], bytes(16 * 40)), "b": B}),
    "tensor 'b' ends at byte": as_gguf({"a": A, "b": B}, pad_end=False)[:-1],
    "cannot be its comfy.gguf.orig_shape, [5,5]": true_shape("i", [5, 5]),
    "should be a shape": true_shape("i", [-4, -64]),
    "the format before GGUF": b"tjgg\3\0\0\0" + bytes(64),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_damage_is_refused_with_its_cause(refusal, tmp_path, cause):
    source = tmp_path / "m.gguf"
    source.write_bytes(REFUSED[cause])
    for message in [refusal(source), refusal(tmp_path)]:
        assert str(source) in message and cause in message


@pytest.mark.parametrize(
    ("start", "limit"),
    [
        (header(5_000_000, 0), "4 million tensors"),
        (header(0, 2_000_000), "a million"),
        (key(8, encode("Q", 1 << 30)), "256 MiB"),
    ],
)
def test_a_count_that_a_large_file_could_hold_meets_the_limits(refusal, tmp_path, start, limit):
    source = tmp_path / "m.gguf"
    source.write_bytes(start)
    os.truncate(source, 1 << 32)
    assert limit in refusal(source)


def test_partial_shows_what_is_intact(mount, tmp_path):
    tensors = {"a": A, "fork": Stored(142, [64], bytes(100)), "b": B, "cut": A}
    source = tmp_path / "m.gguf"
    source.write_bytes(as_gguf(tensors)[:-100])
    m = mount(source, "partial")
    assert (m.names(), m.read("a"), m.read("b")) == (["a", "b"], A.data, B.data)
    assert "'fork' has the unknown type 142" in m.log and "'cut'" in m.log
    assert len(m.text(".model/warnings.txt").splitlines()) == 2
    assert "unknown type 142" in run(CLI, "check", source, status=1).stdout


def test_a_forks_type_under_the_number_of_q2_0_is_never_shown(mount, refusal, tmp_path):
    # Padding makes the small one as long as Q2_0 would be.
    tensors = {"small": Stored(42, [128], bytes(34)), "large": Stored(42, [64, 128], bytes(2176))}
    source = write_gguf(tmp_path / "m.gguf", tensors | {"b": B})
    assert "unknown type 42" in refusal(source)
    assert mount(source, "partial").names() == ["b"]


def test_what_is_only_odd_mounts_with_a_warning(mount, tmp_path):
    source = tmp_path / "m.gguf"
    late, early = Stored("F32", [3], B.data, offset=96), Stored("F32", [3], B.data, offset=0)
    source.write_bytes(as_gguf({"late": late, "early": early}) + as_gguf({"a": A}))
    m = mount(source)
    assert m.read("late") == m.read("early") == B.data
    assert "gap of 84 bytes" in m.log and "cannot be joined with cat" in m.log


def test_a_file_with_no_tensors_may_end_with_its_keys(mount, tmp_path):
    source = tmp_path / "vocabulary.gguf"
    source.write_bytes(as_gguf({}, [("k", "s", "v")]).rstrip(b"\0"))
    m = mount(source)
    assert (m.names(), m.log, metadata_of(m)) == ([], "", {"k": "v"})


def test_safetensors_has_no_block_types(refusal, tmp_path):
    source = tmp_path / "m.safetensors"
    entry = {"dtype": "Q8_0", "shape": [32], "data_offsets": [0, 34]}
    source.write_bytes(with_header({"w": entry}, bytes(34)))
    assert "unknown dtype 'Q8_0'" in refusal(source)
