"""The Python module gives what safetensors.torch.load_file gives."""

import pytest

from support.gpu_processes import start_python
from support.models import BITS, counting, random_tensor

pytest_plugins = ["support.gpu_fixtures"]


@pytest.mark.parametrize("case", ["load", "copy_into"])
def test_with_torch(gpu_mount, case):
    model = {dtype: random_tensor(dtype, [3, 4]) for dtype in BITS if not dtype.startswith("F6")}
    model |= {"BF16": counting("BF16", [3, 4]), "BOOL": counting("BOOL", [3, 4])}
    model |= {"scalar": counting("I64", []), "empty": counting("F32", [0, 5])}
    model |= {"odd": random_tensor("U8", [5001]), "last": counting("F64", [3])}
    m = gpu_mount(model)
    with start_python("import support.gpu_torch_cases", case, m.path, m.source) as process:
        assert process.wait() == 0
