"""An export is the whole model, with the files that its loaders need, or it is refused."""

import json
import os

import pytest

from support.checkpoints import Call, as_zip, saved, write, zipped
from support.exports import PYTORCH, SAFETENSORS, files_in, header_of
from support.gguf import random_blocks, write_gguf
from support.models import Tensor, counting, random_tensor, write_model, write_shards
from support.mounts import errno_of
from support.programs import CLI, run

W = counting("F32", [2, 3])
SPARSE = Call("torch._utils._rebuild_sparse_tensor")
LARGE = 2 << 20


def export(source, *options, status=0, format="safetensors"):
    out = source.with_name("out")
    flags = ["-o", ",".join(options)] if options else []
    result = run(CLI, "export", source, out, "--format", format, *flags, status=status)
    assert out.exists() == (status == 0)
    return out if status == 0 else result.stderr


@pytest.fixture
def folder(tmp_path):
    write(tmp_path / "m/config.json", b"{}")
    return write_model(tmp_path / "m/model.safetensors", {"w": W}).parent


def with_blocks(path):
    return write_gguf(
        path, {"w": random_blocks("F32", [2]), "lost": random_blocks("Q8_0", [2, 32])}
    )


LOSSES = {
    "blocks": with_blocks,
    "sparse": lambda path: write(path, as_zip({"w": saved(W), "lost": SPARSE})),
    "object": lambda path: write(path, as_zip({"w": saved(W), "lost": Call("a.B", (W.data,))})),
}


@pytest.mark.parametrize("kind", LOSSES)
def test_an_export_that_lacks_a_tensor_is_refused(mount, tmp_path, kind):
    source = LOSSES[kind](tmp_path / "m")
    for options in ["ro", "partial", "include=*", "exclude=w"]:
        if options != "exclude=w" or kind == "blocks":
            assert "lost" in export(source, options, status=2).splitlines()[-1]
    m = mount(source)
    for weights in [SAFETENSORS, PYTORCH]:
        assert errno_of(m.read, weights) == "EINVAL" and (m / weights).stat().st_size > 0
    assert "lost" in m.text(".export/safetensors/OMITTED.txt")
    assert "lost" in (export(source, "force") / "OMITTED.txt").read_text()


@pytest.mark.parametrize("options", ["exclude=lost", "include=w"])
@pytest.mark.parametrize("kind", LOSSES)
def test_what_the_filters_leave_out_is_not_lacking(tmp_path, kind, options):
    assert files_in(export(LOSSES[kind](tmp_path / "m"), options)) == ["model.safetensors"]


def test_a_filter_names_a_lost_tensor_with_its_component(tmp_path):
    write_model(tmp_path / "m/a/model.safetensors", {"w": W})
    LOSSES["sparse"](tmp_path / "m/b/pytorch_model.bin")
    export(tmp_path / "m", "exclude=a/lost", status=2)
    export(tmp_path / "m", "exclude=b/lost")


def test_an_object_may_hold_what_a_filter_keeps(tmp_path):
    export(LOSSES["object"](tmp_path / "m"), "include=w,include=lost.weight", status=2)


def test_partial_excuses_what_it_left_out(tmp_path):
    folder = write_shards(tmp_path / "m", [{"a": W}, {"b": W}])
    write(folder / "config.json", b"{}")
    write(folder / "model-00002-of-00002.safetensors", b"cut")
    assert files_in(export(folder, "partial")) == [
        "OMITTED.txt",
        "config.json",
        "model.safetensors",
    ]


