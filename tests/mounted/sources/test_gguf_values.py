"""The real values of GGUF's block types, in views, commands and exports."""

import hashlib
import json
import math
import os
import random
import struct

import pytest

from support import naive
from support.exports import PYTORCH, SAFETENSORS, contents, header_of
from support.gguf import Stored, random_blocks, with_values, write_gguf, write_parts
from support.models import pack, write_model
from support.mounts import errno_of, read_direct
from support.programs import CLI, run

W, VALUES = with_values("Q8_0", [6, 96])
NORM = Stored("F16", [2], pack("F16", [1, 2]))


@pytest.fixture
def source(tmp_path):
    return write_gguf(tmp_path / "gguf/m.gguf", {"w": W, "norm": NORM})


@pytest.mark.parametrize("dtype", ["Q8_0", "Q4_0"])
@pytest.mark.parametrize(
    ("options", "step", "shown"),
    [
        ("", ".f32", "F32"),
        ("io=pread", ".f16", "F16"),
        ("dequantize,io=pread", "", "F32"),
        ("dequantize,dtype=bf16", "", "BF16"),
    ],
)
def test_random_views_meet_the_naive_model(mount, tmp_path, dtype, options, step, shown):
    (stored, values), rng = with_values(dtype, [3, 9, 160]), random.Random(options)
    m, array = (
        mount(write_gguf(tmp_path / "m.gguf", {"w": stored}), options),
        values.converted(shown),
    )
    assert (m.attribute("w", "quantization"), m.log) == (dtype, "")
    for steps, expected in [("", array)] + [naive.random_view(rng, array) for _ in range(25)]:
        path, data = "w" + step + steps, expected.tensor().data
        assert m.read(path) == data, path
        assert m.attribute(path, "dtype") == expected.dtype
        start, length = (rng.randint(0, len(data)) for _ in "ab")
        assert read_direct(m / path, start, length) == data[start : start + length], path


@pytest.mark.parametrize("options", ["", "io=pread"])
def test_a_tensor_of_many_reads(mount, tmp_path, options):
    stored, array = with_values("Q4_0", [301, 2080])
    m, data = mount(write_gguf(tmp_path / "m.gguf", {"w": stored}), options), array.tensor().data
    assert read_direct(m / "w.f32", 12, len(data)) == data[12:]
    assert m.read("w.f64.f32") == data
    assert m.read("w.f32.T") == array.transposed().tensor().data


def test_an_index_keeps_whole_blocks_or_fails(mount, source):
    m = mount(source)
    blocks = [W.data[i : i + 34] for i in range(0, len(W.data), 34)]
    for index, (shape, numbers) in {
        "[1]": ("[96]", [3, 4, 5]),
        "[::-4,32:]": ("[2,64]", [16, 17, 4, 5]),
        "[0and5,0:32and2of3]": ("[2,64]", [0, 2, 15, 17]),
        "[3:3]": ("[0,96]", []),
    }.items():
        assert m.read("w" + index) == b"".join(blocks[i] for i in numbers)
        assert (m.attribute("w" + index, "shape"), m.attribute("w" + index, "dtype")) == (
            shape,
            "Q8_0",
        )
        assert m.read(f"w{index}.f32") == m.read(f"w.f32{index}")
    assert m.names(".slices/w") == list("012345")
    for steps in ["[0,1]", "[:,:16]", "[:,16:48]", "[:,::-1]", "[:,::3]", ".T", ".T.f32", ".be"]:
        assert errno_of(m.read, "w" + steps) == "EINVAL"
        assert "convert first" in run(CLI, "cat", source, "w" + steps, status=2).stderr


def test_formats_give_values(mount, source):
    m, plain = mount(source), mount({"w": VALUES.tensor()})
    for path in ["w.npy", "w.txt", "w[2].csv", "w.png", "w.stats"]:
        assert m.read(path) == plain.read(path), path
    ours, theirs = (each.text(".reports/stats.txt").splitlines()[-1].split() for each in (m, plain))
    assert ours == ["Q8_0", *theirs[1:]]
    assert m.text("w.sha256").strip() == hashlib.sha256(W.data).hexdigest()
    assert m.read("w.rec")[4:-4] == W.data
    assert errno_of(m.read, "w.safetensors") == "EINVAL"
    assert "-o dequantize" in m.text(".model/README") and "w.f32[:3,:4].txt" in m.text(
        ".model/README"
    )


