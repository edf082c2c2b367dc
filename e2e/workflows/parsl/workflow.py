"""Sums the squares of 1 to 200 in a block of two nodes, a half on each. It runs in a job, where the block can reach it."""

import os

import parsl
from parsl.addresses import address_by_hostname
from parsl.app.errors import BashExitFailure
from parsl.executors import HighThroughputExecutor
from parsl.jobs.states import JobState
from parsl.launchers import SrunLauncher
from parsl.providers import SlurmProvider


@parsl.python_app
def squares(first: int, last: int) -> tuple[int, str, str]:
    import glob
    import os
    import pathlib
    import socket
    import time

    # Each half waits for the other to begin, so that one worker cannot take both.
    pathlib.Path(f"{first}.begun").touch()
    while len(glob.glob("*.begun")) < 2:
        time.sleep(0.2)
    return sum(number * number for number in range(first, last + 1)), socket.gethostname(), os.environ["SLURM_JOB_ID"]


@parsl.bash_app
def fail() -> str:
    return "exit 3"


provider = SlurmProvider(
    partition=os.environ["PARTITION"],
    account=os.environ["ACCOUNT"],
    nodes_per_block=2,
    cores_per_node=1,
    mem_per_node=1,
    # The partition has two nodes, and this job is on one of them.
    exclusive=False,
    launcher=SrunLauncher(),
)
# With no address, Parsl asks a public service for one.
executor = HighThroughputExecutor(address=address_by_hostname(), provider=provider)

with parsl.load(parsl.Config(executors=[executor], usage_tracking=0)):
    halves = [squares(1, 100), squares(101, 200)]
    sums, hosts, jobs = zip(*(half.result(timeout=180) for half in halves), strict=True)
    [block] = set(jobs)
    assert len(set(hosts)) == 2 and block != os.environ["SLURM_JOB_ID"], (hosts, block)
    [status] = provider.status([block])
    assert status.state == JobState.RUNNING, status
    failure = fail().exception(timeout=60)
    assert isinstance(failure, BashExitFailure) and failure.exitcode == 3, failure
    print("sum:", sum(sums))
    print("block:", block)
