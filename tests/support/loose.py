"""Writes loose tensors, with the standard library alone."""

import os
import struct
import zipfile

NUMPY_TYPES = {
    **{"BOOL": "|b1", "U8": "|u1", "I8": "|i1", "U16": "<u2", "I16": "<i2", "U32": "<u4"},
    **{"I32": "<i4", "U64": "<u8", "I64": "<i8", "F16": "<f2", "F32": "<f4", "F64": "<f8"},
    "C64": "<c8",
}


def npy_with(header, data=b"", version=1):
    text = header.encode() + b"\n"
    length = struct.pack("<H" if version == 1 else "<I", len(text))
    return b"\x93NUMPY" + bytes([version, 0]) + length + text + data


def as_npy(tensor, version=1):
    fields = {"descr": NUMPY_TYPES[tensor.dtype], "fortran_order": False}
    return npy_with(repr(fields | {"shape": tuple(tensor.shape)}), tensor.data, version)


def write_npz(path, members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in members.items():
            with archive.open(name, "w", force_zip64=True) as member:
                member.write(data)
    return path


def write_files(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def write_raw(path, data, **attributes):
    write_files(path.parent, {path.name: data})
    for key, value in attributes.items():
        os.setxattr(path, f"user.{key}", value.encode())
    return path


def as_record(*pieces):
    """One Fortran record, with a subrecord for each piece."""
    last = len(pieces) - 1
    return b"".join(
        struct.pack("<i", len(piece) * (-1 if i < last else 1))
        + piece
        + struct.pack("<i", len(piece) * (-1 if i > 0 else 1))
        for i, piece in enumerate(pieces)
    )
