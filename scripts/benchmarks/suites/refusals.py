"""How long a file that is over a limit takes to be refused, within 1 GiB of memory."""

import json
import subprocess
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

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


def run(bench: Bench) -> None:
    sources = offenders(bench.folder)
    times = bench.race({path.name: partial(seconds_to_refuse, bench, path) for path in sources})
    slowest = max(times.values())
    report_limit(f"The slowest of {len(times)} refusals", slowest.scaled(1e3), 2000, "ms")
