"""average= and add=, and what holds for every source that a sum draws on."""

import os

import pytest

from support.adapters import (
    PEFT,
    flat,
    floats_in,
    matrix,
    pair,
    plus,
    shape_of,
    write_base,
    write_peft,
)
from support.distributed import WRITERS
from support.models import Tensor, counting, tensor_of
from support.mounts import errno_of
from support.programs import CLI, run
from support.quantised import case_of
from support.remote_fixtures import MODEL
from support.users import BOB, can_read

W, UP, DOWN = matrix(6, 4), matrix(6, 2), matrix(2, 4)


def test_a_mean_covers_floats_and_leaves_the_rest(mount, tmp_path):
    for name, x in {"a": 256, "b": 1, "c": 1}.items():
        arrays = {"w": [x, 2.0**127], "one": 3 * x, "step": tensor_of("I64", [], [x])}
        write_base(tmp_path / name, arrays | {"none": counting("F16", [0, 3])}, "BF16")
    m = mount(tmp_path / "a", f"average={tmp_path}/b,average={tmp_path}/c")
    assert floats_in(m, "w") + floats_in(m, "one") == [86, 2.0**127, 258]
    assert floats_in(m, "step") + floats_in(m, "none") == [256]
    assert m.attribute("w", "dtype") == "BF16"


def test_a_mean_is_not_rounded_before_an_addition(mount, tmp_path):
    a, b = (write_base(tmp_path / str(x), {"w": [x]}, "BF16") for x in (256, 258))
    assert floats_in(mount(a, f"add=-1:{a},average={b}"), "w") == [1]


def test_doubles_are_summed_as_doubles(mount, tmp_path):
    a, b = (write_base(tmp_path / str(x), {"w": [x]}, "F64") for x in (1 + 2**-40, 0.5))
    assert floats_in(mount(a, f"add=-2e0:{b}"), "w") == [2**-40]


@pytest.mark.parametrize("option", ["average", "add"])
@pytest.mark.parametrize(
    ("partner", "words"),
    [
        ({"a": [1], "fc.weights": [1, 2]}, "did you mean 'fc.weights'"),
        ({"a": [1], "fc.weight": [[1, 2]]}, "[1,2]"),
        ({"a": [1], "fc.weight": counting("I32", [2])}, "I32"),
        ({"a": [1], "fc.weight": [1, 2], "fc.bias": [1]}, "fc.bias"),
    ],
)
def test_partners_must_match_unless_they_are_filtered(tmp_path, option, partner, words):
    model = write_base(tmp_path / "model", {"a": [1], "fc.weight": [1, 2]})
    options = f"{option}={write_base(tmp_path / 'partner', partner)}"
    assert words in run(CLI, "ls", model, "-o", options, status=2).stderr
    run(CLI, "check", model, "-o", options + ",exclude=fc.*")


def test_an_average_takes_no_factor(tmp_path):
    assert "no factor" in run(CLI, "ls", tmp_path, "-o", "average=0.3:b", status=2).stderr


def test_quantised_partners_need_dequantize(mount, refusal, tmp_path):
    codes = case_of("gptq 4").write(tmp_path / "codes")
    run(CLI, "export", codes, tmp_path / "values", "-o", "dequantize,dtype=f32")
    for model, partner in ((codes, tmp_path / "values"), (tmp_path / "values", codes)):
        assert "dequantize" in refusal(model, f"add=-1:{partner}")
        m = mount(model, f"add=-1:{partner},dequantize")
        assert {value for name in m.names() for value in floats_in(m, name)} == {0}


def test_a_sum_is_not_rounded_to_eight_bits(mount, refusal, tmp_path):
    model = write_base(tmp_path / "model", {"w": Tensor("F8_E4M3", [1], b"\x38")})
    assert "dtype=" in refusal(model, f"add=0.5:{model}")
    assert floats_in(mount(model, f"add=0.5:{model},dtype=bf16"), "w") == [1.5]


