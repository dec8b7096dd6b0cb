"""Models on a stand-in Hub and at plain addresses: what is shown, and what that costs."""

import json
import os
from pathlib import Path

import pytest

from support import checkpoints, gguf
from support.exports import SAFETENSORS, contents, files_in
from support.hub import COMMIT, SIGNATURE
from support.models import Tensor, random_tensor, write_model, write_shards
from support.mounts import mount_entry, read_direct
from support.programs import CLI, MOUNT, run
from support.remote_fixtures import MODEL, SHARDS, A
from support.terminal import on_terminal
from support.users import BOB, can_read

MIB = 1 << 20
FIRST = "model-00001-of-00002.safetensors"


def cat(source, *words):
    return run(CLI, "cat", source, *words, text=False).stdout


def test_the_tree_is_that_of_the_download(mount, hub):
    hub.page_size = 2
    m, local = mount(MODEL), mount(hub.folder)
    assert hub.count("config.json") == 0
    assert contents(m) == contents(local)
    for path in ["a.T.f16", "a[::7,3]", SAFETENSORS, ".export/pytorch/config.json", "a.stats"]:
        assert m.read(path) == local.read(path)
    assert m.attribute("a", "source") == f"{MODEL}@{COMMIT}/{FIRST}"
    assert (hub.count("/revision/"), hub.count("/tree/"), hub.count("/resolve/")) == (1, 2, 4)
    assert len({request.port for request in hub.requests}) < len(hub.requests)
    assert m.text(".model/warnings.txt") == ""


@pytest.mark.parametrize(
    "address",
    [
        "hf://models/org/name/",
        "hf://old/name",
        f"hf://org/name@{COMMIT}",
        f"hf://org/name@refs/pr/1/{FIRST}",
        "hf://org/name@refs%2Fpr%2F1/model.safetensors.index.json",
        "hf://org/name/odd folder",
        "{url}/org/name",
        "{url}/org/name/tree/main/odd%20folder",
        "{url}/org/name/blob/main/odd folder/é%23.safetensors",
        f"{{url}}/org/name/resolve/main/{FIRST}?download=true",
        "{url}/plain/model.safetensors.index.json",
        "{url}/plain/odd folder/é%23.safetensors",
    ],
)
def test_ways_to_write_an_address(hub, address):
    write_model(hub.folder / "odd folder/é#.safetensors", SHARDS[0])
    assert cat(address.format(url=hub.url), "a") == A


