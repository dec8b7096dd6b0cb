"""Exports that load as they should: the config, shards, tied tensors, metadata and adapters."""

import json
import os
import time

import pytest

from support.checkpoints import Call, Storage, as_zip, saved, view, write
from support.exports import SAFETENSORS, contents, files_in, header_of
from support.models import Tensor, counting, random_tensor, tensor_of, write_model, write_shards
from support.programs import CLI, run

W = counting("F32", [2, 3])
CONFIG = """{ "dtype" :\t"float32", "limit": [0.10, Infinity, "dtype", null], "é": "\\u00e9",\r
  "text_config": {"torch_dtype": null, "layers": [{"dtype":"torch.float16"}]},
  "labels": {"dtype": "other"}, "quantization_config": {"dtype": "float16"} }"""


@pytest.fixture
def folder(tmp_path):
    return write_model(tmp_path / "m/model.safetensors", {"w": W}, {"licence": "MIT"}).parent


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_config_has_the_shown_dtype_and_keeps_the_rest(mount, folder, encoding):
    original = write(folder / "config.json", CONFIG.encode(encoding)).read_bytes()
    expected = CONFIG.replace('"float32"', '"bfloat16"').replace('"torch.float16"', '"bfloat16"')
    expected = expected.replace('dtype": null', 'dtype": "bfloat16"')
    assert mount(folder, "dtype=bf16").text(".export/pytorch/config.json") == expected
    assert mount(folder, "strip=x").read(".export/pytorch/config.json") == original


@pytest.mark.parametrize(
    ("options", "export", "name"),
    [
        ("", "safetensors", "model.safetensors"),
        ("shard=1", "safetensors", "model.safetensors.index.json"),
        ("", "pytorch", None),
    ],
)
def test_the_config_names_the_file_that_is_written(mount, tmp_path, options, export, name):
    write_model(tmp_path / "m/custom.safetensors", {"a": W, "b": W})
    write(tmp_path / "m/config.json", b'{"transformers_weights": "custom.safetensors"}')
    config = mount(tmp_path / "m", options).text(f".export/{export}/config.json")
    assert json.loads(config) == {"transformers_weights": name}


def test_omitted_names_all_but_what_a_filter_left_out(mount, tmp_path):
    sparse = Call("torch._utils._rebuild_sparse_tensor")
    tensors = {"w": saved(W), "unwanted": saved(W)}
    tensors |= {f"s{i}": Call(sparse.function) for i in range(1200)}
    folder = write(tmp_path / "m/pytorch_model.bin", as_zip(tensors)).parent
    others = [f"head{i}.pt" for i in range(12)] + ["modeling_custom.py"]
    for name in [*others, "qformer_tokenizer/vocab.txt", "checkpoint-5/vocab.txt"]:
        write(folder / name, b"x")
    m = mount(folder, "exclude=unwanted")
    text = m.text(".export/safetensors/OMITTED.txt")
    assert all(name in text for name in [*others, "'s0'", "'s1199'"])
    assert "unwanted" not in text and str(tmp_path) not in text
    assert files_in(m / ".export/safetensors") == [
        *["OMITTED.txt", "model.safetensors", "qformer_tokenizer/vocab.txt"]
    ]


@pytest.mark.parametrize(
    ("export", "name"), [("safetensors", "model.safetensors"), ("pytorch", "pytorch_model.bin")]
)
def test_shards_are_as_transformers_writes_them(mount, tmp_path, export, name):
    sizes = {"a": 600, "b": 400, "c": 1, "large": 5000, "d": 1}
    tensors = {key: random_tensor("U8", [size]) for key, size in sizes.items()}
    m = mount(write_model(tmp_path / "m.sft", tensors, {"licence": "MIT"}), "shard=1KB")
    shards = [name.replace(".", f"-0000{i}-of-00004.") for i in range(1, 5)]
    assert files_in(m / ".export" / export) == [*shards, f"{name}.index.json"]
    assert json.loads(m.text(f".export/{export}/{name}.index.json")) == {
        "metadata": {"total_size": 6002},
        "weight_map": dict(zip(sizes, [shards[0], *shards], strict=True)),
    }
    again = mount(m / ".export" / export)
    assert (contents(again), again.log) == (contents(m), "")
    for metadata in json.loads(again.text(".model/metadata.json")).values():
        assert metadata.get("licence") == ("MIT" if export == "safetensors" else None)


