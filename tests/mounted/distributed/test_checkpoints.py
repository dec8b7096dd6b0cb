"""What holds for every kind of distributed checkpoint."""

import json
import math
import os
import shutil

import pytest

from support.checkpoints import write
from support.distributed import WRITERS, write_dcp, write_ranks, write_zero
from support.exports import files_in
from support.models import counting, tensor_of, write_model
from support.mounts import errno_of, read_direct
from support.programs import CLI, run

TENSORS = {"w": counting("F32", [7, 5]), "b": counting("F32", [2]), "step": counting("F32", [])}


@pytest.fixture(params=WRITERS)
def kind(request):
    return request.param


@pytest.fixture
def checkpoint(kind, tmp_path):
    return WRITERS[kind](tmp_path / "step", TENSORS, 3)


@pytest.fixture
def whole(tmp_path):
    return write_model(tmp_path / "whole/model.safetensors", TENSORS).parent


def weights_of_rank(checkpoint, rank):
    patterns = [f"__{rank}_0.distcp", f"*_rank_{rank}.pt", f"shard-0000{rank + 1}-*"]
    patterns.append(f"zero_pp_rank_{rank}_*_optim_states.pt")
    (path,) = (path for pattern in patterns for path in checkpoint.glob(pattern))
    return path


def test_it_shows_whole_tensors(mount, checkpoint, whole):
    m, plain = mount(checkpoint), mount(whole)
    assert m.names() == plain.names() and m.log == ""
    for name in ["w", "b", "step", "w.T", "w[::-2,1:4].f16", "w[5]", "w.stats"]:
        assert m.read(name) == plain.read(name), name
    assert [m.attribute("w", key) for key in ["shape", "pieces"]] == ["[7,5]", "3"]


def test_its_export_is_that_of_the_whole(checkpoint, whole, tmp_path):
    for source in (checkpoint, whole):
        run(CLI, "export", source, tmp_path / f"{source.name}-out")
    assert files_in(tmp_path / "step-out") == ["model.safetensors"]
    exports = [tmp_path / f"{name}-out/model.safetensors" for name in ("step", "whole")]
    assert exports[0].read_bytes() == exports[1].read_bytes()


def test_a_missing_rank_is_refused_by_name(refusal, checkpoint):
    (lost := weights_of_rank(checkpoint, 1)).unlink()
    assert lost.name[:11] in refusal(checkpoint)


def test_a_cut_rank_is_refused_by_name(refusal, checkpoint):
    path = weights_of_rank(checkpoint, 1)
    os.truncate(path, path.stat().st_size - 9)
    assert path.name in refusal(checkpoint)


def test_partial_leaves_out_what_a_lost_rank_held(kind, tmp_path):
    tensors = {"first": counting("F32", [1, 1]), "w": TENSORS["w"]}
    checkpoint = WRITERS[kind](tmp_path / "step", tensors, 3)
    weights_of_rank(checkpoint, 1).unlink()
    listed = json.loads(run(CLI, "ls", checkpoint, "-o", "partial", "--json").stdout)
    assert [tensor["name"] for tensor in listed] == ["first"]


def test_a_rank_of_another_save_is_refused(refusal, kind, checkpoint, tmp_path):
    other = WRITERS[kind](tmp_path / "other", {"w": counting("F32", [70, 50])}, 3)
    shutil.copy(weights_of_rank(other, 1), checkpoint)
    assert "save" in refusal(checkpoint)


def test_a_read_touches_only_its_own_pieces(mount, kind, checkpoint):
    m = mount(checkpoint)
    os.utime(weights_of_rank(checkpoint, 2), (0, 0))
    assert read_direct(m / "w[0,:2]", 0, 8) == TENSORS["w"].data[:8]
    assert errno_of(read_direct, m / "w", 0, 4096) == "EIO"


def test_check_and_diff_name_the_file(kind, whole, tmp_path):
    broken = TENSORS | {"w": tensor_of("F32", [7, 5], [*range(34), math.nan])}
    checkpoint = WRITERS[kind](tmp_path / "step", broken, 3)
    file = weights_of_rank(checkpoint, 2)
    report = json.loads(run(CLI, "check", checkpoint, "--json", status=1).stdout)
    assert [(each["first_nonfinite"], each["file"]) for each in report["nonfinite"]] == [
        ([6, 4], str(file))
    ]
    assert file.name in run(CLI, "check", checkpoint, status=1).stdout
    assert f"[6,4] (B: {file.name})" in run(CLI, "diff", whole, checkpoint, status=1).stdout


