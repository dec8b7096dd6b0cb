"""What is not shown is named, and what is shown has its right name and dtype."""

import json
import os
import struct
import zipfile

import pytest

from support.checkpoints import (
    FORMATS,
    Call,
    Global,
    Storage,
    as_zip,
    module,
    numpy_array,
    numpy_dtype,
    saved,
    view,
    write,
    zip_members,
    zipped,
)
from support.models import Tensor, counting, pack, random_tensor, write_model
from support.programs import CLI, run
from support.users import ALICE

W = counting("F32", [2, 3])
ARRAY = numpy_array("f4", [2, 3], W.data)
OMITTED = ".export/safetensors/OMITTED.txt"


@pytest.fixture
def mount_saved(mount, tmp_path):
    return lambda value, options="": mount(write(tmp_path / "m.pt", as_zip(value)), options)


def scalar(code, data):
    return Call("numpy.core.multiarray.scalar", (numpy_dtype(code), data))


def test_numpy_keys_are_named_by_their_value(mount_saved):
    keys = [scalar("i8", pack("I64", [7])), scalar("U2", "é\0".encode("utf-32-le"))]
    keys += [(scalar("u1", b"\2"), "x"), scalar("f4", pack("F32", [0.5]))]
    m = mount_saved({"k": {key: saved(W) for key in keys}})
    assert (m.names(), m.log) == (["k.0.5", "k.2.x", "k.7", "k.é"], "")


def test_keys_that_are_named_by_position_get_a_warning(mount_saved):
    m = mount_saved({"k": {Call("my.Colour", (5,)): saved(W)}})
    assert m.names() == ["k.0"] and "'k'" in m.log and "only their positions" in m.log


@pytest.mark.parametrize("function", ["xla_tensor", "device_tensor_from_numpy"])
def test_a_device_tensor_has_the_dtype_that_it_is_loaded_as(mount_saved, function):
    array = numpy_array("f4", [1], pack("F32", [1 + 2**-10]))

    def on_device(dtype):
        return Call(f"torch._utils._rebuild_{function}", (array, Global(dtype), "xla:0", False))

    value = {"w": on_device("torch.bfloat16"), "n": on_device("torch.int8")}
    m = mount_saved(value)
    assert (m.attribute("w", "dtype"), m.read("w")) == ("BF16", pack("BF16", [1]))
    assert m.names() == ["w"] and "'n' is left out" in m.log
    assert mount_saved(value, "dtype=f32").read("w") == pack("F32", [1])


def test_compiled_and_traced_modules_take_their_state_dict_names(mount_saved):
    net = module({"w": saved(W)}, modules={"fc": module({"b": saved(W)})})
    m = mount_saved(
        {
            "c": Call("torch._dynamo.eval_frame.OptimizedModule", (net, Call("a.Context"))),
            "fx": Call("torch.fx.graph_module.reduce_graph_module", (net.state, "import torch")),
        }
    )
    assert (m.names(), m.log) == (["c._orig_mod.fc.b", "c._orig_mod.w", "fx.fc.b", "fx.w"], "")


def test_arrays_of_dill_and_ml_dtypes(mount_saved):
    wrapped = (Global(ARRAY.function), ARRAY.arguments, ARRAY.state, None)
    narrow = numpy_array(Global("ml_dtypes.bfloat16"), [2], pack("BF16", [1, 2]))
    m = mount_saved({"d": Call("dill._dill._create_array", wrapped), "b": narrow})
    assert (m.read("d"), m.read("b.f32"), m.log) == (W.data, pack("F32", [1, 2]), "")


def with_attribute(attribute):
    return Call("torch._utils._rebuild_parameter_with_state", (saved(W), True, None, attribute))


