"""Loading a model onto a real GPU, from the page cache: whole, as one rank's share, and cast."""

import importlib
import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from benchmarks.gpu_model import DEVICE, RANKS, TENSORS, Job, Tensors, share_path, write_model
from benchmarks.gpu_peers import PEERS, reference_of
from benchmarks.harness import GIB, Bench, Contestant, report, seconds_of

JOBS: dict[Job, str] = {
    "whole": "A whole model",
    "share": f"One rank's share of {RANKS}",
    "cast": "A whole model, BF16 to F16",
}
SECONDS_FOR_A_JOB = 60
PINNED = "a plain pinned copy"


def timed(work: Callable[[], object]) -> float:
    """Everyone starts with nothing cached by torch's allocator, and ends when the GPU has."""
    torch.cuda.empty_cache()
    torch.cuda.synchronize()
    return seconds_of(lambda: (work(), torch.cuda.synchronize()))


def pinned_copy(size: int) -> Contestant:
    host = torch.empty(min(size, GIB), dtype=torch.uint8).pin_memory()

    def copy() -> Any:
        device = torch.empty(size, dtype=torch.uint8, device=DEVICE)
        for part in device.split(len(host)):
            part.copy_(host[: len(part)], non_blocking=True)
        return device

    return lambda: timed(copy)


def working_peers(source: Path) -> list[str]:
    """One that crashes or hangs must not take the others' figures with it."""
    command = [sys.executable, "-B", "-m", "benchmarks.gpu_peers", str(source)]
    working = []
    for name in PEERS:
        try:
            subprocess.run([*command, name], capture_output=True, text=True, check=True, timeout=25)
            working.append(name)
        except subprocess.CalledProcessError as error:
            print(f"Skipped {name}: {error.stderr.strip().splitlines()[-1:]}", file=sys.stderr)
        except subprocess.TimeoutExpired:
            print(f"Skipped {name}: it took over 25 s", file=sys.stderr)
    return working


class Race:
    """Whoever fails, or gives other bits than torch's own loading does, is named and left out."""

    def __init__(self, reference: Tensors) -> None:
        self.reference = reference
        self.contestants: dict[str, Contestant] = {}
        self.seconds_for_a_round = 0.0

    def admits(
        self, name: str, load: Callable[[], Tensors], turn: Contestant | None = None
    ) -> bool:
        try:
            loaded = load()
            if not all(torch.equal(loaded[key], tensor) for key, tensor in self.reference.items()):
                raise RuntimeError("its tensors are wrong")
            del loaded
            self.contestants[name] = turn or partial(timed, load)
            self.seconds_for_a_round += seconds_of(self.contestants[name])
            return True
        except Exception as error:
            self.contestants.pop(name, None)
            print(f"Left out {name}: {error!r}", file=sys.stderr)
            return False


def measure(bench: Bench, client: Any, source: Path, job: Job, peers: list[str]) -> bool:
    paths = {share_path(name) if job == "share" else name: name for name in TENSORS}
    options = "dtype=f16" if job == "cast" else "ro"
    reports = {}

    def ours(way: str, where: Path, options: str = "") -> Tensors:
        loaded = client.load(
            where, DEVICE, paths=paths if job == "share" else None, options=options
        )
        reports[way] = loaded.report
        return {paths[path]: tensor for path, tensor in loaded.items()}

    def from_a_mount(way: str) -> Tensors:
        with bench.mount(source, options) as mounted:
            return ours(way, mounted.path)

    def turn_on_a_mount(way: str, is_warm: bool) -> float:
        with bench.mount(source, options) as fresh:
            if is_warm and reports[way].route != "local":
                client.worker(fresh.path, action="start")
            return timed(lambda: ours(way, fresh.path))

    race = Race(reference_of(source, job))
    size = sum(tensor.nbytes for tensor in race.reference.values())
    results = [race.admits("no mount", partial(ours, "no mount", source, options))]
    if bench.can_mount(source):
        for way, is_warm in [("a mount", True), ("a mount, starting its worker", False)]:
            turn = partial(turn_on_a_mount, way, is_warm)
            results.append(race.admits(way, partial(from_a_mount, way), turn))
    ways = list(race.contestants)
    admitted = [name for name in peers if race.admits(name, partial(PEERS[name], source, job))]
    race.reference = {}

    rounds = int(SECONDS_FOR_A_JOB / max(race.seconds_for_a_round, 1e-3)) - 3
    bench = replace(bench, rounds=max(1, min(bench.rounds, rounds)))
    times = bench.race({}, race.contestants | {PINNED: pinned_copy(size)})
    for way in ways:
        how = f"{way} ({reports[way].route}, {bench.rounds} rounds)"
        work = f"{JOBS[job]}, {size / GIB:.1f} GiB, {how}"
        report(work, times[way], PINNED, times[PINNED], 0.8, size)
        for name in admitted:
            report("The same", times[way], name, times[name], 1.0, size)
        if way != "no mount" and reports[way].reason:
            print(f"The local route was taken: {reports[way].reason}", file=sys.stderr)
    return all(results)


def run(bench: Bench) -> None:
    if not torch.cuda.is_available() or not (bench.build / "python").exists():
        print("Skipped gpu_load: it needs a GPU, and a build with CUDA.", file=sys.stderr)
        return
    sys.path.insert(0, str(bench.build / "python"))
    client = importlib.import_module("safetensors_fs")
    print(f"| On {torch.cuda.get_device_name(DEVICE)}, with torch {torch.__version__} | | | | | |")
    source = bench.folder / "decoder.safetensors"
    write_model(source)
    peers = working_peers(source)
    results = [measure(bench, client, source, job, peers) for job in JOBS]
    source.unlink()
    if not all(results):
        sys.exit("One of our ways failed, or gave wrong tensors.")
