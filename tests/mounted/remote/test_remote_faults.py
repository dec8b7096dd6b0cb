"""Servers that fail: every read gives the right bytes, or an error that says what to do."""

import signal
import subprocess
from pathlib import Path

import pytest

from support.checkpoints import as_deflated, saved, write
from support.hub import SIGNATURE
from support.models import random_tensor, write_model
from support.mounts import errno_of, read_direct, wait_until
from support.programs import CLI, run
from support.remote_fixtures import MODEL, SHARDS, A

NO_CACHE = ["-o", "cache_size=0"]
FAR = 256 * 1024  # In `a`, past what is fetched with the header.
PLAIN = "{url}/plain/model.safetensors.index.json"


def attempt(source):
    return run(CLI, "cat", source, "a", *NO_CACHE, text=False, status=None)


@pytest.mark.parametrize("source", [MODEL, PLAIN])
@pytest.mark.parametrize(
    "fault",
    [
        "reset",
        "stall",
        "short body",
        "wrong range",
        "whole file",
        (503,),
        (429, {"Retry-After": 0}),
    ],
    ids=str,
)
def test_one_fault_at_any_request_is_survived(hub, tally, monkeypatch, source, fault):
    monkeypatch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "0.3")
    source = source.format(url=hub.url)
    assert attempt(source).stdout == A
    for failing in range(len(hub.requests)):
        hub.requests.clear()
        hub.fault = lambda number, _, failing=failing: fault if number == failing else None
        result = attempt(source)
        assert result.stdout == A, (failing, result.stderr)
        tally["faults injected in requests"] += 1


@pytest.mark.parametrize("source", [MODEL, PLAIN])
def test_a_change_at_any_request_never_gives_a_mixture(hub, source):
    source = source.format(url=hub.url)
    shard = hub.folder / "model-00001-of-00002.safetensors"
    old, other = shard.read_bytes(), A[::-1]
    hub.change = lambda data: data.replace(A, other)
    attempt(source)
    refusals = 0
    for changing in range(len(hub.requests)):
        shard.write_bytes(old)
        hub.requests.clear()
        hub.fault = lambda number, _, first=changing: "changed file" if number >= first else None
        result = attempt(source)
        refusals += b"changed on the server" in result.stderr
        assert result.stdout in ([A, other] if result.returncode == 0 else [b""]), changing
    assert refusals > 0


