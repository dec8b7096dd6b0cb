"""The test run's own report says what was not checked, in one process or in several."""

import os
import shutil
import sys

import pytest

from support.programs import PROJECT, run

SAMPLE = """
import pytest

@pytest.mark.parametrize("count", [1000, 200, 30, 4])
def test_counting(tally, count):
    tally["things"] += count

def test_memory(measures_memory):
    assert measures_memory == {is_plain}

def test_skipped():
    pytest.skip("there is no such device")
"""


@pytest.fixture
def run_sample(tmp_path):
    """Runs the sample under our conftest.py, on a build whose program holds only `symbols`."""

    def attempt(setting, symbols, *flags, status=0, ci=""):
        (tmp_path / "CMakeCache.txt").write_text(f"{setting}\n")
        (tmp_path / "mount.safetensors").write_text(symbols)
        (tmp_path / "test_sample.py").write_text(SAMPLE.format(is_plain=not symbols))
        shutil.copy(PROJECT / "tests/conftest.py", tmp_path)
        env = os.environ | {"STFS_BUILD": str(tmp_path), "PYTHONPATH": f"{PROJECT}/tests", "CI": ci}
        result = run(sys.executable, "-m", "pytest", *flags, cwd=tmp_path, env=env, status=status)
        return result.stdout + result.stderr

    return attempt


@pytest.mark.parametrize("flags", [[], ["-n2"]])
def test_counts_skips_and_unchecked_memory_are_reported(run_sample, flags):
    output = run_sample("STFS_SANITIZE:STRING=address,undefined", "__asan_init", *flags)
    assert "\n1,234 things\n" in output
    assert "1 TESTS DID NOT RUN" in output and "there is no such device" in output
    assert "1 TESTS DID NOT CHECK MEMORY" in output and "1 in test_sample.py" in output
    assert "4 passed, 1 skipped, 1 passed without a check of memory" in output


def test_a_plain_build_checks_memory_and_ci_allows_no_skip(run_sample):
    output = run_sample("STFS_SANITIZE:UNINITIALIZED=", "", "-n2", status=1, ci="1")
    assert "1 failed, 5 passed in" in output and "A skip is a failure in CI" in output


@pytest.mark.parametrize(
    ("setting", "symbols"), [("address", ""), ("", "__tsan_init"), ("thread", "__asan_init")]
)
def test_a_build_that_disagrees_with_its_programs_runs_nothing(run_sample, setting, symbols):
    output = run_sample(f"STFS_SANITIZE:STRING={setting}", symbols, status=4)
    assert "build it again" in output and "passed" not in output
