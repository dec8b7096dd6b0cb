"""What it costs that `export` flushes, and that `check` verifies the Hub's hashes."""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

from benchmarks import inputs
from benchmarks.harness import GIB, Bench, Contestant, report, seconds_of
from benchmarks.harness import run as run_program


def downloaded_model(bench: Bench, shards: int) -> Path:
    """1 GiB, as it lies in huggingface_hub's cache."""
    repository = bench.folder / f"models--bench--{shards}"
    snapshot = repository / "snapshots" / "0"
    snapshot.mkdir(parents=True)
    (repository / "blobs").mkdir()
    (snapshot / "config.json").write_text("{}")
    for shard in range(shards):
        path = snapshot / f"model-{shard + 1:05}-of-{shards:05}.safetensors"
        numbers = range(shard, 128, shards)
        inputs.save({inputs.expert_name(n): inputs.weights(1024, 4096) for n in numbers}, path)
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        path.symlink_to(path.rename(repository / "blobs" / digest))
    return snapshot


def measure_export(bench: Bench, model: Path, work: str) -> None:
    out = bench.folder / "out"

    def turn(command: str) -> Contestant:
        def seconds() -> float:
            shutil.rmtree(out, ignore_errors=True)
            os.sync()
            program = bench.build / "safetensors-fs"
            return seconds_of(lambda: run_program("sh", "-c", command, program, model, out))

        return seconds

    times = bench.race(
        {"ours": turn('"$0" export "$1" "$2"')},
        {"cp": turn('cp -rL --reflink=never "$1" "$2" && sync')},
    )
    report(work, times["ours"], "`cp -r` and `sync`", times["cp"], 1.0, GIB)
    shutil.rmtree(out)


def measure_check(bench: Bench, model: Path) -> None:
    files = sorted(model.glob("*.safetensors"))

    def openssl() -> None:
        """One process for each file, so that it may use the same cores."""
        hashers = [
            subprocess.Popen(["openssl", "sha256", f], stdout=subprocess.DEVNULL) for f in files
        ]
        if any(hasher.wait() for hasher in hashers):
            raise RuntimeError("openssl failed")

    times = bench.race(
        {
            "ours": lambda: seconds_of(
                lambda: run_program(bench.build / "safetensors-fs", "check", model)
            )
        },
        {"openssl": lambda: seconds_of(openssl)},
    )
    work = f"`check` with the hashes of 1 GiB in {len(files)} files"
    report(work, times["ours"], "`openssl sha256`", times["openssl"], 1 / 1.3, GIB)


def run(bench: Bench) -> None:
    for shards in (1, 4):
        model = downloaded_model(bench, shards)
        measure_check(bench, model)
        measure_export(bench, model, "`export` of the same, which verifies and flushes")
        plain = shutil.copytree(model, bench.folder / "plain")
        shutil.rmtree(model.parents[1])
        measure_export(bench, plain, "`export` of the same with no known hash, which flushes")
        shutil.rmtree(plain)
