"""safetensors_fs_ioctl.h for ctypes, written apart from the Python module's own."""

import contextlib
import ctypes
import errno
import os
from ctypes import c_char, c_int32, c_uint8, c_uint16, c_uint32, c_uint64

ENDS_FILE = 1
STATUS, START, RELEASE = range(3)
Uuid, Handle = c_uint8 * 16, c_uint8 * 64
_libc = ctypes.CDLL(None, use_errno=True)


class Request(ctypes.Structure):
    _fields_ = (
        *(("version", c_uint32), ("error", c_int32), ("cuda_error", c_int32)),
        *(("item", c_int32), ("done", c_uint64), ("message", c_char * 488)),
    )

    def __init__(self, version=1, **fields):
        super().__init__(version=version, **fields)

    def send(self, path, size=None, resumes=True):
        """Returns the name of the errno, or None. The reply is left in this struct."""
        fd = os.open(path, os.O_RDONLY)
        try:
            while (error := self.send_to(fd, size)) == "EINTR" and resumes:
                pass
            return error
        finally:
            # It fails, but still closes, if the daemon has gone or the source has changed.
            with contextlib.suppress(OSError):
                os.close(fd)

    def send_to(self, fd, size=None):
        size = ctypes.sizeof(self) if size is None else size
        command = 3 << 30 | size << 16 | 0xB9 << 8 | self.number
        if _libc.ioctl(fd, ctypes.c_ulong(command), ctypes.byref(self)) == 0:
            assert (self.error, self.message) == (0, b"")
            return None
        return errno.errorcode[ctypes.get_errno()].replace("ENOTSUP", "EOPNOTSUPP")

    def refusal(self, path):
        """The errno's name and the message, having checked that the head came back with them."""
        name = self.send(path)
        assert name and self.error == getattr(errno, name) and self.message
        return name, self.message.decode()


class Info(Request):
    number = 1
    _fields_ = (
        *(("size", c_uint64), ("rank", c_uint32), ("element_bits", c_uint32)),
        *(("dtype", c_char * 12), ("reserved", c_uint32 * 9), ("shape", c_uint64 * 64)),
    )


class Copy(Request):
    number = 2
    _fields_ = (
        *(("gpu", Uuid), ("handle", Handle), ("file_offset", c_uint64), ("length", c_uint64)),
        *(("device_offset", c_uint64), ("reserved", c_uint32 * 6)),
    )

    @classmethod
    def into(cls, buffer, **fields):
        whole = {"gpu": buffer.uuid, "handle": buffer.handle, "length": buffer.size}
        return cls(**whole | {"device_offset": buffer.offset} | fields)


class Item(ctypes.Structure):
    _fields_ = (
        *(("file_offset", c_uint64), ("length", c_uint64), ("device_offset", c_uint64)),
        *(("name", c_uint16), ("handle", c_uint8), ("flags", c_uint8), ("dtype", c_char * 12)),
    )


class Batch(Request):
    number = 3
    _fields_ = (
        *(("gpu", Uuid), ("handle_count", c_uint32), ("item_count", c_uint32)),
        *(("reserved", c_uint32 * 10), ("handles", Handle * 32), ("items", Item * 128)),
        ("names", c_uint8 * 8192),
    )

    @classmethod
    def into(cls, buffers):
        """An item and a handle for each of a dictionary's paths and buffers."""
        batch, names = cls(handle_count=len(buffers), item_count=len(buffers)), b""
        for i, (path, buffer) in enumerate(buffers.items()):
            batch.gpu, batch.handles[i] = buffer.uuid, buffer.handle
            batch.items[i] = Item(0, buffer.size, buffer.offset, len(names), i)
            names += os.fsencode(path) + b"\0"
        batch.names[: len(names)] = names
        return batch


class Device(Request):
    number = 4
    _fields_ = (
        *(("gpu", Uuid), ("action", c_uint32), ("is_running", c_uint32)),
        *(("driver_version", c_uint32), ("requests", c_uint32), ("pinned_bytes", c_uint64)),
        *(("reserved", c_uint32 * 6), ("name", c_char * 128)),
    )
