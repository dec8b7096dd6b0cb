"""A model in an S3 bucket: SeaweedFS on loopback, mounted by rclone. scripts/endurance runs it."""

import contextlib
import http.client
import http.server
import json
import os
import shutil
import socket
import subprocess
import threading
import time

import pytest

from support.models import random_tensor, write_shards
from support.mounts import errno_of, mount_entry, read_direct, unmount, wait_until
from support.programs import run

KIB, MIB = 1 << 10, 1 << 20
SHARDS, ROW = 8, 8 * KIB
TENSORS = {f"w{i}": random_tensor("BF16", [4096, 4096], i) for i in range(SHARDS)}
KEY, SECRET = "test", "test-secret"

pytestmark = [
    pytest.mark.timeout(600),
    pytest.mark.skipif(
        not (shutil.which("weed") and shutil.which("rclone")), reason="it needs weed and rclone"
    ),
]


def free_ports(count):
    with contextlib.ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


class Seaweed:
    def __init__(self, folder):
        folder.mkdir()
        credentials = [{"accessKey": KEY, "secretKey": SECRET}]
        identity = {"name": KEY, "credentials": credentials, "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        parts = ["s3", "master", "volume", "filer"]
        flags = [f"-{part}.port{suffix}" for part in parts for suffix in ("", ".grpc")]
        ports = free_ports(len(flags))
        self.folder, self.port = folder, ports[0]
        self.command = [
            *("weed", "server", "-s3", "-dir=.", "-s3.config=s3.json", "-master.telemetry=false"),
            *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.port.iceberg=0"),
            *("-volume.preStopSeconds=0", "-master.volumeSizeLimitMB=512"),
            *(f"{flag}={port}" for flag, port in zip(flags, ports)),
        ]

    def is_up(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def start(self):
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(self.command, cwd=self.folder, stdout=log, stderr=log)
        wait_until(self.is_up, "SeaweedFS to start", 120)

    def stop(self):
        self.process.terminate()
        self.process.wait()


class Relay(http.server.BaseHTTPRequestHandler):
    """Passes reads on, after a delay like a real bucket's."""

    def do_GET(self):
        meter = self.server
        with meter.lock:
            meter.open_requests += 1
            meter.most_at_once = max(meter.most_at_once, meter.open_requests)
        time.sleep(0.05)
        with meter.lock:
            meter.open_requests -= 1
        bucket = http.client.HTTPConnection("127.0.0.1", meter.bucket_port)
        with contextlib.closing(bucket), contextlib.suppress(OSError):
            bucket.request(self.command, self.path, headers=dict(self.headers))
            response = bucket.getresponse()
            body = response.read()
            with meter.lock:
                meter.fetched += len(body)
            self.send_response_only(response.status)
            for header in response.getheaders():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

    def do_HEAD(self):
        self.do_GET()


class Meter(http.server.ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, bucket_port):
        super().__init__(("127.0.0.1", 0), Relay)
        self.bucket_port, self.lock = bucket_port, threading.Lock()
        self.fetched = self.open_requests = self.most_at_once = 0
        threading.Thread(target=self.serve_forever, daemon=True).start()


def remote(port):
    settings = f"provider=SeaweedFS,access_key_id={KEY},secret_access_key={SECRET}"
    return f":s3,{settings},endpoint='http://127.0.0.1:{port}':models"


@pytest.fixture
def server(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.lower().startswith(("aws_", "rclone_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("RCLONE_CONFIG", "/dev/null")
    server = Seaweed(tmp_path / "seaweed")
    try:
        server.start()
        model = write_shards(tmp_path / "model", [{name: t} for name, t in TENSORS.items()])
        run("rclone", "copy", model, remote(server.port))
        yield server
    finally:
        server.stop()


@pytest.fixture
def meter(server):
    with Meter(server.port) as meter:
        yield meter
        meter.shutdown()


@pytest.fixture
def bucket(fuse, meter, tmp_path):
    path = tmp_path / "bucket"
    path.mkdir()
    # By default rclone asks for 128 MiB at a time, whatever it is asked for itself.
    flags = ["--vfs-read-chunk-size=256K", "--buffer-size=0", "--low-level-retries=1"]
    with subprocess.Popen(["rclone", "mount", remote(meter.server_port), path, *flags]) as rclone:
        try:
            wait_until(lambda: mount_entry(path), "rclone to mount")
            yield path
        finally:
            unmount(path)
            rclone.terminate()


def test_a_model_in_a_bucket(server, meter, bucket, mount, tally):
    m = mount(bucket)
    assert m.names() == list(TENSORS)
    assert meter.fetched < SHARDS * 512 * KIB and meter.most_at_once >= SHARDS // 2
    tally["bytes fetched from S3 to mount 256 MiB"] = before = meter.fetched

    assert m.read("w3[2000]") == TENSORS["w3"].data[2000 * ROW :][:ROW]
    assert meter.fetched - before < MIB
    tally["bytes fetched from S3 for a row of 8 KiB"] = meter.fetched - before
    assert m.read("w4") == TENSORS["w4"].data

    server.stop()
    assert errno_of(read_direct, m / "w5", 20 * MIB, ROW) == "EIO"
    assert m.attribute("w5", "shape") == "[4096,4096]" and "model-00006" in m.log

    server.start()
    wait_until(lambda: not errno_of(read_direct, m / "w5", 20 * MIB, ROW), "reads to work", 120)
    assert m.read("w5") == TENSORS["w5"].data