def test_every_file_of_a_models_own_folder_comes_along(folder):
    extras = {
        **dict.fromkeys(["LICENSE", "modeling_x.py", "a/b/c/deep.dat", "voices/af.pt"], b"text"),
        "scheduler/scheduler_config.json": b"{}",
        "spk_dict.pt": as_zip({"voice": saved(W)}),
        "language_model/5gram.bin": b"mmap lm" + bytes(LARGE),
        "assets.zip": zipped({"picture": bytes(LARGE)}),
    } | {f"extra{i}.pt": b"text" for i in range(12)}
    of_no_value = [".git/config", ".gitattributes", "pytorch_model.bin", "tf_model.h5"]
    of_no_value += ["training_args.bin", "optimizer.pt", "rng_state_0.pth", "trainer_state.json"]
    of_no_value += ["runs/a/log", "wandb/log", "checkpoint-5/config.json", "__pycache__/x.pyc"]
    of_no_value += ["checkpoint-5/model.safetensors", "global_step5/a.pt", "optimizer_1.bin"]
    for name, data in (extras | dict.fromkeys(of_no_value, b"x")).items():
        write(folder / name, data)
    (folder / "latest").symlink_to(".")
    result = run(CLI, "export", folder, out := folder.with_name("out"))
    assert (files_in(out), result.stderr) == (
        sorted([*extras, "config.json", "model.safetensors"]),
        "",
    )
    assert {name: (out / name).read_bytes() for name in extras} == extras


def test_other_weights_are_named_and_not_copied(folder):
    large = Tensor("U8", [LARGE])
    write_model(folder / "weights.dat", {"w": large})
    write(folder / "ema.pt", as_zip({"w": saved(random_tensor("U8", [LARGE]))}))
    write(folder / "original/consolidated.00.pth", as_zip({"w": saved(W)}))
    write(folder / "original/params.json", b"{}")
    write(folder / "openvino/openvino_model.bin", b"raw weights")
    write(folder / "model.tar.gz", b"\x1f\x8b" + bytes(LARGE))
    out = export(folder)
    assert files_in(out) == ["OMITTED.txt", "config.json", "model.safetensors"]
    text = (out / "OMITTED.txt").read_text()
    assert all(name in text for name in ["weights.dat", "ema.pt", "original/", "openvino/", ".gz"])


def test_a_patch_in_the_folder_is_not_copied(folder):
    write(folder / "edits/w", bytes(24))
    assert files_in(export(folder, f"patch={folder}/edits")) == ["config.json", "model.safetensors"]


def test_links_that_multiply_folders_end_at_a_limit(folder):
    for depth in range(30):
        (folder / f".d{depth}").mkdir()
        for name in "ab":
            (folder / f".d{depth}/{name}").symlink_to(f"../.d{depth + 1}")
    (folder / "top").symlink_to(".d0")
    assert "the limit is" in (export(folder) / "OMITTED.txt").read_text()


@pytest.mark.parametrize(
    ("format", "names"),
    [
        (
            "safetensors",
            ["adapter.deu.safetensors", "adapter.eng.safetensors", "model.safetensors"],
        ),
        ("pytorch", ["adapter.deu.bin", "adapter.eng.bin", "pytorch_model.bin"]),
    ],
)
@pytest.mark.parametrize("adapted", ["w", "other"])
def test_files_whose_names_clash_keep_their_names_and_places(folder, format, names, adapted):
    for language in ["eng", "deu"]:
        write_model(folder / f"adapter.{language}.safetensors", {adapted: W, language: W})
    assert files_in(export(folder, "shard=30", format=format)) == sorted([*names, "config.json"])


@pytest.mark.parametrize(
    ("stored", "options", "format", "names"),
    [
        (["consolidated"], "ro", "safetensors", ["consolidated.safetensors"]),
        (["consolidated"], "ro", "pytorch", ["consolidated.00.pth"]),
        (
            ["consolidated", "model"],
            "ro",
            "safetensors",
            ["consolidated.safetensors", "model.safetensors"],
        ),
        (
            ["consolidated"],
            "shard=1",
            "safetensors",
            [f"consolidated-0000{i}-of-00002.safetensors" for i in (1, 2)]
            + ["consolidated.safetensors.index.json"],
        ),
    ],
)
def test_consolidated_keeps_its_name(tmp_path, stored, options, format, names):
    write(tmp_path / "m/params.json", b"{}")
    for stem in stored:
        write_model(tmp_path / f"m/{stem}.safetensors", {f"{stem}.a": W, f"{stem}.b": W})
    assert files_in(export(tmp_path / "m", options, format=format)) == [*names, "params.json"]


