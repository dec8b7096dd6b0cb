"""define=, layers' ranges in globs, and commas in options."""

import json
import random

import pytest

from support import naive
from support.distributed import part_of
from support.exports import contents
from support.models import Tensor, counting, random_tensor, write_model
from support.programs import CLI, run

QKV, GATE, UP = counting("F32", [6, 2]), random_tensor("F32", [2, 3]), random_tensor("F32", [4, 3])


@pytest.fixture
def listed(tmp_path):
    def names(tensors, options, status=0):
        model = write_model(tmp_path / "model.safetensors", tensors)
        result = run(CLI, "ls", model, "--json", "-o", options, status=status)
        return [each["name"] for each in json.loads(result.stdout or "[]")], result.stderr

    return names


def test_a_tensor_is_split_and_others_are_joined(mount):
    tensors = {"l.0.qkv": QKV, "l.0.gate": GATE, "l.0.up": UP, "norm": GATE}
    m = mount(tensors, "define=*.q=*.qkv[:4],define=*.kv=*.qkv[4:].T,define=*.gu=*.gate|*.up")
    assert contents(m) == {
        "l.0.gu": ("F32", [6, 3], GATE.data + UP.data),
        "l.0.kv": ("F32", [2, 2], b"".join(QKV.data[i : i + 4] for i in (32, 40, 36, 44))),
        "l.0.q": ("F32", [4, 2], QKV.data[:32]),
        "norm": ("F32", [2, 3], GATE.data),
    }
    assert m.log == "" and m.attribute("l.0.gu", "pieces") == "2"


@pytest.mark.parametrize("seed", range(12))
def test_any_split_joined_again_is_the_original(mount, seed, tmp_path):
    rng = random.Random(seed)
    array = naive.random_array(rng, [rng.randint(2, 9) for _ in range(rng.randint(1, 3))])
    cuts = sorted(rng.choices(range(array.shape[0] + 1), k=rng.randint(1, 4)))
    ranges = list(zip([0, *cuts], [*cuts, array.shape[0]]))
    split = ",".join(f"define=p{i}=w[{a}:{b}]" for i, (a, b) in enumerate(ranges))
    model = write_model(tmp_path / "w.safetensors", {"w": array.tensor()})
    assert run(CLI, "export", model, tmp_path / "split", "-o", split).stderr == ""
    m = mount(tmp_path / "split", "define=w=" + "|".join(f"p{i}" for i in range(len(ranges))))
    assert m.names() == ["w"] and m.read("w") == array.tensor().data
    steps, expected = naive.random_view(rng, array)
    assert m.read("w" + steps) == expected.tensor().data


@pytest.mark.parametrize("seed", range(8))
def test_any_stack_unstacked_is_the_original(seed, tmp_path):
    rng = random.Random(seed)
    shape, dtype = [rng.randint(1, 4) for _ in range(rng.randint(1, 3))], rng.choice(["U8", "BF16"])
    names = [f"l.{a}.e.{b}.{c}" for a in range(2) for b in range(rng.randint(1, 12)) for c in "gu"]
    model = write_model(tmp_path / "m.sft", {n: random_tensor(dtype, shape, n) for n in names})
    run(CLI, "export", model, tmp_path / "stacked", "-o", "define=*.e.gu=*.e.#.g|*.e.#.u")
    rules = "define=*.e.#.g=*.e.gu[#][0of2],define=*.e.#.u=*.e.gu[#,1of2]"
    assert run(CLI, "diff", model, tmp_path / "stacked", "-b", rules).stderr == ""


def test_every_rule_sees_the_tensors_as_they_were(mount):
    m = mount({"a": GATE, "b": UP}, "define=a=b,define=b=a")
    assert (m.read("a"), m.read("b")) == (UP.data, GATE.data)


def test_a_name_may_end_like_a_step(listed):
    assert listed({"q.amax": GATE, "q": UP}, "define=peak=q.amax")[0] == ["peak", "q"]


@pytest.mark.parametrize(
    "rules", ["define=q=w[:2]", "define=q=w[:4],define=k=w[:4]", "define=q=w[:,0]"]
)
def test_a_part_that_goes_unused_gets_a_warning(listed, rules):
    assert "only a part of 'w'" in listed({"w": QKV}, rules)[1]


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ("define=x=*.qvk[:2]", "did you mean 'l.qkv'"),
        ("define=x=e.#.w", "'e.1.w' is missing"),
        ("define=l.qkv=e.0.w", "two tensors the name 'l.qkv'"),
        ("define=x=e.*.w", "two tensors the name 'x'"),
        ("define=x=l.qkv|e.0.w", "F32 [6,2], but 'e.0.w' gives F32 [2,3]"),
        ("define=x=e.0.w|e.2.w.f16", "one dtype"),
        ("define=*.x=*.qkv|*.w", "'l.w', which is not there"),
        ("define=x.#=l.qkv", "no part has one"),
        ("define=x.#=l.qkv[#:]", "one position or part"),
        ("define=x=l.qkv[9]", "outside axis 0"),
        ("define=x=l.qkv[2", "malformed index"),
        ("define=x=l.qkv.npy", "no format"),
        ("define=*.x=l.qkv", "no more stars"),
        ("define=l.qkv", "NAME=PARTS"),
    ],
)
def test_mistakes_are_refused(listed, rules, words):
    assert words in listed({"l.qkv": QKV, "e.0.w": GATE, "e.2.w": GATE}, rules, 2)[1]


def test_moving_codes_makes_an_export_inconsistent(tmp_path):
    tensors = {"l.weight": random_tensor("F8_E4M3", [4, 4]), "l.weight_scale": counting("F32", [1])}
    model = write_model(tmp_path / "model.safetensors", tensors)
    result = run(
        CLI, "export", model, tmp_path / "out", "-o", "define=l.weight=l.weight.T", status=2
    )
    assert "inconsistent" in result.stderr


LAYERS = {f"h.{number}.w": Tensor("U8", [1], b"x") for number in range(15)}


@pytest.mark.parametrize(
    ("glob", "numbers"),
    [
        ("*.{3..4}.*", [3, 4]),
        ("*{3..4}.w", [3, 4]),
        ("h.{0..12..6}.w", [0, 6, 12]),
        ("h.{{0..1},7,{10..14..4}}.w", [0, 1, 7, 10, 14]),
        ("h.[1,2].w", [1, 2]),
    ],
)
def test_a_glob_takes_ranges(listed, glob, numbers):
    assert listed(LAYERS, f"include={glob},dtype=f32")[0] == [f"h.{n}.w" for n in numbers]


def test_a_comma_in_brackets_ends_no_option(mount):
    m = mount({"w": QKV}, r"view=w:[1:3,None,:1][:\,0],dtype=f32")
    assert m.read("w") == part_of(QKV, [1, 0], [2, 1]).data
    assert m.attribute("w[:,None,...,None]", "shape") == "[2,1,1,1]"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("exclude=h.3.x", "exclude=h.3.x matches no tensor"),
        ("include=h.*,include=h.1.W", "did you mean 'h.1.w'"),
        ("rename=h.*:g.*,rename=h.3.*:x.*", "rename=h.3.*:x.* changes nothing"),
        ("view=h.*:.T,view=h.3.w:.f32", "view=h.3.w:.f32 changes nothing"),
    ],
)
def test_a_rule_that_does_nothing_gets_a_warning(listed, options, words):
    assert words in listed(LAYERS, options)[1]