@pytest.mark.parametrize(
    ("dtype", "factor", "warning"),
    [("F16", 2, "infinite"), ("F32", 9e37, "infinite by summing"), ("F16", -1, None)],
)
def test_an_export_warns_of_a_sum_that_overflows(tmp_path, dtype, factor, warning):
    model = write_base(tmp_path / "model", {"w": [1, 40000]}, dtype)
    messages = run(CLI, "export", model, tmp_path / "out", "-o", f"add={factor}:{model}").stderr
    assert warning in messages if warning else messages == ""


def operand_for(option, folder):
    """It adds 2 * UP @ DOWN to W."""
    if option == "lora":
        return write_peft(folder, pair("fc", UP, DOWN))
    values = plus(W, UP, DOWN, 4) if option == "average" else plus([[0] * 4] * 6, UP, DOWN, 2)
    return write_base(folder, {"fc.weight": values})


OPTIONS = pytest.mark.parametrize("option", ["lora", "average", "add"])


@OPTIONS
def test_a_source_that_changes_gives_eio(mount, tmp_path, option):
    operand = operand_for(option, tmp_path / "operand")
    m = mount(write_base(tmp_path / "base", {"fc.weight": W}), f"{option}={operand},direct_io")
    assert floats_in(m, "fc.weight") == flat(plus(W, UP, DOWN, 2))
    os.truncate(next(operand.glob("*.safetensors")), 20)
    assert errno_of(m.read, "fc.weight") == "EIO"


@OPTIONS
def test_a_private_source_makes_the_mount_private(mount, root, tmp_path, option):
    operand = operand_for(option, tmp_path / "operand")
    base = write_base(tmp_path / "base", {"fc.weight": W})
    assert can_read(BOB, mount(base, f"{option}={operand}") / "fc.weight")
    next(operand.glob("*.safetensors")).chmod(0o600)
    assert not can_read(BOB, mount(base, f"{option}={operand}") / "fc.weight")


def test_a_private_tokenizer_of_a_public_adapter_is_not_shown(mount, root, tmp_path):
    adapter = operand_for("lora", tmp_path / "adapter")
    (adapter / "tokenizer.json").touch(0o600)
    m = mount(write_base(tmp_path / "base", {"fc.weight": W}), f"lora={adapter}")
    assert "tokenizer.json" not in m.names(".export/safetensors")
    assert "tokenizer.json" in m.text(".export/safetensors/OMITTED.txt")


@pytest.mark.parametrize("kind", WRITERS)
def test_distributed_sources(mount, tmp_path, kind):
    def write(name, arrays):
        tensors = {key: tensor_of("F32", shape_of(x), flat(x)) for key, x in arrays.items()}
        return WRITERS[kind](tmp_path / name, tensors, 2)

    base, adapter = write("base", {"fc.weight": W}), write("adapter", pair(PEFT + "fc", UP, DOWN))
    (adapter / "adapter_config.json").write_text('{"peft_type": "LORA", "lora_alpha": 4}')
    m = mount(base, f"average={base},lora={adapter},add=-1:{base}")
    assert floats_in(m, "fc.weight") == flat(plus([[0] * 4] * 6, UP, DOWN, 2))


@OPTIONS
@pytest.mark.parametrize("remote", ["base", "operand"])
def test_a_remote_source(mount, hub, tmp_path, option, remote):
    for file in hub.folder.iterdir():
        file.unlink()
    folders = {"base": tmp_path / "base", "operand": tmp_path / "operand", remote: hub.folder}
    write_base(folders["base"], {"fc.weight": W})
    operand_for(option, folders["operand"])
    sources = folders | {remote: MODEL}
    m = mount(sources["base"], f"{option}={sources['operand']}")
    assert floats_in(m, "fc.weight") == flat(plus(W, UP, DOWN, 2))
