"""The options that shape the tree or change how it is read."""

import os
from pathlib import Path

import pytest

from support.models import counting, random_tensor, write_model, write_shards
from support.mounts import mount_entry

NAMES = ["model.a.weight", "model.a.bias", "model.b.weight", "head,é"]


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "m.safetensors", {name: counting("F32", [2]) for name in NAMES})


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ("include=*.weight", ["model.a.weight", "model.b.weight"]),
        ("include=*.a.*,include=head*,exclude=*bias", ["head,é", "model.a.weight"]),
        ("include=head\\,?", ["head,é"]),
        ("include=model.a*,strip=model.", ["a.bias", "a.weight"]),
        ("layout=nested,strip=model.", ["a", "b", "head,é"]),
        ("layout=flat,exclude=model*", ["head,é"]),
    ],
)
def test_filters(mount, model, options, names):
    assert mount(model, options).names() == names


def test_filters_that_leave_nothing_or_clash(refusal, model, tmp_path):
    assert "keep none" in refusal(model, "include=weight")
    clashing = write_model(tmp_path / "c.sft", dict.fromkeys(["w", "x.w"], counting("U8", [1])))
    assert "'x.w'" in refusal(clashing, "strip=x.")


def test_dtype_converts_only_ordinary_floats(mount):
    m = mount({t: counting(t, [2, 2]) for t in ["F16", "BF16", "F32", "F64", "I64"]}, "dtype=bf16")
    for name in ["F16", "BF16", "F32", "F64"]:
        assert m.read(name) == counting("BF16", [2, 2]).data
        assert m.attribute(name, "dtype") == "BF16"
        assert ("user.offset" in os.listxattr(m / name)) == (name == "BF16")
    assert m.read("I64") == counting("I64", [2, 2]).data
    assert m.log == ""


def test_dtype_warns_of_quantised_weights(mount):
    m = mount({"w": random_tensor("F8_E4M3", [2]), "scale": counting("F32", [1])}, "dtype=f16")
    assert "quantised" in m.log and "quantised" in m.text(".model/warnings.txt")


def test_variant(mount, tmp_path):
    for name, dtype in [("m.safetensors", "F32"), ("m.fp16.safetensors", "F16")]:
        write_model(tmp_path / "model" / name, {"w": counting(dtype, [1])})
    assert mount(tmp_path / "model").attribute("w", "dtype") == "F32"
    assert mount(tmp_path / "model", "variant=fp16").attribute("w", "dtype") == "F16"
    assert "'bf16'" in mount(tmp_path / "model", "variant=bf16").log


def test_partial(mount, refusal, tmp_path):
    w = counting("F32", [4])
    folder = write_shards(tmp_path / "model", [{"a": w, "cut": w}, {"gone": w}, {"b": w}])
    first, second, _ = sorted(folder.glob("*.safetensors"))
    os.truncate(first, first.stat().st_size - 1)
    second.unlink()
    assert first.name in refusal(folder)
    m = mount(folder, "partial")
    assert m.names() == ["a", "b"]
    assert all(word in m.text(".model/warnings.txt") for word in ["'cut'", "'gone'", second.name])


@pytest.mark.parametrize(("options", "is_cached"), [("", True), ("direct_io", False)])
def test_direct_io_skips_the_page_cache(mount, options, is_cached):
    m = mount({"w": random_tensor("U8", [1 << 20])}, options)
    m.read("w")
    before = m.daemon_figure("io", "wchar")
    m.read("w")
    assert (m.daemon_figure("io", "wchar") - before < 1 << 20) == is_cached


def test_io_auto_does_not_map_a_file_on_fuse(mount, model):
    def is_mapped(m):
        return str(m.source) in Path(f"/proc/{m.process.pid}/maps").read_text()

    local = mount(model, "io=auto")
    assert is_mapped(local) and not is_mapped(mount(model, "io=pread"))
    on_fuse = local / "model.a.bias.safetensors"
    assert is_mapped(mount(on_fuse, "io=mmap")) and not is_mapped(mount(on_fuse))


def test_options_from_mount_8_cannot_loosen_the_mount(mount, model):
    m = mount(model, "rw,dev,suid,nofail,_netdev,user,user=me,users,relatime,x-systemd.automount")
    _, _, kind, flags, *_ = mount_entry(m.path)
    assert kind == "fuse.safetensors"
    assert {"ro", "nosuid", "nodev", "default_permissions"} <= set(flags.split(","))


def test_debug_logs_requests(mount, model):
    m = mount(model, "debug")
    m.read(NAMES[0])
    assert "LOOKUP" in m.log
