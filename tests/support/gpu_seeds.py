"""First inputs for tests/fuzz/ioctl_fuzzer.cpp, which explains their form."""

import errno

from support.gpu_ioctls import ENDS_FILE, START, Batch, Copy, Device, Info, Item


def seeds():
    batch = Batch(handle_count=2, item_count=4, error=errno.EINTR, done=3)
    names = b"a/w\0.slices/a/w/1:3.f32\0q[1]\0e\0"
    batch.names[: len(names)] = names
    batch.items[:4] = [
        Item(0, 96, 0, 0, 0, ENDS_FILE, b"BF16"),
        Item(5, 20, 512, 4, 1),
        Item(0, 2, 0, 24, 1),
        Item(name=29),
    ]
    whole, counts = bytes(batch), Batch.handle_count.offset
    yield b"\0\0" + whole[:24] + whole[counts : counts + 12] + bytes(batch.items)[:160] + names
    for request in [Info(), Copy(file_offset=3, length=40), batch, Device(action=START)]:
        for inode in range(4):
            yield bytes([request.number, inode]) + bytes(request)
