"""Writes each fuzzer's first inputs into FOLDER/NAME/. Run it with tests/ on PYTHONPATH."""

import hashlib
import json
import random
import sys
import tempfile
import zipfile
from pathlib import Path

from support import checkpoint_seeds, distributed, gguf, gpu_seeds, loose, naive, quantised
from support.models import BITS, random_tensor, write_model


def weight_files():
    with tempfile.TemporaryDirectory() as folder:
        for dtype in BITS:
            tensors = {"a.b": random_tensor(dtype, [2, 4]), "é/": random_tensor("F32", [])}
            yield write_model(Path(folder, "m"), tensors, {"format": "pt"}).read_bytes()


def gguf_files():
    """Without their magic number, which the fuzzer adds."""
    for i, (dtype, (_, elements, _)) in enumerate(gguf.TYPES.items()):
        tensors = {"a.weight": gguf.random_blocks(dtype, [2, elements])}
        tensors["a.scale" if i % 2 else "b"] = gguf.random_blocks("F32", [])
        keys = [
            ("general.alignment", "I", 8),
            ("comfy.gguf.orig_shape.a.weight", "a", ("i", [elements, 2])),
            ("tokens", "a", ("a", [("s", ["x", "é"]), ("f", [0.5])])),
            *gguf.split_keys(0, i % 3, 2),
        ]
        yield gguf.as_gguf(tensors, keys, order="<>"[i % 5 == 4], alignment=8)[4:]


def numpy_files():
    arrays = [
        loose.as_npy(random_tensor(dtype, [2, 3]), 1 + i % 3)
        for i, dtype in enumerate(loose.NUMPY_TYPES)
    ]
    yield from arrays
    for descr in ["'>i2'", "'|O'", "[('a', '<f4', (2,))]"]:
        yield loose.npy_with(
            f"{{'descr': {descr}, 'fortran_order': True, 'shape': (2L, 2)}}", bytes(8)
        )
    with tempfile.TemporaryDirectory() as folder:
        for method in [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED]:
            members = {"a.npy": arrays[0], "b/c.npy": arrays[5]}
            yield loose.write_npz(Path(folder, "a.npz"), members, method).read_bytes()


def indexes():
    index = {"metadata": {"total_size": 1}, "weight_map": {"a": "x.bin", "b": "./sub//y.bin"}}
    for document in [index, [{"idx": 0, "path": "2_Dense"}]]:
        for encoding in ["utf-8", "utf-8-sig", "utf-16", "utf-32-be"]:
            yield json.dumps(document).encode(encoding)


def view_names():
    rng = random.Random(1)
    array = naive.random_array(rng, [4, 6])
    endings = ["", ".be.rec", ".npy", ".safetensors", ".csv", ".txt", ".png", ".stats", ".sha256"]
    endings += [".svg", ".l2", ".T.amax.svg"]
    for i in range(63):
        yield bytes([i]) + (naive.random_view(rng, array)[0] + endings[i % len(endings)]).encode()


def quantised_models():
    for make in quantised.SCHEMES.values():
        case = make(random.Random(1))
        config = case.files.get("config.json") or {
            "quantization_config": case.files.get("quantize_config.json")
        }
        lines = [json.dumps(config).encode()]
        for name, tensor in case.tensors.items():
            data = tensor.data if tensor.size < 200 and b"\n" not in tensor.data else b""
            lines.append(
                " ".join([name, tensor.dtype, *map(str, tensor.shape)]).encode() + b"=" + data
            )
        yield b"\n".join(lines)


def distributed_checkpoints():
    tensors = {"w": random_tensor("F32", [3, 2]), "s": random_tensor("F32", [])}
    for write_checkpoint in distributed.WRITERS.values():
        with tempfile.TemporaryDirectory() as folder:
            files = sorted(write_checkpoint(Path(folder), tensors, 2).iterdir())
            parts = [part for file in files for part in (file.name.encode(), file.read_bytes())]
            yield b"\xff@@\xff".join(parts)


def edits():
    yield from [
        b"define=*.all=*.e.#.w,define=x.#=wte.weight[#][None]|wte.weight[#,None].f32.bf16",
        b"layers=h[::-1and0],exclude=*.{{0..1},7}.w,view=wte*:[:2]",
        b"set=*[nonfinite]=0,set=wte.weight[::2,-1:0:-1]=-1.5e3,set=wte.weight[1and1][:,3]=nan",
        b"exclude=h.{0..0}.*,rename=h.1.*:h.0.*,define=h.*.e.#.w=h.*.e.0.w.T[#of3]",
    ]
    texts = ["1 2\n3 4\n", 'sep=;\r\n"1,5";2\r\n3;-4,25;\r\n', "# a\n1\n0\n1D0\n+1\n", "1,0,1,0"]
    for i, text in enumerate(texts * 4):
        yield b"\n" + bytes([i]) + text.encode("utf-16" if i % 3 == 2 else "utf-8")


def options():
    for words in [
        'a b -o include=x\\,y,strip="p,",layout=nested,dtype=bf16,io=pread,partial,variant=fp16',
        "a b -o rename=*.a:b.*,view=*:[0of2\\,@ids].T.f32,patch=p",
        "-sfnv -t safetensors -ouid=1,gid=2,umask=027,direct_io,debug,user=x --foreground -- a b",
    ]:
        yield words.replace(" ", "\0").encode()


def write(name, inputs):
    folder = Path(sys.argv[1], name)
    folder.mkdir(parents=True, exist_ok=True)
    for data in inputs:
        (folder / hashlib.sha1(data).hexdigest()).write_bytes(data)


write("weight_file", weight_files())
write("gguf", gguf_files())
write("npy", numpy_files())
write("index", indexes())
write("view_name", view_names())
write("options", options())
write("quantised", quantised_models())
write("distributed", distributed_checkpoints())
write("edits", edits())
write("ioctl", gpu_seeds.seeds())
for fuzzer, checkpoints in checkpoint_seeds.seeds().items():
    write(fuzzer, checkpoints)