@pytest.mark.parametrize("config", ["router_config.json", "config.json"])
@pytest.mark.parametrize("first", ["", "0_Transformer"])
def test_a_routers_heads_are_components(mount, tmp_path, config, first):
    folder = tmp_path / "m"
    modules = [{"path": first}, {"path": "2_Router", "type": "sentence_transformers.models.Router"}]
    write(folder / "modules.json", json.dumps(modules).encode())
    write(folder / "2_Router" / config, b'{"types": {"query_0_Dense": "Dense"}}')
    write_model(folder / first / "model.safetensors", {"w": W})
    write_model(folder / "2_Router/query_0_Dense/model.safetensors", {"linear.weight": W})
    m = mount(folder, "dtype=f16")
    assert (m.attribute("2_Router/query_0_Dense/linear.weight", "dtype"), m.log) == ("F16", "")
    assert files_in(m / ".export/safetensors") == files_in(folder)


def test_a_quantised_file_takes_its_config_along(folder):
    config = b'{"quantization_config": {"quant_method": "fp8", "weight_block_size": [2, 2]}}'
    write(folder / "config.json", config)
    tensors = {
        "fc.weight": Tensor("F8_E4M3", [2, 2]),
        "fc.weight_scale_inv": counting("F32", [1, 1]),
    }
    source = write_model(folder / "model.safetensors", tensors)
    out = export(source)
    assert sorted(os.listdir(out)) == ["config.json", "model.safetensors"]
    assert (out / "config.json").read_bytes() == config
    assert len(header_of((out / "model.safetensors").read_bytes())) == 3


@pytest.mark.parametrize("main", ["model.safetensors", "pytorch_model.bin"])
def test_an_extra_neither_joins_the_model_nor_replaces_it(tmp_path, main):
    folder = write(tmp_path / "m/config.json", b"{}").parent
    write_model(folder / "value_head.safetensors", {"v": W})
    weight = random_tensor("U8", [10_000])
    if main.endswith(".bin"):
        write(folder / main, as_zip({"w": saved(weight)}))
    else:
        write_model(folder / main, {"w": weight})
    out = export(folder)
    assert files_in(out) == ["config.json", "model.safetensors", "value_head.safetensors"]
    assert list(header_of((out / "model.safetensors").read_bytes())) == ["__metadata__", "w"]


@pytest.mark.parametrize(("options", "comes_along"), [("dtype=f16", True), ("exclude=b", False)])
def test_mistrals_copy_beside_an_index_follows_the_edits_or_stays(tmp_path, options, comes_along):
    folder = write_shards(tmp_path / "m", [{"a": W}, {"b": W}])
    write(folder / "params.json", b"{}")
    write_model(folder / "consolidated.safetensors", {"x": W})
    out = export(folder, options)
    if comes_along:
        assert header_of((out / "consolidated.safetensors").read_bytes())["x"]["dtype"] == "F16"
    assert (out / "consolidated.safetensors").exists() != (out / "OMITTED.txt").exists()
    assert (out / "OMITTED.txt").exists() != comes_along


def test_what_no_loader_would_find_in_shards_stays_whole(folder):
    write(folder / "modules.json", b'[{"path": "2_Dense"}, {"path": "unet"}]')
    write(folder / "unet/sentence_bert_config.json", b"{}")
    for name in ["2_Dense/model.safetensors", "unet/diffusion_pytorch_model.safetensors"]:
        write_model(folder / name, {"a": W, "b": W})
    assert [
        name for name in files_in(export(folder, "shard=1", format="pytorch")) if "bin" in name
    ] == [*["2_Dense/pytorch_model.bin", "pytorch_model.bin", "unet/diffusion_pytorch_model.bin"]]


def test_the_config_still_names_a_file_that_keeps_its_name(folder):
    write(folder / "config.json", b'{"transformers_weights": "tuned.safetensors"}')
    write_model(folder / "tuned.safetensors", {"w": W})
    assert "tuned.safetensors" in (export(folder) / "config.json").read_text()
