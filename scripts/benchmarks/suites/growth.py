"""Every command and option at a usual size and at ten times that, and inputs made to be costly."""

import json
import random
import resource
import shutil
import subprocess
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy

from benchmarks.harness import MIB, Bench, duration, print_row, report, report_limit, watch

WIDTH = 32
LEAVES = [
    f"{word}_proj.weight" for word in ("q", "k", "v", "o", "gate", "up", "down", "a", "b", "c")
]
BYTES = {"BF16": 2, "F32": 4, "F8_E4M3": 1}
Shapes = Mapping[str, tuple[str, Sequence[int]]]

# Each is a command line. MODEL and the other capitals stand for the inputs of one size.
COMMANDS = [
    *("ls MODEL", "ls --layers MODEL", "ls --json MODEL", "check MODEL", "check --layers MODEL"),
    *("diff MODEL OTHER", "diff --layers MODEL OTHER", "history MODEL OTHER MODEL"),
    *("export MODEL OUT", "export MODEL OUT --format pytorch", "export FP8 OUT -o dequantize"),
    "cat MODEL .reports/SHA256SUMS",
    *(
        f"export MODEL OUT -o {options}"
        for options in (
            *("average=OTHER", "add=-1:OTHER", "lora=ADAPTER", "include=*.q_*", "exclude=*.q_*"),
            *("strip=model.", "rename=*.q_proj.*:*.query.*", "like=OTHER", "layers=[::-1]"),
            *("like=OTHER,exclude=*.q_*,fill=*.q_*", "view=*:.T", "dtype=f32", "patch=OTHER"),
            "define=*.qk.weight=*.q_proj.weight|*.k_proj.weight",
            *("set=*[nonfinite]=0", "shard=1MB", "shard=source", "tied=once", "metadata=a:b"),
            *("layout=nested", "io=pread", "partial"),
        )
    ),
    *(f"cat MATRIX w{view}" for view in (".T", ".f32", ".stats", ".T.stats", ".svg", ".l2")),
    *("cat MATRIX w[@IDS]", "cat MATRIX w[@IDS].T"),
]


def write_model(path: Path, shapes: Shapes, seed: int = 0) -> Path:
    """Its values are small and finite in every dtype."""
    header, end = {}, 0
    for name, (dtype, shape) in shapes.items():
        start, end = end, end + BYTES[dtype] * int(numpy.prod(shape))
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    data = numpy.random.default_rng(seed).integers(48, 64, end, dtype=numpy.uint8)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(len(text).to_bytes(8, "little") + text + data.tobytes())
    return path


def write_folder(folder: Path, shapes: Shapes, config: object, seed: int = 0) -> Path:
    write_model(folder / "model.safetensors", shapes, seed)
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def matrices(layers: int, dtype: str = "BF16") -> Shapes:
    names = (f"model.layers.{layer}.{leaf}" for layer in range(layers) for leaf in LEAVES)
    return dict.fromkeys(names, (dtype, (WIDTH, WIDTH)))


def write_inputs(folder: Path, scale: int) -> dict[str, Path]:
    """5,000 tensors, and a matrix of 16 MiB, times the scale."""
    layers, rows = 500 * scale, 8192 * scale
    shapes, config = matrices(layers), {"num_hidden_layers": layers}
    halves = {"A": (2, WIDTH), "B": (WIDTH, 2)}
    factors = {
        f"base_model.model.{name.removesuffix('weight')}lora_{half}.weight": ("F32", shape)
        for name in shapes
        for half, shape in halves.items()
    }
    write_model(folder / "adapter/adapter_model.safetensors", factors)
    (folder / "adapter/adapter_config.json").write_text('{"r": 2, "lora_alpha": 2}')
    (folder / "ids").write_text("\n".join(map(str, random.Random(0).sample(range(rows), rows))))
    scales = {f"{name}_scale_inv": ("F32", (1, 1)) for name in shapes}
    return {
        "MODEL": write_folder(folder / "model", shapes, config),
        "OTHER": write_folder(folder / "other", shapes, config, seed=1),
        "FP8": write_model(folder / "fp8", {**matrices(layers, "F8_E4M3"), **scales}),
        "MATRIX": write_model(folder / "matrix", {"w": ("BF16", (rows, 1024))}),
        "ADAPTER": folder / "adapter",
        "IDS": folder / "ids",
        "OUT": folder / "out",
    }


