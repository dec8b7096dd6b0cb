"""`export` replaces no file, and its folder appears whole and flushed, or not at all."""

import collections
import contextlib
import os
import re
import resource
import shutil
import signal
import subprocess

import pytest

from support.checkpoints import Storage, as_zip, view, write
from support.exports import files_in
from support.faults import Faults
from support.models import counting, random_tensor, write_model
from support.mounts import wait_until
from support.programs import CLI, run

W = counting("F32", [2, 3])
# LeakSanitizer cannot work in a process that is traced.
TRACED = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}
# The hidden folder is beside a FOLDER that can be replaced, and inside the working folder.
PLACES = ["beside", "inside"]


@pytest.fixture
def model(tmp_path):
    write(tmp_path / "m/config.json", b"{}")
    write(tmp_path / "m/tokenizer/vocab.txt", b"a")
    return write_model(tmp_path / "m/model.safetensors", {"w": W, "v": W}).parent


def snapshot(folder):
    """Hidden files and empty folders too."""
    return {
        str(path.relative_to(folder)): path.read_bytes() if path.is_file() else None
        for path in folder.rglob("*")
    }


def into(out, place, model, *more):
    """The command and its working folder."""
    if place == "inside":
        out.mkdir(exist_ok=True)
        return [CLI, "export", model, ".", *more], out
    return [CLI, "export", model, out, *more], out.parent


@contextlib.contextmanager
def stopped_before_publishing(command, cwd, log):
    """Gives a function that lets the export go on, and returns its status."""
    pause = ["-e", "trace=mkdir", "-e", "inject=mkdir:signal=STOP:when=2"]
    tracing = ["strace", "-D", "-o", log, *pause, *command]
    with subprocess.Popen(tracing, cwd=cwd, env=TRACED) as process:
        try:
            wait_until(lambda: log.exists() and "stopped by" in log.read_text(), "it to stop")
            yield lambda: (process.send_signal(signal.SIGCONT), process.wait())[1]
        finally:
            process.kill()


@pytest.mark.parametrize("name", [".", "out/..", "../m", "a/b/../..", "no/../link", "link/"])
def test_the_source_is_never_replaced(model, name):
    (model / "link").symlink_to(".")
    before = snapshot(model)
    result = run(CLI, "export", ".", name, "-o", "view=w:[:1]", cwd=model, status=2)
    assert f"{model} is not empty" in result.stderr and snapshot(model) == before


def test_what_fills_the_folder_is_named(model, tmp_path):
    kept = write(tmp_path / "full/.kept", b"x")
    assert "holds '.kept'" in run(CLI, "export", model, kept.parent, status=2).stderr
    assert "Not a directory" in run(CLI, "export", model, kept, status=2).stderr
    assert files_in(kept.parent) == [".kept"]


@pytest.mark.parametrize("named_as", ["itself", "a link", "the working folder"])
def test_an_empty_folder_keeps_its_mode(model, tmp_path, named_as):
    empty = tmp_path / "empty"
    empty.mkdir(0o750)
    (tmp_path / "link").symlink_to(empty)
    name = {"itself": empty, "a link": tmp_path / "link"}.get(named_as, ".")
    script = '"$0" export "$1" "$2" && ls -A "$2"'
    listed = run("sh", "-c", script, CLI, model, name, cwd=empty if name == "." else "/").stdout
    assert listed.split() == ["config.json", "model.safetensors", "tokenizer"]
    assert empty.stat().st_mode & 0o777 == 0o750


@pytest.mark.parametrize("second", PLACES)
@pytest.mark.parametrize("first", PLACES)
def test_of_two_exports_one_fails(model, tmp_path, first, second):
    out = tmp_path / "out"
    with stopped_before_publishing(*into(out, first, model), tmp_path / "log") as go_on:
        command, cwd = into(out, second, model, "-o", "shard=1")
        statuses = run(*command, cwd=cwd, status=None).returncode, go_on()
    assert sorted(statuses) == [0, 2]
    run(CLI, "export", model, tmp_path / "alone", "-o", "shard=1" if statuses[0] == 0 else "ro")
    assert snapshot(out) == snapshot(tmp_path / "alone")


@pytest.mark.parametrize("place", PLACES)
def test_a_file_that_is_written_meanwhile_stays(model, tmp_path, place):
    out = tmp_path / "out"
    with stopped_before_publishing(*into(out, place, model), tmp_path / "log") as go_on:
        write(out / "model.safetensors", b"mine")
        assert go_on() == 2
    assert snapshot(out) == {"model.safetensors": b"mine"}


@pytest.mark.parametrize("lacks", ["nothing", "RENAME_NOREPLACE"])
def test_so_does_one_that_is_written_while_the_names_move_up(model, tmp_path, lacks):
    out, log = tmp_path / "out", tmp_path / "log"
    command, cwd = into(out, "inside", model)
    faults = ["-e", "inject=sendto:signal=STOP"]
    faults += [] if lacks == "nothing" else ["-e", "inject=renameat2:error=EINVAL"]
    with subprocess.Popen(["strace", "-D", "-o", log, *faults, *command], cwd=cwd, env=TRACED) as p:
        wait_until(lambda: log.exists() and "stopped by" in log.read_text(), "it to stop")
        write(out / "model.safetensors", b"mine")
        p.send_signal(signal.SIGCONT)
    assert (p.returncode, snapshot(out)) == (2, {"model.safetensors": b"mine"})


