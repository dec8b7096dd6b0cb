"""The files under .export."""

import hashlib
import json
import os
import random
import shutil
import struct
import zipfile
import zlib

import pytest

from support.checkpoints import Storage, as_zip, saved, view, write
from support.exports import PYTORCH, SAFETENSORS, contents, files_in, header_of
from support.models import BITS, Tensor, counting, pack, random_tensor, write_model, write_shards
from support.mounts import errno_of, read_direct
from support.programs import CLI, run

W = counting("F32", [2, 3])


def add_files(folder, *names):
    for name in names:
        write(folder / name, f"the text of {name}".encode())


@pytest.fixture
def copy_of(mount, tmp_path):
    """Mounts a copy of an export's folder."""

    def copy(m, format):
        run("cp", "-r", m / ".export" / format, tmp_path / "copy")
        return mount(tmp_path / "copy")

    return copy


@pytest.mark.parametrize("format", ["safetensors", "pytorch"])
def test_an_export_mounts_to_the_same_tensors(mount, copy_of, format):
    tensors = {dtype: random_tensor(dtype, [3, 4]) for dtype in BITS if BITS[dtype] != 6}
    odd = {"": random_tensor("F32", []), 'é/"\n': random_tensor("I8", [2**40, 0])}
    m = mount(tensors | odd)
    again = copy_of(m, format)
    assert (contents(again), again.log) == (contents(m), "")


@pytest.mark.parametrize("format", ["safetensors", "pytorch"])
def test_an_export_follows_the_options(mount, copy_of, tmp_path, format):
    turned = view(Storage("F32", W.data), [3, 2], [1, 3])
    model = {
        "model": {"t": turned, "skip": saved(W), "n": saved(counting("I8", [2]))},
        "x": saved(W),
    }
    source = write(tmp_path / "m.pt", as_zip(model))
    m = mount(source, "include=model.*,exclude=*.skip,strip=model.,dtype=f16,layout=nested")
    assert contents(copy_of(m, format)) == {
        "n": ("I8", [2], bytes([0, 1])),
        "t": ("F16", [3, 2], pack("F16", [0, 3, 1, 4, 2, 5])),
    }


def test_the_safetensors_export_is_laid_out_as_the_library_would(mount):
    data = mount({"a": counting("U8", [3]), "c": W, "b": W, "d": counting("I64", [1])}).read(
        SAFETENSORS
    )
    header = header_of(data)
    assert list(header) == ["__metadata__", "d", "b", "c", "a"]
    assert header["__metadata__"] == {"format": "pt"}
    assert (len(data) - header["a"]["data_offsets"][1]) % 8 == 0


def test_the_pytorch_export_has_right_crcs_and_aligned_members(mount):
    m = mount({f"w{size}": random_tensor("U8", [size]) for size in [0, 1, 63, 3_000_000]})
    with zipfile.ZipFile(m / PYTORCH) as archive:
        assert archive.testzip() is None
        data = m.read(PYTORCH)
        for member in archive.infolist():
            start = member.header_offset + 30
            start += sum(struct.unpack_from("<HH", data, start - 4))
            assert start % 64 == 0
            descriptor = struct.unpack_from("<4sIQQ", data, start + member.file_size)
            assert descriptor == (b"PK\7\10", member.CRC, member.file_size, member.file_size)


@pytest.mark.parametrize("export", [SAFETENSORS, PYTORCH])
def test_the_bytes_do_not_depend_on_the_mount_or_the_order_of_reads(mount, export):
    first = mount({str(i): random_tensor("U8", [i * 3001]) for i in range(20)})
    whole = first.read(export)
    shutil.copyfile(first.source, moved := first.source.with_name("moved"))
    second, rng = mount(moved, "io=pread"), random.Random(1)
    for _ in range(300):
        offset, length = rng.randrange(len(whole)), rng.choice([1, 7, 100, 9000])
        assert read_direct(second / export, offset, length) == whole[offset : offset + length]
    assert second.read(export) == whole


