"""Reading tensors as they are stored."""

import os
import subprocess
from pathlib import Path

from benchmarks import harness, inputs, peers
from benchmarks.harness import GIB, KIB, MIB, Bench, report, seconds_of
from benchmarks.reading import on_fresh_mount, read_direct, read_through


def first_reads(bench: Bench, source: Path) -> None:
    def first_read(folder: Path) -> None:
        read_through(folder / "w", 128 * KIB)

    others = peers.contestants(bench, source, first_read)
    ours = {
        "default": on_fresh_mount(bench, source, first_read),
        "cat": on_fresh_mount(bench, source, lambda m: harness.run("cat", m / "w"), "direct_io"),
        "direct": on_fresh_mount(bench, source, lambda m: read_through(m / "w", MIB), "direct_io"),
    }
    times = bench.race(ours, others)
    best = peers.best(times, others)
    report("First read of 1 GiB, 128 KiB at a time", times["default"], *best, 1.5, GIB)
    report("`cat` with `direct_io`", times["cat"], *best, 3, GIB)
    report("`direct_io`, 1 MiB at a time", times["direct"], *best, 2, GIB)


def through_a_pipe(bench: Bench, source: Path) -> None:
    def count(path: Path) -> None:
        harness.run("sh", "-c", 'cat "$0" | wc -c', path)

    times = bench.race(
        {
            "default": on_fresh_mount(bench, source, lambda m: count(m / "w")),
            "direct": on_fresh_mount(bench, source, lambda m: count(m / "w"), "direct_io"),
        },
        {
            "source": lambda: seconds_of(lambda: count(source)),
        },
    )
    report("`cat` into `wc -c`", times["default"], "source", times["source"], 0.9, GIB)
    report("The same with `direct_io`", times["direct"], "source", times["source"], 0.9, GIB)


def large_reads(bench: Bench, source: Path) -> None:
    # The source is read from the page cache: O_DIRECT would send it to the disk.
    times = bench.race(
        {"ours": on_fresh_mount(bench, source, lambda m: read_direct(m / "w"))},
        {
            "source": lambda: seconds_of(lambda: read_through(source)),
        },
    )
    report("`O_DIRECT`, 64 MiB at a time", times["ours"], "source", times["source"], 0.5, GIB)


def make_cold(source: Path) -> None:
    with source.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    cached = int(subprocess.check_output(["fincore", "-nbo", "RES", source]))
    if cached > 0:
        raise RuntimeError(f"{cached} bytes of {source} stay cached; use --folder on a disk")


def cold_reads(bench: Bench, source: Path) -> None:
    def ours() -> float:
        make_cold(source)
        return on_fresh_mount(bench, source, lambda m: read_through(m / "w", 128 * KIB))()

    def itself() -> float:
        make_cold(source)
        return seconds_of(lambda: read_through(source, 128 * KIB))

    times = bench.race({"ours": ours}, {"source": itself})
    report("First read of a cold source", times["ours"], "source", times["source"], 0.8, GIB)


def small_files(bench: Bench) -> None:
    source = inputs.experts(bench, 10_000, 4 * KIB)
    names = [inputs.expert_name(number) for number in range(10_000)]

    def read_each(folder: Path) -> None:
        for name in names:
            descriptor = os.open(f"{folder}/{name}", os.O_RDONLY)
            while os.read(descriptor, 64 * KIB):
                pass
            os.close(descriptor)

    others = peers.contestants(bench, source, read_each)
    times = bench.race({"ours": on_fresh_mount(bench, source, read_each)}, others)
    report("Opening and reading 10,000 of 4 KiB", times["ours"], *peers.best(times, others), 1.5)


def run(bench: Bench) -> None:
    source = inputs.one_matrix(bench)
    first_reads(bench, source)
    through_a_pipe(bench, source)
    large_reads(bench, source)
    cold_reads(bench, source)
    small_files(bench)