@pytest.mark.parametrize("fault", ["signal=KILL", "error=EIO"])
@pytest.mark.parametrize("place", PLACES)
def test_a_fault_at_any_call_leaves_the_folder_whole_or_absent(
    model, tmp_path, tally, place, fault
):
    out, log = tmp_path / "top/out", tmp_path / "log"
    older = write(tmp_path / "top/older", b"older")
    source = snapshot(model)

    def export(*flags):
        shutil.rmtree(out, ignore_errors=True)
        command, cwd = into(out, place, model, "-o", "shard=1")
        # It returns once the cleaner, which shares the pipes, has ended too.
        tracing = ["taskset", "-c", min(os.sched_getaffinity(0)), "strace", "-o", log, *flags]
        return run(*tracing, *command, cwd=cwd, env=TRACED, status=None).returncode

    assert export("-y", "-e", "trace=%file,%desc,socketpair,sendto,setpgid") == 0
    whole, seen, outcomes = snapshot(out), collections.Counter(), set()
    for call, rest in re.findall(r"^(\w+)\((.*)", log.read_text(), re.MULTILINE):
        seen[call] += 1
        if "<pipe:" in rest:
            continue  # UBSan tests addresses by writing them to a pipe, and cannot bear a fault.
        # Nothing is written before the cleaner starts. A failed mmap is a lack of memory, and a
        # close that strace fails, unlike a real one, leaves the cleaner's socket open.
        if not seen["socketpair"] or call == "mmap" or (call, fault) == ("close", "error=EIO"):
            continue
        status = export("-e", f"trace={call}", "-e", f"inject={call}:{fault}:when={seen[call]}")
        found = snapshot(out) if out.exists() else {}
        assert found in ([whole] if status == 0 else [whole, {}]), (call, seen[call])
        assert set(os.listdir(out.parent)) <= {"older", "out"}, (call, seen[call])
        outcomes.add(bool(found))
        tally["filesystem calls at which export was killed or failed"] += 1
    assert outcomes == {True, False}
    assert (older.read_bytes(), snapshot(model)) == (b"older", source)


@pytest.mark.parametrize("place", PLACES)
def test_the_cleaner_needs_no_allocator(model, tmp_path, place):
    """It is forked while other threads run, and one of them may hold the allocator's lock."""
    out, log = tmp_path / "top/out", tmp_path / "log"
    out.parent.mkdir()
    command, cwd = into(out, place, model)
    faults = Faults(tmp_path / "faults", "allocation")
    settings = [f"-E{name}={value}" for name, value in faults.env.items()]
    kill = (
        "inject=renameat2:signal=KILL:when=2" if place == "inside" else "inject=rename:signal=KILL"
    )
    run("strace", "-o", log, "-e", kill, *settings, *command, cwd=cwd, status=-signal.SIGKILL)
    assert snapshot(out.parent) == ({"out": None} if place == "inside" else {})
    assert faults.calls_after_fork == 0


@pytest.mark.parametrize("place", PLACES)
def test_all_is_flushed_before_it_is_published(model, tmp_path, place):
    out, log = tmp_path / "out", tmp_path / "log"
    command, cwd = into(out, place, model)
    calls = "trace=fsync,rename,renameat2"
    run("strace", "-fy", "-o", log, "-e", calls, *command, cwd=cwd, env=TRACED)
    before, after = re.split(r"rename", log.read_text(), maxsplit=1)
    flushed = set(re.findall(r"fsync\(\d+<.*?export-\w+/(.*?)>", before))
    assert flushed == set(snapshot(out))
    assert f"<{out if place == 'inside' else tmp_path}>" in after


def test_what_a_power_cut_left_does_not_stop_the_next_export(model, tmp_path):
    out = write(tmp_path / "out/.unfinished-export-0123abcd/model.safetensors", b"").parents[1]
    run(CLI, "export", model, ".", cwd=out)
    assert sorted(os.listdir(out)) == ["config.json", "model.safetensors", "tokenizer"]


def test_a_full_disk_leaves_nothing(model, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    write_model(model / "model.safetensors", {"w": random_tensor("U8", [2 << 20])})
    result = run(CLI, "export", model, tmp_path / "a/b/out", status=2, preexec_fn=limit)
    assert f"cannot write {tmp_path}/a/b/out/model.safetensors" in result.stderr
    assert os.listdir(tmp_path) == ["m"]


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_kill_of_the_process_group_leaves_nothing(tmp_path, ending):
    source = write(tmp_path / "m.pt", as_zip(view(Storage("U8", b"x"), [1 << 40], [0])))
    command = ["env", "--default-signal", CLI, "export", source, tmp_path / "out"]
    with subprocess.Popen(command, start_new_session=True) as process:
        try:
            wait_until(
                lambda: any(p.stat().st_size for p in tmp_path.glob(".*/*")), "writing to start"
            )
        finally:
            os.killpg(process.pid, ending)
    assert not (tmp_path / "out").exists()
    wait_until(lambda: os.listdir(tmp_path) == ["m.pt"], "the hidden folder to be removed")
