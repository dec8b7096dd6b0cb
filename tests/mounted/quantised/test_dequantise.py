"""With `dequantize`, a quantised weight is a tensor of real values like any other."""

import hashlib
import json
import os
import random
from functools import partial

import pytest

from support import naive
from support.checkpoints import Call, Global, Storage, as_zip, saved, view, write
from support.exports import SAFETENSORS, contents, files_in, header_of
from support.gpu_ioctls import Info
from support.models import Tensor, counting, pack, tensor_of, write_model, write_shards
from support.mounts import errno_of, read_direct
from support.programs import CLI, run
from support.quantised import SCHEMES, case_of
from support.terminal import on_terminal

AS_F32 = "dequantize,dtype=f32"


@pytest.mark.parametrize("scheme", SCHEMES)
def test_random_views_meet_the_naive_model(mount, tmp_path, scheme):
    case, rng = case_of(scheme), random.Random(1)
    folder, whole = case.write(tmp_path / "m"), case.array()
    for options, array in [(AS_F32, whole), ("dequantize,io=pread", whole.converted("BF16"))]:
        m = mount(folder, options)
        assert (m.names(), m.log) == ([case.name], "")
        assert m.attribute(case.name, "quantization") == case.label
        for steps, expected in [("", array)] + [naive.random_view(rng, array) for _ in range(25)]:
            path, data = case.name + steps, expected.tensor().data
            assert m.read(path) == data, path
            assert m.attribute(path, "shape") == str(expected.shape).replace(" ", "")
            start, length = (rng.randint(0, len(data)) for _ in "ab")
            assert read_direct(m / path, start, length) == data[start : start + length], path


@pytest.mark.parametrize(
    ("scheme", "shape"),
    [
        ("block fp8", (3, 140_000)),
        ("packed", (300, 1100)),
        ("gptq 4", (1200, 352)),
        ("nf4 nested", (601, 601)),
    ],
)
def test_a_weight_of_many_tiles(mount, tmp_path, scheme, shape):
    case = case_of(scheme, shape=shape)
    m, array = mount(case.write(tmp_path / "m"), AS_F32), case.array()
    elements = memoryview(array.tensor().data).cast("I")
    assert m.read("l.weight") == elements.tobytes()
    assert m.read("l.weight.T") == array.transposed().tensor().data
    assert m.read("l.weight[::-1,::-1]") == elements[::-1].tobytes()
    assert m.read("l.weight[:,5]") == elements[5 :: shape[1]].tobytes()


def test_a_slice_costs_its_own_bytes(mount):
    tensors = {
        "weight": Tensor("F8_E4M3", [1 << 17, 1 << 17]),
        "weight_scale_inv": Tensor("F32", [1024, 1024]),
    }
    m = mount(tensors, "dequantize,io=pread")
    for index in ["[70000]", "[::30000]", "[100:164,5000:5100]", "[:500,7]", ".T[3,:500]"]:
        before = m.daemon_figure("io", "rchar")
        assert not any(m.read("weight" + index))
        assert m.daemon_figure("io", "rchar") - before < 1 << 20, index


@pytest.mark.parametrize(
    ("config", "options", "dtype"),
    [
        ({}, "", "BF16"),
        ({"torch_dtype": "float16"}, "", "F16"),
        ({"text_config": {"dtype": "float32"}}, "", "F32"),
        ({"dtype": "float16"}, ",dtype=bf16", "BF16"),
        ({"dtype": "bfloat16"}, ",dtype=f64", "F64"),
    ],
)
def test_values_are_rounded_once_to_the_dtype_that_is_shown(
    mount, tmp_path, config, options, dtype
):
    case = case_of("block fp8")
    case.files["config.json"] |= config
    m = mount(case.write(tmp_path / "m"), "dequantize" + options)
    assert m.attribute("l.weight", "dtype") == dtype
    assert m.read("l.weight") == case.array().converted(dtype).tensor().data


def test_helpers_go_and_what_only_sounds_like_one_stays(mount, tmp_path):
    case, one = case_of("block fp8"), counting("F32", [1])
    kept = ["hc_attn_scale", "key_norm.scale", "l.bias", "logit_scale", "other.input_scale"]
    gone = ["l.input_scale", "l.k_bias", "attn.k_scale", "attn.qscale_act", "scaled_fp8"]
    case.tensors |= dict.fromkeys(kept + gone, one)
    folder = case.write(tmp_path / "m")
    assert mount(folder, "dequantize").names() == sorted([*kept, "l.weight"])
    filtered = mount(folder, AS_F32 + ",include=*.weight,strip=l.")
    assert contents(filtered) == {"weight": ("F32", case.shape, case.array().tensor().data)}