HIDDEN = {
    "masked": Call("numpy.ma.core._mareconstruct", state=(*ARRAY.state, b"\0" * 6, None)),
    "an unknown dtype": numpy_array(Global("ml_dtypes.int4"), [2], b"\1\2"),
    "bytes as an argument": Call("future.Array", (W.data, (2, 3), "float32")),
    "bytes deep in a state": Call("future.Array", state={"parts": [{"data": W.data}]}),
    "text beside a dtype": Call("future.Array", (b"abcdefgh", numpy_dtype("f4"))),
    "bytes beside a dtype in a dict": {"data": W.data, "type": numpy_dtype("f4")},
    "Python's array": Call("array.array", ("f", [1.0, 2.0])),
    "in a module's list": module(anchors=[ARRAY]),
    "in a key": {Call("my.Key", (ARRAY,)): 1},
    "on a parameter": with_attribute({"scale": ARRAY}),
    "an argument of a dict": Call("my.Dict", (ARRAY,), entries={"a": 1}),
}


@pytest.mark.parametrize("kind", HIDDEN)
def test_array_data_that_is_not_shown_is_named(mount_saved, kind):
    m = mount_saved({"w": saved(W), "secret": HIDDEN[kind]})
    assert "'secret" in m.log and "'secret" in m.text(OMITTED)
    result = run(CLI, "diff", m.source, m.source, status=2)
    assert result.stdout == "" and "cannot tell" in result.stderr


def test_a_bare_blob_is_named_in_the_export(mount_saved):
    m = mount_saved({"w": saved(W), "blob": bytes(300)})
    assert "'blob'" in m.log and "'blob'" in m.text(OMITTED)


def test_what_only_looks_like_array_data_gets_no_warning(mount_saved):
    weight = saved(W)
    net = module({"w": weight}, flat_weights=[weight], dtype=numpy_dtype("f4"))
    when = Call("datetime.datetime", (b"\x07\xea\1\1\0\0\0\0\0\0",))
    assert mount_saved({"net": net, "when": when, "old": Call("a.B", (b"text",))}).log == ""


def as_zip64(value):
    """With the end records that torch writes."""
    data = as_zip(value)
    body, end = data[:-22], data[-22:]
    count, size, offset = struct.unpack_from("<HII", end, 10)
    end64 = struct.pack("<4sQHHIIQQQQ", b"PK\6\6", 44, 45, 45, 0, 0, count, count, size, offset)
    return body + end64 + struct.pack("<4sIQI", b"PK\6\7", 0, len(body), 1) + end


@pytest.mark.parametrize("sizes", [[8, 8], [200_000] * 3, [8, 200_000]], ids=str)
@pytest.mark.parametrize("write_as", [as_zip, as_zip64, FORMATS["stream"]])
def test_shards_joined_with_cat_do_not_pass_for_the_whole(mount, tmp_path, write_as, sizes):
    storages = [Storage("U8", bytes([i]) * size, key="0") for i, size in enumerate(sizes)]
    shards = [write_as({f"w{i}": view(each, [each.elements])}) for i, each in enumerate(storages)]
    m = mount(write(tmp_path / "joined.bin", b"".join(shards)))
    assert (m.names(), m.read("w0")) == (["w0"], storages[0].data)
    assert f"{sum(map(len, shards[1:]))} bytes after" in m.log
    run(CLI, "diff", m.source, write(tmp_path / "first.bin", shards[0]), status=2)


def test_diff_is_undecided_only_if_it_finds_no_difference(tmp_path):
    empty = write_model(tmp_path / "empty.safetensors", {})
    report = json.loads(run(CLI, "diff", empty, empty, "--json", status=2).stdout)
    assert report["same"] is False and "holds a tensor" in report["undecided"]
    partly = write(tmp_path / "m.pt", as_zip({"w": saved(W), "x": HIDDEN["masked"]}))
    run(CLI, "diff", partly, empty, status=1)
    folder = write_model(tmp_path / "m/model.safetensors", {"w": W}).parent
    write(folder / "head.pt", as_zip(saved(W)))
    assert "head.pt" in run(CLI, "diff", folder, folder, status=0).stderr


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("member", ["data/0", "version", "data.pkl"])
def test_check_verifies_every_crc(tmp_path, method, member):
    members = zip_members({"w": view(Storage("F32", W.data, key="0"), W.shape)})
    data = zipped(members, method)
    crc = struct.pack("<I", zipfile.crc32(members[member]))
    run(CLI, "check", write(tmp_path / "m.pt", data), status=0)
    run(CLI, "check", write(tmp_path / "m.pt", data.replace(crc, bytes(4))), status=0)
    source = write(tmp_path / "m.pt", data.replace(crc, b"\1\2\3\4"))
    assert "CRC" in run(CLI, "check", source, status=1).stdout


