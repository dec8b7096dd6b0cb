"""export --part KofN."""

import collections
import os
import re
import shutil
import subprocess

import pytest

from support.checkpoints import write
from support.distributed import write_dcp
from support.exports import files_in
from support.models import counting
from support.programs import CLI, run

TENSORS = {f"w{i}": counting("F32", [4, 5 + i]) for i in range(5)}
INDEX = "model.safetensors.index.json"


@pytest.fixture
def source(tmp_path):
    write(tmp_path / "step/config.json", b"{}")
    write(tmp_path / "step/docs/LICENSE", b"free")
    return write_dcp(tmp_path / "step", TENSORS)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def snapshot(folder):
    return {name: (folder / name).read_bytes() for name in files_in(folder)}


@pytest.fixture
def expected(source, tmp_path):
    run(CLI, "export", source, tmp_path / "expected", "-o", "shard=1")
    return snapshot(tmp_path / "expected")


@pytest.fixture
def job(source, out):
    return lambda part, options="shard=1": [
        CLI,
        "export",
        source,
        out,
        "-o",
        options,
        "--part",
        part,
    ]


@pytest.mark.parametrize("order", [[0], [2, 0, 1], range(10)])
def test_the_last_job_makes_the_folder_whole(job, out, expected, order):
    for number in order:
        assert not (out / INDEX).exists() and not (out / "config.json").exists()
        run(*job(f"{number}of{len(order)}"))
        assert list(out.glob("model-*"))
    assert snapshot(out) == expected and sorted(os.listdir(out))[0] == "config.json"


def test_jobs_may_run_at_once(job, out, expected):
    for _ in range(5):
        jobs = [subprocess.Popen(job(f"{number}of4")) for number in range(4)]
        assert [each.wait() for each in jobs] == [0] * 4
        assert snapshot(out) == expected
        shutil.rmtree(out)


def test_a_job_that_is_killed_at_any_step_can_be_run_again(job, out, expected, tmp_path):
    def last_job(*flags):
        shutil.rmtree(out, ignore_errors=True)
        run(*job("0of2"))
        environment = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}
        run("strace", "-o", tmp_path / "log", *flags, *job("1of2"), env=environment, status=None)

    last_job("-e", "trace=rename,renameat2,rmdir")
    seen = collections.Counter()
    for call in re.findall(r"^(\w+)\(", (tmp_path / "log").read_text(), re.MULTILINE):
        seen[call] += 1
        last_job("-e", f"inject={call}:signal=KILL:when={seen[call]}")
        if (out / INDEX).exists():
            assert expected.items() <= snapshot(out).items()
        else:
            run(*job("1of2"))
            assert snapshot(out) == expected
    assert seen["renameat2"] >= len(expected)


def test_a_job_of_another_export_is_refused(job, source, out):
    run(*job("0of2"))
    before = snapshot(out)
    for other in [
        job("1of3"),
        job("1of2", "shard=1,rename=w0:w9"),
        [*job("1of2"), "--format=pytorch"],
    ]:
        assert "other options" in run(*other, status=2).stderr
    assert "not empty" in run(CLI, "export", source, out, status=2).stderr
    os.utime(source / "__1_0.distcp", (0, 0))
    assert "changed" in run(*job("1of2"), status=2).stderr
    assert snapshot(out) == before


def test_no_file_is_replaced(job, out):
    write(out / "notes.txt", b"mine")
    assert "not empty" in run(*job("0of2"), status=2).stderr
    assert os.listdir(out) == ["notes.txt"]
    (out / "notes.txt").unlink()
    run(*job("0of2"))
    write(out / "config.json", b"me")
    assert "config.json" in run(*job("1of2"), status=2).stderr
    assert (out / "config.json").read_bytes() == b"me" and not (out / INDEX).exists()


def test_some_job_finds_a_wrong_crc(job, source, out):
    path = source / "__1_0.distcp"
    path.write_bytes(path.read_bytes().replace(TENSORS["w4"].data[-8:], bytes(8)))
    assert sorted(run(*job(f"{k}of3"), status=None).returncode for k in range(3)) == [0, 0, 2]
    assert not (out / INDEX).exists()


@pytest.mark.parametrize("part", ["2of2", "1", "of2", "0of", "0of0", "-1of2", "0/2", "0of2x", ""])
def test_a_wrong_part_is_refused(job, out, part):
    assert "--part" in run(*job(part), status=2).stderr and not out.exists()


def test_it_needs_shards(job):
    assert "shard=" in run(*job("0of2", "dtype=f16"), status=2).stderr