@pytest.mark.parametrize("source", [MODEL, PLAIN])
@pytest.mark.parametrize("etag", ['"same"', 'W/"same"'])
def test_a_file_that_is_replaced_under_one_etag(mount, hub, source, etag):
    source = source.format(url=hub.url)
    hub.file_headers = {"ETag": etag, "Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}
    m = mount(source)
    assert read_direct(m / "a", FAR, 4096) == A[FAR : FAR + 4096]
    shard = hub.folder / "model-00001-of-00002.safetensors"
    shard.write_bytes(shard.read_bytes().replace(A, A[::-1]))
    hub.file_headers["Last-Modified"] = "Tue, 02 Jan 2024 00:00:00 GMT"
    assert errno_of(m.read, "a") == "EIO"
    assert "changed on the server" in m.log
    assert run(CLI, "cat", source, "a", text=False).stdout == A[::-1]


def test_a_changed_file_stays_an_error(mount, hub):
    m = mount(MODEL)
    hub.fail_once("changed file")
    assert errno_of(read_direct, m / "a", FAR, 4096) == "EIO"
    assert errno_of(read_direct, m / "a", 0, 4096) == "EIO"
    assert m.read("b") == SHARDS[1]["b"].data


def test_an_address_that_expires_is_resolved_again(mount, hub):
    m = mount(MODEL)
    hub.requests.clear()
    hub.epoch += 1
    assert m.read("a") == A
    assert hub.count("/resolve/") == 1


def test_reads_work_again_when_the_server_is_back(mount, hub, impatient):
    m = mount(MODEL)
    hub.fault = lambda *_: "reset"
    assert errno_of(m.read, "a") == "EIO"
    assert "connection to http://127.0.0.1" in m.log
    hub.fault = lambda *_: None
    assert m.read("a") == A


def test_a_server_that_is_away_is_not_damage(hub, impatient):
    hub.fault = lambda _, r: (
        (503,) if r.is_cdn and not r.headers["Range"].startswith("bytes=0-") else None
    )
    assert "the server is failing (HTTP 503)" in run(CLI, "check", MODEL, status=2).stderr
    hub.fault = lambda _, request: (503,) if request.is_cdn else None
    assert "HTTP 503" in run(CLI, "ls", MODEL, "-o", "partial,cache_size=0", status=2).stderr


@pytest.mark.parametrize("name", ["a", "a.T", "a.stats"])
@pytest.mark.parametrize("reader", ["cat", "md5sum"])
def test_a_stall_blocks_no_other_read_and_its_reader_can_be_killed(mount, hub, reader, name):
    m = mount(MODEL, env={"HF_HUB_DOWNLOAD_TIMEOUT": "1000"})
    hub.requests.clear()
    hub.fault = lambda _, request: "stall" if request.is_cdn else None
    with subprocess.Popen([reader, m / name], stdout=subprocess.DEVNULL) as process:
        wait_until(lambda: hub.requests, "the read to stall")
        assert m.read(".export/pytorch/config.json") == b"{}"
        assert read_direct(m / "a", 0, 4096) == A[:4096]
        process.send_signal(signal.SIGINT)
        assert process.wait(8) == -signal.SIGINT


def waits_in_fuse(process):
    return "request_wait_answer" in Path(f"/proc/{process.pid}/wchan").read_text()


@pytest.mark.parametrize(
    ("file", "name"),
    [("m.pt", "w"), ("m.sft", "w.T"), ("m.sft", "w.stats"), ("m.sft", "w.l2")],
    ids=["a deflated block", "a band", "a result", "a reduction"],
)
def test_a_second_reader_who_waits_for_the_first_can_be_killed(mount, hub, file, name):
    tensor = random_tensor("F32", [1024, 1024])
    write(hub.folder / "m.pt", as_deflated({"w": saved(tensor)}))
    write_model(hub.folder / "m.sft", {"w": tensor})
    m = mount(f"{MODEL}/{file}", "cache_size=0,direct_io", env={"HF_HUB_DOWNLOAD_TIMEOUT": "1000"})
    (m / name).stat()
    hub.requests.clear()
    hub.fault = lambda _, request: "stall" if request.is_cdn else None
    # A band is made only once a first read has cost as much, so it is the third who waits for it.
    readers = []
    for _ in range(3):
        readers.append(subprocess.Popen(["dd", f"if={m / name}", "of=/dev/null", "bs=128K"]))
        wait_until(lambda: hub.requests and waits_in_fuse(readers[-1]), "the read to stall")
    for reader in reversed(readers):
        assert reader.poll() is None
        reader.kill()
        assert reader.wait(20) == -signal.SIGKILL


@pytest.mark.parametrize(
    ("source", "change", "advice"),
    [
        ("hf://org/nome", {}, "the model is not found, or is private"),
        ("hf://org/name@v9", {}, "that revision is not found"),
        ("hf://org/name/config.jsn", {}, "did you mean 'config.json'?"),
        ("hf://org/name/../x", {}, "should have the form"),
        (MODEL, {"is_private": True}, "set HF_TOKEN"),
        (MODEL, {"gated": "auto"}, "accept its terms"),
        (MODEL, {"more_items": [{"type": "file", "path": "../x", "size": 1}]}, "impossible name"),
        (
            MODEL,
            {"fault": lambda *_: (429, {"RateLimit": '"api";r=0;t=240'}, b"<html>")},
            "try again in 240 s",
        ),
        (
            MODEL,
            {"fault": lambda *_: (200, {}, b"<html>Log in")},
            "check HF_ENDPOINT and the proxy",
        ),
        (
            MODEL,
            {"fault": lambda _, r: r.is_cdn and (403, {}, f"Auth failed: {SIGNATURE}".encode())},
            "access is denied (HTTP 403: Auth failed: ...)",
        ),
        (PLAIN, {"fault": lambda *_: "whole file"}, "does not serve ranges"),
        (
            PLAIN,
            {"fault": lambda *_: (302, {"Location": "file:///etc/passwd"})},
            "not HTTP or HTTPS",
        ),
        (PLAIN, {"fault": lambda *_: (302, {"Location": "again"})}, "redirects over 20 times"),
        ("{url}/plain/none.gguf", {}, "none.gguf: it is not found"),
        ("{url}/plain/", {}, "give the address of a weight file or an index"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_failure_says_what_to_do(refusal, hub, impatient, source, change, advice):
    vars(hub).update(change)
    assert advice in refusal(source.format(url=hub.url))


def test_a_server_that_is_not_there(refusal, hub, impatient):
    hub.close()
    assert "whether this machine is offline" in refusal(MODEL)


def test_a_server_that_refuses_a_range_past_the_end(hub):
    hub.fault = lambda *_: "strict"
    assert attempt(PLAIN.format(url=hub.url)).stdout == A


@pytest.mark.parametrize(
    "reply",
    [
        (503, {"RateLimit": '"api";r=499;t=240'}),
        (503, {"RateLimit": '"api";r=0;t=240'}),
        (429, {"RateLimit": '"api";r=12;t=240'}),
        (429, {"RateLimit": '"pages";r=12;t=240, "api";r=0;t=0'}),
    ],
    ids=str,
)
def test_only_a_limit_that_is_used_up_says_how_long_to_wait(hub, reply):
    hub.fail_once(reply)
    assert attempt(MODEL).stdout == A


@pytest.mark.parametrize("source", [MODEL, PLAIN])
@pytest.mark.parametrize("refuses_head", [False, True])
def test_ranges_that_withhold_the_size(hub, source, refuses_head):
    hub.fault = lambda _, r: (
        (403,) if refuses_head and r.method == "HEAD" and "/plain/" in r.path else "no total"
    )
    assert attempt(source.format(url=hub.url)).stdout == A


def test_a_size_is_never_guessed(hub):
    hub.fault = lambda _, r: "no total" if "bytes=0-" in r.headers.get("Range", "") else (405,)
    assert b"does not tell its size" in attempt(PLAIN.format(url=hub.url)).stderr


@pytest.mark.parametrize("fault", ["drip", "drip headers", "tiny range"])
def test_a_server_that_drips_is_given_up_on(hub, monkeypatch, fault):
    monkeypatch.setenv("HF_HUB_DOWNLOAD_TIMEOUT", "0.2")
    hub.fault = lambda _, request: fault if request.is_cdn else None
    assert "raise HF_HUB_DOWNLOAD_TIMEOUT" in run(CLI, "ls", MODEL, status=2, timeout=60).stderr
