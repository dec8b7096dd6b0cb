"""Compares a mount with what the gguf package reads from the same file."""

import gguf
import numpy


def write(path, tensors, tokens=()):
    """`tensors` has, for each name, stored rows and their type."""
    writer = gguf.GGUFWriter(path, "llama")
    if tokens:
        writer.add_token_list(tokens)
    for name, (data, kind) in tensors.items():
        writer.add_tensor(name, data, raw_dtype=kind)
    finish(writer)
    return path


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def random_blocks(kind, rows=5):
    _, size = gguf.GGML_QUANT_SIZES[kind]
    return numpy.random.default_rng(kind).integers(256, size=(rows, 20 * size), dtype="u1"), kind


def assert_same(m):
    """Returns the names of the types that it compared."""
    tensors = gguf.GGUFReader(m.source).tensors
    assert sorted(m.names()) == sorted(tensor.name for tensor in tensors)
    for tensor in tensors:
        name, shape = tensor.name, tuple(map(int, tensor.shape[::-1]))
        assert m.attribute(name, "dtype") == tensor.tensor_type.name
        assert m.read(name) == tensor.data.tobytes(), name
        with numpy.errstate(all="ignore"):
            expected = gguf.dequantize(tensor.data, tensor.tensor_type).reshape(shape)
        numpy.testing.assert_array_equal(
            numpy.load(m / f"{name}.f32.npy"), expected, name, strict=True
        )
    return {tensor.tensor_type.name for tensor in tensors}
