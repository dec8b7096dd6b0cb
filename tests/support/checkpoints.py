"""Writes PyTorch's three kinds of file, sound or not, with the standard library alone."""

import collections
import io
import itertools
import math
import pickle
import struct
import tarfile
import zipfile
from dataclasses import dataclass, field

from support.models import BITS

STORAGE_CLASSES = {
    **{"F64": "Double", "F32": "Float", "F16": "Half", "BF16": "BFloat16", "C64": "ComplexFloat"},
    **{"I64": "Long", "I32": "Int", "I16": "Short", "I8": "Char", "U8": "Byte", "BOOL": "Bool"},
    "C128": "ComplexDouble",
}
MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
_keys = itertools.count()


@dataclass(frozen=True)
class Global:
    """A class or function by its name, which need not exist."""

    name: str


@dataclass(eq=False)
class Call:
    function: str
    arguments: tuple = ()
    state: object = None
    entries: dict | None = None


@dataclass(eq=False)
class Storage:
    dtype: str
    data: bytes
    count: int | None = None  # What the pickle claims.
    view: tuple | None = None  # (offset, count), in the legacy stream.
    key: str = field(default_factory=lambda: str(next(_keys)))

    @property
    def type(self):
        return Global(f"torch.{STORAGE_CLASSES.get(self.dtype, self.dtype)}Storage")

    @property
    def elements(self):
        return len(self.data) * 8 // (BITS | {"C128": 128}).get(self.dtype, 8)


def row_major(shape):
    return tuple(math.prod(shape[i + 1 :]) for i in range(len(shape)))


def view(storage, shape, strides=None, offset=0, more=(), function="tensor_v2"):
    strides = row_major(shape) if strides is None else tuple(strides)
    hooks = collections.OrderedDict()
    arguments = (storage, offset, tuple(shape), strides, False, hooks, *more)
    return Call(f"torch._utils._rebuild_{function}", arguments)


def saved(tensor):
    """A tensor of support.models, in a storage of its own."""
    return view(Storage(tensor.dtype, tensor.data), tensor.shape)


def module(parameters=(), buffers=(), modules=(), **attributes):
    groups = {"_parameters": parameters, "_buffers": buffers, "_modules": modules}
    state = {name: collections.OrderedDict(group) for name, group in groups.items()}
    return Call("models.Net", state={"training": True} | state | attributes)


def numpy_dtype(code, order="<"):
    return Call("numpy.dtype", (code, False, True), (3, order, None, None, None, -1, -1, 0))


def numpy_array(code, shape, data, is_fortran=False, order="<"):
    state = (1, tuple(shape), numpy_dtype(code, order), is_fortran, data)
    empty = (Global("numpy.ndarray"), (0,), b"b")
    return Call("numpy.core.multiarray._reconstruct", empty, state)


class _Pickler(pickle._Pickler):
    dispatch = dict(pickle._Pickler.dispatch)

    def save_named(self, value):
        module_name, _, name = value.name.rpartition(".")
        if self.proto >= 4:
            self.save(module_name)
            self.save(name)
            self.write(pickle.STACK_GLOBAL)
        else:
            self.write(pickle.GLOBAL + f"{module_name}\n{name}\n".encode())

    def save_call(self, call):
        self.save(Global(call.function))
        self.save(call.arguments)
        self.write(pickle.REDUCE)
        self.memoize(call)
        if call.entries:
            self._batch_setitems(iter(call.entries.items()))
        if call.state is not None:
            self.save(call.state)
            self.write(pickle.BUILD)

    dispatch[Global] = save_named
    dispatch[Call] = save_call


def dumps(value, protocol=2, persistent_id=lambda _: None):
    output = io.BytesIO()
    pickler = _Pickler(output, protocol)
    pickler.persistent_id = persistent_id
    pickler.dump(value)
    return output.getvalue()


def pickled(value, protocol=2, is_legacy=False):
    """The pickle, and the storages that it refers to by key."""
    storages = {}

    def persistent_id(storage):
        if not isinstance(storage, Storage):
            return None
        storages[storage.key] = storage
        count = storage.elements if storage.count is None else storage.count
        part = storage.view and ("view", *storage.view)
        return ("storage", storage.type, storage.key, "cpu", count) + (part,) * is_legacy

    return dumps(value, protocol, persistent_id), storages


def zip_members(value, protocol=2):
    data, storages = pickled(value, protocol)
    members = {f"data/{key}": storage.data for key, storage in storages.items()}
    return {"data.pkl": data, "byteorder": b"little", **members, "version": b"3\n"}


class _Unseekable(io.BytesIO):
    """It makes zipfile put sizes after the data, as torch does."""

    def seek(self, *_):
        raise OSError


def zipped(members, method=zipfile.ZIP_STORED, root="archive/"):
    output = _Unseekable()
    with zipfile.ZipFile(output, "w", method, compresslevel=1) as archive:
        for name, data in members.items():
            archive.writestr(root + name, data)
    return output.getvalue()


def as_zip(value, protocol=2):
    return zipped(zip_members(value, protocol))


def as_deflated(value, protocol=2):
    return zipped(zip_members(value, protocol), zipfile.ZIP_DEFLATED)


def stream_preamble(protocol=2):
    return b"".join(dumps(part, protocol) for part in [MAGIC_NUMBER, 1001, {"little_endian": True}])


def as_stream(value, protocol=2):
    data, storages = pickled(value, protocol, is_legacy=True)
    bodies = [struct.pack("<q", each.elements) + each.data for each in storages.values()]
    return b"".join([stream_preamble(protocol), data, dumps(list(storages), protocol), *bodies])


def tar_members(value, protocol=2):
    tensors, storages = {}, {}

    def persistent_id(tensor):
        if not isinstance(tensor, Call) or not tensor.function.endswith("_rebuild_tensor_v2"):
            return None
        storage, offset, shape, strides = tensor.arguments[:4]
        header = dumps((id(tensor), int(storage.key), Global("torch.Tensor")), protocol)
        numbers = [len(shape), *shape, *strides, offset]
        tensors[id(tensor)] = header + struct.pack(f"<{len(numbers)}q", *numbers)
        header = dumps((int(storage.key), "cpu", storage.type), protocol)
        storages[storage.key] = header + struct.pack("<q", storage.elements) + storage.data
        return str(id(tensor))

    def counted(records):
        return dumps(len(records), protocol) + b"".join(records.values())

    return {
        "sys_info": dumps({"little_endian": True}, protocol),
        "pickle": dumps(value, protocol, persistent_id),
        "tensors": counted(tensors),
        "storages": counted(storages) + dumps([], protocol),
    }


def tarred(members, format=tarfile.PAX_FORMAT):
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w", format=format) as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size, info.mtime = len(data), 0.5  # A fraction takes a PAX header.
            archive.addfile(info, io.BytesIO(data))
    return output.getvalue()


def as_tar(value, protocol=2):
    return tarred(tar_members(value, protocol))


FORMATS = {"zip": as_zip, "deflated": as_deflated, "stream": as_stream, "tar": as_tar}


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path
