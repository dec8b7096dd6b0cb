"""No message holds a password, a query or a token, whatever the user mistypes or a server says."""

import base64
import importlib
import os
import re
from pathlib import Path

import pytest

from support.checkpoints import write
from support.hub import COMMIT, SIGNATURE
from support.models import write_model
from support.programs import CLI, MOUNT, PYTHON_PACKAGE, run
from support.remote_fixtures import MODEL, SHARDS

PASSWORD, KEY = "hunter2", "opensesame"
BASIC = base64.b64encode(f"me:{PASSWORD}".encode()).decode().rstrip("=")


@pytest.fixture
def address(hub):
    host = hub.cdn_url.removeprefix("http://")
    return f"http://me:{PASSWORD}@{host}/w.safetensors?key={KEY}"


@pytest.fixture
def module(monkeypatch):
    monkeypatch.syspath_prepend(PYTHON_PACKAGE)
    return importlib.import_module("safetensors_fs")


def slips_of(address):
    starts = ["htp://", " http://", "http:/", "http//", "hf://", "s3://", ""]
    return [address.replace("http://", start) for start in starts]


def assert_no_secret(text, *more):
    assert text
    assert [secret for secret in [PASSWORD, KEY, BASIC, *more] if secret in text] == [], text


def test_a_slip_on_a_command_line(hub, address, tmp_path):
    model, folder = hub.folder, tmp_path / "mnt"
    commands = [
        [CLI, address],
        [CLI, "ls", model, address],
        [CLI, "ls", model, f"--source={address}"],
        [CLI, "ls", model, "-o", address],
        [CLI, "ls", f"{MODEL}@main?key={KEY}"],
        [CLI, "cat", model, address],
        [CLI, "diff", model, model, "--sort", address],
        [CLI, "export", model, address + "x" * 300],
        [MOUNT, "-fv", model, address],
        [MOUNT, "-fv", model, address + "x" * 300],
        [MOUNT, "-fv", model, folder, f"--source={address}"],
        [MOUNT, "-fv", model, folder, "-o", address],
    ]
    for option in ["cache_size", "view", "rename", "metadata", "include", "strip", "variant"]:
        commands += [[CLI, "ls", model, "-o", f"{option}={address}"]]
    for slip in slips_of(address):
        commands += [[CLI, "ls", slip], [CLI, "ls", model, "-o", f"patch={slip}"]]
        commands += [[MOUNT, "-fv", slip, folder]]
    for command in commands:
        result = run(*command, status=None, cwd=tmp_path)
        assert_no_secret(result.stdout + result.stderr)


def test_a_slip_in_python_and_the_library(hub, address, module):
    for slip in [address, Path(address), address + "\0", *slips_of(address)]:
        for arguments, options in [
            ([slip], ""),
            ([slip, "a"], ""),
            ([hub.folder, str(slip)], ""),
            ([hub.folder, "a"], f"patch={slip}"),
        ]:
            with pytest.raises((OSError, ValueError)) as caught:
                module.info(*arguments, options=options)
            assert_no_secret(f"{caught.value} {caught.value!r}")


def test_a_dry_run_of_a_downloaded_model(hub, tmp_path):
    snapshot = tmp_path / f"cache/huggingface/hub/models--org--name/snapshots/{COMMIT}"
    write_model(snapshot / "model.safetensors", SHARDS[0])
    page = hub.url.replace("//", f"//me:{PASSWORD}@") + f"/org/name/tree/{COMMIT}?key={KEY}"
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    assert_no_secret(run(MOUNT, "-fv", page, tmp_path / "mnt", env=offline).stdout)


def replies_that_echo(text):
    return [
        (403, {}, f"No: {text}".encode()),
        (403, {}, f"<Error><Message>No: {text}</Message></Error>".encode()),
        (404, {"X-Error-Message": f"No: {text}"}),
        (206, {"Content-Range": f"No: {text}"}, b"x"),
    ]


@pytest.mark.parametrize("is_redirected", [False, True])
def test_a_server_that_repeats_the_address(hub, address, monkeypatch, is_redirected):
    monkeypatch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "0.5")
    redirect = (302, {"Location": f"{hub.url}/elsewhere"})
    for reply in replies_that_echo(f"{PASSWORD}, ({KEY}) Basic {BASIC}"):
        hub.fault = lambda _, r, reply=reply: redirect if is_redirected and r.is_cdn else reply
        message = run(CLI, "ls", address, status=2).stderr
        assert "No: ..., (...) Basic ..." in message
        assert_no_secret(message)


@pytest.mark.parametrize("where", ["/revision/", "/resolve/", "Signature"])
def test_a_server_that_repeats_the_token(hub, monkeypatch, where):
    monkeypatch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "0.5")
    monkeypatch.setenv("HF_TOKEN", hub.token)
    secret = SIGNATURE if where == "Signature" else hub.token
    unusable = (302, {"Location": f"ftp://127.0.0.1/{secret}"})
    for reply in [*replies_that_echo(f"Bearer {secret}"), unusable]:
        hub.fault = lambda _, request, reply=reply: reply if where in request.target else None
        result = run(CLI, "ls", MODEL, "-o", "cache_size=0", status=None)
        assert_no_secret(result.stdout + result.stderr, secret)


@pytest.mark.parametrize("name", ["what?.pt", "me@work/a#1.pt", "model.safetensors?download=true"])
def test_local_names_stay_readable(hub, tmp_path, module, name):
    write(tmp_path / name, b"no model")
    assert name in run(CLI, "ls", name, status=2, cwd=tmp_path).stderr
    assert name in run(CLI, "cat", MODEL, name, status=2).stderr
    with pytest.raises(OSError, match=re.escape(name)) as caught:
        module.info(tmp_path / name, "a")
    assert caught.value.filename == str(tmp_path / name)
    assert name in caught.value.strerror


def test_a_comma_in_an_address_does_not_show_the_rest(hub, address, tmp_path):
    option = "patch=" + address.replace(PASSWORD, f"a,{PASSWORD}")
    assert_no_secret(run(CLI, "ls", hub.folder, "-o", option, status=2).stderr)
    assert_no_secret(run(MOUNT, hub.folder, tmp_path / "m", "-o", option, status=1).stderr)


def test_an_address_is_no_folder_to_export_to(hub, address, tmp_path):
    assert_no_secret(run(CLI, "export", hub.folder, address, cwd=tmp_path, status=2).stderr)
