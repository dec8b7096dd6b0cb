"""What is particular to each kind of distributed checkpoint."""

import json
import os
import resource
import shutil

import pytest

from support import distributed
from support.checkpoints import Call, as_zip, saved, write
from support.distributed import (
    chunk,
    dtensor,
    part_of,
    placement,
    write_dcp,
    write_ranks,
    write_sharded_safetensors,
    write_zero,
)
from support.exports import contents
from support.models import Tensor, counting, random_tensor
from support.mounts import errno_of
from support.programs import CLI, run

W = counting("F32", [7, 5])


def bytes_of(source, name="w", *flags):
    return run(CLI, "cat", source, name, *flags, text=False).stdout


def with_info(**changed):
    return lambda places: [(*place[:3], place[3] | changed) for place in places]


@pytest.mark.parametrize("name", [".metadata", "__1_0.distcp"])
def test_one_file_of_dcp_stands_for_the_whole(name, tmp_path):
    assert bytes_of(write_dcp(tmp_path / "step", {"w": W}) / name) == W.data


def test_mounting_dcp_reads_no_piece(mount, tmp_path):
    step = write_dcp(tmp_path / "step", {"w": W})
    write(step / "__1_0.distcp", bytes((step / "__1_0.distcp").stat().st_size))
    m = mount(step)
    assert m.read("w[:4]") == W.data[:80] and errno_of(m.read, "w") == "EIO"
    assert "__1_0.distcp" in run(CLI, "check", step, status=1).stdout


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda places: places[1:], "no piece holds [0,0]"),
        (lambda p: [p[0], ("w", [3, 0], [4, 5], p[1][3])], "overlap at [3,0]"),
        (lambda p: [p[0], ("w", [5, 0], [3, 5], p[1][3])], "has the shape [7,5]"),
        (with_info(relative_path="../secret"), "'../secret' should be relative"),
        (with_info(relative_path="/etc/passwd"), "'/etc/passwd' should be relative"),
        (with_info(transform_descriptors=["stream.zstd/1"]), "stream.zstd/1"),
        (with_info(cipher="aes"), "'cipher'"),
        (with_info(offset=-1), "no range"),
    ],
)
def test_wrong_metadata_is_refused(refusal, change, words, tmp_path):
    assert words in refusal(write_dcp(tmp_path / "step", {"w": W}, change=change))


def test_metadata_past_its_limit_is_refused(refusal, tmp_path):
    os.truncate(write_dcp(tmp_path / "step", {"w": W}) / ".metadata", (1 << 30) + 1)
    assert "1 GiB" in refusal(tmp_path / "step")


def test_data_files_without_metadata_are_refused(refusal, tmp_path):
    (write_dcp(tmp_path / "step", {"w": W}) / ".metadata").unlink()
    for name in ["", "__0_0.distcp"]:
        assert ".metadata is missing" in refusal(tmp_path / "step" / name)


def test_the_last_ranks_own_metadata_is_missed(refusal, tmp_path):
    step = write_dcp(tmp_path / "step", {"w": counting("F32", [2])}, 3, by_rank=True)
    (step / "__2.metadata").unlink()
    assert "__2.metadata" in refusal(step)


def test_files_of_an_earlier_save_are_named(tmp_path):
    write_dcp(tmp_path / "step", {"w": W}, 3)
    result = run(CLI, "cat", write_dcp(tmp_path / "step", {"w": W}, 2), "w", text=False)
    assert result.stdout == W.data and b"__2_0.distcp" in result.stderr


def test_plain_values_are_metadata(tmp_path):
    step = write_dcp(tmp_path / "step", {"w": W}, values={"epoch": 3, "adam": {"lr": 0.5}})
    metadata = json.loads(bytes_of(step, ".model/metadata.json"))
    assert metadata[str(step / "__0_0.distcp")] == {"epoch": "3", "adam.lr": "0.5"}