def test_a_model_that_is_not_quantised_is_unchanged(mount, tmp_path):
    names = ["a.weight", "a.weight_scale", "a.k_scale", "a.scales"]
    tensors = dict.fromkeys(names, counting("F32", [2, 2]))
    tensors |= {"cast.weight": Tensor("F8_E4M3", [2, 2], b"abcd"), "ids": counting("I32", [2, 2])}
    folder = write_model(tmp_path / "m/model.safetensors", tensors).parent
    write(folder / "config.json", b'{"torch_dtype": "float32"}')
    m, plain = mount(folder, "dequantize"), mount(folder)
    assert (contents(m), m.log) == (contents(plain), "")
    run("diff", "-r", m / ".export/safetensors", plain / ".export/safetensors")
    assert "dequantize" not in plain.text(".model/README") + run(CLI, "ls", folder).stdout


@pytest.mark.parametrize("scheme", ["awq", "awq alone", "nf4", "gpt-oss original"])
def test_without_the_option_it_is_pointed_to(mount, tmp_path, scheme):
    case = case_of(scheme)
    folder = case.write(tmp_path / "m")
    m = mount(folder)
    assert sorted(m.names()) == sorted(case.tensors)
    assert b"-o dequantize" in m.process.stdout.readline()
    assert "-o dequantize" in m.text(".model/README")
    assert "-o dequantize" in on_terminal(CLI, "ls", folder)[0]
    assert "dequantize" not in run(CLI, "ls", folder, "-o", "dequantize").stdout


def test_reports_commands_and_ioctls_see_the_values(mount, tmp_path):
    case = case_of("gptq 4")
    folder, values = case.write(tmp_path / "m"), case.array().tensor()
    plain = write_model(tmp_path / "plain.safetensors", {"l.weight": values})
    m = mount(folder, AS_F32 + ",gpu=off")
    assert m.text("l.weight.sha256").strip() == hashlib.sha256(values.data).hexdigest()
    assert m.read("l.weight.png") == mount(plain).read("l.weight.png")
    assert json.loads(m.text("l.weight.stats"))["max"] == pytest.approx(max(case.array().values))
    assert json.loads(m.text(".model/tensors.json"))[0]["quantization"] == case.label
    info = Info()
    assert info.send(m / "l.weight") is None and info.size == len(values.data)
    run(CLI, "check", folder, "-o", AS_F32)
    for source in [folder, m / ".export/safetensors", m / ".export/pytorch"]:
        run(CLI, "diff", plain, source, "-o", AS_F32)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('{"quantization_config": {"quant_method": "fp8"}}', '{"torch_dtype": "bfloat16"}'),
        (
            '{\n "quantization_config": {"meta": [{}]},\n "b": 1.50\n}',
            '{\n "torch_dtype": "bfloat16",\n "b": 1.50\n}',
        ),
        ('{"_class_name": "Flux", "quantization_config": {}}', '{"_class_name": "Flux"}'),
        (
            '{"dtype": "float8_e4m3fn", "compression_config": null, "quantization": 4}',
            '{"dtype": "bfloat16"}',
        ),
        (
            '{"text_config": {"quantization_config": {}, "dtype": null}, "x": {"quantization": 1}}',
            '{"text_config": { "dtype": "bfloat16"}, "x": {"quantization": 1}}',
        ),
    ],
)
def test_the_exports_config_is_a_plain_models(mount, tmp_path, before, after):
    folder = case_of("fp8 by channel").write(tmp_path / "m")
    (folder / "config.json").write_text(before)
    assert mount(folder, "dequantize").text(".export/pytorch/config.json") == after
    assert mount(folder).text(".export/pytorch/config.json") == before


@pytest.mark.parametrize("scheme", ["gptq 4", "modelopt", "comfyui header"])
def test_the_export_has_no_trace_of_the_quantisation(mount, tmp_path, scheme):
    m = mount(case_of(scheme).write(tmp_path / "m"), "dequantize")
    assert set(files_in(m / ".export/safetensors")) <= {"config.json", "model.safetensors"}
    assert header_of(m.read(SAFETENSORS))["__metadata__"] == {"format": "pt"}


def test_the_export_of_mistrals_format_has_plain_params(mount, tmp_path):
    folder = case_of("mistral fp8").write(tmp_path / "m")
    path = ".export/safetensors/params.json"
    assert json.loads(mount(folder, "dequantize").text(path)) == {"dim": 50}
    assert mount(folder).text(path) == (folder / "params.json").read_text()


def test_a_config_in_the_header_counts_and_is_not_exported(mount, tmp_path):
    case = case_of("modelopt")
    case.files, case.metadata = {}, {"quantization_config": '{"quant_algo": "NVFP4"}'}
    m = mount(case.write(tmp_path / "m"), AS_F32)
    assert m.read("l.weight") == case.array().tensor().data
    assert header_of(m.read(SAFETENSORS))["__metadata__"] == {"format": "pt"}


def test_the_config_of_a_part_counts(mount, tmp_path):
    case = case_of("gptq v2")
    config = case.files.pop("quantize_config.json") | {"quant_method": "gptq"}
    case.files["config.json"] = {"thinker": {"llm_config": {"quantization_config": config}}}
    assert mount(case.write(tmp_path / "m"), AS_F32).read("l.weight") == case.array().tensor().data


