"""The part of a GPU copy that needs no GPU. It runs through a mount, the client library and the
worker, with the tests' stand-in driver set to drop the bytes that it is given."""

import ctypes
import importlib
import itertools
import mmap
import os
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from benchmarks.harness import GIB, KIB, MIB, Bench, report, report_limit, seconds_of

SLOT_SIZE = 4 * MIB
THREADS = min(len(os.sched_getaffinity(0)), 8)
SMALL_COUNT, SMALL_SIZE = 20_000, 4 * KIB


def allocate(size: int) -> int:
    driver, context, address = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_uint64()
    if (
        driver.cuInit(0)
        or driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        or driver.cuCtxPushCurrent_v2(context)
        or driver.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(size))
    ):
        raise RuntimeError("the stand-in driver cannot allocate")
    return address.value


class Array:
    def __init__(self, address: int, size: int) -> None:
        interface = {"data": (address, False), "shape": (size // 2,), "typestr": "|V2"}
        self.__cuda_array_interface__ = interface


def address_of(memory: mmap.mmap) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))


class Memcpy:
    """As many threads copy the same file, as it is mapped, into a ring of the same size."""

    def __init__(self, path: Path) -> None:
        self.ring = mmap.mmap(-1, 2 * THREADS * SLOT_SIZE)
        with path.open("rb") as file:
            self.source = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        self.ring[:] = bytes(len(self.ring))

    def __call__(self) -> float:
        ring, start = address_of(self.ring), address_of(self.source) + len(self.source) - GIB

        def fill(thread: int) -> None:
            offsets = range(thread * SLOT_SIZE, GIB, THREADS * SLOT_SIZE)
            for offset, slot in zip(offsets, itertools.cycle([thread, THREADS + thread])):
                ctypes.memmove(ring + slot * SLOT_SIZE, start + offset, SLOT_SIZE)

        with ThreadPoolExecutor(THREADS) as threads:
            return seconds_of(lambda: list(threads.map(fill, range(THREADS))))


def measure_ring(bench: Bench, client: Any, source: Path) -> None:
    arrays = {"w": Array(allocate(GIB), GIB)}

    def copy(folder: Path) -> float:
        return seconds_of(lambda: client.copy_into(folder, arrays, route="direct"))

    def first_copy() -> float:
        with bench.mount(source) as fresh:
            client.worker(fresh.path, action="start")
            return copy(fresh.path)

    with bench.lasting_mount(source, "gpu_idle=1000") as mounted:
        times = bench.race(
            {"ours": lambda: copy(mounted()), "our first": first_copy},
            {"memcpy": Memcpy(source), "first memcpy": lambda: Memcpy(source)()},
        )
    peer = f"memcpy, {THREADS} threads"
    report("Fill the GPU ring with 1 GiB", times["ours"], peer, times["memcpy"], 0.8, GIB)
    work = "The same, the first time after mounting"
    report(work, times["our first"], f"{peer}, fresh mapping", times["first memcpy"], 0.8, GIB)


def measure_batches(bench: Bench, client: Any, source: Path, names: list[str]) -> None:
    # With gaps between them, so that each takes a call of the driver.
    base = allocate(2 * SMALL_SIZE * len(names))
    arrays = {name: Array(base + 2 * SMALL_SIZE * i, SMALL_SIZE) for i, name in enumerate(names)}
    c = client._library
    targets = (c.Target * len(names))(
        *((name.encode(), base + 2 * SMALL_SIZE * i, SMALL_SIZE) for i, name in enumerate(names))
    )
    with bench.lasting_mount(source, "gpu_idle=1000") as mounted:

        def from_c() -> None:
            if error := c.library().stfs_copy(bytes(mounted()), targets, len(names), 1, None, None):
                raise OSError(error, os.strerror(error))

        times = bench.race(
            {
                "C": lambda: seconds_of(from_c),
                "Python": lambda: seconds_of(lambda: client.copy_into(mounted(), arrays)),
            }
        )
    for language, seconds in times.items():
        work = f"Each of {len(names):,} tensors of 4 KiB to the GPU, from {language}"
        report_limit(work, seconds.scaled(1e6 / len(names)), 10, "µs")


def measure(bench: Bench, stand_in: Path, matrix: Path, experts: Path, names: list[str]) -> None:
    os.environ.update(LD_LIBRARY_PATH=str(stand_in.parent), FAKE_CUDA_TRAITS="discard")
    ctypes.CDLL(str(stand_in))
    sys.path.insert(0, str(bench.build / "python"))
    client = importlib.import_module("safetensors_fs")
    measure_ring(bench, client, matrix)
    measure_batches(bench, client, experts, names)


def run(bench: Bench) -> None:
    # Not at the top: that would load torch, and perhaps a real driver, in the process below.
    from benchmarks import inputs

    stand_in = bench.build / "tests/fake-cuda/libcuda.so.1"
    if not stand_in.exists():
        print("Skipped gpu_path: this was built without the CUDA Toolkit.", file=sys.stderr)
        return
    sources = inputs.one_matrix(bench), inputs.experts(bench, SMALL_COUNT, SMALL_SIZE)
    names = [inputs.expert_name(number) for number in range(SMALL_COUNT)]
    # A process of its own, so that no other suite meets the stand-in.
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        process.submit(measure, bench, stand_in, *sources, names).result()
