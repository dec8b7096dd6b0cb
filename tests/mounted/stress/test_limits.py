"""Each stated limit mounts when it is reached, and is refused by name just past it."""

import json
import resource
import struct

import pytest

from support.models import Tensor, with_header, write_model, write_shards

MIB = 1 << 20
BYTE = Tensor("U8", [1], b"x")
ENTRY = b'"w":{"dtype":"U8","shape":[1],"data_offsets":[0,1]'

pytestmark = pytest.mark.timeout(600)


@pytest.fixture
def cap_memory(measures_memory):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1024 * MIB, 1024 * MIB))

    return cap if measures_memory else None


def header_of(folder, size):
    (folder / "m.safetensors").write_bytes(with_header((b"{" + ENTRY + b"}}").ljust(size), b"x"))


def index_of(folder, size):
    index = write_shards(folder, [{"w": BYTE}]) / "model.safetensors.index.json"
    index.write_bytes(index.read_bytes().ljust(size))


def tensors(folder, count):
    empty = b',"%x":{"dtype":"U8","shape":[0],"data_offsets":[0,0]}'
    others = b"".join(empty % number for number in range(count - 1))
    (folder / "m.safetensors").write_bytes(with_header(b"{" + ENTRY + b"}" + others + b"}", b"x"))


def shards(folder, count):
    write_shards(folder, [{"w": BYTE}] + [{f"t{number}": BYTE} for number in range(count - 1)])


def rank(folder, count):
    write_model(folder / "m.safetensors", {"w": Tensor("U8", [1] * count, b"x")})


def nesting(folder, depth):
    arrays = b"[" * (depth - 2) + b"]" * (depth - 2)
    (folder / "m.safetensors").write_bytes(with_header(b'{%b,"x":%b}}' % (ENTRY, arrays), b"x"))


LIMITS = {
    header_of: (256 * MIB, "256 MiB"),
    index_of: (256 * MIB, "256 MiB"),
    tensors: (4_000_000, "4 million"),
    shards: (10_000, "10,000"),
    rank: (64, "64"),
    nesting: (256, "256"),
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "model").mkdir()
    return tmp_path / "model"


@pytest.mark.parametrize("write", LIMITS)
def test_the_limit_itself_mounts(mount, folder, write):
    if write is shards and resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 10_100:
        pytest.skip("the hard limit on descriptors is below 10,100")
    write(folder, LIMITS[write][0])
    assert mount(folder).read("w.T") == b"x"


@pytest.mark.parametrize("write", LIMITS)
def test_one_more_is_refused_by_name(refusal, folder, cap_memory, write):
    limit, name = LIMITS[write]
    write(folder, limit + 1)
    # Counting the tensors may cost what mounting them would.
    message = refusal(folder, "partial", preexec_fn=None if write is tensors else cap_memory)
    assert str(folder) in message and "limit" in message and name in message


@pytest.mark.parametrize("shape", [[2**32, 2**32], [2**63, 2], [2**62 + 1], [2**64], [2**21] * 3])
def test_an_overflowing_shape(refusal, folder, cap_memory, shape):
    entry = {"dtype": "F32", "shape": shape, "data_offsets": [0, 4]}
    (folder / "m.safetensors").write_bytes(with_header({"huge": entry}, bytes(4)))
    assert "'huge'" in refusal(folder, preexec_fn=cap_memory)


def test_a_length_that_the_file_does_not_back(refusal, folder, cap_memory):
    (folder / "m.safetensors").write_bytes(struct.pack("<Q", 255 * MIB) + json.dumps({}).encode())
    assert "cut short" in refusal(folder, preexec_fn=cap_memory)
