"""What real torch writes gives the tensors that torch.load gives."""

import argparse
import collections
import json
import zipfile

import dill
import ml_dtypes
import numpy
import pytest
import torch

from support.checkpoint_reference import CODES, assert_shows, random_tensor
from support.checkpoints import Storage, as_tar, view, write
from support.programs import CLI, run

FORMATS = ["zip", "deflated", "stream"]
Pair = collections.namedtuple("Pair", "first second")


class Subclass(torch.Tensor):
    pass


def save(value, path, format="zip", protocol=2):
    is_zip = format != "stream"
    torch.save(value, path, pickle_protocol=protocol, _use_new_zipfile_serialization=is_zip)
    if format == "deflated":
        with zipfile.ZipFile(path) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in members.items():
                archive.writestr(name, data)
    return path


def flattened(value, name=None):
    if isinstance(value, torch.nn.Module):
        value = value.state_dict()
    if isinstance(value, argparse.Namespace):
        value = vars(value)
    if isinstance(value, numpy.ndarray):
        value = torch.from_numpy(value.astype(value.dtype.newbyteorder("=")))
    if isinstance(value, torch.Tensor):
        return {name or "tensor": value}
    if not isinstance(value, dict | list | tuple):
        return {}
    tensors = {}
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        tensors |= flattened(child, f"{name}.{key}" if name else str(key))
    return tensors


def assert_equals_torch_load(m):
    assert_shows(m, flattened(torch.load(m.source, weights_only=False)))
    assert m.log == ""


def network():
    torch.manual_seed(1)
    layers = [torch.nn.Conv1d(2, 3, 2), torch.nn.BatchNorm1d(3), torch.nn.Linear(3, 3)]
    return torch.nn.Sequential(*layers, layers[2], torch.nn.LSTM(3, 2))


@pytest.mark.parametrize("format", FORMATS)
def test_every_dtype(mount, tmp_path, format):
    tensors = {code: random_tensor(dtype, [5, 6])[1:, 1:] for dtype, code in CODES.items()}
    m = mount(save(tensors, tmp_path / "m.pt", format))
    # Against what was saved, since torch cannot load its newer dtypes from the legacy stream.
    assert_shows(m, tensors)
    if format != "stream":
        assert_equals_torch_load(m)


@pytest.mark.parametrize("format", FORMATS)
def test_views_flags_and_wrappers(mount, tmp_path, format):
    base = random_tensor(torch.float32, [40, 50, 60])
    numbers = torch.randn(4, 3, dtype=torch.complex64)
    tagged = torch.nn.Parameter(base[0])
    tagged.note = "an attribute"
    tensors = [
        *[base, base.permute(2, 0, 1), base[3:, ::7, 5], base[1, 2, 3], base[0].diagonal()],
        *[base[0, 0].expand(9, 60), base[0, 0].unfold(0, 7, 2), base[:0], torch.empty(0, 3)],
        *[numbers.conj(), numbers.clone().conj().imag, numbers.T.conj()],
        *[torch.nn.Parameter(base[1]), tagged, base[2].as_subclass(Subclass)],
    ]
    assert_equals_torch_load(mount(save(tensors, tmp_path / "m.pt", format)))


@pytest.mark.parametrize("protocol", range(1, 6))
@pytest.mark.parametrize("format", FORMATS)
def test_a_training_checkpoint(mount, tmp_path, format, protocol):
    model = network()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    sum(parameter.sum() for parameter in model.parameters()).backward()
    optimizer.step()
    cube = numpy.arange(24, dtype=numpy.float32).reshape(2, 3, 4) - 7.5
    checkpoint = {
        **{"whole": model, "state": model.state_dict(), "optimizer": optimizer.state_dict()},
        "args": argparse.Namespace(mean=torch.ones(3), best=numpy.float32(0.5), name="run"),
        "arrays": [
            cube,
            cube.T,
            cube.transpose(1, 0, 2),
            cube[:, ::2],
            cube.astype(">i2"),
            cube > 0,
        ],
        "pair": Pair(torch.zeros(1), collections.defaultdict(list, a=torch.ones(2))),
        "epoch": 12,
    }
    m = mount(save(checkpoint, tmp_path / "m.ckpt", format, protocol))
    assert_equals_torch_load(m)
    values = json.loads(m.text(".model/metadata.json"))[str(m.source)]
    keys = ["epoch", "args.best", "args.name", "optimizer.param_groups.0.lr"]
    assert [values[key] for key in keys] == ["12", "0.5", "run", "0.01"]


