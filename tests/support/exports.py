"""Looks inside exports."""

import json
import struct

SAFETENSORS = ".export/safetensors/model.safetensors"
PYTORCH = ".export/pytorch/pytorch_model.bin"


def header_of(data):
    return json.loads(data[8 : 8 + struct.unpack_from("<Q", data)[0]])


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def contents(m):
    tensors = json.loads(m.text(".model/tensors.json"))
    return {t["path"]: (t["dtype"], t["shape"], m.read(t["path"])) for t in tensors}
