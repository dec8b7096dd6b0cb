"""Who reads through the page cache, what a transposed read costs, and a change during a copy."""

import contextlib
import mmap
import os
import shutil
import subprocess
import sys

import pytest

from support.checkpoints import Storage, as_deflated, as_zip, view, write
from support.models import Tensor, random_tensor
from support.mounts import errno_of, wait_until
from support.programs import run

MIB = 1 << 20
W = random_tensor("U8", [MIB])


def cached_bytes(path):
    return int(run("fincore", "-nbo", "RES", path).stdout)


@pytest.mark.parametrize(
    ("options", "command", "is_cached"),
    [
        ("", 'cat "$0" >"$1"', False),
        ("", 'cp "$0" "$1"', False),
        ("", 'rsync "$0" "$1"', False),
        ("", 'dd if="$0" of="$1"', True),
        ("", 'cat <"$0" >"$1"', True),
        ("cache=always", 'cat "$0" >"$1"', True),
        ("cache=never", 'dd if="$0" of="$1" bs=1M', False),
    ],
)
def test_the_opener_decides_the_mode(mount, tmp_path, options, command, is_cached):
    m = mount({"w": W}, options)
    run("sh", "-c", command, m / "w", tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == W.data
    before = m.daemon_figure("io", "wchar")
    assert m.read("w") == W.data
    assert (m.daemon_figure("io", "wchar") - before < MIB) == is_cached


def test_another_program_called_cp_gets_the_page_cache(mount, tmp_path):
    m, other = mount({"w": W}), tmp_path / "cargo/bin/cp"
    other.parent.mkdir(parents=True)
    run(shutil.copy(shutil.which("cp"), other), m / "w", tmp_path / "copy")
    assert cached_bytes(m / "w") == MIB


def test_a_file_can_be_mapped_while_cat_has_it_open(mount):
    m = mount({"w": W})
    with subprocess.Popen(["cat", m / "w"], stdout=subprocess.PIPE) as cat:
        first = cat.stdout.read(1)
        with (
            (m / "w").open("rb") as file,
            mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped,
        ):
            assert mapped[:] == first + cat.stdout.read() == W.data


def passes_to_read(name, data, write_as, mount, tmp_path):
    """Over the source of a transposed tensor that is larger than the cache of inflated blocks."""
    tensor = view(Storage("U8", data), [2048, 16384], [1, 2048])
    m = mount(write(tmp_path / "m.pt", write_as({"t": tensor})), "io=pread")
    run("sh", "-c", 'cat "$0" >/dev/null', m / name)
    # Each block that is inflated reads 64 KiB, whatever it needs.
    return m.daemon_figure("io", "rchar") / (32 * MIB if write_as is as_zip else 8 * MIB)


@pytest.mark.parametrize("write_as", [as_zip, as_deflated])
@pytest.mark.parametrize(
    "name",
    [
        "t",
        "t.sha256",
        "t.png",
        "t.stats",
        ".export/safetensors/model.safetensors",
        ".export/pytorch/pytorch_model.bin",
    ],
)
def test_a_transposed_tensor_reads_its_source_a_few_times(mount, tmp_path, write_as, name):
    assert passes_to_read(name, bytes(range(256)) * (MIB // 8), write_as, mount, tmp_path) < 6


@pytest.mark.parametrize("write_as", [as_zip, as_deflated])
def test_statistics_take_one_pass_unless_an_extreme_is_common(mount, tmp_path, write_as):
    data = bytearray([100, 101] * 16 * MIB)
    data[20 * MIB], data[30 * MIB] = 0, 255
    assert passes_to_read("t.stats", bytes(data), write_as, mount, tmp_path) < 1.5


def test_bands_are_given_back_when_idle(mount, measures_memory):
    m = mount({"w": Tensor("U16", [65536, 256])})
    with (m / "w.T").open("rb") as file:
        file.read(8 * MIB)
        held = m.daemon_figure("status", "RssAnon")
        if measures_memory:
            assert held > 16 * 1024
        wait_until(
            lambda: m.daemon_figure("status", "RssAnon") < held - 15 * 1024, "the band to go"
        )


@pytest.mark.parametrize("command", ['cat "$0" >"$1"', 'cp "$0" "$1"'])
@pytest.mark.parametrize("options", ["", "cache=always"])
def test_a_change_during_the_last_reply_fails_the_copy(mount, tmp_path, options, command):
    """The reply is held up after the source was checked, and the source is rewritten meanwhile."""
    m = mount({"w": Tensor("U8", [100_000], bytes(100_000))}, options)
    (m / "w").stat()
    with m.traced("-e", "trace=writev", "-e", "inject=writev:delay_enter=300000") as trace:
        with subprocess.Popen(["sh", "-c", command, m / "w", tmp_path / "copy"]) as copy:
            wait_until(lambda: "iov_len=100000" in trace.read_text(), "the reply to be on its way")
            with m.source.open("r+b") as file:
                file.seek(-1, 2)
                file.write(b"x")
        assert copy.returncode == 1
    assert errno_of(m.read, "w") == "EIO"


def test_many_open_files_share_their_threads_and_memory(mount, measures_memory):
    m = mount({f"w{i}": Tensor("BF16", [4 * MIB]) for i in range(600)})
    script = """if True:
        import os, sys
        open("/proc/self/comm", "w").write("cat")
        for i in range(600):
            file = os.open(f"{sys.argv[1]}/w{i}.f32", os.O_RDONLY)
            assert all(os.read(file, 1 << 19) == bytes(1 << 19) for _ in range(5))
        print(flush=True)
        input()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, m.path], **pipes) as reader:
        assert reader.stdout.readline() == b"\n"
        threads, peak = m.daemon_figure("status", "Threads"), m.daemon_figure("status", "RssAnon")
        reader.communicate(b"\n")
    assert threads < 32
    if measures_memory:
        assert peak < 320 * 1024


@pytest.mark.parametrize("name", ["w.l2", "w.amax.txt", "w.l2.npy"])
def test_a_reduction_runs_in_the_background(mount, name):
    m = mount({"w": Tensor("U8", [4, 2**38])}, "direct_io")
    tasks = f"/proc/{m.process.pid}/task"

    def has_niced_thread():
        with contextlib.suppress(ProcessLookupError):
            return len({os.getpriority(os.PRIO_PROCESS, int(t)) for t in os.listdir(tasks)}) > 1

    with subprocess.Popen(["dd", f"if={m / name}", "bs=1M"]) as reader:
        try:
            wait_until(has_niced_thread, "the reduction to start")
        finally:
            reader.kill()
