"""A stand-in for the Hugging Face Hub on loopback, as strict as the real one is said to be.

It serves one folder as the repository `org/name`, and as plain files under /plain/. Large files
are redirected to a second port, with signed addresses. Run as a program, it serves the benchmarks:
`hub.py FOLDER SECONDS_FOR_EACH_REQUEST BYTES_A_SECOND` prints its address, and then for each line
of input the bytes that it has sent.
"""

import contextlib
import hashlib
import io
import itertools
import json
import re
import socket
import struct
import sys
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote, urlsplit

COMMIT = "c0ffee" + "0" * 34
SIGNATURE = "s3cretsignature"


@dataclass
class Request:
    method: str
    path: str
    headers: object
    port: int  # The client's, which tells its connections apart.
    is_cdn: bool
    target: str  # The path and the query, as they were sent.
    sent: int = 0


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        hub, url = self.server.hub, urlsplit(self.path)
        self.hub, self.query = hub, dict(parse_qsl(url.query))
        is_cdn = self.server is hub.cdn
        self.seen = Request(
            self.command, unquote(url.path), self.headers, self.client_address[1], is_cdn, self.path
        )
        with hub.lock:
            hub.requests.append(self.seen)
            self.fault = hub.fault(len(hub.requests) - 1, self.seen)
        time.sleep(hub.delay)
        if isinstance(self.fault, tuple):
            self.reply(*self.fault)
        elif self.fault == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
            self.close_connection = True
        elif self.fault == "stall":
            hub.closing.wait()
            self.close_connection = True
        elif self.fault == "drip headers":
            self.wfile.write(b"HTTP/1.1 200 OK\r\n")
            self.drip(b"A: b\r\n")
        elif is_cdn:
            self.serve_signed(self.seen.path[1:])
        elif self.seen.path.startswith("/plain/"):
            self.serve_file(self.seen.path.removeprefix("/plain/"))
        else:
            self.serve_hub(self.seen.path)

    do_HEAD = do_GET

    def start(self, status, headers, length):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": length}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.fault == "short body" and self.command == "GET":
            self.close_connection = True
            return length // 2
        return length if self.command == "GET" else 0

    def reply(self, status, headers=None, body=b""):
        self.seen.sent = self.start(status, headers or {}, len(body))
        self.wfile.write(body[: self.seen.sent])

    def drip(self, piece):
        while not self.hub.closing.wait(0.02):
            self.wfile.write(piece)

    def refuse(self, status, code, message):
        self.reply(status, {"X-Error-Code": code, "X-Error-Message": message})

    def serve_hub(self, path):
        hub = self.hub
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        route = re.fullmatch(r"(?:/api/models)?/(\w+/\w+)/(revision|tree|resolve)/(.+)", path)
        if token and token != hub.token:
            return self.refuse(401, "", "Invalid credentials in Authorization header")
        if small := re.fullmatch(r"/api/resolve-cache/(.+)", path):
            return self.serve_file(small[1])
        if route and route[1] == "old/name":
            return self.reply(307, {"Location": self.path.replace("old/name", "org/name")})
        if not route or route[1] != "org/name" or (hub.is_private and not token):
            return self.refuse(401, "RepoNotFound", "Repository not found")
        if route[2] == "revision":
            if route[3] not in ["main", "refs/pr/1", COMMIT]:
                return self.refuse(404, "RevisionNotFound", "Invalid rev id")
            facts = {"id": "org/name", "sha": COMMIT, "private": hub.is_private, "gated": hub.gated}
            return self.reply(200, body=json.dumps(facts).encode())
        commit, _, name = route[3].partition("/")
        if commit != COMMIT:
            return self.refuse(400, "NotPinned", "Only the commit is served")
        if route[2] == "tree":
            return self.serve_listing(name)
        if hub.gated and not token:
            return self.refuse(401, "GatedRepo", "Access is restricted")
        return self.resolve(name)

    def serve_listing(self, folder):
        hub = self.hub
        if not (hub.folder / folder).is_dir():
            return self.refuse(404, "EntryNotFound", "Entry not found")
        paths = sorted((hub.folder / folder).rglob("*"))
        items = [hub.describe(path) for path in paths] + hub.more_items
        first = int(self.query.get("cursor", 0))
        end = first + hub.page_size
        link = f'<https://huggingface.invalid/api?recursive=true&cursor={end}>; rel="next"'
        return self.reply(
            200, {"Link": link} if end < len(items) else {}, json.dumps(items[first:end]).encode()
        )

    def resolve(self, name):
        hub = self.hub
        if not (hub.folder / name).is_file():
            return self.refuse(404, "EntryNotFound", "Entry not found")
        facts = hub.describe(hub.folder / name)
        headers = {"X-Repo-Commit": COMMIT}
        if "lfs" not in facts:
            return self.reply(307, headers | {"Location": f"/api/resolve-cache/{quote(name)}"})
        bound = quote(self.headers.get("Range", "any"))
        location = (
            f"{hub.cdn_url}/{quote(name)}?epoch={hub.epoch}&range={bound}&Signature={SIGNATURE}"
        )
        headers |= {"X-Linked-Etag": f'"{facts["lfs"]["oid"]}"', "X-Linked-Size": facts["size"]}
        return self.reply(302, headers | {"Location": location})

    def serve_signed(self, name):
        if self.query.get("epoch") != str(self.hub.epoch):
            return self.reply(403, body=f"Auth failed: expired {SIGNATURE}".encode())
        if self.query["range"] not in ["any", self.headers.get("Range")] or self.command != "GET":
            return self.reply(403, body=b"Auth failed: invalid range")
        return self.serve_file(name)

    def serve_file(self, name):
        path = self.hub.folder / name
        if not path.is_file():
            return self.reply(404)
        if self.fault == "changed file":
            path.write_bytes(self.hub.change(path.read_bytes()))
        size = path.stat().st_size
        headers = {"ETag": f'"{self.hub.hash_of(path)[::-1]}"'} | self.hub.file_headers
        if self.path.startswith("/api/resolve-cache/"):
            headers["X-Repo-Commit"] = COMMIT
        wanted = self.headers.get("Range", "").replace("=-1", f"={size - 1}-{size - 1}")
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", wanted)
        status, first, last = 200, 0, size - 1
        if asked and self.fault != "whole file":
            status, first, last = 206, int(asked[1]), min(int(asked[2]), last)
            if first >= size or (self.fault == "strict" and int(asked[2]) >= size):
                return self.reply(416, {"Content-Range": f"bytes */{size}"})
            first += self.fault == "wrong range"
            if self.fault == "tiny range":
                last = first
                time.sleep(0.02)
            total = "*" if self.fault == "no total" else size
            headers["Content-Range"] = f"bytes {first}-{last}/{total}"
        length = self.start(status, headers, last + 1 - first)
        if self.fault == "drip":
            return self.drip(b"\0")
        began = time.monotonic()
        wrong = self.hub.wrong_bytes.get(name)
        with path.open("rb") if wrong is None else io.BytesIO(wrong) as file:
            while self.seen.sent < length:
                offset, piece = first + self.seen.sent, min(length - self.seen.sent, 256 << 10)
                self.seen.sent += piece
                time.sleep(max(began + self.seen.sent / self.hub.rate - time.monotonic(), 0))
                file.seek(offset)
                self.connection.sendfile(file, offset, piece)
        return None