@pytest.mark.parametrize("where", [MODEL, "{url}/plain"])
def test_pytorch_and_gguf(hub, where):
    saved = {f"w{i}": checkpoints.saved(random_tensor("F32", [MIB // 4], i)) for i in range(12)}
    checkpoints.write(hub.folder / "a.pt", checkpoints.as_zip(saved))
    blocks = {"w": gguf.random_blocks("Q4_K", [4, 256])}
    checkpoints.write(hub.folder / "a.gguf", gguf.as_gguf(blocks, []))
    for name, path in [("a.pt", "w7[-3:]"), ("a.gguf", "w[2].f32")]:
        assert cat(f"{where.format(url=hub.url)}/{name}", path) == cat(hub.folder / name, path)
    assert hub.sent() < MIB


def test_a_header_takes_one_request_and_then_none(hub):
    shards = [{f"{i}.{j}": Tensor("F32", [MIB]) for j in range(500)} for i in range(20)]
    hub.folder = write_shards(hub.folder.with_name("large"), shards)
    assert len(json.loads(run(CLI, "ls", MODEL, "--json").stdout)) == 10_000
    assert sum(request.is_cdn for request in hub.requests) == 20
    hub.requests.clear()
    run(CLI, "ls", f"{MODEL}@{COMMIT}")
    assert len(hub.requests) == 2


@pytest.fixture
def large(hub):
    """1 GiB of zeros, in rows of 8 KiB."""
    write_model(hub.folder / "large/model.safetensors", {"w": Tensor("BF16", [131072, 4096])})
    return f"{MODEL}/large"


def test_a_slice_costs_little_more_than_itself(mount, hub, large):
    m = mount(large, "cache_size=0")
    for name, size, most in [
        ("w[511]", 8192, 32768),
        ("w[5000:9096]", 32 * MIB, 41 * MIB),
        ("w[::1024]", MIB, 4 * MIB),
    ]:
        hub.requests.clear()
        assert m.read(name) == bytes(size)
        assert hub.sent() <= most, name


def test_a_large_transposition_is_fetched_about_once(hub):
    size = 144 * MIB
    write_model(hub.folder / "tall/model.safetensors", {"w": Tensor("BF16", [size // 8192, 4096])})
    assert cat(f"{MODEL}/tall", "w.T", "-o", "cache_size=0") == bytes(size)
    assert hub.sent() < 1.3 * size


@pytest.mark.timeout(400)  # A gibibyte is slow under ThreadSanitizer.
def test_a_long_read_takes_several_connections_and_bounded_memory(
    mount, hub, large, measures_memory
):
    m = mount(large, "cache_size=0")
    hub.delay = 0.01
    run("sh", "-c", 'for k in 0 1 2 3; do cat "$0/w[${k}of4]" >/dev/null & done; wait', m.path)
    assert 1024 * MIB <= hub.sent() < 1300 * MIB
    assert len(hub.requests) < 2000
    assert len({request.port for request in hub.requests}) > 4
    if measures_memory:
        assert m.daemon_figure("status", "VmHWM") < 256 * 1024


def test_the_local_cache_of_the_hub_is_used(hub, tmp_path):
    snapshot = tmp_path / f"cache/huggingface/hub/models--org--name/snapshots/{COMMIT}"
    checkpoints.write(snapshot / FIRST, (hub.folder / FIRST).read_bytes())
    checkpoints.write(snapshot / "model-00002-of-00002.safetensors", b"half a download")
    assert cat(MODEL, "a", "b") == A + SHARDS[1]["b"].data
    assert hub.count(FIRST) == 0
    hub.requests.clear()
    offline = os.environ | {"HF_HUB_OFFLINE": "Yes"}
    assert run(CLI, "cat", f"{MODEL}@{COMMIT}/{FIRST}", "a", env=offline, text=False).stdout == A
    assert "offline" in run(CLI, "ls", "hf://other/name", env=offline, status=2).stderr
    assert hub.requests == []


def test_a_remote_model_is_patched_and_exported(hub, tmp_path):
    checkpoints.write(tmp_path / "edits/b", bytes(16))
    run(CLI, "export", MODEL, tmp_path / "out", "-o", f"patch={tmp_path}/edits")
    assert files_in(tmp_path / "out") == ["config.json", "model.safetensors"]
    assert cat(tmp_path / "out", "a", "b") == A + bytes(16)
    assert cat(tmp_path / "out", "b", "-o", f"patch={MODEL}") == SHARDS[1]["b"].data


def everything_that_a_mount_tells(m, tmp_path):
    texts = [m.log, " ".join(mount_entry(m.path)), m.attribute("a", "source")]
    texts += [m.text(f".model/{name}") for name in m.names(".model")]
    texts.append(Path(f"/proc/{m.process.pid}/cmdline").read_text())
    for path in (tmp_path / "cache/safetensors-fs").rglob("*"):
        texts += [path.name, path.read_text("latin-1") if path.is_file() else ""]
    return "\n".join(texts)


@pytest.mark.parametrize("how", ["public", "is_private", "gated"])
def test_the_token_goes_to_the_endpoint_alone(mount, root, hub, tmp_path, how):
    setattr(hub, how, "manual" if how == "gated" else True)
    checkpoints.write(tmp_path / "cache/huggingface/token", f"{hub.token}\r\n".encode())
    m = mount(MODEL)
    assert m.read("a") == A
    assert can_read(BOB, m / "a") == (how == "public")
    assert {(r.is_cdn, "Authorization" in r.headers) for r in hub.requests} == {
        (True, False),
        (False, True),
    }
    told = everything_that_a_mount_tells(m, tmp_path)
    assert hub.token not in told
    assert SIGNATURE not in told


@pytest.mark.parametrize("form", ["http://{}", "http://me:hunter2@{}", "http://{}?key=hunter2"])
def test_an_address_with_a_secret_is_private_and_never_shown(
    mount, root, hub, tmp_path, monkeypatch, form
):
    monkeypatch.setenv("HF_ENDPOINT", hub.cdn_url)
    monkeypatch.setenv("HF_TOKEN", hub.token)
    address = form.format(hub.url.removeprefix("http://") + "/plain/model.safetensors.index.json")
    m = mount(address)
    assert m.read("a") == A
    assert can_read(BOB, m / "a") == ("hunter2" not in form)
    told = everything_that_a_mount_tells(m, tmp_path)
    told += run(MOUNT, "-fv", address, tmp_path / "fake").stdout
    told += run(CLI, "ls", address.replace(".json", ".none"), status=2).stderr
    assert "hunter2" not in told
    assert not any(hub.token in str(request.headers) for request in hub.requests)


def test_a_slow_load_shows_progress_only_at_a_terminal(hub):
    hub.delay = 0.3
    shown, _ = on_terminal(CLI, "ls", MODEL, stream="stderr")
    assert "fetching headers: " in shown
    assert shown.endswith(" \r")
    assert run(CLI, "ls", MODEL).stderr == ""


def test_a_local_mount_does_not_load_libcurl(mount, hub):
    def has_libcurl(m):
        read_direct(m / "a", 0, 4096)
        return "libcurl" in Path(f"/proc/{m.process.pid}/maps").read_text()

    assert (has_libcurl(mount(hub.folder)), has_libcurl(mount(MODEL))) == (False, True)
