"""Remote models, from the tests' stand-in Hub, with 50 ms added to each request."""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from huggingface_hub import HfApi, constants
from huggingface_hub.utils.tqdm import disable_progress_bars

from benchmarks import harness, inputs
from benchmarks.harness import GIB, KIB, MIB, Bench, report, report_limit, seconds_of

HUB = Path(__file__).parents[3] / "tests/support/hub.py"
MODEL, COMMIT = "hf://org/name", "c0ffee" + "0" * 34
TENSORS, SHARDS = 92_000, 163


@contextlib.contextmanager
def serving(folder: Path) -> Iterator[tuple[str, Callable[[], int]]]:
    """Gives the address, and a count of the bytes sent. A connection carries 20 MB/s."""
    command = [sys.executable, str(HUB), str(folder), "0.05", "20e6"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as hub:

        def next_line() -> str:
            return str(hub.stdout and hub.stdout.readline().strip())

        def sent() -> int:
            print(file=hub.stdin, flush=True)
            return int(next_line())

        os.environ["HF_ENDPOINT"] = next_line()
        yield os.environ["HF_ENDPOINT"], sent


def write_sparse_shards(folder: Path) -> int:
    """Returns the size of the headers and the index."""
    folder.mkdir()
    weight_map: dict[str, str] = {}
    total, size = 0, 2048 * 7168
    for shard in range(SHARDS):
        name = f"model-{shard + 1:05}-of-{SHARDS:05}.safetensors"
        numbers = range(shard * TENSORS // SHARDS, (shard + 1) * TENSORS // SHARDS)
        entries = {
            inputs.expert_name(number): {
                "dtype": "F8_E4M3",
                "shape": [2048, 7168],
                "data_offsets": [i * size, (i + 1) * size],
            }
            for i, number in enumerate(numbers)
        }
        header = json.dumps(entries, separators=(",", ":")).encode()
        total += (folder / name).write_bytes(len(header).to_bytes(8, "little") + header)
        os.truncate(folder / name, 8 + len(header) + len(numbers) * size)
        weight_map.update(dict.fromkeys(entries, name))
    index = json.dumps({"metadata": {}, "weight_map": weight_map}, indent=2)
    return total + (folder / "model.safetensors.index.json").write_text(index)


def listing(bench: Bench) -> None:
    # The peer keeps the index there, which spares it a download from the second round on.
    constants.HF_HUB_CACHE = str(bench.folder / "peer-cache")
    folder = bench.folder / "sparse"
    headers = write_sparse_shards(folder)
    with serving(folder) as (url, sent):
        ours = partial(
            harness.run, bench.build / "safetensors-fs", "ls", MODEL, "-o", "cache_size=0"
        )
        ours()
        most = (2 * headers + SHARDS * 128 * KIB) / MIB
        fetched = sent() / MIB
        peer = partial(HfApi(url).get_safetensors_metadata, "org/name", revision=COMMIT)
        times = bench.race({"ours": partial(seconds_of, ours)}, {"peer": partial(seconds_of, peer)})
    report(
        "`ls` of 92,000 remote tensors in 163 shards",
        times["ours"],
        "`get_safetensors_metadata`",
        times["peer"],
        2,
    )
    report_limit("Fetched for that", fetched, round(most), "MiB")


def reading(bench: Bench) -> None:
    folder = bench.folder / "served"
    folder.mkdir()
    (folder / "model.safetensors").hardlink_to(inputs.one_matrix(bench))
    with serving(folder) as (url, sent):
        harness.run(bench.build / "safetensors-fs", "cat", MODEL, "w[4242]", "-o", "cache_size=0")
        report_limit("Fetched to mount a model and read a row of 8 KiB", sent() / MIB, 1, "MiB")

        def ours() -> float:
            with bench.mount(MODEL, "cache_size=0") as mounted:
                return seconds_of(partial(harness.run, "cat", mounted.path / "w"))

        # The limit on a connection sets its rate, so a sixteenth of the file gives it too.
        download = partial(
            harness.run, "curl", "-sfLr", f"0-{GIB // 16}", f"{url}/plain/model.safetensors"
        )
        times = bench.race({"ours": ours}, {"peer": lambda: 16 * seconds_of(download)})
    report("`cat` of a remote tensor of 1 GiB", times["ours"], "`curl`", times["peer"], 4, GIB)


def run(bench: Bench) -> None:
    disable_progress_bars()
    listing(bench)
    reading(bench)
