"""How long a file that is over a limit takes to be refused, within 1 GiB of memory."""

import json
import random
import subprocess
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch

from benchmarks.harness import GIB, MIB, Bench, report_limit, seconds_of


def write_header(path: Path, header: bytes) -> Path:
    path.write_bytes(len(header).to_bytes(8, "little") + header)
    return path


def entry_with(shape: object) -> bytes:
    return json.dumps({"w": {"dtype": "U8", "shape": shape, "data_offsets": [0, 0]}}).encode()


def write_bomb(path: Path, instructions: bytes) -> Path:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("archive/data.pkl", b"\x80\x02" + instructions + b".")
    return path


def offenders(folder: Path) -> Iterator[Path]:
    yield write_header(folder / "header", b"{}".ljust(256 * MIB + 1))
    yield write_header(folder / "rank", entry_with([0] * 65))
    yield write_header(folder / "overflow", entry_with([2**40] * 2))
    yield write_header(folder / "nesting", b'{"w":' + b"[" * 300 + b"]" * 300 + b"}")
    yield write_bomb(folder / "pickle", b"N" * (257 * MIB))
    yield write_bomb(folder / "lists", b"]" * (255 * MIB))
    index = folder / "shards"
    index.write_text(json.dumps({"weight_map": {f"t{n}": f"f{n}" for n in range(10_001)}}))
    yield index


def seconds_to_refuse(bench: Bench, source: Path) -> float:
    program = bench.build / "mount.safetensors"
    command = ["prlimit", f"--data={GIB}", str(program), "-f", str(source), str(bench.folder / "m")]

    def refuse() -> None:
        result = subprocess.run(command, capture_output=True, check=False)
        if result.returncode != 32 or b"out of memory" in result.stderr:
            raise RuntimeError(f"{source} was not refused for its cause: {result.stderr!r}")

    return seconds_of(refuse)


def costly_files(folder: Path) -> Iterator[tuple[str, Path]]:
    """Small files that ask for much, without passing a limit of size."""
    noise, lists = random.Random(1).randbytes(25 * MIB), b"]" * (225 * MIB)
    padded = write_bomb(folder / "padded", lists)
    with zipfile.ZipFile(padded, "a") as archive:
        archive.writestr("archive/padding", noise)
    yield "a bomb in a zip padded to 25 MiB", padded
    yield "the same with a padded pickle", write_bomb(folder / "inside", as_string(noise) + lists)
    shard = write_bomb(folder / "strings", as_string(bytes(150 * MIB))).read_bytes()
    (folder / "many").mkdir()
    for number in range(64):
        (folder / f"many/m-{number}-of-64.bin").write_bytes(shard)
    yield "64 shards of strings", folder / "many"
    metadata = b",".join([b'"":1'] * 400_000)
    yield "2 MB of bad metadata", write_header(folder / "bad", b'{"__metadata__":{%s}}' % metadata)
    torch.save(torch.ones(1).expand(2**38), folder / "expanded")
    yield "1 TiB with zero strides", folder / "expanded"


def as_string(data: bytes) -> bytes:
    return b"B" + len(data).to_bytes(4, "little") + data


def seconds_to_check(bench: Bench, source: Path) -> float:
    command = [
        "prlimit",
        f"--data={GIB}",
        str(bench.build / "safetensors-fs"),
        "check",
        str(source),
    ]

    def check() -> None:
        result = subprocess.run(command, capture_output=True, check=False)
        if result.returncode < 0 or b"out of memory" in result.stderr:
            raise RuntimeError(f"{source} needs more than 1 GiB: {result.stderr!r}")

    return seconds_of(check)


def run(bench: Bench) -> None:
    sources = offenders(bench.folder)
    times = bench.race({path.name: partial(seconds_to_refuse, bench, path) for path in sources})
    slowest = max(times.values())
    report_limit(f"The slowest of {len(times)} refusals", slowest.scaled(1e3), 2000, "ms")

    # Not for the baseline, which may take minutes over these.
    costly = {
        name: partial(seconds_to_check, bench, path) for name, path in costly_files(bench.folder)
    }
    for name, seconds in bench.race({}, costly).items():
        report_limit(f"`check` of {name}", seconds * 1e3, 2000, "ms")
