"""Fixtures for every Python test, the report of what was not checked, and the rule that CI allows
no skip. Under xdist a test runs in another process than the summary, so whatever the summary needs
travels in the test's `user_properties`.
"""

import collections
import contextlib
import itertools
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from support.models import write_model
from support.mounts import Mount, fusermount_complaint, mount_entry, unmount
from support.programs import CLI, IS_SANITIZED, MOUNT, SANITIZERS, linked_sanitizers, run

pytest_plugins = ["support.remote_fixtures"]

PARTLY = "passed without a check of memory"

# GCC 12's leak checker guesses where a loaded library's thread-local data lies, and can crash.
os.environ.setdefault("ASAN_OPTIONS", "intercept_tls_get_addr=0")
SUPPRESSIONS = Path(__file__).resolve().parent / "support/tsan_suppressions.txt"
os.environ.setdefault("TSAN_OPTIONS", f"suppressions='{SUPPRESSIONS}'")


def pytest_configure():
    """A background job ignores these, and so would its children. They do not inherit a handler."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_sessionstart():
    """A build that wrongly passed for sanitized would switch the checks of memory off."""
    for program in filter(Path.exists, (MOUNT, CLI)):
        if (linked := linked_sanitizers(program)) != SANITIZERS:
            raise pytest.UsageError(
                f"{program} has the sanitizers {sorted(linked)}, but STFS_SANITIZE in its "
                f"CMakeCache.txt names {sorted(SANITIZERS)}; build it again"
            )


def pytest_report_teststatus(report):
    if report.when == "call" and report.passed and (PARTLY, True) in report.user_properties:
        return PARTLY, "m", PARTLY.upper()
    return None


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"A skip is a failure in CI: {report.longrepr}"


@pytest.fixture(autouse=True)
def _plain_environment(monkeypatch):
    for name in ("SUDO_UID", "SUDO_GID", "SUDO_USER"):
        monkeypatch.delenv(name, raising=False)
    previous = os.umask(0o022)
    yield
    os.umask(previous)


@pytest.fixture
def tmp_path():
    """Unlike pytest's own, other users can reach it, and it is removed at once."""
    path = Path(tempfile.mkdtemp(prefix="stfs-")).resolve()
    path.chmod(0o755)
    yield path
    # A daemon that has just been unmounted may be removing its mountpoint meanwhile.
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        shutil.rmtree(path)


@pytest.fixture(scope="session")
def fuse():
    """Skips the test where nothing can be mounted. The program under test has no say in that."""
    if not os.access("/dev/fuse", os.R_OK | os.W_OK) or not shutil.which("fusermount3"):
        pytest.skip("FUSE is not available: it needs /dev/fuse and fusermount3")
    if complaint := fusermount_complaint():
        pytest.skip(f"FUSE is not available: {complaint}")


@pytest.fixture
def root():
    if os.geteuid() != 0:
        pytest.skip("it needs root, to act as other users")


@pytest.fixture
def mount(fuse, tmp_path):
    """`mount(source, options)`, where `source` may be a dictionary of tensors to write first."""
    numbers = itertools.count()

    def start(source, options="", **more):
        number = next(numbers)
        if isinstance(source, dict):
            source = write_model(tmp_path / f"model{number}.safetensors", source)
        mounted = Mount(source, tmp_path / f"mnt{number}", options, **more)
        mounted.source = source
        cleanup.callback(mounted.close)
        assert mounted.is_ready, mounted.log
        return mounted

    with contextlib.ExitStack() as cleanup:
        yield start


@pytest.fixture
def refusal(tmp_path):
    """`refusal(source, options)` gives the message of a mount that must fail and leave nothing."""

    def attempt(source, options="", status=32, **more):
        path = tmp_path / "refused"
        try:
            flags = ["-o", options] if options else []
            result = run(MOUNT, source, path, *flags, status=status, **more)
            assert not mount_entry(path)
            assert not path.exists()
        finally:
            unmount(path)
        return result.stderr

    return attempt


@pytest.fixture
def measures_memory(record_property):
    """Whether the programs' memory can be measured or limited. A sanitizer holds freed memory back
    and reserves terabytes, so there the test does the rest, and is not reported as plainly passed.
    """
    record_property(PARTLY, IS_SANITIZED)
    return not IS_SANITIZED


@pytest.fixture
def tally(record_property):
    """A counter of the work done, such as bytes verified. The sums are printed at the end."""
    counts = collections.Counter()
    yield counts
    record_property("tally", dict(counts))


def pytest_terminal_summary(terminalreporter):
    totals = collections.Counter()
    for report in itertools.chain.from_iterable(terminalreporter.stats.values()):
        if getattr(report, "when", None) == "teardown":
            totals.update(dict(report.user_properties).get("tally", {}))
    for what, count in sorted(totals.items()):
        terminalreporter.write_line(f"{count:,} {what}")
    if partly := terminalreporter.stats.get(PARTLY):
        title = f"{len(partly)} TESTS DID NOT CHECK MEMORY, which needs a build with no sanitizer"
        terminalreporter.write_sep("!", title, yellow=True, bold=True)
        for file, count in sorted(collections.Counter(r.fspath for r in partly).items()):
            terminalreporter.write_line(f"{count} in {file}")
    if skipped := terminalreporter.stats.get("skipped"):
        title = f"{len(skipped)} TESTS DID NOT RUN, so this proves less than it should"
        terminalreporter.write_sep("!", title, yellow=True, bold=True)
        for reason in sorted({report.longrepr[2] for report in skipped}):
            terminalreporter.write_line(reason)
