"""`safetensors-fs export`."""

import os
import resource
import signal
import subprocess
from math import inf

import pytest

from support.checkpoints import Storage, as_zip, view, write
from support.exports import files_in
from support.models import counting, random_tensor, tensor_of, write_model
from support.mounts import wait_until
from support.programs import CLI, run
from support.terminal import on_terminal

W = counting("F32", [2, 3])


@pytest.fixture
def model(tmp_path):
    large = random_tensor("F32", [9_000_001])
    write_model(tmp_path / "m/unet/model.safetensors", {"w": W, "large": large})
    write(tmp_path / "m/unet/config.json", b'{"dtype": "float32"}')
    return tmp_path / "m"


@pytest.mark.parametrize("options", ["ro", "dtype=f64,shard=1MB"])
@pytest.mark.parametrize("export", ["safetensors", "pytorch"])
def test_it_writes_what_the_mount_shows(mount, model, tmp_path, export, options):
    result = run(CLI, "export", model, tmp_path / "a/b/", "--format", export, "-o", options)
    assert (result.stdout, result.stderr) == ("", "")
    run("diff", "-r", tmp_path / "a/b", mount(model, options) / ".export" / export)
    assert os.listdir(tmp_path / "a") == ["b"]


def test_the_folder_must_be_missing_or_empty(model, tmp_path):
    kept = write(tmp_path / "full/.kept", b"x")
    assert "not empty" in run(CLI, "export", model, kept.parent, status=2).stderr
    assert "Not a directory" in run(CLI, "export", model, kept, status=2).stderr
    assert files_in(kept.parent) == [".kept"]
    assert (
        "pytorch" in run(CLI, "export", model, tmp_path / "x", "--format", "onnx", status=2).stderr
    )


@pytest.mark.parametrize("named_as", ["itself", "a link", "the working folder"])
def test_an_empty_folder_keeps_its_mode(model, tmp_path, named_as):
    empty = tmp_path / "empty"
    empty.mkdir(0o750)
    (tmp_path / "link").symlink_to(empty)
    name = {"itself": empty, "a link": tmp_path / "link"}.get(named_as, ".")
    script = '"$0" export "$1" "$2" && ls -A "$2"'
    assert (
        run("sh", "-c", script, CLI, model, name, cwd=empty if name == "." else "/").stdout
        == "unet\n"
    )
    assert empty.stat().st_mode & 0o777 == 0o750


def test_a_full_disk_leaves_nothing(model, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    result = run(CLI, "export", model, tmp_path / "out", status=2, preexec_fn=limit)
    assert f"cannot write {tmp_path}/out/unet/model.safetensors" in result.stderr
    assert os.listdir(tmp_path) == ["m"]


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_kill_leaves_nothing(tmp_path, ending):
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


def test_values_that_became_infinite_are_counted(tmp_path):
    tensors = {
        "big": tensor_of("F32", [4], [1e5, -7e4, inf, 1]),
        "mask": tensor_of("F32", [1], [-inf]),
    }
    source = write_model(tmp_path / "m.sft", tensors)
    (line,) = run(CLI, "export", source, tmp_path / "a", "-o", "dtype=f16").stderr.splitlines()
    assert "2 values of tensor 'big' became infinite" in line
    assert run(CLI, "export", source, tmp_path / "b", "-o", "dtype=bf16").stderr == ""


def test_a_private_models_export_is_private(model, tmp_path):
    model.chmod(0o700)
    run(CLI, "export", model, tmp_path / "out")
    modes = [(tmp_path / name).stat().st_mode & 0o777 for name in ["out", "out/unet/config.json"]]
    assert modes == [0o700, 0o600]


def test_it_says_what_it_wrote_and_what_is_missing(model, tmp_path):
    write(model / "unet/custom.py", b"")
    shown, messages = on_terminal(CLI, "export", model, tmp_path / "out")
    assert "3 files" in shown and f"{tmp_path}/out/OMITTED.txt" in messages