@pytest.mark.parametrize("kind", ["dcp", "dtensors", "zero 3"])
def test_a_wrong_crc_stops_check_and_export(checkpoint, tmp_path):
    path = weights_of_rank(checkpoint, 1)
    row = TENSORS["w"].data[60:80]
    path.write_bytes(path.read_bytes().replace(row, bytes(20)))
    assert "'w'" in run(CLI, "check", checkpoint, status=1).stdout
    assert "CRC" in run(CLI, "export", checkpoint, tmp_path / "out", status=2).stderr


def test_an_export_does_not_read_the_optimizers_state(tmp_path):
    path = weights_of_rank(checkpoint := write_zero(tmp_path / "zero", TENSORS), 1)
    path.write_bytes(path.read_bytes().replace(b"MOMENTUM", b"damaged!"))
    run(CLI, "export", checkpoint, tmp_path / "out")
    assert "CRC" in run(CLI, "check", checkpoint, status=1).stdout

    moments = tensor_of("F32", [4], [1.5, 2.5, 3.5, 4.5])
    path = weights_of_rank(checkpoint := write_dcp(tmp_path / "dcp", TENSORS | {"m": moments}), 1)
    path.write_bytes(path.read_bytes().replace(moments.data[8:], bytes(8)))
    run(CLI, "export", checkpoint, tmp_path / "out2", "-o", "exclude=m")
    run(CLI, "export", checkpoint, tmp_path / "out3", status=2)


def test_a_remote_one_is_a_source_too(hub, kind, whole):
    shutil.rmtree(hub.folder)
    WRITERS[kind](hub.folder, TENSORS, 3)
    assert "same" in run(CLI, "diff", "hf://org/name", whole).stdout


@pytest.mark.parametrize(
    ("pointer", "text", "folder"),
    [
        ("latest", "global_step9\r\n", "global_step9"),
        ("latest_checkpointed_iteration.txt", "10\n", "iter_0000010"),
        ("latest_checkpointed_iteration.txt", "release", "release"),
        ("latest_checkpointed_iteration.txt", "10", "global_step_10/actor"),
    ],
)
def test_a_parent_stands_for_its_latest(pointer, text, folder, whole, tmp_path):
    write_dcp(tmp_path / "run" / folder, TENSORS)
    write_dcp(tmp_path / "run/older", {"other": TENSORS["w"]})
    write(tmp_path / "run" / pointer, text.encode())
    assert "older" in run(CLI, "diff", tmp_path / "run", whole).stderr


@pytest.mark.parametrize("text", ["gone", "../whole"])
def test_latest_must_name_a_subfolder(refusal, text, whole, tmp_path):
    write_dcp(tmp_path / "run/older", TENSORS)
    write(tmp_path / "run/latest", text.encode())
    assert text in refusal(tmp_path / "run")


def test_a_trainers_folder_shows_the_model(whole, tmp_path):
    top = tmp_path / "checkpoint-9"
    write_dcp(top / "pytorch_model_fsdp_0", {f"model.{name}": t for name, t in TENSORS.items()})
    write_dcp(top / "optimizer_0", {"moments": TENSORS["w"]})
    write(top / "config.json", b"{}")
    assert "optimizer_0" in run(CLI, "diff", top, whole).stderr
    run(CLI, "export", top, tmp_path / "out")
    assert files_in(tmp_path / "out") == ["config.json", "model.safetensors"]
    assert "moments" in run(CLI, "ls", top / "optimizer_0").stdout


@pytest.mark.parametrize("named", ["", "model_world_size_2_rank_1.pt"])
def test_verls_config_comes_to_lie_beside_the_weights(named, tmp_path):
    top = write_ranks(tmp_path / "actor", TENSORS)
    write_ranks(top, {"moments": TENSORS["w"]}, name="optim_world_size_2_rank_{}.pt")
    for name in ["fsdp_config.json", "huggingface/config.json", "huggingface/tokenizer.json"]:
        write(top / name, b"{}")
    run(CLI, "export", top / named, tmp_path / "out")
    exported = set(files_in(tmp_path / "out")) - {"OMITTED.txt"}
    assert exported == {"config.json", "model.safetensors", "tokenizer.json"}
    assert "optim_world_size_2_rank_0.pt" in run(CLI, "ls", top).stderr
    assert "moments" in run(CLI, "ls", top / "optim_world_size_2_rank_0.pt").stdout


def test_a_model_that_was_saved_whole_wins(checkpoint, kind):
    write_model(checkpoint / "model.safetensors", {"merged": TENSORS["b"]})
    result = run(CLI, "ls", checkpoint, "--json")
    assert [tensor["name"] for tensor in json.loads(result.stdout)] == ["merged"]
    assert weights_of_rank(checkpoint, 0).name in result.stderr


def test_a_private_rank_makes_the_mount_private(mount, checkpoint):
    weights_of_rank(checkpoint, 1).chmod(0o600)
    assert (mount(checkpoint) / "w").stat().st_mode & 0o777 == 0o600
