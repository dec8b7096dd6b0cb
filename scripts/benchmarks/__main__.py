"""Runs the suites: each is a module of `suites` with a function `run(bench)`."""

import argparse
import importlib
import os
import platform
import re
import tempfile
from pathlib import Path

from benchmarks.harness import Bench


def describe_machine() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    user = "root" if os.geteuid() == 0 else "an ordinary user"
    return (
        f"{len(os.sched_getaffinity(0))} cores of {(models or [platform.machine()])[0]}, "
        f"{memory:.0f} GiB, Linux {platform.release()}, as {user}"
    )


def main() -> None:
    known = sorted(path.stem for path in Path(__file__).with_name("suites").glob("[a-z]*.py"))
    parser = argparse.ArgumentParser(prog="scripts/bench")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(known))
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--folder", type=Path, default="/var/tmp", help="on the disk to measure")
    parser.add_argument("--baseline", type=Path, metavar="BUILD", help="another build to race")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(known):
        parser.error(f"no suite is called {unknown.pop()}; there are {', '.join(known)}")

    print(f"Machine: {describe_machine()}.")
    print(f"Method: medians of {arguments.rounds} interleaved rounds, after one to warm up.")
    if arguments.baseline:
        print("In brackets is our time or memory over the baseline build's.")
    print("A ratio is our speed over the peer's.\n")
    print("| Work | Ours | Peer | Ratio | Target | |\n|---|---|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory(prefix="stfs-bench-", dir=arguments.folder) as folder:
        os.chmod(folder, 0o755)
        baseline = arguments.baseline and arguments.baseline.resolve()
        bench = Bench(Path(os.environ["STFS_BUILD"]), Path(folder), arguments.rounds, baseline)
        for name in arguments.suites or known:
            importlib.import_module(f"benchmarks.suites.{name}").run(bench)


main()