def test_a_slice_costs_its_own_blocks(mount, tmp_path):
    source = write_gguf(tmp_path / "m.gguf", {"w": Stored("Q4_K", [1 << 17, 1 << 17], b"")})
    os.truncate(source, source.stat().st_size + (1 << 26) * 144)
    m = mount(source, "io=pread")
    for steps in ["[70000].f32", ".f32[100:164,5000:5100]", ".f32[:500,7]", ".f32.T[3,:500]"]:
        before = m.daemon_figure("io", "rchar")
        assert not any(m.read("w" + steps))
        assert m.daemon_figure("io", "rchar") - before < 1 << 19, steps


def test_a_source_that_is_cut_gives_an_error(mount, tmp_path):
    source = write_gguf(tmp_path / "m.gguf", {"w": random_blocks("Q6_K", [64, 1024])})
    m = mount(source)
    os.truncate(source, 100)
    for path in ["w.f32", "w.bf16.T", ".model/metadata.json"]:
        assert errno_of(m.read, path) == "EIO"


def with_scale(block, scale):
    data = bytearray(W.data)
    struct.pack_into("<e", data, 34 * block, scale)
    return Stored("Q8_0", W.shape, bytes(data))


def test_check_finds_a_nan_in_a_scale(source, tmp_path):
    assert run(CLI, "check", source).stdout.startswith("ok")
    broken = write_gguf(tmp_path / "nan.gguf", {"w": with_scale(4, math.nan)})
    (found,) = json.loads(run(CLI, "check", "--json", broken, status=1).stdout)["nonfinite"]
    assert (found["nan"], found["first_nonfinite"]) == (32, [1, 32])


def diff(a, b, *more):
    return json.loads(run(CLI, "diff", "--json", a, b, *more, status=None).stdout)


def test_diff_compares_values(source, tmp_path):
    assert diff(source, source)["same"]
    plain = write_model(tmp_path / "plain.safetensors", {"w": VALUES.tensor()})
    (retyped,) = diff(plain, source)["retyped"]
    assert (retyped["b"]["dtype"], retyped["values"]["differing"]) == ("Q8_0", 0)
    assert diff(plain, source, "-o", "dequantize,include=w")["same"]

    (changed,) = diff(source, write_gguf(tmp_path / "b.gguf", {"w": with_scale(4, 0)}))["changed"]
    lost = VALUES.values[128:160]
    assert changed["values"]["max_difference"] == max(map(abs, lost))
    assert changed["values"]["differing"] == sum(value != 0 for value in lost)


def test_diff_notices_other_blocks_with_the_same_values(tmp_path):
    a, b = (
        write_gguf(
            tmp_path / f"{code}.gguf",
            {"w": Stored("Q8_0", [32], struct.pack("<e32b", 4 / code, *[code] * 32))},
        )
        for code in (1, 2)
    )
    assert "bits only" in run(CLI, "diff", a, b, status=1).stdout


def test_an_export_needs_dequantize(mount, source, tmp_path):
    m = mount(source, "force")
    assert list(header_of(m.read(SAFETENSORS))) == ["__metadata__", "norm"]
    for weights in [SAFETENSORS, PYTORCH]:
        omitted = (m / weights).with_name("OMITTED.txt").read_text()
        assert omitted.startswith("w: ") and "-o dequantize" in omitted
    assert "-o dequantize" in run(CLI, "export", source, tmp_path / "lacking", status=2).stderr

    # A config that lies beside it is the original model's, and says nothing about the GGUF.
    config = {"dtype": "bfloat16", "quantization_config": {"quant_method": "exl2"}}
    source.with_name("config.json").write_text(json.dumps(config))
    expected = {"w": ("F32", [6, 96], VALUES.tensor().data), "norm": ("F16", [2], NORM.data)}
    for name in ["safetensors", "pytorch"]:
        command = ["export", source.parent, tmp_path / name, "--format", name, "-o", "dequantize"]
        assert run(CLI, *command).stderr == ""
        assert contents(mount(tmp_path / name)) == expected