def test_check_names_the_tensor_with_a_flipped_bit(tmp_path):
    odd = random_tensor("U8", [100])
    data = as_zip({"fine": saved(W), "odd": saved(odd)}).replace(odd.data, odd.data[::-1])
    result = run(CLI, "check", write(tmp_path / "m.pt", data), "--json", status=1)
    (damage,) = json.loads(result.stdout)["damage"]
    assert "tensor 'odd'" in damage


def test_a_loop_of_links_is_searched_once(mount, tmp_path):
    folder = write_model(tmp_path / "m/model.safetensors", {"w": W}).parent
    (folder / "latest").symlink_to(".")
    (folder / "best").mkdir()
    (folder / "best/same.safetensors").symlink_to("../model.safetensors")
    assert mount(folder).log == ""


@pytest.mark.parametrize("owner", [None, ALICE])
def test_the_mount_names_only_what_its_readers_could_list(root, mount, tmp_path, owner):
    weights = write_model(tmp_path / "m/model.safetensors", {"w": W})
    write(tmp_path / "m/vault/open/merger.pt", b"x")
    own = write(tmp_path / "m/own/head.pt", b"x").parent
    (tmp_path / "m/vault").chmod(0o700)
    if owner:
        for path in [weights, own]:
            os.chown(path, owner, owner)
            path.chmod(0o700)
    m = mount(weights.parent)
    assert "merger.pt" in m.log
    for text in [m.text(".model/warnings.txt"), m.text(OMITTED)]:
        assert "head.pt" in text and "merger" not in text and "could list" in text


def hub_repository(cache):
    repository = cache / "models--org--name"
    for commit in ["aaa", "bbb"]:
        write_model(repository / "snapshots" / commit / "model.safetensors", {commit: W})
    write(repository / "refs/main", b"bbb\n")
    return repository


def test_a_caches_folder_is_a_source(mount, tmp_path):
    m = mount(hub_repository(tmp_path))
    assert (m.names(), m.log) == (["bbb"], "")


@pytest.mark.parametrize("spelling", ["$TOP/$UNSET", "${TOP}/$UNSET", "~/$UNSET"])
def test_variables_in_hf_home_are_expanded(tmp_path, spelling):
    hub_repository(tmp_path / "$UNSET/hub")
    env = {"HF_HOME": spelling, "TOP": str(tmp_path), "HOME": str(tmp_path)}
    assert "bbb" in run(CLI, "ls", "hf:org/name", env=env).stdout


def test_only_the_attributes_that_fit_a_disk_are_listed(mount, tmp_path):
    metadata = {"tags": "x" * 5000} | {f"k{i}": "v" for i in range(9000)}
    tensors = {"n" * 5000: Tensor("U8", [1])}
    m = mount(write_model(tmp_path / "lora.safetensors", tensors, metadata))
    assert (m.attribute("", "metadata.tags"), m.attribute("", "metadata.k8999")) == (
        "x" * 5000,
        "v",
    )
    assert m.attribute(m.names()[0], "name") == "n" * 5000
    for path in [m.path, m / m.names()[0]]:
        names = os.listxattr(path)
        assert len(names) >= 4
        assert sum(16 + len(name) + len(os.getxattr(path, name)) for name in names) < 4000
