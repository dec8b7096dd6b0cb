"""Ranges and TLS from a real server."""

import contextlib
import os
import shutil
import socket
import subprocess

import pytest

from support.models import random_tensor, write_model
from support.mounts import errno_of, wait_until
from support.programs import CLI, run
from support.remote_fixtures import A

CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{
  access_log off; root served;
  client_body_temp_path t; proxy_temp_path t;
  fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
  ssl_certificate cert.pem; ssl_certificate_key key.pem;
  server {{
    listen 127.0.0.1:{secure} ssl; listen 127.0.0.1:{plain};
    location /down/ {{ return 302 http://127.0.0.1:{plain}/model.safetensors.index.json; }}
    location ~ ^/up/(.*) {{ return 302 https://127.0.0.1:{secure}/$1; }}
    location /no-ranges/ {{ alias served/; max_ranges 0; }}
  }}
}}
"""
INDEX = "model.safetensors.index.json"


@pytest.fixture
def ports():
    """Two ports that nginx can listen on. They stay bound, so that no other test is given them."""
    with socket.socket() as first, socket.socket() as second:
        for holder in (first, second):
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind(("127.0.0.1", 0))
        yield first.getsockname()[1], second.getsockname()[1]


def is_listening(port):
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


@pytest.fixture
def nginx(hub, impatient, ports, tmp_path, monkeypatch):
    """The HTTPS and the HTTP address of the stand-in Hub's folder."""
    program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        pytest.skip("nginx is not installed")
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem"
    certificate = "-x509 -out cert.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    run("openssl", "req", *key.split(), *certificate.split(), cwd=tmp_path)
    monkeypatch.delenv("CURL_CA_BUNDLE", raising=False)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
    secure, plain = ports
    (tmp_path / "nginx.conf").write_text(CONFIG.format(secure=secure, plain=plain))
    with subprocess.Popen([program, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as server:
        try:
            wait_until(lambda: is_listening(secure), "nginx to start")
            yield f"https://127.0.0.1:{secure}", f"http://127.0.0.1:{plain}"
        finally:
            server.kill()


def test_ranges_and_redirects(nginx):
    secure, plain = nginx
    for folder in [secure, plain, f"{plain}/up"]:
        assert run(CLI, "cat", f"{folder}/{INDEX}", "a", text=False).stdout == A


def test_refusals(refusal, hub, nginx, monkeypatch):
    secure, _ = nginx
    (hub.folder / "empty.safetensors").touch()
    assert "is empty" in refusal(f"{secure}/empty.safetensors")
    assert "from HTTPS to plain HTTP" in refusal(f"{secure}/down/{INDEX}")
    assert "does not serve ranges" in refusal(f"{secure}/no-ranges/{INDEX}")
    assert "certificate" in refusal(f"{secure.replace('127.0.0.1', 'localhost')}/{INDEX}")
    monkeypatch.delenv("SSL_CERT_FILE")
    assert "name their certificate in SSL_CERT_FILE" in refusal(f"{secure}/{INDEX}")


def test_a_file_that_is_replaced_gives_eio(mount, hub, nginx):
    name = "model-00001-of-00002.safetensors"
    m = mount(f"{nginx[0]}/{name}")
    os.utime(write_model(hub.folder / name, {"a": random_tensor("F32", [300, 256], 1)}), (1, 1))
    assert errno_of(m.read, "a") == "EIO"
    assert "changed on the server" in m.log
