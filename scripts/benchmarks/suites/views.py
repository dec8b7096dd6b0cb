"""Views of 1 GiB of BF16, beside torch. Both sides keep their mapping, and reuse one buffer."""

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from safetensors import safe_open

from benchmarks import harness, inputs, peers
from benchmarks.harness import GIB, MIB, Bench, Contestant, report, report_limit, seconds_of
from benchmarks.reading import BUFFER, on_fresh_mount, read_direct

CONVERTED, BAND, STRIDED, TRANSPOSED = "w.f32", "w[:,512:1024]", "w[:,::8]", "w.T"


def timed(work: Callable[..., object], *arguments: object) -> Contestant:
    return lambda: seconds_of(partial(work, *arguments))


def copy_in_steps(view: torch.Tensor) -> None:
    out = torch.frombuffer(BUFFER, dtype=view.dtype).view(-1, view.shape[1])
    for rows in view.split(len(out)):
        out.copy_(rows)


def statistics_in_chunks(matrix: torch.Tensor) -> list[torch.Tensor]:
    """What torch would need to add up to the figures of `.stats`."""
    parts: list[torch.Tensor] = []
    for rows in matrix.split(256):
        values = rows.float()
        finite = values.isfinite()
        kept = values if finite.all() else values[finite]
        counts = (values.isnan().count_nonzero(), finite.count_nonzero(), values.count_nonzero())
        parts += (*counts, *kept.aminmax(), *torch.var_mean(kept, correction=0))
    return parts


def gathers(bench: Bench, source: Path, matrix: torch.Tensor) -> None:
    with bench.lasting_mount(source) as mounted:
        names = ("w", CONVERTED, BAND, STRIDED, TRANSPOSED)
        sizes = {name: (mounted() / name).stat().st_size for name in names}
        ours = {name: timed(lambda name: read_direct(mounted() / name), name) for name in names}
        # torch has a special routine for a whole transposition, so it gets to try that too.
        whole = torch.zeros(matrix.T.shape, dtype=matrix.dtype)
        transposers = {
            "torch, in steps": timed(copy_in_steps, matrix.T),
            "torch, whole": timed(whole.copy_, matrix.T),
        }
        times = bench.race(ours, transposers | {"torch": timed(copy_in_steps, matrix[:, ::8])})

    for work, name in (("`.f32`", CONVERTED), ("A band of columns", BAND)):
        raw = times["w"] * sizes[name] / sizes["w"]
        report(work, times[name], "the raw tensor", raw, 0.85, sizes[name])
    report("Every eighth column", times[STRIDED], "torch", times["torch"], 1, sizes[STRIDED])
    report("`.T`", times[TRANSPOSED], *peers.best(times, transposers), 2, GIB)


def statistics(bench: Bench, source: Path, matrix: torch.Tensor) -> None:
    # A mount computes each result once, so every round needs a new one.
    def cat(suffix: str) -> Contestant:
        return on_fresh_mount(bench, source, lambda m: harness.run("cat", m / f"w{suffix}"))

    # A baseline may be too old to have these, so they run as peers.
    kin = {suffix: cat(suffix) for suffix in (".l2", ".T.amax", ".svg")}
    times = bench.race(
        {"ours": cat(".stats")}, kin | {"torch": timed(statistics_in_chunks, matrix)}
    )
    report("`.stats`", times["ours"], "torch", times["torch"], 5, GIB)
    for suffix in kin:
        report(f"`{suffix}`", times[suffix], "`.stats`", times["ours"], 0.5, GIB)


def checksums(bench: Bench) -> None:
    source = inputs.many_matrices(bench)
    ours = on_fresh_mount(bench, source, lambda m: (m / ".reports/SHA256SUMS").read_bytes())
    times = bench.race({"ours": ours}, {"peer": timed(harness.run, "openssl", "sha256", source)})
    report("`SHA256SUMS` of 128 tensors", times["ours"], "`openssl`", times["peer"], 1.5, GIB)


def peak_memory(bench: Bench, source: Path) -> float:
    def read_everything(folder: Path) -> None:
        for name in (CONVERTED, BAND, STRIDED, TRANSPOSED, "w.stats", ".reports/SHA256SUMS"):
            read_direct(folder / name)

    with bench.mount(source) as mounted:
        reader = threading.Thread(target=read_everything, args=[mounted.path])
        reader.start()
        peak = 0
        while reader.is_alive():
            peak = max(peak, mounted.anonymous_bytes())
            reader.join(0.002)
    return peak / MIB


def run(bench: Bench) -> None:
    source = inputs.one_matrix(bench)
    matrix = safe_open(source, "pt").get_tensor("w")
    gathers(bench, source, matrix)
    statistics(bench, source, matrix)
    checksums(bench)
    memory = bench.on_each_build(partial(peak_memory, bench, source))
    # 64 MiB are a band of the transposed view.
    report_limit("The daemon's memory over these views", memory, 64 + 64, "MiB")
