"""backlog.py JOBS: what so many waiting jobs cost the controller, its successor and squeue."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone

import controller
from api import Api, run, wait_until
from starts import CLIENTS, bound_pods

NODES = 200
USERS = [f"user-{number}" for number in range(20)]
# Longer than the pause between two reviews of an unchanged queue.
QUIET_SECONDS = 45


def fill_nodes(api: Api) -> None:
    """One job runs on each node, as far as the controller can tell."""
    bindings, path = bound_pods(api, "owner"), "/api/v1/namespaces/owner/pods"
    for number in range(NODES):
        controller.submit(api, "owner", f"j{number}", "full", cpus=128, minutes=600 + number)
    bindings.wait_for(NODES)
    running = {"running": {"startedAt": datetime.now(timezone.utc).strftime("%FT%TZ")}}
    container = {"name": "job", "image": controller.IMAGE, "imageID": "", "ready": True, "restartCount": 0}
    for pod in api.items(path):
        status = {"phase": "Running", "containerStatuses": [{**container, "state": running}]}
        api.call("PATCH", f"{path}/{pod['metadata']['name']}/status", {"status": status})


def seconds_to_list(jobs: int, *command: str) -> float:
    began = time.perf_counter()
    lines = run(*command).count("\n")
    if lines != jobs:
        sys.exit(f"error: {' '.join(command)} listed {lines} jobs, not {jobs}")
    return time.perf_counter() - began


def main(jobs: int) -> None:
    api = Api()
    for pool, nodes in [("full", NODES), ("spare", 1)]:
        api.add_nodes(pool, nodes)
        controller.add_partition(api, pool)
    for user in [*USERS, "owner", "late"]:
        api.add_namespace(user)
    controller.add_account(api, [*USERS, "owner", "late"])
    hpcq = controller.Controller(api)

    def submit(number: int) -> None:
        user, cpus, minutes = USERS[number % len(USERS)], 2 ** (number % 7), 30 * (1 + number % 11)
        controller.submit(api, user, f"j{number}", "full", cpus, minutes)

    with hpcq, ThreadPoolExecutor(CLIENTS) as clients:
        wait_until("the controller", hpcq.is_scheduling)
        fill_nodes(api)
        list(clients.map(submit, range(jobs)))
        wait_until("every job's status", lambda: hpcq.writes_within(12) == 0)
        cpu_seconds = hpcq.cpu_seconds()
        print(f"idle-writes {hpcq.writes_within(QUIET_SECONDS)}")
        print(f"idle-cpu {100 * (hpcq.cpu_seconds() - cpu_seconds) / QUIET_SECONDS:.1f}")
        print(f"memory {hpcq.peak_megabytes():.0f}")
        print(f"squeue {seconds_to_list(jobs + NODES, controller.PROGRAM, 'squeue', '--noheader'):.1f}")
        print(f"kubectl {seconds_to_list(jobs + NODES, 'kubectl', 'get', 'hpcjobs', '-A', '--no-headers'):.1f}")
        print(f"memory-with-squeue {hpcq.peak_megabytes():.0f}")

    bindings = bound_pods(api, "late")
    controller.submit(api, "late", "late", "spare")
    began = time.perf_counter()
    with hpcq:
        bindings.wait_for(1)
        print(f"takeover {time.perf_counter() - began:.1f}\nmemory-of-successor {hpcq.peak_megabytes():.0f}")
        print(f"writes-of-successor {hpcq.total('hpcq_api_writes_total') + hpcq.writes_within(12):.0f}")


if __name__ == "__main__":
    main(int(sys.argv[1]))
