"""Each limit just under and just over, and small files that ask for much."""

import json
import math
import random
import resource
import struct
import sys
import zipfile

import pytest

from support.checkpoints import (
    FORMATS,
    Call,
    Storage,
    as_zip,
    dumps,
    module,
    saved,
    stream_preamble,
    view,
    write,
    zip_members,
    zipped,
)
from support.models import counting, pack
from support.programs import CLI, MOUNT, run

W = counting("U8", [1])
PICKLE_LIMIT = 256 << 20


@pytest.fixture
def cap_resources(measures_memory):
    """Processor time, unlike the clock's, does not depend on what else the machine is doing."""

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    return cap if measures_memory else None


@pytest.fixture
def check(tmp_path, cap_resources):
    """`check(data, status)` gives the output of a mount that stops short of mounting."""

    def attempt(data, status):
        source = write(tmp_path / "model.pt", data) if isinstance(data, bytes) else data
        result = run(MOUNT, "-fv", source, tmp_path / "m", status=status, preexec_fn=cap_resources)
        return result.stdout + result.stderr

    return attempt


def nested(value, depth):
    for _ in range(depth):
        value = [value]
    return value


def doubled(value, times):
    for _ in range(times):
        value = [value, value]
    return value


def deflated_pickle(data):
    return zipped({"data.pkl": data}, zipfile.ZIP_DEFLATED)


@pytest.fixture(autouse=True)
def _deep_recursion():
    previous = sys.getrecursionlimit()
    sys.setrecursionlimit(5000)
    yield
    sys.setrecursionlimit(previous)


@pytest.mark.parametrize("write_as", FORMATS.values())
def test_rank(check, write_as):
    assert "1 tensor" in check(write_as(view(Storage("U8", b"a"), [1] * 64)), 0)
    assert "rank 64" in check(write_as(view(Storage("U8", b"a"), [1] * 65)), 32)


@pytest.mark.parametrize("write_as", FORMATS.values())
def test_nesting(check, write_as):
    assert "1 tensor" in check(write_as(nested(saved(W), 256)), 0)
    assert "limit of 256" in check(write_as(nested(saved(W), 257)), 32)


def test_nesting_through_a_shared_container(check):
    shared = nested(saved(W), 200)
    assert "2 tensors" in check(as_zip([shared, nested(shared, 55)]), 0)
    assert "limit of 256" in check(as_zip([shared, nested(shared, 56)]), 32)


@pytest.mark.parametrize(
    "data", [b"]" * 10**6 + b"a" * (10**6 - 1), b"N" + b"\x85" * 10**6], ids=len
)
def test_a_million_levels_of_nesting(check, data):
    assert "limit of 256" in check(zipped({"data.pkl": data + b"."}), 32)


@pytest.mark.parametrize(
    ("count", "status", "words"), [(4_000_000, 0, "4000000 tensors"), (4_000_001, 32, "4 million")]
)
def test_tensor_count(check, count, status, words):
    members = zip_members(saved(W))
    tensor, again = members["data.pkl"][2:-1] + b"q\xff", b"h\xff"
    members["data.pkl"] = b"(" + tensor + again * (count - 1) + b"l."
    assert words in check(zipped(members), status)


def padded_pickle(size):
    """The start of a pickle of this size, which then has only zero bytes until its last two."""
    return b"\x80\x04\x8e" + struct.pack("<Q", size - 13)


@pytest.mark.parametrize(("excess", "status", "words"), [(0, 0, "0 tensors"), (1, 32, "256 MiB")])
def test_the_size_of_a_streams_pickle(check, tmp_path, excess, status, words):
    size = PICKLE_LIMIT + excess
    with (tmp_path / "model.pt").open("wb") as file:
        file.write(stream_preamble() + padded_pickle(size))
        file.seek(size - 13, 1)
        file.write(b"]." + dumps([]))
    assert words in check(tmp_path / "model.pt", status)


@pytest.mark.parametrize(("excess", "status", "words"), [(0, 0, "0 tensors"), (1, 32, "256 MiB")])
def test_the_size_of_a_zipped_pickle(check, excess, status, words):
    size = PICKLE_LIMIT + excess
    data = deflated_pickle(padded_pickle(size).ljust(size - 2, b"\0") + b"].")
    assert words in check(data, status)


@pytest.mark.parametrize("instructions", [b"]", b"N0", b"(", b"\x94", b"\x80\x02"], ids=repr)
def test_a_deflate_bomb_of_instructions(check, instructions):
    assert "unfolds to more than" in check(deflated_pickle(b"N" + instructions * (32 << 20)), 32)


