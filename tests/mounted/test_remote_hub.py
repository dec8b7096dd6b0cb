"""The Hub's own ways: mirrors, tokens that expire, and listings of one folder."""

import contextlib

import pytest

from support.hub import COMMIT, Hub
from support.models import random_tensor, write_model
from support.programs import CLI, run
from support.remote_fixtures import MODEL, SHARDS, A


@pytest.fixture
def mirror(hub, monkeypatch):
    with contextlib.closing(Hub(hub.folder)) as served:
        monkeypatch.setenv("HF_ENDPOINT", served.url)
        monkeypatch.setenv("HF_TOKEN", hub.token)
        yield served


@pytest.mark.parametrize("status", [308, 307])
@pytest.mark.parametrize("answers_head", [False, True])
def test_a_mirror_that_redirects_to_the_hub_costs_one_resolve(hub, mirror, status, answers_head):
    w = random_tensor("U8", [9 << 20])
    write_model(hub.folder / "w.safetensors", {"w": w})
    mirror.fault = lambda _, r: (
        (200,)
        if answers_head and r.method == "HEAD"
        else (status, {"Location": hub.url + r.target})
    )
    assert run(CLI, "cat", f"{MODEL}/w.safetensors", "w", text=False).stdout == w.data
    assert sum(request.is_cdn for request in hub.requests) > 2
    assert hub.count("/resolve/") == 1
    assert all("Authorization" in request.headers for request in mirror.requests)
    assert not any("Authorization" in request.headers for request in hub.requests)


def test_an_error_says_that_the_token_did_not_follow_a_redirect(hub, mirror):
    hub.is_private = True
    mirror.fault = lambda _, request: (308, {"Location": hub.url + request.target})
    assert f"set HF_ENDPOINT to {hub.url} if" in run(CLI, "ls", MODEL, status=2).stderr


def test_an_expired_token_does_not_shut_out_a_public_model(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_expired")
    assert run(CLI, "cat", MODEL, "a", text=False).stdout == A
    assert sum("Authorization" in request.headers for request in hub.requests) == 1


@pytest.mark.parametrize("how", ["is_private", "gated"])
def test_an_expired_token_is_named_where_one_is_needed(hub, monkeypatch, how):
    monkeypatch.setenv("HF_TOKEN", "hf_expired")
    setattr(hub, how, True)
    message = run(CLI, "ls", MODEL, status=2).stderr
    assert "the Hub rejects the token" in message
    assert "hf_expired" not in message


def test_a_token_that_was_rejected_once_is_tried_again_where_needed(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", hub.token)
    hub.gated = True
    hub.fail_once((401,))
    assert run(CLI, "cat", MODEL, "a", text=False).stdout == A


@pytest.mark.parametrize(
    ("address", "listed"),
    [
        (f"{MODEL}/v1.5/", ["/v1.5"]),
        ("{url}/org/name/tree/main/v1.5", ["/v1.5"]),
        (f"{MODEL}/v1.5/sub", ["/v1.5/sub"]),
        (f"{MODEL}/v1.5/model.safetensors", ["/v1.5"]),
        (f"{MODEL}/v1.5/sub/weights", ["/v1.5/sub/weights", "/v1.5/sub"]),
    ],
)
def test_only_the_named_folder_is_listed(hub, address, listed):
    for name in ["model.safetensors", "sub/model.safetensors", "sub/weights"]:
        write_model(hub.folder / "v1.5" / name, SHARDS[0])
    assert run(CLI, "cat", address.format(url=hub.url), "a", text=False).stdout == A
    assert [r.path.partition(COMMIT)[2] for r in hub.requests if "/tree/" in r.path] == listed


def test_a_misspelt_folder_gets_a_suggestion(hub):
    write_model(hub.folder / "encoder/model.safetensors", SHARDS[0])
    assert "did you mean 'encoder'?" in run(CLI, "ls", f"{MODEL}/encodr/", status=2).stderr