class Server(ThreadingHTTPServer):
    request_queue_size = 512


class Hub:
    """`fault(number, request)` may give the name of a fault, or the arguments of a reply.

    `wrong_bytes[name]` is served in place of that file, whose size it must have. The listing and
    the headers still describe the right bytes. Deleting the entry mends the file.
    """

    def __init__(self, folder):
        self.folder, self.requests, self.more_items = Path(folder), [], []
        self.token, self.is_private, self.gated = "hf_t0kent0ken", False, False
        self.page_size, self.epoch, self.delay, self.rate = 1000, 0, 0, float("inf")
        self.fault, self.wrong_bytes = lambda number, request: None, {}
        self.file_headers = {}  # Sent with every file, and in place of its own ETag.
        self.change = lambda data: data[:-8] + bytes(8)
        self.lock, self.closing = threading.Lock(), threading.Event()
        self.main, self.cdn = (Server(("127.0.0.1", 0), Handler) for _ in range(2))
        self.url, self.cdn_url = (
            f"http://127.0.0.1:{s.server_port}" for s in (self.main, self.cdn)
        )
        for server in self.main, self.cdn:
            server.hub = self
            threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.closing.set()
        for server in self.main, self.cdn:
            server.shutdown()
            server.server_close()

    def hash_of(self, path):
        """A vast file is sparse and never changes, so its name will do."""
        is_vast = path.stat().st_size > 1 << 24
        return hashlib.sha256(bytes(path) if is_vast else path.read_bytes()).hexdigest()

    def describe(self, path):
        name = str(path.relative_to(self.folder))
        if path.is_dir():
            return {"type": "directory", "path": name, "size": 0, "oid": "0" * 40}
        digest = self.hash_of(path)
        facts = {"type": "file", "path": name, "size": path.stat().st_size, "oid": digest[:40]}
        return facts if path.suffix == ".json" else facts | {"lfs": {"oid": digest}}

    def sent(self):
        return sum(request.sent for request in self.requests)

    def count(self, part):
        return sum(part in request.path for request in self.requests)

    def fail_once(self, fault, when=lambda request: True):
        counter = itertools.count()
        self.fault = lambda _, request: fault if when(request) and next(counter) == 0 else None


if __name__ == "__main__":
    served = Hub(sys.argv[1])
    served.delay, served.rate = float(sys.argv[2]), float(sys.argv[3])
    print(served.url, flush=True)
    for _ in sys.stdin:
        print(served.sent(), flush=True)
