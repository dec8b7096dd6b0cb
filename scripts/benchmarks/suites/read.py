"""Reading tensors as they are stored."""

import mmap
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks import harness, inputs, peers
from benchmarks.harness import GIB, KIB, MIB, Bench, report, report_limit, seconds_of
from benchmarks.reading import on_fresh_mount, read_direct, read_through


def cat(path: Path) -> None:
    harness.run("cat", path)


def cached_bytes(path: Path) -> int:
    return int(subprocess.check_output(["fincore", "-nbo", "RES", path]))


def cat_to_nothing(bench: Bench, source: Path) -> None:
    def work(folder: Path) -> None:
        cat(folder / "w")

    cached = peers.contestants(bench, source, work)
    direct = peers.contestants(bench, source, work, is_direct=True)
    times = bench.race({"ours": on_fresh_mount(bench, source, work)}, cached | direct)
    report("`cat` of 1 GiB", times["ours"], *peers.best(times, cached), 2, GIB)
    report("The same", times["ours"], *peers.best(times, direct), 1.2, GIB)
    with bench.mount(source) as mounted:
        work(mounted.path)
        report_limit(
            "The mount's page cache then", cached_bytes(mounted.path / "w") / MIB, 16, "MiB"
        )


def touch_every_page(path: Path) -> None:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapping:
        mapping[:: mmap.PAGESIZE]


def through_the_page_cache(bench: Bench, source: Path) -> None:
    works: dict[str, Callable[[Path], None]] = {
        "First read, 4 KiB at a time": lambda m: read_through(m / "w", 4 * KIB),
        "A pass over a mapping": lambda m: touch_every_page(m / "w"),
    }
    for name, work in works.items():
        others = peers.contestants(bench, source, work)
        times = bench.race({"ours": on_fresh_mount(bench, source, work)}, others)
        report(name, times["ours"], *peers.best(times, others), 1, GIB)


def beside_the_source(bench: Bench, source: Path, work: str, script: str) -> None:
    """`script` reads "$0", and may write to "$1", which is in memory."""

    def timed(path: Path) -> float:
        with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
            return seconds_of(lambda: harness.run("sh", "-c", script, path, f"{folder}/copy"))

    def ours() -> float:
        with bench.mount(source) as mounted:
            return timed(mounted.path / "w")

    times = bench.race({"ours": ours}, {"source": lambda: timed(source)})
    report(work, times["ours"], "source", times["source"], 0.7, GIB)


def paced_reads(bench: Bench, source: Path) -> None:
    def share_of_a_core() -> float:
        with (
            bench.mount(source, "direct_io") as mounted,
            (mounted.path / "w").open("rb", 0) as file,
        ):
            before, start = mounted.processor_seconds(), time.perf_counter()
            for number in range(10_000):
                while time.perf_counter() < start + number / 5000:
                    pass
                file.read(4 * KIB)
            return 100 * (mounted.processor_seconds() - before) / (time.perf_counter() - start)

    share = bench.race({"ours": share_of_a_core})["ours"]
    report_limit("5,000 direct reads of 4 KiB a second", share, 25, "% of a core")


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
    if cached := cached_bytes(source):
        raise RuntimeError(f"{cached} bytes of {source} stay cached; use --folder on a disk")


def cold_reads(bench: Bench, source: Path) -> None:
    def ours() -> float:
        make_cold(source)
        return on_fresh_mount(bench, source, lambda m: cat(m / "w"))()

    def itself() -> float:
        make_cold(source)
        return seconds_of(lambda: cat(source))

    times = bench.race({"ours": ours}, {"source": itself})
    report("`cat` of a cold source", times["ours"], "source", times["source"], 0.7, GIB)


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
    cat_to_nothing(bench, source)
    beside_the_source(bench, source, "`cat` into `wc -c`", 'cat "$0" | wc -c')
    beside_the_source(bench, source, "`cp` to memory", 'cp "$0" "$1"')
    through_the_page_cache(bench, source)
    paced_reads(bench, source)
    large_reads(bench, source)
    cold_reads(bench, source)
    small_files(bench)
