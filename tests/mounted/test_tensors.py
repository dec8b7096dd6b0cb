"""A tensor's file holds its bytes, however it is read."""

import pytest

from support.models import BITS, random_tensor


@pytest.mark.parametrize("options", ["", "io=pread", "io=mmap", "direct_io"])
def test_every_dtype_scalars_and_empty_tensors(mount, options):
    tensors = {dtype: random_tensor(dtype, [3, 4]) for dtype in BITS}
    tensors |= {"scalar": random_tensor("F32", []), "empty": random_tensor("F32", [4, 0])}
    m = mount(tensors, options)
    assert len(m.names()) == 22 + 2
    for name, tensor in tensors.items():
        assert m.read(name) == tensor.data
        assert m.attribute(name, "dtype") == tensor.dtype
        assert m.attribute(name, "shape") == str(tensor.shape).replace(" ", "")