@pytest.mark.parametrize("padding_in", ["a member", "the pickle"])
def test_padding_buys_a_bomb_little(check, padding_in):
    noise, bomb = random.Random(1).randbytes(25 << 20), b"]" * (64 << 20)
    members = {"data.pkl": bomb, "padding": noise}
    if padding_in == "the pickle":
        members = {"data.pkl": b"B" + struct.pack("<I", len(noise)) + noise + bomb}
    assert "unfolds to more than" in check(zipped(members, zipfile.ZIP_DEFLATED), 32)


@pytest.mark.parametrize(
    "waste", [b"]" * 200_000, b"B" + struct.pack("<I", 150 << 20) + bytes(150 << 20)], ids=len
)
def test_shards_share_one_budget(check, tmp_path, waste):
    shard = deflated_pickle(waste + b"].")
    for number in range(64):
        write(tmp_path / f"model/m-{number}-of-64.bin", shard)
    assert "0 tensors" in check(shard, 0)
    assert "unfolds to more than" in check(tmp_path / "model", 32)


@pytest.mark.parametrize(("shape", "strides"), [([2**19] * 2, [0, 1]), ([2] * 38, [1] * 38)])
def test_a_vast_tensor_costs_what_is_stored(tmp_path, cap_resources, shape, strides):
    values = [1.0] * (sum((n - 1) * step for n, step in zip(shape, strides, strict=True)) + 1)
    values[-1] = math.nan
    source = write(
        tmp_path / "m.pt", as_zip(view(Storage("F32", pack("F32", values)), shape, strides))
    )

    def answer(*arguments, status=0):
        return json.loads(run(CLI, *arguments, status=status, preexec_fn=cap_resources).stdout)

    first = [(n - 1) * step for n, step in zip(shape, strides, strict=True)]
    expected = {"nan": shape[0] if strides[0] == 0 else 1, "first_nonfinite": first}
    assert answer("check", source, "--json", status=1)["nonfinite"][0].items() >= expected.items()
    assert answer("cat", source, "tensor.stats").items() >= (expected | {"count": 2**38}).items()
    assert answer("diff", source, source, "--json")["same"]


def test_a_difference_in_an_expanded_tensor_counts_every_position(tmp_path, cap_resources):
    a, b = (
        write(
            tmp_path / f"{x}.pt",
            as_zip(view(Storage("U8", bytes([1, x])), [2**30, 2, 4], [0, 1, 0])),
        )
        for x in (2, 5)
    )
    result = run(CLI, "diff", a, b, "--json", status=1, preexec_fn=cap_resources)
    values = json.loads(result.stdout)["changed"][0]["values"]
    assert (values["differing"], values["max_at"]) == (2**32, [0, 1, 0])


def test_a_deflate_bomb_of_data_costs_only_what_is_read(mount, tmp_path, measures_memory):
    storage = Storage("U8", bytes(200 << 20))
    m = mount(write(tmp_path / "m.pt", FORMATS["deflated"](view(storage, [storage.elements]))))
    assert m.read("tensor[-2:]") == bytes(2)
    if measures_memory:
        assert m.daemon_figure("status", "VmHWM") < 96 * 1024


def test_shared_references_without_tensors_cost_little(check):
    assert "1 tensor" in check(as_zip({"w": saved(W), "tree": doubled("leaf", 200)}), 0)


def test_cycles_between_all_containers_cost_little(check):
    lists = [[] for _ in range(100)]
    for each in lists:
        each.extend(lists)
    assert "1 tensor" in check(as_zip({"w": saved(W), "graph": lists}), 0)


def shared_state(make):
    state = dict.fromkeys(range(20_000))
    return [make(state) for _ in range(20_000)]


def sharing_members(state):
    net = module()
    net.state["_modules"] = state
    return net


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda: doubled(saved(W), 200), "4 million tensors"),
        (lambda: doubled(saved(W), 21), "unfolds to more than"),
        (lambda: {"k" * 10**5: doubled(saved(W), 12)}, "256 MiB"),
        (lambda: {"k" * 10**4: doubled(saved(W), 14)}, "unfolds to more than"),
        (lambda: shared_state(lambda state: Call("a.B", state=state)), "unfolds to more than"),
        (
            lambda: shared_state(lambda state: Call("builtins.dict", (state,))),
            "unfolds to more than",
        ),
        (lambda: shared_state(sharing_members), "unfolds to more than"),
    ],
)
def test_shared_references_meet_a_limit(check, make, limit):
    assert limit in check(as_zip(make()), 32)
