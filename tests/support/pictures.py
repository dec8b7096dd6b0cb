"""Reads the PNG files that the product writes."""

import struct
import zlib

GREEN = (0, 230, 0)
MAGENTA = (255, 0, 255)


def decode_png(data):
    """The rows of colours."""
    chunks, position = {}, 8
    while position < len(data):
        (length,) = struct.unpack_from(">I", data, position)
        body = data[position + 4 : position + 8 + length]
        assert struct.unpack_from(">I", data, position + 8 + length) == (zlib.crc32(body),)
        chunks[body[:4]] = chunks.get(body[:4], b"") + body[4:]
        position += 12 + length
    width, height = struct.unpack_from(">II", chunks[b"IHDR"])
    palette = list(struct.iter_unpack("3B", chunks[b"PLTE"]))
    rows = struct.iter_unpack(f"x{width}B", zlib.decompress(chunks[b"IDAT"]))
    picture = [[palette[pixel] for pixel in row] for row in rows]
    assert len(picture) == height
    return picture
