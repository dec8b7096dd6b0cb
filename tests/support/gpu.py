"""The stand-in GPU, from Python.

    m = mount(model, env=ENVIRONMENT)
    assert read_through_gpu(m / "w.T") == m.read("w.T")

All of it is safe from any thread. Like real CUDA, it does not survive a fork once it was used.
"""

import contextlib
import ctypes
import functools
import os
from ctypes import byref, c_size_t, c_uint64, c_void_p

from support.gpu_ioctls import Copy, Handle, Uuid
from support.programs import BUILD

STAND_IN = BUILD / "tests/fake-cuda/libcuda.so.1"
HAS_STAND_IN = STAND_IN.exists()
WHY_NO_STAND_IN = "this was built without the CUDA Toolkit, so it has no GPU path"
# For a daemon, or any other process that should find the stand-in.
ENVIRONMENT = {"LD_LIBRARY_PATH": str(STAND_IN.parent)}

MIB = 1 << 20
SLOT_SIZE = 4 * MIB
RING_SIZE = 2 * min(max(len(os.sched_getaffinity(0)), 2), 8) * SLOT_SIZE

POISON = b"\xa5"  # What fresh device memory holds.
GUARD_SIZE = 1000


@functools.cache
def _driver():
    driver = ctypes.CDLL(str(STAND_IN))
    assert driver.cuInit(0) == 0
    return driver


def call(function, *arguments):
    result = getattr(_driver(), function)(*arguments)
    assert result == 0, f"{function} failed with {result}"


@functools.cache
def _context(device):
    context = c_void_p()
    call("cuDevicePrimaryCtxRetain", byref(context), device)
    return context


@contextlib.contextmanager
def current(device=0):
    """Makes a context current for a moment only, so that nothing under test can lean on it."""
    call("cuCtxPushCurrent_v2", _context(device))
    try:
        yield
    finally:
        call("cuCtxPopCurrent_v2", byref(c_void_p()))


def uuid_of(device):
    uuid = Uuid()
    call("cuDeviceGetUuid_v2", uuid, device)
    return uuid


class Buffer:
    """`size` bytes of device memory between guards. `kind` is plain, managed or pooled."""

    offset = GUARD_SIZE

    def __init__(self, size, device=0, kind="plain", typestr="|u1"):
        self.size, self.device, self.uuid, self.base = size, device, uuid_of(device), c_uint64()
        function, *more = {
            "plain": ["cuMemAlloc_v2"],
            "managed": ["cuMemAllocManaged", 1],
            "pooled": ["cuMemAllocAsync", None],
        }[kind]
        with current(device):
            call(function, byref(self.base), c_size_t(size + 2 * GUARD_SIZE), *more)
        self.address = self.base.value + self.offset
        self.__cuda_array_interface__ = {
            "version": 3,
            "data": (self.address, False),
            "shape": (size // int(typestr[2:]),),
            "typestr": typestr,
        }

    @property
    def handle(self):
        handle = Handle()
        with current(self.device):
            call("cuIpcGetMemHandle", handle, self.base)
        return handle

    def start_filling(self, byte):
        """Work that is still queued, like a kernel's."""
        with current(self.device):
            call("cuMemsetD8_v2", c_uint64(self.address), byte, c_size_t(self.size))

    def read(self):
        """Also fails if a guard was written."""
        whole = ctypes.create_string_buffer(self.size + 2 * GUARD_SIZE)
        with current(self.device):
            call("cuMemcpyDtoH_v2", whole, self.base, c_size_t(len(whole)))
        assert whole[:GUARD_SIZE] == whole[-GUARD_SIZE:] == POISON * GUARD_SIZE
        return whole[GUARD_SIZE:-GUARD_SIZE]

    def holds(self, expected):
        """Unlike ==, it keeps pytest from comparing megabytes for its report."""
        return self.read() == expected

    def is_untouched(self):
        return self.holds(POISON * self.size)

    def free(self):
        """Fails if the daemon still has it open."""
        if self.base:
            with current(self.device):
                call("cuMemFree_v2", self.base)
            self.base = c_uint64()


def read_through_gpu(path, device=0):
    """The bytes of a tensor or view, by way of GPU_COPY. Raises OSError with the daemon's words."""
    buffer = Buffer(os.stat(path).st_size, device)
    try:
        request = Copy.into(buffer)
        while (error := request.send(path)) == "EAGAIN":
            pass
        if error:
            raise OSError(request.error or ctypes.get_errno(), request.message.decode(), str(path))
        return buffer.read()
    finally:
        buffer.free()


class ExpandableBuffer(Buffer):
    """As PyTorch's expandable segments are made: pieces of 2 MiB, side by side in one range."""

    PIECE = 2 * MIB

    def __init__(self, size):
        super().__init__(size)
        super().free()
        self.pieces = range(0, size + 2 * GUARD_SIZE, self.PIECE)
        self.reserved, piece, zero = (
            c_size_t(len(self.pieces) * self.PIECE),
            c_size_t(self.PIECE),
            c_uint64(),
        )
        kind = (ctypes.c_int * 8)(1, 0, 1, 0)  # Pinned, with no handle type, on device 0.
        read_and_write = (ctypes.c_int * 3)(1, 0, 3)
        with current():
            call("cuMemAddressReserve", byref(self.base), self.reserved, zero, zero, zero)
            for offset in self.pieces:
                call("cuMemCreate", byref(handle := c_uint64()), piece, kind, zero)
                call("cuMemMap", c_uint64(self.base.value + offset), piece, zero, handle, zero)
            call("cuMemSetAccess", self.base, self.reserved, read_and_write, c_size_t(1))
        self.address = self.base.value + self.offset
        self.__cuda_array_interface__["data"] = (self.address, False)

    def free(self):
        for offset in self.pieces:
            call("cuMemUnmap", c_uint64(self.base.value + offset), c_size_t(self.PIECE))
        call("cuMemAddressFree", self.base, self.reserved)