def test_dtype_alone_leaves_blocks_as_they_are(mount, source):
    m = mount(source, "dtype=f32")
    assert m.read("w") == W.data and m.read("norm") == pack("F32", [1, 2])
    assert "-o dequantize" in m.log


def test_an_export_warns_of_values_that_become_infinite(tmp_path):
    source = write_gguf(tmp_path / "m.gguf", {"w": with_scale(0, 60000)})
    result = run(CLI, "export", source, tmp_path / "out", "-o", "dequantize,dtype=f16")
    assert "became infinite" in result.stderr


def ggml_stand_in(folder, code):
    """The environment in which a library with this code is found before any real one."""
    run("cc", "-shared", "-fPIC", "-xc", "-", "-o", folder / "libggml-base.so.0", input=code)
    return {"LD_LIBRARY_PATH": str(folder)}


@pytest.mark.parametrize(
    ("dtype", "order", "reason"),
    [
        ("Q8_1", "<", "Q8_1 is one of ggml's working types"),
        ("Q8_K", "<", "Q8_K is one of ggml's working types"),
        ("Q8_0", ">", "big-endian"),
        ("NVFP4", "<", "a .scale tensor"),
        ("IQ2_XS", "<", "install llama.cpp"),
    ],
)
def test_a_tensor_without_values_says_why(mount, refusal, tmp_path, dtype, order, reason):
    extra = ggml_stand_in(tmp_path, "int nothing;")
    env, stored = os.environ | extra, random_blocks(dtype, [2, 256])
    source, other = (
        write_gguf(tmp_path / name, {"l.weight": weight, "l.scale": NORM}, order=order)
        for name, weight in [("a.gguf", stored), ("b.gguf", random_blocks(dtype, [2, 256], 1))]
    )
    m = mount(source, env=extra)
    assert m.read("l.weight") == stored.data and reason in m.text(".model/README")
    assert m.text(".reports/stats.txt").splitlines()[-1].split()[2:9] == ["-"] * 7
    for suffix in [".f32", ".npy", ".txt", ".png", ".stats"]:
        assert errno_of(m.read, "l.weight" + suffix) == "EINVAL"
        assert reason in run(CLI, "cat", source, "l.weight" + suffix, status=2, env=env).stderr
    checked = run(CLI, "check", source, env=env).stdout
    assert reason in checked and "as far as their values are known" in checked
    compared = run(CLI, "diff", source, other, status=1, env=env)
    assert "bytes" in compared.stdout and reason in compared.stderr
    assert reason in refusal(source, "dequantize", env=env)
    assert mount(source, "dequantize,partial", env=extra).names() == ["l.scale"]


def test_a_scale_in_another_part_counts_too(mount, tmp_path):
    weight = random_blocks("NVFP4", [64])
    parts = [{"a.weight": weight, "b.weight": weight}, {"a.scale": NORM}]
    m = mount(write_parts(tmp_path / "m", parts)[0])
    assert [errno_of(m.read, f"{layer}.weight.f32") for layer in "ab"] == ["EINVAL", None]


def test_a_grid_type_is_decoded_by_ggmls_library(mount, tmp_path):
    code = """
    void dequantize_row_iq2_xs(const unsigned char* blocks, float* values, long count) {
      for (long i = 0; i < count; ++i) values[i] = blocks[i / 256 * 74 + i % 256 % 74];
    }"""
    stored = random_blocks("IQ2_XS", [3, 256])
    m = mount(write_gguf(tmp_path / "m.gguf", {"w": stored}), env=ggml_stand_in(tmp_path, code))
    values = [stored.data[row * 74 + i % 74] for row in (1, 2) for i in range(5, 256)]
    assert m.read("w.f32[1:,5:]") == pack("F32", values)