def tenfold(bench: Bench) -> None:
    sizes = {scale: write_inputs(bench.folder / f"growth/{scale}", scale) for scale in (1, 10)}
    peaks = {}

    def turn(line: str, scale: int) -> float:
        for word, path in sizes[scale].items():
            line = line.replace(word, str(path))
        peaks[scale], seconds = watch(bench.build / "safetensors-fs", *line.split())
        shutil.rmtree(sizes[scale]["OUT"], ignore_errors=True)
        return seconds

    for line in COMMANDS:
        times = bench.race({}, {str(scale): partial(turn, line, scale) for scale in sizes})
        ratio, memory = times["10"] / times["1"], peaks[10] / max(peaks[1], MIB)
        shown = [f"{duration(times[str(s)])}, {peaks[s] / MIB:.0f} MiB" for s in (10, 1)]
        result = f"time {ratio:.1f}, memory {memory:.1f}"
        work = "`{}`".format(line.replace("|", "\\|"))
        print_row(
            work, shown[0], f"a tenth: {shown[1]}", result, "under 15", max(ratio, memory) < 15
        )


def costly_commands(folder: Path) -> Iterator[tuple[str, list[str | Path]]]:
    model = write_folder(folder / "model", matrices(5000), {})
    patch = write_model(
        folder / "patch", {"model.layers.0.q_proj.weight": ("BF16", (WIDTH, WIDTH))}
    )
    for form in (
        "exclude=*.{}.q_*",
        "view=*.{}.q_*:.T",
        "rename=*.{}.q_*:*.{}.z*",
        f"patch={patch}",
    ):
        options = [f"-o{form.format(number, number)}" for number in range(1000)]
        yield f"1,000 `{form.partition('=')[0]}=` on 50,000 tensors", ["ls", model, *options]

    one = ("F32", (1,))
    kinds = write_model(folder / "kinds", {f"layers.{i}.kind{i}x": one for i in range(10_000)})
    yield "`check --layers` of 10,000 kinds of tensor", ["check", "--layers", kinds]

    long = write_model(folder / "long", {"a." * 20_000 + str(i): one for i in range(10)})
    yield "A patch that adds ten names of 40 KB", ["ls", model, f"-opatch={long}"]

    weights = {"num_bits": 8, "type": "float", "strategy": "tensor"}
    targets = [[f"re:.*.*.*.*[!#]{number}" for number in range(500)], ["Linear"]]
    groups = {str(i): {"targets": each, "weights": weights} for i, each in enumerate(targets)}
    settings = {"quant_method": "compressed-tensors", "format": "float-quantized"}
    codes = matrices(50, "F8_E4M3")
    slow = write_folder(
        folder / "slow",
        {**codes, **{f"{name}_scale": one for name in codes}},
        {"quantization_config": {**settings, "config_groups": groups}},
    )
    yield "500 slow `re:` targets on 500 layers", ["ls", slow, "-odequantize,partial"]

    for depth in range(31):
        (folder / f"maze/{depth}").mkdir(parents=True)
        numpy.save(folder / f"maze/{depth}/w.npy", numpy.ones(1))
        for name in "ab" if depth < 30 else "":
            (folder / f"maze/{depth}/{name}").symlink_to(f"../{depth + 1}")
    yield "30 nested folders with two symlinks each", ["ls", folder / "maze/0"]


def processor_seconds(*command: str | Path) -> float:
    """Of a command that succeeds, or is refused by a limit."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    result = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=False)
    if result.returncode != 0 and not any(
        word in result.stderr for word in (b"limit", b"too long")
    ):
        raise RuntimeError(result.stderr[-1000:])
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def fortran_order(bench: Bench) -> None:
    values = numpy.random.default_rng(0).integers(4, size=(8192, 16384)).astype("f4")
    contestants = {}
    for order, array in {"C": values, "F": values.T}.items():
        path = bench.folder / f"growth/{order}.npz"
        with (
            zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
            archive.open("w.npy", "w") as member,
        ):
            numpy.save(member, array)
        program = bench.build / "safetensors-fs"
        contestants[order] = partial(processor_seconds, program, "cat", path, "w")
    times = bench.race({}, contestants)
    work = "CPU for a deflated `.npz` of 512 MiB in Fortran's order"
    report(work, times["F"], "in C's order", times["C"], 0.25)


def run(bench: Bench) -> None:
    for work, words in costly_commands(bench.folder / "growth"):
        turn = partial(processor_seconds, bench.build / "safetensors-fs", *words)
        report_limit(work, bench.race({}, {work: turn})[work] * 1e3, 2000, "ms of CPU")
    fortran_order(bench)
    tenfold(bench)
    shutil.rmtree(bench.folder / "growth")
