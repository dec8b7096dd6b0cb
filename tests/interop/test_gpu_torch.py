"""The Python module gives what safetensors.torch.load_file gives."""

import os
import re
import sys

import pytest

from support import gpu
from support.gpu_processes import STAND_IN_TORCH, start_python
from support.models import BITS, Tensor, counting, random_tensor
from support.programs import PROJECT, run

pytest_plugins = ["support.gpu_fixtures"]


def run_case(case, m):
    script = "import support.gpu_torch_cases"
    with start_python(script, case, m.path, m.source, PYTHONPATH=STAND_IN_TORCH) as process:
        assert process.wait() == 0


@pytest.mark.parametrize("case", ["load", "copy_into"])
def test_with_torch(gpu_mount, case):
    model = {dtype: random_tensor(dtype, [3, 4]) for dtype in BITS if not dtype.startswith("F6")}
    model |= {"BF16": counting("BF16", [3, 4]), "BOOL": counting("BOOL", [3, 4])}
    model |= {"scalar": counting("I64", []), "empty": counting("F32", [0, 5])}
    model |= {"odd": random_tensor("U8", [5001]), "last": counting("F64", [3])}
    run_case(case, gpu_mount(model))


def test_loading_reserves_nothing_that_it_does_not_use(gpu_mount):
    run_case("reserve", gpu_mount({f"w{n}": Tensor("U8", [12 << 20]) for n in range(8)}))


@pytest.mark.timeout(900)
@pytest.mark.parametrize("has_fuse", [False, True])
def test_the_bundle_runs_whole(fuse, root, own_driver, tmp_path, has_fuse):
    """Among its checks, the loaded tensors are saved, assigned to a module, trained and changed."""
    bundle = run(PROJECT / "scripts/gpu-bundle", tmp_path / "bundle").stdout.strip()
    hide = ["unshare", "-m", "sh", "-c", 'mount --bind /dev/null /dev/fuse && exec "$@"', "-"]
    env = os.environ | gpu.ENVIRONMENT | {"PYTHON": sys.executable, "PYTHONPATH": STAND_IN_TORCH}
    env |= {"STFS_GPU_HIDDEN": "128", "TMPDIR": str(tmp_path)}
    output = run(*([] if has_fuse else hide), f"{bundle}/run", "--size=3", env=env).stdout
    ways = ["with no mount", "from a mount"][: 1 + has_fuse]
    for check in ["values", "torch_save", "save_model", "training"]:
        assert re.findall(rf"right +{check}, (\w+ \w+ mount)", output) == ways * 3
    assert len(re.findall("right +reserved_memory", output)) == 3
    assert output.count("| a plain pinned copy: ") == 3 * (3 if has_fuse else 1)
    assert output.count("| safetensors: ") == 3 * (3 if has_fuse else 1)
