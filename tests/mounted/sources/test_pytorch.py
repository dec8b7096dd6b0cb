"""What a PyTorch checkpoint shows."""

import collections
import json
import random
import struct
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.checkpoints import (
    FORMATS,
    Call,
    Global,
    Storage,
    as_deflated,
    as_stream,
    as_zip,
    module,
    numpy_array,
    numpy_dtype,
    saved,
    tar_members,
    tarred,
    view,
    write,
    zip_members,
    zipped,
)
from support.models import counting, pack, random_tensor
from support.mounts import read_direct
from support.programs import run

W = counting("F32", [2, 3])
MIB = 1 << 20


@pytest.fixture
def mount_file(mount, tmp_path):
    return lambda data, options="": mount(write(tmp_path / "model.pt", data), options)


def shape_of(m, name):
    return json.loads(m.attribute(name, "shape"))


def metadata_of(m):
    return json.loads(m.text(".model/metadata.json"))[str(m.source)]


@pytest.mark.parametrize("protocol", range(1, 6))
@pytest.mark.parametrize("write_as", FORMATS.values())
def test_a_training_checkpoint(mount_file, write_as, protocol):
    step, betas = counting("I64", []), (0.9, 0.999)
    checkpoint = {
        "model": collections.OrderedDict({"fc.weight": saved(W)}),
        "optimizer": {"state": {0: {"step": saved(step)}}, "groups": [betas, betas]},
        "history": [None, (saved(W),)],
        **{"epoch": 3, "lr": 1e-05, "loss": 2.0, "arch": "é", "best": True, "seed": -(2**70)},
    }
    m = mount_file(write_as(checkpoint, protocol))
    assert m.names() == ["history.1.0", "model.fc.weight", "optimizer.state.0.step"]
    assert m.read("model.fc.weight") == m.read("history.1.0") == W.data
    assert shape_of(m, "optimizer.state.0.step") == []
    assert metadata_of(m) == {
        **{"epoch": "3", "lr": "1e-05", "loss": "2.0", "arch": "é", "best": "True"},
        **{"seed": str(-(2**70)), "history.0": "None"},
        **{f"optimizer.groups.{g}.{i}": str(betas[i]) for g in (0, 1) for i in (0, 1)},
    }
    assert m.log == ""


@pytest.mark.parametrize("io", ["mmap", "pread"])
@pytest.mark.parametrize("write_as", FORMATS.values())
def test_any_strides_give_the_logical_values(mount_file, write_as, io):
    rng, storage = random.Random(1), Storage("I32", pack("I32", range(400)))
    tensors, expected = {}, {}
    for number in range(60):
        shape = [rng.randint(1, 4) for _ in range(rng.randint(0, 4))]
        strides = [rng.choice([0, 1, 2, 3, 4, 12, 25]) for _ in shape]
        values = [offset := rng.randrange(100)]
        for size, stride in zip(shape, strides):
            values = [start + i * stride for start in values for i in range(size)]
        tensors[number], expected[number] = view(storage, shape, strides, offset), values
    m = mount_file(write_as(tensors), f"io={io}")
    for number, values in expected.items():
        assert m.read(str(number)) == pack("I32", values), tensors[number].arguments[1:4]
        assert m.read(f"{number}.f64") == pack("F64", values)


@pytest.mark.parametrize("name", ["zip", "stream", "tar"])
def test_only_a_contiguous_tensor_has_an_offset(mount_file, name):
    storage = Storage("F32", W.data)
    tensors = {
        "row": view(storage, [1, 3], [2**62, 1], 3),
        "columns": view(storage, [3, 2], [1, 3]),
    }
    data = FORMATS[name](tensors)
    m = mount_file(data)
    offsets = {t["name"]: t["offset"] for t in json.loads(m.text(".model/tensors.json"))}
    assert offsets == {"row": data.index(W.data) + 12, "columns": None}


def test_a_bare_tensor_and_a_bare_storage(mount_file):
    assert mount_file(as_zip(saved(W))).read("tensor") == W.data
    assert shape_of(mount_file(as_zip({"s": Storage("F32", W.data)})), "s") == [6]


def test_a_file_without_tensors_shows_its_values(mount_file):
    m = mount_file(as_zip(Call("transformers.TrainingArguments", state={"seed": 42})))
    assert (m.names(), metadata_of(m)) == ([], {"seed": "42"})
    assert "holds no tensors" in m.log


