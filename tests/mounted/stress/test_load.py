"""Many readers of every kind at once, and every byte checked."""

import array
import hashlib
import json
import mmap
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import checkpoints, gpu
from support.models import random_tensor, write_shards
from support.mounts import read_direct
from support.programs import IS_LONG

READERS = 32
SHAPES = [(1, 1), (7, 33), (300, 256), (1500, 1000), (150_000, 12)]
TENSORS = {f"t{i}": random_tensor("I16", shape) for i, shape in enumerate(SHAPES)}


def views_of(name, tensor):
    """The reference, which shares no code with the daemon."""
    elements, columns = memoryview(tensor.data).cast("h"), tensor.shape[1]
    transposed = b"".join(elements[column::columns].tobytes() for column in range(columns))
    return {
        name: tensor.data,
        f"{name}.T": transposed,
        f"{name}.T.f32": array.array("f", memoryview(transposed).cast("h")).tobytes(),
        f"{name}[::-1,::-1]": elements[::-1].tobytes(),
        f"{name}[:,-1]": elements[columns - 1 :: columns].tobytes(),
    }


class Reader:
    """Each action returns what the mount gave, and what it should have."""

    def __init__(self, seed, mounts, files):
        self.random, self.mounts, self.files = random.Random(seed), mounts, files

    def choose(self):
        m, name = self.random.choice(self.mounts), self.random.choice(list(self.files))
        return m / name, self.files[name]

    def choose_rows(self):
        """A view that is new to the mount, and so is any result computed from it."""
        name, tensor = self.random.choice(list(TENSORS.items()))
        first, end = sorted(self.random.sample(range(tensor.shape[0] + 1), 2))
        width = 2 * tensor.shape[1]
        path = f"{self.random.choice(self.mounts).path}/{name}[{first}:{end}]"
        return path, tensor.data[first * width : end * width]

    def read_cached(self):
        path, expected = self.choose()
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            return file.read(), expected

    def read_range(self):
        path, expected = self.choose()
        start, length = (self.random.randrange(len(expected) + 1) for _ in "ab")
        return read_direct(path, start, length), expected[start : start + length]

    def map_rows(self):
        path, expected = self.choose_rows()
        with (
            open(path, "rb") as file,
            mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE, mmap.PROT_READ) as mapping,
        ):
            return mapping[:], expected

    def list_names(self):
        m = self.random.choice(self.mounts)
        names = m.names() + os.listdir(m / ".slices/t2")
        return " ".join(names), " ".join([*TENSORS, *map(str, range(300))])

    def hash_rows(self):
        path, expected = self.choose_rows()
        with open(path + ".sha256") as file:
            return file.read(), hashlib.sha256(expected).hexdigest() + "\n"

    def measure_rows(self):
        path, expected = self.choose_rows()
        with open(path + "[:50].stats") as file:
            figures = json.load(file)
        values = memoryview(expected).cast("h")[: figures["count"]]
        return f"{figures['min']:.0f} {figures['max']:.0f}", f"{min(values)} {max(values)}"

    def read_report(self):
        sums = (f"{hashlib.sha256(t.data).hexdigest()}  ./{name}\n" for name, t in TENSORS.items())
        return self.random.choice(self.mounts).text(".reports/SHA256SUMS"), "".join(sums)

    def copy_to_gpu(self):
        path, expected = self.choose()
        return gpu.read_through_gpu(path), expected

    def run(self, actions, seconds):
        """Does each action at least twice, and returns how many bytes it checked."""
        deadline, rounds, checked = time.monotonic() + seconds, 0, 0
        while (rounds := rounds + 1) <= 2 or time.monotonic() < deadline:
            for action in self.random.sample(actions, len(actions)):
                got, expected = action(self)
                is_right = got == expected  # pytest would print megabytes.
                assert is_right, action.__name__
                checked += len(got)
        return checked


READS = [Reader.read_cached, Reader.read_range, Reader.map_rows, Reader.list_names]
RESULTS = [Reader.hash_rows, Reader.measure_rows, Reader.read_report]


@pytest.mark.timeout(1200)
def test_32_readers(mount, tmp_path, tally):
    folder = write_shards(tmp_path / "model", [{name: t} for name, t in TENSORS.items()])
    saved = {name: checkpoints.saved(tensor) for name, tensor in TENSORS.items()}
    deflated = checkpoints.write(tmp_path / "m.bin", checkpoints.as_deflated(saved))
    sources = [(folder, "io=mmap"), (folder, "io=pread,direct_io"), (deflated, "")]
    mounts = [mount(source, options, env=gpu.ENVIRONMENT) for source, options in sources]
    files = {path: data for item in TENSORS.items() for path, data in views_of(*item).items()}
    actions = READS + RESULTS + [Reader.copy_to_gpu] * gpu.HAS_STAND_IN

    def read(seed):
        return Reader(seed, mounts, files).run(actions, 600 if IS_LONG else 0)

    with ThreadPoolExecutor(READERS) as pool:
        tally["bytes verified under load"] += sum(pool.map(read, range(READERS)))
    assert [m.log for m in mounts] == [""] * len(mounts)
    if not gpu.HAS_STAND_IN:
        pytest.skip(f"the load had no GPU copies: {gpu.WHY_NO_STAND_IN}")