def test_uncompressed_weights_lose_their_scales_and_keep_their_values(mount, tmp_path):
    case, values = case_of("compressed int8"), counting("BF16", [6, 40])
    case.config["format"], case.tensors["l.weight"] = "dense", values
    m = mount(case.write(tmp_path / "m"), "dequantize")
    assert contents(m) == {"l.weight": ("BF16", values.shape, values.data)}


def test_comfyuis_marker_covers_its_own_prefix(mount, refusal, tmp_path):
    case, cast = case_of("fp8 by tensor"), Tensor("F8_E4M3", [2, 2], b"abcd")
    case.tensors = {f"text.{name}": part for name, part in case.tensors.items()}
    case.tensors |= {"text.scaled_fp8": Tensor("F8_E4M3", [0]), "unet.l.weight": cast}
    m = mount(case.write(tmp_path / "m"), AS_F32)
    assert (m.names(), m.read("unet.l.weight")) == (["text.l.weight", "unet.l.weight"], b"abcd")
    case.tensors["text.other.weight"] = cast
    assert "'text.other.weight'" in refusal(case.write(tmp_path / "bad"), "dequantize")


def test_export_warns_of_values_that_became_infinite(tmp_path):
    tensors = {
        "weight": Tensor("F8_E4M3", [1, 2], b"\x38\x7e"),
        "weight_scale": tensor_of("F32", [], [1e3]),
    }
    source = write_model(tmp_path / "m.sft", tensors)
    assert (
        "1 value of"
        in run(CLI, "export", source, tmp_path / "out", "-o", "dequantize,dtype=f16").stderr
    )


def test_a_private_config_makes_the_mount_private(mount, tmp_path):
    folder = case_of("block fp8").write(tmp_path / "m")
    (folder / "config.json").chmod(0o600)
    assert (mount(folder, "dequantize") / "l.weight").stat().st_mode & 0o777 == 0o600
    for options in ["", "dtype=f16"]:
        assert (mount(folder, options) / "l.weight").stat().st_mode & 0o777 == 0o644


@pytest.mark.parametrize(
    "change", [partial(os.truncate, length=0), os.utime], ids=["cut", "touched"]
)
@pytest.mark.parametrize("shard", range(5))
def test_a_change_to_any_of_its_shards_fails_the_read(mount, tmp_path, shard, change):
    case = case_of("nf4 nested")
    state = {name: case.tensors.pop(name) for name in list(case.tensors) if "quant_state" in name}
    folder = write_shards(
        tmp_path / "m", [{name: part} for name, part in case.tensors.items()] + [state]
    )
    path = sorted(folder.glob("*.safetensors"))[shard]
    os.utime(path, (1e9, 1e9))
    m = mount(folder, AS_F32 + ",direct_io")
    assert m.read("l.weight") == case.array().tensor().data
    change(path)
    assert errno_of(m.read, "l.weight") == "EIO" and path.name in m.log


def qtensor(codes, shape, quantiser, strides=None):
    call = view(Storage("QInt8", pack("I8", codes)), shape, strides)
    return Call("torch._utils._rebuild_qtensor", (*call.arguments[:4], quantiser, False, {}))


def test_pytorchs_own_tensors(mount, tmp_path):
    by_channel = (
        Global("torch.per_channel_affine"),
        saved(tensor_of("F64", [2], [1, 0.25])),
        saved(tensor_of("I64", [2], [0, 1])),
        1,
    )
    linear = (
        qtensor([1, 5], [1, 2], (Global("torch.per_tensor_affine"), 0.5, 3)),
        saved(counting("F32", [1])),
    )
    state = {
        "fc._packed_params._packed_params": linear,
        "fc.scale": saved(counting("F32", [])),
        "conv.weight": qtensor(range(8), [2, 2, 2], by_channel, strides=[1, 4, 2]),
    }
    m = mount(write(tmp_path / "m.pt", as_zip(state)), AS_F32)
    assert (m.names(), m.log) == (["conv.weight", "fc.bias", "fc.weight"], "")
    assert m.read("fc.weight") == pack("F32", [-1, 1])
    assert m.read("conv.weight") == pack("F32", [0, 2, 0.75, 1.25, 1, 3, 1, 1.5])


@pytest.mark.parametrize("scheme", ["gptq 3", "awq", "packed shuffled"])
def test_helpers_with_strides_in_a_checkpoint(mount, tmp_path, scheme):
    def by_columns(tensor):
        if len(tensor.shape) != 2:
            return saved(tensor)
        rows, columns = tensor.shape
        elements = memoryview(tensor.data).cast("I" if tensor.dtype == "I32" else "H")
        data = b"".join(elements[i::columns].tobytes() for i in range(columns))
        return view(Storage(tensor.dtype, data), tensor.shape, [1, rows])

    case = case_of(scheme)
    folder = case.write(tmp_path / "m")
    source = write(
        folder / "m.bin", as_zip({name: by_columns(part) for name, part in case.tensors.items()})
    )
    assert mount(source, AS_F32).read("l.weight") == case.array().tensor().data
