"""Sums the squares of 1 to 200 on workers that have jobs of their own, and reach this one by its address or its name."""

import os
import socket
import sys

from dask_jobqueue import SLURMCluster
from distributed import Client


def squares(numbers: range) -> int:
    return sum(number * number for number in numbers)


def main(route: str, jobs: int) -> None:
    options = {"contact_address": f"tcp://{socket.gethostname()}:8786", "port": 8786} if route == "name" else {}
    # With no interface, Dask looks for the one that leads to a public address.
    cluster = SLURMCluster(
        queue=os.environ["PARTITION"],
        account=os.environ["ACCOUNT"],
        cores=1,
        memory="1GB",
        interface="eth0",
        log_directory="logs",
        scheduler_options=options,
    )
    with cluster, Client(cluster) as client:
        cluster.scale(jobs=jobs)
        client.wait_for_workers(jobs, timeout=90)
        if route == "name":
            for command in client.run(lambda: sys.argv).values():
                assert options["contact_address"] in command, command
        ids = client.run(lambda: os.environ["SLURM_JOB_ID"])
        # Each worker has a part, so the one that adds them up must fetch from the others.
        parts = [client.submit(squares, range(1 + index, 201, jobs), workers=worker) for index, worker in enumerate(ids)]
        print("sum:", client.submit(sum, parts).result(timeout=60))
        print("workers:", ",".join(ids.values()))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