def test_copying_the_pytorch_export_reads_the_source_once(mount, tmp_path):
    size = 20 << 20
    m = mount({"w": Tensor("U8", [size])}, "io=pread")
    run("cp", m / PYTORCH, tmp_path / "copy")
    assert size < m.daemon_figure("io", "rchar") < 1.1 * size


def test_exports_past_4_gib(mount, tmp_path):
    row, size = 2**20, 2**32 + 2**20
    big = view(Storage("U8", bytes(row)), [size // row, row], [0, 1])
    m = mount(write(tmp_path / "m.pt", as_zip({"big": big, "small": saved(counting("U8", [4]))})))
    assert read_direct(m / SAFETENSORS, (m / SAFETENSORS).stat().st_size - 5, 5) == b"\0\0\1\2\3"
    with zipfile.ZipFile(m / PYTORCH) as archive:
        big, small = archive.getinfo("archive/data/0"), archive.getinfo("archive/data/1")
        # The CRC of zero bytes repeats after every 2**32 - 1 of them.
        assert (big.file_size, big.CRC) == (size, zlib.crc32(bytes(size % (2**32 - 1))))
        assert small.header_offset > 2**32 and archive.read(small) == b"\0\1\2\3"
    assert mount(m / PYTORCH).read("small") == b"\0\1\2\3"


def test_waiting_for_a_crc_can_be_interrupted(mount):
    m = mount({"huge": Tensor("U8", [2**40]), "w": W})
    run("timeout", "0.2", "tail", "-c200", m / PYTORCH, status=124)
    assert m.read("w") == W.data


def test_what_a_format_cannot_hold_is_listed(mount, tmp_path):
    write_model(
        tmp_path / "m/a/model.safetensors",
        {"six": random_tensor("F6_E2M3", [4]), "odd": random_tensor("F4", [2, 3]), "w": W},
    )
    wide = view(Storage("C128", bytes(16)), [1])
    write(
        tmp_path / "m/b/pytorch_model.bin",
        as_zip({"wide": wide, "__metadata__": saved(W), b"\xff": saved(W)}),
    )
    m = mount(tmp_path / "m", "force")

    def omitted(folder):
        return [line.split(":")[0] for line in m.text(f".export/{folder}/OMITTED.txt").splitlines()]

    assert m.names(".export/safetensors/a") == ["model.safetensors"]
    assert omitted("safetensors/b") == ["wide", "__metadata__", r"\xff"]
    assert (omitted("pytorch/a"), omitted("pytorch/b")) == (["six", "odd"], [r"\xff"])
    assert list(header_of(m.read(".export/safetensors/b/model.safetensors"))) == ["__metadata__"]
    assert mount(m / ".export/pytorch/a/pytorch_model.bin").names() == ["w"]


def test_a_whole_folder_brings_its_side_files_and_metadata(mount, tmp_path):
    folder = write_shards(tmp_path / "m", [{"a": W}, {"b": W}])
    write_model(folder / "model-00001-of-00002.safetensors", {"a": W}, {"licence": "MIT"})
    wanted = ["config.json", "merges.txt", "tokenizer.model", "README.md", "old/config.json"]
    add_files(folder, *wanted, ".hidden.json", "tf_model.h5.index.json")
    m = mount(folder, "dtype=f16")
    for format, name in [("safetensors", "model.safetensors"), ("pytorch", "pytorch_model.bin")]:
        assert files_in(m / ".export" / format) == sorted([*wanted, name])
    assert m.text(".export/pytorch/merges.txt") == "the text of merges.txt"
    assert header_of(m.read(SAFETENSORS))["__metadata__"] == {"format": "pt", "licence": "MIT"}

    filtered = mount(folder, "include=a")
    assert header_of(filtered.read(SAFETENSORS))["__metadata__"] == {
        "format": "pt",
        "licence": "MIT",
    }
    assert files_in(filtered / ".export/safetensors") == sorted([*wanted, "model.safetensors"])
    alone = mount(folder / "model-00002-of-00002.safetensors")
    assert alone.names(".export/safetensors") == ["model.safetensors"]


def test_a_pipeline_keeps_the_names_that_its_loaders_look_for(mount, tmp_path):
    side = ["model_index.json", "scheduler/scheduler_config.json", "unet/config.json"]
    add_files(tmp_path / "m", *side)
    write_model(tmp_path / "m/unet/diffusion_pytorch_model.fp16.safetensors", {"w": W})
    write(tmp_path / "m/text/pytorch_model-00001-of-00001.bin", as_zip({"w": saved(W)}))
    write_model(tmp_path / "m/lora/adapter_model.safetensors", {"w": W})
    m = mount(tmp_path / "m")
    stems = ["lora/adapter_model", "unet/diffusion_pytorch_model"]
    assert files_in(m / ".export/safetensors") == sorted(
        side + [f"{stem}.safetensors" for stem in [*stems, "text/model"]]
    )
    assert files_in(m / ".export/pytorch") == sorted(
        side + [f"{stem}.bin" for stem in [*stems, "text/pytorch_model"]]
    )


@pytest.mark.parametrize(
    ("export", "digest"),
    [
        (SAFETENSORS, "c2693398ccd7a10a5de6d4e004b71b16"),
        (PYTORCH, "fe4cdd3823310cf67edeaff02d791ff5"),
    ],
)
def test_version_1_keeps_its_bytes(tmp_path, export, digest):
    """The digests are those of the first release's exports."""
    name = 'é"\\\n\x7f\x9b/\u2028'
    tensors = {name: W, "n": counting("U16", [300]), "": counting("BF16", [])}
    source = write_model(tmp_path / "m.sft", tensors, {name: "\t"})
    assert (
        hashlib.sha256(run(CLI, "cat", source, export, text=False).stdout).hexdigest()[:32]
        == digest
    )


def test_modules_bring_their_files_with_or_without_weights(mount, tmp_path):
    folder = write_model(tmp_path / "m/model.safetensors", {"w": W}).parent
    write_model(folder / "2_Dense/model.safetensors", {"w": W})
    add_files(folder, "1_Pooling/config.json", "onnx/config.json", "onnx/model.onnx")
    modules = [{"path": path} for path in ["", "1_Pooling", "2_Dense", "3_Normalize"]]
    (folder / "modules.json").write_text(json.dumps(modules))
    assert files_in(mount(folder) / ".export/safetensors") == [
        *["1_Pooling/config.json", "2_Dense/model.safetensors", "OMITTED.txt"],
        *["model.safetensors", "modules.json"],
    ]


def test_a_model_may_use_the_exports_own_names(mount, tmp_path):
    write_model(tmp_path / "m/pytorch_model.bin/model.safetensors", {"w": W})
    write_model(tmp_path / "m/model.safetensors", {"w": W})
    write(tmp_path / "m/modules.json", b'[{"path": "pytorch_model.bin"}]')
    assert files_in(mount(tmp_path / "m") / ".export/pytorch") == [
        *["_pytorch_model.bin", "modules.json", "pytorch_model.bin/pytorch_model.bin"]
    ]


def test_a_side_file_that_cannot_be_read_is_listed_and_refuses_nothing(mount, tmp_path):
    folder = write_model(tmp_path / "m/model.safetensors", {"w": W}).parent
    os.mkfifo(folder / "pipe.json")
    (folder / "dangling.json").symlink_to("nowhere")
    m = mount(folder)
    assert m.names(".export/safetensors") == ["OMITTED.txt", "model.safetensors"]
    assert all(name in m.text(".export/pytorch/OMITTED.txt") for name in ["pipe", "dangling"])


def test_a_side_file_is_the_one_that_was_mounted_or_an_error(mount, tmp_path):
    folder = write_model(tmp_path / "m/model.safetensors", {"w": W}).parent
    add_files(folder, "replaced.json", "rewritten.json")
    m = mount(folder)
    write(folder / "new", b"new").rename(folder / "replaced.json")
    (folder / "rewritten.json").write_text("new")
    assert m.text(".export/pytorch/replaced.json") == "the text of replaced.json"
    assert errno_of(m.read, ".export/pytorch/rewritten.json") == "EIO"