def test_flags_and_byte_order_are_applied(mount_file):
    storage = Storage("C64", struct.pack(">4f", 1, 2, 3, 4))
    flags = {"plain": {}, "conj": {"conj": True}, "both": {"conj": True, "neg": True}}
    members = zip_members({name: view(storage, [2], more=[f]) for name, f in flags.items()})
    m = mount_file(zipped(members | {"byteorder": b"big"}))
    assert m.read("plain") == pack("F32", [1, 2, 3, 4])
    assert m.read("conj") == pack("F32", [1, -2, 3, -4])
    assert m.read("both") == pack("F32", [-1, 2, -3, 4])


def test_untyped_storages_are_counted_in_bytes(mount_file):
    storage = Storage("Untyped", bytes(range(16)))

    def typed(dtype, *layout):
        return view(storage, *layout, more=[Global(f"torch.{dtype}")], function="tensor_v3")

    tensors = {
        "u16": typed("uint16", [2], [3], 1),
        "f4": typed("float4_e2m1fn_x2", [2, 2], [8, 1], 1),
        "apart": typed("float4_e2m1fn_x2", [2, 2], [1, 8], 0),
        "unknown": typed("complex32", [2], [1], 0),
    }
    m = mount_file(as_zip(tensors))
    assert m.names() == ["f4", "u16"]
    assert m.read("u16") == bytes([2, 3, 8, 9])
    assert (m.read("f4"), shape_of(m, "f4")) == (bytes([1, 2, 9, 10]), [2, 4])
    assert "'apart' is left out" in m.log and "torch.complex32" in m.log


def test_a_legacy_view_of_a_storage(mount_file):
    m = mount_file(as_stream(view(Storage("F32", W.data, view=(2, 3)), [2], offset=1)))
    assert m.read("tensor") == pack("F32", [3, 4])


def test_wrappers_are_unwrapped(mount_file):
    tensor = saved(W)
    parameter = Call("torch._utils._rebuild_parameter", (tensor, True, None))
    subclass = (Global(parameter.function), Global("my.Tensor"), parameter.arguments, {})
    wrapped = [
        parameter,
        Call("torch._utils._rebuild_parameter_with_state", (tensor, True, None, {"a": 1})),
        Call("torch._tensor._rebuild_from_type_v2", subclass),
        Call("torch.nn.parameter.Parameter", (tensor, True)),
        Call("torch.nn.parameter.Parameter", state=(tensor, None, None, True, False)),
        Call("torch.FloatTensor", state=tensor.arguments[:4]),
    ]
    m = mount_file(as_stream(wrapped))
    assert [m.read(name) for name in m.names()] == [W.data] * len(wrapped)


def test_a_module_takes_its_state_dict_names(mount_file):
    shared = module({"weight": saved(W), "bias": None})
    net = module(
        buffers={"mean": saved(W), "cache": saved(W)},
        modules={"a": shared, "b": shared, "gone": None},
        _non_persistent_buffers_set={"cache"},
        stride=saved(W),
    )
    m = mount_file(as_zip({"ema": net}))
    assert m.names() == ["ema.a.weight", "ema.b.weight", "ema.mean"]
    assert "'ema.cache' is left out" in m.log and "'ema.stride' is left out" in m.log
    assert metadata_of(m) == {}


def test_a_tensor_that_no_name_leads_to_is_reported(mount_file):
    m = mount_file(as_zip(module({"w": saved(W)}, anchors=[saved(W), saved(W)])))
    assert m.names() == ["w"] and "2 more tensors" in m.log


def test_one_omission_does_not_hide_another(mount_file):
    m = mount_file(as_zip(module({"w": saved(W)}, anchors=[saved(W)], cache=saved(W))))
    assert "'cache' is left out" in m.log and "1 more tensor " in m.log


def test_an_expansion_out_of_all_proportion_is_left_out(mount_file):
    one = Storage("F32", W.data[:4])
    m = mount_file(
        as_zip({"mask": view(one, [1 << 15] * 2, [0, 0]), "bomb": view(one, [1 << 25] * 2, [0, 0])})
    )
    assert m.names() == ["mask"] and "'bomb' is left out" in m.log


def test_foreign_objects_are_searched_and_nothing_is_run(mount_file, tmp_path):
    tensor = saved(W)
    node = Call("omegaconf.Node", state={"value": tensor, "size": 8})
    node.state["parent"] = [node]
    checkpoint = {
        "run": Call("os.mkdir", (str(tmp_path / "canary"),)),
        "node": node,
        "pair": Call("my.NamedTuple", (1, tensor)),
        "slots": Call("my.Slotted", state=(None, {"w": tensor})),
        "easy": Call("easydict.EasyDict", state={"w": tensor}, entries={"w": tensor}),
        "keys": {
            Global("my.Class"): tensor,
            (1, "x"): tensor,
            Call("my.Key"): tensor,
            b"b": tensor,
        },
        "python2": Call("collections.OrderedDict", ([[b"w", tensor]],)),
    }
    m = mount_file(as_zip(checkpoint))
    assert m.names() == [
        *["easy.w", "keys.1.x", "keys.2", "keys.b", "keys.my.Class"],
        *["node.value", "pair.1", "python2.w", "slots.w"],
    ]
    assert metadata_of(m)["node.size"] == "8"
    assert not (tmp_path / "canary").exists()


