"""Makes a program's Nth read, mapping or allocation fail, through tests/faults/fail_nth.cpp."""

import mmap

from support.programs import BUILD

KINDS = ["read", "mapping", "allocation"]


class Faults:
    def __init__(self, path, kind):
        path.write_bytes(bytes(mmap.PAGESIZE))
        with path.open("r+b") as file:
            self._controls = memoryview(mmap.mmap(file.fileno(), 0)).cast("q")
        self._controls[0] = KINDS.index(kind)
        self.env = {
            "LD_PRELOAD": str(BUILD / "tests/faults/libfail-nth.so"),
            "STFS_FAULTS": str(path),
            "ASAN_OPTIONS": "verify_asan_link_order=0",
        }

    def arm(self, n):
        self._controls[1] = n

    def disarm(self):
        """Returns whether there were N calls, so that one failed."""
        has_fired = self._controls[1] <= 0
        self._controls[1] = 0
        return has_fired

    @property
    def stray_replies(self):
        return self._controls[2]

    @property
    def calls_after_fork(self):
        return self._controls[3]