@pytest.mark.parametrize(("size", "count"), [("1KiB", 1), ("1.024kb", 1), ("1KB", 3), ("1023", 3)])
def test_sizes_count_in_thousands_or_in_1024s(mount, size, count):
    m = mount({"a": Tensor("U8", [512]), "b": Tensor("U8", [512])}, f"shard={size}")
    assert len(m.names(".export/safetensors")) == count


@pytest.mark.parametrize(
    "option",
    ["shard=0", "shard=5G", "shard=-1", "shard=nan", "tied=no", "metadata=a", "metadata=:a"],
)
def test_a_wrong_value_is_refused(refusal, folder, option):
    assert option.split("=")[0] in refusal(folder, option, status=1)


def test_a_header_over_the_librarys_limit_is_sharded_or_refused(tmp_path):
    names = [letter * 30_000_000 for letter in "abcd"]
    source = write_model(tmp_path / "m.sft", dict.fromkeys(names, W))
    run(CLI, "export", source, tmp_path / "out")
    shards = sorted((tmp_path / "out").glob("*.safetensors"))
    assert [path.stat().st_size // 10**7 for path in shards] == [9, 3]
    write_model(source, {"w": W}, {"notes": "x" * 100_000_000})
    assert "at most 100000000" in run(CLI, "export", source, tmp_path / "no", status=2).stderr
    run(CLI, "export", source, tmp_path / "no", "-o", "metadata=notes:")


def test_metadata_is_set_and_removed(mount, folder):
    m = mount(folder, r"metadata=url:http://a\,b,metadata=licence:,metadata=format:np")
    assert header_of(m.read(SAFETENSORS))["__metadata__"] == {"url": "http://a,b", "format": "np"}


@pytest.fixture
def tied(tmp_path):
    square = Storage("F32", counting("F32", [9]).data)
    tensors = {name: view(square, [3, 3]) for name in ["z.embed", "head", "again"]}
    tensors |= {"turned": view(square, [3, 3], [1, 3]), "flat": view(square, [9])}
    tensors |= {"equal": saved(counting("F32", [3, 3]))}
    return write(tmp_path / "tied.pt", as_zip(tensors))


def test_later_names_of_a_tied_tensor_are_marked(mount, tied):
    m = mount(tied)
    marked = [name for name in m.names() if "user.tied" in os.listxattr(m / name)]
    assert {name: m.attribute(name, "tied") for name in marked} == {
        "again": "z.embed",
        "head": "z.embed",
    }
    lines = run(CLI, "ls", tied).stdout.splitlines()
    assert [line.split()[0] for line in lines if line.endswith("  z.embed")] == marked
    assert "tied=once" in lines[-2]
    assert len(header_of(m.read(SAFETENSORS))) == 7


def test_tied_once_maps_the_later_names_in_the_metadata(mount, tied):
    header = header_of(mount(tied, "tied=once,dtype=f16").read(SAFETENSORS))
    assert header.pop("__metadata__") == {"format": "pt", "head": "z.embed", "again": "z.embed"}
    assert sorted(header) == ["equal", "flat", "turned", "z.embed"]
    header = header_of(mount(tied, "tied=once,exclude=z.*").read(SAFETENSORS))
    assert header["__metadata__"] == {"format": "pt", "again": "head"}


@pytest.mark.parametrize("more", ["", ",shard=40"])
def test_tied_once_shares_a_storage_in_pytorchs_format(mount, tied, more):
    m = mount(tied, "tied=once" + more)
    again = mount(m / ".export/pytorch")
    assert (contents(again), again.log) == (contents(m), "")
    assert again.attribute("head", "tied") == "z.embed"


@pytest.mark.parametrize("beside", ["one file", "shards", "another format"])
def test_an_adapter_beside_its_model_is_its_own_file(mount, tmp_path, beside):
    folder = tmp_path / "m"
    write_shards(folder, [{"w": W}], index=beside == "shards")
    if beside == "another format":
        write(folder / "adapter_model.bin", as_zip({"lora": saved(W)}))
    else:
        write_model(folder / "adapter_model.safetensors", {"lora": W})
    write(folder / "adapter_config.json", b"{}")
    m = mount(folder, "dtype=f16,shard=1")
    assert files_in(m / ".export/pytorch") == [
        "adapter_config.json",
        "adapter_model.bin",
        "pytorch_model.bin",
    ]
    assert list(header_of(m.read(SAFETENSORS))) == ["__metadata__", "w"]
    assert (
        header_of(m.read(".export/safetensors/adapter_model.safetensors"))["lora"]["dtype"] == "F16"
    )
    without = mount(folder, "exclude=lora")
    assert files_in(without / ".export/pytorch") == ["OMITTED.txt", "pytorch_model.bin"]


@pytest.mark.parametrize("is_sharded", [False, True])
def test_a_bin_model_comes_along_with_its_adapter(mount, tmp_path, is_sharded):
    folder = write_model(tmp_path / "m/adapter_model.safetensors", {"lora": W}).parent
    name = "pytorch_model-1-of-1.bin" if is_sharded else "pytorch_model.bin"
    base = write(folder / name, as_zip({"w": saved(W)}))
    if is_sharded:
        index = json.dumps({"weight_map": {"w": name}})
        write(folder / "pytorch_model.bin.index.json", index.encode())
    m = mount(folder)
    assert files_in(m / ".export/pytorch") == ["adapter_model.bin", "pytorch_model.bin"]
    assert list(header_of(m.read(SAFETENSORS))) == ["__metadata__", "w"]
    base.chmod(0o600)
    assert files_in(mount(folder) / ".export/pytorch") == ["OMITTED.txt", "adapter_model.bin"]


def test_what_befalls_a_companion_is_reported(tmp_path):
    folder = write_model(tmp_path / "m/model.safetensors", {"w": W}).parent
    tensors = {"big": saved(tensor_of("F32", [1], [1e9]))}
    tensors["thin"] = Call("torch._utils._rebuild_sparse_tensor")
    write(folder / "adapter_model.bin", as_zip(tensors))
    messages = run(CLI, "export", folder, tmp_path / "out", "-o", "dtype=f16,force").stderr
    assert "'big' became infinite" in messages and "'thin' is left out" in messages
    assert "adapter_model.bin is left out" not in messages
    assert "'thin'" in (tmp_path / "out/OMITTED.txt").read_text()


def test_what_an_option_changes_has_the_time_of_mounting(mount, tmp_path):
    source = write_model(tmp_path / "m.sft", {"w": W, "same": counting("F16", [2])})
    os.utime(source, (1e9, 1e9))
    names = ["w", "w[0]", SAFETENSORS, "same"]
    for options, expected in [
        ("", [False] * 4),
        ("dtype=f16", [True, True, True, False]),
        ("metadata=a:b", [False, False, True, False]),
    ]:
        start, m = time.time(), mount(source, options)
        assert [(m / name).stat().st_mtime >= start for name in names] == expected, options


def test_so_has_a_tensor_under_another_name(mount, tmp_path):
    source = write_model(tmp_path / "m.sft", dict.fromkeys(["a", "b", "x.c", "d"], W))
    os.utime(source, (1e9, 1e9))
    start, m = time.time(), mount(source, "strip=x.,rename=a:b,rename=b:a,rename=d:d")
    assert [name for name in m.names() if (m / name).stat().st_mtime >= start] == ["a", "b", "c"]