def test_a_file_past_4_gib(mount, tmp_path):
    tensors = {"big": torch.empty(2**32 + 1, dtype=torch.uint8), "after": torch.empty(3)}
    with torch.serialization.skip_data():  # It leaves holes for the values.
        torch.save(tensors, tmp_path / "m.pt")
    m = mount(tmp_path / "m.pt")
    reader = torch._C.PyTorchFileReader(str(m.source))
    assert int(m.attribute("after", "offset")) == reader.get_record_offset("data/1") > 2**32
    assert (m.read("big[-1]"), (m / "big").stat().st_size) == (b"\0", 2**32 + 1)


def test_the_tar_format(mount, tmp_path):
    """No torch of today writes it, so this shows that ours is what torch reads."""
    storage = Storage("F32", numpy.arange(24, dtype=numpy.float32).tobytes())
    data = as_tar({"a": view(storage, [4, 6]), "b": view(storage, [3, 2], [1, 6], 2)})
    assert_equals_torch_load(mount(write(tmp_path / "m.pth", data)))


@pytest.mark.filterwarnings("ignore")
def test_what_has_no_dense_values_is_left_out(mount, tmp_path):
    dense = torch.eye(3)
    quantised = torch.quantize_per_channel(
        dense, torch.ones(3) / 8, torch.zeros(3).long(), 0, torch.qint8
    )
    others = {
        **{"coo": dense.to_sparse(), "csr": dense.to_sparse_csr(), "meta": dense.to("meta")},
        "nested": torch.nested.nested_tensor([dense[0], dense[0, :2]]),
    }
    m = mount(save({"dense": dense, "q": quantised} | others, tmp_path / "m.pt"))
    assert_shows(m, {"dense": dense, "q": quantised.int_repr()})
    assert all(f"'{name}' is left out" in m.log for name in others)


def test_partial_reads_a_download_that_stopped(mount, tmp_path):
    tensors = {str(i): random_tensor(torch.int16, [3000 * i]) for i in range(5)}
    data = save(tensors, tmp_path / "m.pt").read_bytes()
    m = mount(write(tmp_path / "cut.pt", data[:-10_000]), "partial")
    assert_shows(m, {name: tensors[name] for name in "0123"})


@pytest.mark.parametrize("wrap", [torch.compile, torch.fx.symbolic_trace])
def test_a_wrapped_module(mount, tmp_path, wrap):
    net = wrap(torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.BatchNorm1d(3)))
    torch.save(net, tmp_path / "m.pt")
    m = mount(tmp_path / "m.pt")
    assert_shows(m, net.state_dict())
    assert m.log == ""


@pytest.mark.parametrize("more", [{}, {"pickle_module": dill}, {"pickle_protocol": 5}])
def test_what_numpy_and_its_kin_pickle(mount, tmp_path, more):
    values = numpy.arange(4, dtype="f4")
    value = {
        numpy.int64(7): values,
        numpy.str_("bf16"): values.astype(ml_dtypes.bfloat16),
        "fp8": values.astype(ml_dtypes.float8_e4m3fn),
        "masked": numpy.ma.masked_less(values, 1),
    }
    torch.save(value, tmp_path / "m.pt", **more)
    m, expected = mount(tmp_path / "m.pt"), torch.arange(4.0)
    assert_shows(
        m, {"7": expected, "bf16": expected.bfloat16(), "fp8": expected.to(torch.float8_e4m3fn)}
    )
    (line,) = m.log.splitlines()
    assert "'masked' is left out" in line


@pytest.mark.parametrize("has_crcs", [True, False])
def test_check_accepts_the_crcs_that_torch_writes(tmp_path, has_crcs):
    torch.serialization.set_crc32_options(has_crcs)
    try:
        torch.save({"w": torch.ones(3), "empty": torch.ones(0)}, tmp_path / "m.pt")
    finally:
        torch.serialization.set_crc32_options(True)
    run(CLI, "check", tmp_path / "m.pt")
