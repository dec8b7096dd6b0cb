"""`cat` of computed weights, as a tensor and as an export, each beside the stored tensor."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import gguf

from benchmarks import harness, inputs
from benchmarks.harness import GIB, MIB, Bench, report, report_limit
from benchmarks.reading import on_fresh_mount
from benchmarks.suites import gguf_files, quantised
from benchmarks.suites.pytorch import peak_during


def sources(bench: Bench) -> Iterator[tuple[str, Path, str, float]]:
    """Each has one tensor, which is 1 GiB under these options."""
    yield "a cast to F16", inputs.one_matrix(bench), "dtype=f16", 0.7
    for scheme, (make, target) in quantised.SCHEMES.items():
        yield scheme, quantised.write(bench.folder / "quantised", make, 1), "dequantize", target
    kind = gguf.GGMLQuantizationType.Q4_K
    blocks = {"w": gguf_files.random_blocks(kind, inputs.ROWS)}
    source = gguf_files.write(bench.folder / "blocks.gguf", kind, blocks)
    yield "Q4_K", source, "dequantize,dtype=bf16", 0.7


def cat(pattern: str, mount: Path) -> None:
    harness.run("cat", *mount.glob(pattern))


def run(bench: Bench) -> None:
    forms = {"a tensor": partial(cat, "[!.]*"), "an export": partial(cat, ".export/safe*/*.safe*")}
    stored = on_fresh_mount(bench, inputs.one_matrix(bench), forms["a tensor"])
    for name, source, options, target in sources(bench):
        ours = {form: on_fresh_mount(bench, source, work, options) for form, work in forms.items()}
        times = bench.race(ours, {"stored": stored})
        for form in forms:
            work = f"`cat` of {name}, as {form}"
            report(work, times[form], "a stored tensor", times["stored"], target, GIB)
        with bench.mount(source, options) as mounted:
            peak = peak_during(partial(forms["a tensor"], mounted.path), mounted.anonymous_bytes)
        report_limit("The daemon's anonymous memory meanwhile", peak / MIB, 64, "MiB")
