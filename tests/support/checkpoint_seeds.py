"""Small checkpoints that between them use every feature, for the fuzzers to start from."""

import collections
import tarfile

from support.checkpoints import (
    FORMATS,
    Call,
    Global,
    Storage,
    module,
    numpy_array,
    numpy_dtype,
    tar_members,
    tarred,
    view,
    zip_members,
    zipped,
)

# The pickle fuzzer puts its input beside a storage like this one.
STORAGE = Storage("F32", bytes(range(96)), key="0")


def saved_objects():
    matrix = view(STORAGE, [4, 6])
    raw = Storage("U8", STORAGE.data, key="0")
    cycle = Call("omegaconf.Node", state={"tensor": matrix, "depth": 2**70})
    cycle.state["parent"] = cycle
    from_type = (Global(matrix.function), Global("a.B"), matrix.arguments, {})
    from_buffer = (b"abcd", numpy_dtype("u1"), (2, 2), "K", (1, 0))
    return [
        matrix,
        collections.OrderedDict(a=matrix, b=view(STORAGE, [3, 2], [1, 6], 2), c=view(STORAGE, [0])),
        {"epoch": 3, "lr": 0.5, 7: [matrix, None, True, b"\xff", {1, 2}], (1, "x"): matrix},
        {"net": module({"w": Call("torch._utils._rebuild_parameter", (matrix,))}, {"b": matrix})},
        [cycle, Call("torch._tensor._rebuild_from_type_v2", from_type)],
        [view(STORAGE, [2], more=[{"neg": True}]), view(STORAGE, [2], function="qtensor")],
        view(raw, [2, 3], [8, 1], more=[Global("torch.float4_e2m1fn_x2")], function="tensor_v3"),
        [
            numpy_array("i2", [2, 2], b"\x80bcdefgh", is_fortran=True, order=">"),
            Call("numpy._core.numeric._frombuffer", from_buffer),
            Call("numpy.core.multiarray.scalar", (numpy_dtype("f4"), b"\0\0\x80?")),
        ],
    ]


def seeds():
    """The first inputs of each fuzzer, by its name."""
    objects = saved_objects()

    def files(*formats):
        return [FORMATS[name](value) for name in formats for value in objects[:4]]

    big_endian = zipped(zip_members(objects[1]) | {"byteorder": b"big"})
    gnu = tarred({"x" * 120: b""} | tar_members(objects[1]), tarfile.GNU_FORMAT)
    return {
        "zip": [*files("zip", "deflated"), big_endian],
        "tar": [data.rstrip(b"\0") for data in [*files("tar"), gnu]],
        "pickle": [zip_members(value, p)["data.pkl"] for value in objects for p in range(1, 6)],
        "weight_file": files("stream"),
    }
