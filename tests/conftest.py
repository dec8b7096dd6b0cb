"""Fixtures for every Python test, and the rule that CI allows no skip."""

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
from support.programs import MOUNT, run

pytest_plugins = ["support.remote_fixtures"]

TALLY = pytest.StashKey()


def pytest_configure():
    """A background job ignores these, and so would its children. They do not inherit a handler."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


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
def tally(pytestconfig):
    """A counter of the work done, such as bytes verified. The sums are printed at the end."""
    return pytestconfig.stash.setdefault(TALLY, collections.Counter())


def pytest_terminal_summary(terminalreporter, config):
    for what, count in config.stash.get(TALLY, {}).items():
        terminalreporter.write_line(f"{count:,} {what}")
    if skipped := terminalreporter.stats.get("skipped"):
        title = f"{len(skipped)} TESTS DID NOT RUN, so this proves less than it should"
        terminalreporter.write_sep("!", title, yellow=True, bold=True)
        for reason in sorted({report.longrepr[2] for report in skipped}):
            terminalreporter.write_line(reason)