def test_more_files_than_the_soft_limit_on_descriptors(tmp_path):
    whole = random_tensor("U8", [300, 2])
    limits = (256, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    command = (CLI, "cat", write_dcp(tmp_path / "step", {"w": whole}, 300), "w")
    lower = lambda: resource.setrlimit(resource.RLIMIT_NOFILE, limits)  # noqa: E731
    assert run(*command, text=False, preexec_fn=lower).stdout == whole.data


def write_on_mesh(folder, placements, order, **more):
    """On a mesh of 3 by 2, whose axes cut the rows in this order."""
    for rank in range(6):
        here, start, length = divmod(rank, 2), 0, 7
        for axis in order:
            skipped, length = chunk(length, [3, 2][axis], here[axis])
            start += skipped
        local = part_of(W, [start, 0], [length, 5])
        tensor = dtensor(W, local, [3, 2], here, placements, **more)
        write(folder / f"rank{rank}.pt", as_zip({"w": tensor}))
    return folder


ROWS = placement("Shard", dim=0)


@pytest.mark.parametrize(
    ("placements", "order", "more"),
    [
        ([ROWS, ROWS], [0, 1], {}),
        ([placement("Replicate"), placement("Shard", dim=-2)], [1], {}),
        ([placement("_StridedShard", dim=0, split_factor=2), ROWS], [1, 0], {}),
        ([ROWS, ROWS], [1, 0], {"shard_order": (Call("a.ShardOrderEntry", (0, (1, 0))),)}),
    ],
)
def test_placements_decide_the_pieces(placements, order, more, tmp_path):
    step = write_on_mesh(tmp_path / "step", placements, order, **more)
    assert bytes_of(step) == bytes_of(step / "rank4.pt") == W.data


@pytest.mark.parametrize(
    ("placements", "words"),
    [
        ([placement("Partial", reduce_op="sum"), ROWS], "Partial"),
        ([placement("RaggedShard"), ROWS], "RaggedShard"),
        ([placement("_StridedShard", dim=0, split_factor=5), ROWS], "strided"),
        ([placement("_StridedShard", dim=0, split_factor=2), ROWS], "should have a piece of shape"),
    ],
)
def test_other_placements_are_refused(refusal, placements, words, tmp_path):
    assert words in refusal(write_on_mesh(tmp_path / "step", placements, [0, 1]))


def test_check_compares_replicas(tmp_path):
    step = write_on_mesh(tmp_path / "step", [placement("Replicate"), ROWS], [1])
    run(CLI, "check", step)
    local = random_tensor("F32", [3, 5])
    changed = dtensor(W, local, [3, 2], [2, 1], [placement("Replicate"), ROWS])
    write(step / "rank5.pt", as_zip({"w": changed}))
    text = run(CLI, "check", step, status=1).stdout
    assert "first at [4,0]" in text and "rank1.pt" in text and "rank5.pt" in text
    assert bytes_of(step) == W.data


@pytest.mark.parametrize("name", ["rank_{}.pt", "part{}.pt", "pytorch_model_fsdp_0_rank{}.bin"])
def test_the_contents_tell_that_the_last_rank_is_lost(refusal, name, tmp_path):
    step = write_ranks(tmp_path / "step", {"w": counting("F32", [2])}, 3, name)
    run(CLI, "check", step)
    (step / name.format(2)).unlink()
    assert " 3" in refusal(step)


def test_steps_are_not_taken_for_ranks(refusal, tmp_path):
    for step in (100, 200):
        write_ranks(tmp_path / "run", {"w": W}, 1, f"step{step}.pt")
    assert "2 such files" in refusal(tmp_path / "run")


def test_two_whole_saves_in_one_folder_are_components(mount, tmp_path):
    for ranks in (2, 3):
        write_ranks(tmp_path / "step", {"w": W}, ranks)
    assert sorted(contents(mount(tmp_path / "step"))) == [
        f"model_world_size_{ranks}_rank_N/w" for ranks in (2, 3)
    ]


def test_the_config_shows_that_the_last_rank_of_safetensors_is_lost(refusal, tmp_path):
    step = write_sharded_safetensors(tmp_path / "step", {"w": counting("F32", [9, 5])}, 3)
    assert "no rank is missing" in run(CLI, "ls", step).stderr
    write(step / "config.json", b'{"vocab_size": 9, "hidden_size": 5}')
    write_sharded_safetensors(step, {"w": counting("F32", [9, 5]), "b": counting("F32", [5])}, 3)
    assert run(CLI, "ls", step).stderr == ""
    (step / "shard-00003-model-00001-of-00001.safetensors").unlink()
    assert "vocab_size of 9" in refusal(step)


def test_one_file_of_safetensors_or_zero_is_shown_as_stored(tmp_path):
    step = write_sharded_safetensors(tmp_path / "step", {"w": W})
    result = run(CLI, "cat", sorted(step.iterdir())[1], "w", text=False)
    assert result.stdout == W.data[80:] and b"one rank's pieces" in result.stderr
    file = write_zero(tmp_path / "zero", {"w": W}) / "zero_pp_rank_0_mp_rank_00_optim_states.pt"
    assert "fp32_flat_groups" in run(CLI, "ls", file).stdout


def test_zero_accounts_for_all_of_the_module(mount, tmp_path):
    half, count = counting("BF16", [3]), counting("I64", [2])
    tied = saved(counting("BF16", [7, 5]))
    module = {"w": tied, "head": tied, "frozen": saved(half), "freq": saved(half)}
    model = {"module": module | {"count": saved(count)}, "buffer_names": ["freq", "count"]}
    m = mount(write_zero(tmp_path / "step", {"w": W}, stage=1, model=model))
    expected = {"w": W, "head": W, "frozen": half, "freq": counting("F32", [3]), "count": count}
    assert contents(m) == {name: (t.dtype, t.shape, t.data) for name, t in expected.items()}
    assert m.attribute("head", "tied") == "w"


def test_a_parameter_that_zero_did_not_save_stops_an_export(tmp_path):
    model = {"module": {"frozen": saved(Tensor("F32", [0], b""))}}
    step = write_zero(tmp_path / "step", {"w": W}, model=model)
    assert "'frozen'" in run(CLI, "export", step, tmp_path / "out", status=2).stderr


@pytest.mark.parametrize(
    ("optimizer", "words"),
    [
        ({"zero_stage": None}, "zero_stage"),
        ({"partition_count": [2, 1]}, "experts"),
        ({"partition_count": 1}, "another save"),
        ({"fp32_flat_groups": [distributed.flat(bytes(80))]}, "param_shapes"),
    ],
)
def test_what_zero_cannot_give_is_refused(refusal, optimizer, words, tmp_path):
    assert words in refusal(write_zero(tmp_path / "step", {"w": W}, optimizer=optimizer))


def test_a_zero_rank_of_another_step_is_refused(refusal, tmp_path):
    step = write_zero(tmp_path / "step", {"w": W})
    other = write_zero(tmp_path / "other", {"w": W}, model={"global_steps": 10})
    shutil.copy(other / "zero_pp_rank_1_mp_rank_00_model_states.pt", step)
    assert "step 9" in refusal(step)


def test_tensor_parallel_parts_stay_components(mount, tmp_path):
    for part in (0, 1):
        write_zero(tmp_path / "zero", {"w": W}, part=part)
        write(tmp_path / f"megatron/mp_rank_0{part}/model_optim_rng.pt", as_zip({"w": saved(W)}))
    for m in (mount(tmp_path / "zero"), mount(tmp_path / "megatron")):
        assert sorted(contents(m)) == ["mp_rank_00/w", "mp_rank_01/w"]
        assert "tensor-parallel parts" in m.log
