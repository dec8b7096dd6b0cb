"""The manual's job, under a Slurm of one node on loopback. scripts/endurance runs it."""

import contextlib
import os
import re
import shutil
import socket
import subprocess

import pytest

from support.distributed import write_dcp
from support.exports import files_in
from support.models import counting
from support.mounts import wait_until
from support.programs import BUILD, CLI, PROJECT, run

pytestmark = pytest.mark.skipif(not shutil.which("slurmctld"), reason="it needs Slurm")

CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
AuthInfo=socket={folder}/munge.socket
SlurmUser=root
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
NodeName={host} NodeAddr=127.0.0.1 CPUs=4
PartitionName=all Nodes=ALL Default=YES
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as held:
        return held.getsockname()[1]


@pytest.fixture
def _slurm(root, tmp_path, monkeypatch):
    folder = tmp_path / "slurm"
    (folder / "spool").mkdir(parents=True)
    host = socket.gethostname().split(".")[0]
    text = CONFIGURATION.format(host=host, folder=folder, ports=[free_port(), free_port()])
    (folder / "slurm.conf").write_text(text)
    monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
    monkeypatch.setenv("PATH", f"{BUILD}:{os.environ['PATH']}")
    run("mungekey", "--create", f"--keyfile={folder}/key")
    munged = ["munged", "--foreground", "--force", f"--socket={folder}/munge.socket"]
    munged += [f"--{name}-file={folder}/{name}" for name in ("key", "pid", "seed")]
    with contextlib.ExitStack() as running:
        for command in (munged, ["slurmctld", "-D"], ["slurmd", "-D"]):
            daemon = running.enter_context(subprocess.Popen(command))
            running.callback(daemon.terminate)
            wait_until((folder / "munge.socket").exists, "munge to start")
        wait_until(lambda: "idle" in run("sinfo", status=None).stdout, "the node", 60)
        yield


@pytest.mark.timeout(300)
@pytest.mark.usefixtures("_slurm")
def test_the_manuals_job_converts_a_checkpoint(tmp_path):
    manual = (PROJECT / "mount/doc/safetensors-fs-distributed.7.md").read_text()
    script = re.search(r"```\n(#!/bin/sh\n.*?)```", manual, re.DOTALL)[1]
    (tmp_path / "export.sh").write_text(script.replace("5GB", "1"))
    write_dcp(tmp_path / "step", {f"w{i}": counting("F32", [8, 3]) for i in range(11)}, 4)

    run("sbatch", "--wait", "--array=0-4,6-7", "export.sh", "step", "model", cwd=tmp_path)
    assert "model.safetensors.index.json" not in files_in(tmp_path / "model")
    run("sbatch", "--wait", "--array=5", "export.sh", "step", "model", cwd=tmp_path)
    assert len(files_in(tmp_path / "model")) == 12
    run(CLI, "diff", tmp_path / "step", tmp_path / "model", "-o", "dtype=bf16")