@pytest.mark.parametrize("protocol", [2, 4])
def test_numpy_arrays_and_scalars(mount_file, protocol):
    big_endian = struct.pack(">4h", 1, -2, 3, -4)
    values = {
        "a": numpy_array("i2", [2, 2], big_endian, is_fortran=True, order=">"),
        "empty": numpy_array("f4", [0], b""),
        "words": numpy_array("U1", [1], b"a\0\0\0"),
        "best": Call("numpy.core.multiarray.scalar", (numpy_dtype("f4"), pack("F32", [0.25]))),
        "step": Call("numpy._core.multiarray.scalar", (numpy_dtype("i2"), pack("I16", [-7]))),
    }
    m = mount_file(as_zip(values, protocol))
    assert (m.read("a"), m.read("empty")) == (pack("I16", [1, 3, -2, -4]), b"")
    assert metadata_of(m) == {"best": "0.25", "step": "-7"}
    assert "'words' is left out" in m.log


def test_the_shallowest_plain_values_are_kept(mount_file):
    m = mount_file(as_zip({"log": [[0] * 1000] * 1000, "w": saved(W), "epoch": 9}))
    assert metadata_of(m)["epoch"] == "9" and "metadata.json" in m.log


@pytest.mark.parametrize("flags", [["-0"], ["-9"], ["-fz"], ["-D", "-X"]])
def test_a_checkpoint_that_was_zipped_again(mount, tmp_path, flags):
    tensor = counting("I32", [5000])
    for name, data in zip_members({"w": saved(tensor)}).items():
        write(tmp_path / "any/root" / name, data)
    run("zip", "-qrz", *flags, "model.pt", "any", cwd=tmp_path, input="a comment")
    m = mount(tmp_path / "model.pt")
    assert (m.read("w"), m.log) == (tensor.data, "")


@pytest.mark.parametrize("format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_any_dialect_of_tar(mount_file, format):
    members = {"a/" * 60 + "pickle": b"not this one"} | tar_members({"w": saved(W)})
    assert mount_file(tarred(members, format)).read("w") == W.data


@pytest.mark.parametrize("write_as", FORMATS.values())
def test_mounting_reads_no_tensor_data(mount_file, write_as):
    tensors = {i: saved(random_tensor("U8", [MIB], i)) for i in range(8)}
    m = mount_file(write_as(tensors), "io=pread")
    run("ls", "-lRL", m.path, m / ".export/")
    assert m.daemon_figure("io", "rchar") < MIB // 2


def test_a_deflated_member_is_read_through_once_in_bounded_memory(mount_file, measures_memory):
    # Bytes from a small alphabet compress, but slowly enough that each block needs much input.
    piece = bytes(random.Random(1).choices(range(16), k=MIB + 1))
    storage = Storage("U8", piece * 128)
    data = as_deflated(view(storage, [storage.elements]))
    m = mount_file(data)
    assert m.read("tensor") == storage.data
    assert m.daemon_figure("io", "rchar") < 2 * len(data)

    def read_somewhere(seed):
        offset = random.Random(seed).randrange(storage.elements)
        return read_direct(m / "tensor", offset, 5000) == storage.data[offset : offset + 5000]

    before = m.daemon_figure("io", "rchar")
    with ThreadPoolExecutor(4) as readers:
        assert all(readers.map(read_somewhere, range(40)))
    assert m.daemon_figure("io", "rchar") - before < len(data)
    if measures_memory:
        assert m.daemon_figure("status", "RssAnon") < 96 * 1024


def test_a_sharded_folder_of_mixed_formats(mount, tmp_path):
    names = {"a": "pytorch_model-1-of-2.bin", "b": "pytorch_model-2-of-2.bin"}
    write(tmp_path / "m" / names["a"], zipped(zip_members({"a": saved(W)}), zipfile.ZIP_DEFLATED))
    write(tmp_path / "m" / names["b"], as_stream({"b": saved(W)}))
    (tmp_path / "m/pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": names}))
    m = mount(tmp_path / "m")
    assert (m.read("a"), m.read("b"), m.log) == (W.data, W.data, "")
