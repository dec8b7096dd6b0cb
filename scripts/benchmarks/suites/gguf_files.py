"""GGUF beside the gguf package, and beside ggml's own kernels if its library can be loaded."""

import ctypes
import os
from functools import partial
from pathlib import Path

import gguf
import numpy
from gguf import GGMLQuantizationType as Type

from benchmarks import harness, inputs
from benchmarks.harness import GIB, MIB, Bench, print_row, report, seconds_of
from benchmarks.reading import BUFFER

# Where each type has its F16 scales, which random bytes would make NaN.
SCALES = {Type.Q4_K: slice(0, 4), Type.Q6_K: slice(208, 210), Type.Q8_0: slice(0, 2)}


def random_blocks(kind: Type, rows: int) -> numpy.ndarray:
    elements, size = gguf.GGML_QUANT_SIZES[kind]
    random = numpy.random.default_rng(0)
    blocks = random.integers(256, size=(rows * inputs.COLUMNS // elements, size), dtype=numpy.uint8)
    scales = blocks[:, SCALES[kind]]
    scales[:] = (
        random.uniform(1e-5, 1e-3, (len(scales), scales.shape[1] // 2)).astype("f2").view("u1")
    )
    return blocks.reshape(rows, -1)


def write(path: Path, kind: Type, tensors: dict[str, numpy.ndarray], tokens: int = 0) -> Path:
    writer = gguf.GGUFWriter(path, "llama")
    if tokens:
        writer.add_token_list([f"token{i}" for i in range(tokens)])
        writer.add_token_types([1] * tokens)
        writer.add_token_merges([f"to ken{i}" for i in range(tokens)])
    for name, blocks in tensors.items():
        writer.add_tensor(name, blocks, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def listing(bench: Bench) -> None:
    tensors = dict.fromkeys((f"blk.{i}.weight" for i in range(300)), random_blocks(Type.Q4_K, 8))
    source = write(bench.folder / "vocabulary.gguf", Type.Q4_K, tensors, 150_000)
    ours = partial(harness.run, bench.build / "safetensors-fs", "ls", source)
    peer = partial(gguf.GGUFReader, source)
    times = bench.race({"ours": partial(seconds_of, ours)}, {"peer": partial(seconds_of, peer)})
    report("`ls` of a GGUF with 150,000 tokens", times["ours"], "`GGUFReader`", times["peer"], 20)


def decode_with_ggml(library: ctypes.CDLL, kind: Type, source: Path) -> None:
    """From a fresh mapping, as we do, into a buffer that stays in the cache."""
    decode = library[f"dequantize_row_q{kind.name[1:]}"]
    decode.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64]
    blocks = gguf.GGUFReader(source).tensors[0].data
    out = numpy.frombuffer(BUFFER).ctypes.data
    rows = MIB // 4 // inputs.COLUMNS
    start, step = blocks.ctypes.data, rows * blocks.shape[1]
    for offset in range(0, blocks.size, step):
        decode(start + offset, out, rows * inputs.COLUMNS)


def decoding(bench: Bench, kind: Type) -> None:
    """1 GiB of F32."""
    blocks = random_blocks(kind, inputs.ROWS // 2)
    source = write(bench.folder / "blocks.gguf", kind, {"w": blocks})
    cat = partial(harness.run, bench.build / "safetensors-fs", "cat", source, "w.f32")
    ours = partial(seconds_of, cat)
    peer = partial(seconds_of, partial(gguf.dequantize, blocks, kind))
    times = bench.race({"ours": ours}, {"peer": peer})
    work = f"`safetensors-fs cat` of {kind.name} as F32"
    report(work, times["ours"], "`gguf.dequantize`", times["peer"], 20, GIB)

    try:
        library = ctypes.CDLL("libggml-base.so.0")
    except OSError:
        return print_row("The same on one core", "not run", "ggml is missing", "", "1.00", None)
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    peer = partial(seconds_of, partial(decode_with_ggml, library, kind, source))
    times = bench.race({"ours": ours}, {"peer": peer})
    os.sched_setaffinity(0, cores)
    return report("The same on one core", times["ours"], "ggml's kernel", times["peer"], 1, GIB)


def run(bench: Bench) -> None:
    listing(bench)
    for kind in SCALES:
        decoding(bench, kind)
