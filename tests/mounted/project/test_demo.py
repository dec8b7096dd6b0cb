"""scripts/demo."""

import fcntl

import pytest

from support.models import counting, write_model
from support.programs import BUILD, PROJECT, run

pytestmark = pytest.mark.usefixtures("fuse")
DEMO = PROJECT / "scripts/demo"


@pytest.fixture(autouse=True)
def _one_demo_at_a_time():
    """Each demo runs the build tool in the build folder, and leaves its figure there."""
    with DEMO.open() as script:
        fcntl.flock(script, fcntl.LOCK_EX)
        yield


@pytest.mark.parametrize("has_source", [False, True])
def test_the_story_ends_well(tmp_path, has_source):
    source = write_model(tmp_path / "my model/model.safetensors", {"w": counting("F16", [30, 20])})
    output = run(DEMO, *["my model"] * has_source, cwd=source.parents[1]).stdout
    place = "[10,10]" if has_source else "[21,32]"
    assert (
        output.startswith("Building the two programs: done in ") and len(output.splitlines()) < 60
    )
    assert f"only at {place}" in output and "\nsame: " in output
    assert has_source or f"max 500 at {place}" in (BUILD / "demo.svg").read_text()


def test_a_model_with_no_matrix(tmp_path):
    source = write_model(tmp_path / "m.safetensors", {"w": counting("I8", [3])})
    assert "no matrix" in run(DEMO, source).stdout


def test_a_source_that_is_not_there(tmp_path):
    assert "absent" in run(DEMO, tmp_path / "absent", status=1).stderr
