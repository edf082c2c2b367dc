"""starts.py pod|job|hpcq BURST: how fast one-pod jobs become pods that are bound to a node."""

import re
import statistics
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import controller
from api import PATIENCE, Api, Object, wait_until

NODES = 200
LONE_JOBS = 30
CLIENTS = 8
USER = "bench"
CONTAINER = {
    "name": "main",
    "image": controller.IMAGE,
    "command": ["sleep", "600"],
    "resources": {"limits": {"cpu": "1", "memory": "1Gi"}},
}
POD: Object = {"restartPolicy": "Never", "containers": [CONTAINER]}
ACTIVE = (f"/apis/batch/v1/namespaces/{USER}/jobs?", b'"active":1')
STARTING = (f"/apis/{controller.VERSION}/namespaces/{USER}/hpcjobs?", b'"state":"Starting"')


class Sightings:
    """Counts the objects that a watch shows with this text in them."""

    def __init__(self, api: Api, path: str, text: bytes = b"") -> None:
        self._path = path
        self._seen = threading.Semaphore(0)
        threading.Thread(target=self._follow, args=(api, text), daemon=True).start()

    def _follow(self, api: Api, text: bytes) -> None:
        seen = set()
        for event in api.watch(self._path):
            uid = re.search(rb'"uid":"([^"]+)"', event)
            if uid and uid[1] not in seen and text in event:
                seen.add(uid[1])
                self._seen.release()

    def wait_for(self, count: int) -> None:
        if not all(self._seen.acquire(timeout=PATIENCE) for _ in range(count)):
            sys.exit(f"error: {self._path} showed nothing new for {PATIENCE} s")


def bound_pods(api: Api, namespace: str) -> Sightings:
    return Sightings(api, f"/api/v1/namespaces/{namespace}/pods?fieldSelector=spec.nodeName!%3D")


def api_writes(api: Api) -> float:
    """By anybody, to the kinds that a job's start touches."""
    series = r'^apiserver_request_total\{.*resource="(?:pods|jobs|hpcjobs|events|configmaps)".*verb="(?:POST|PUT|PATCH)".* (\S+)$'
    return sum(map(float, re.findall(series, api.call("GET", "/metrics").decode(), re.MULTILINE)))


def measure(api: Api, burst: int, submit: Callable[[int], None], status: tuple[str, bytes] | None = None) -> None:
    """`status` is where the jobs are, and what each must show once it has a pod."""
    bindings = bound_pods(api, USER)
    with ThreadPoolExecutor(CLIENTS) as clients:

        def seconds_for(numbers: range) -> float:
            # So that what follows the last start is not counted against this one.
            time.sleep(0.2)
            began = time.perf_counter()
            list(clients.map(submit, numbers))
            bindings.wait_for(len(numbers))
            return time.perf_counter() - began

        latency = statistics.median(seconds_for(range(number, number + 1)) for number in range(LONE_JOBS))
        before = api_writes(api)
        seconds = seconds_for(range(LONE_JOBS, LONE_JOBS + burst))
    bound = time.perf_counter()
    if status:
        Sightings(api, *status).wait_for(LONE_JOBS + burst)
    print(f"rate {burst / seconds:.0f}\nrate-with-statuses {burst / (seconds + time.perf_counter() - bound):.0f}")
    print(f"latency {1000 * latency:.1f}\nwrites {(api_writes(api) - before) / burst:.1f}")


def main(contender: str, burst: int) -> None:
    api = Api()
    api.add_nodes("wide", NODES)
    api.add_namespace(USER)
    if contender == "pod":
        bound = [{**POD, "nodeName": f"wide-{number}"} for number in range(NODES)]
        measure(api, burst, lambda it: api.create("v1", "Pod", f"j{it}", bound[it % NODES], USER))
    elif contender == "job":
        job: Object = {"template": {"spec": POD}}
        measure(api, burst, lambda it: api.create("batch/v1", "Job", f"j{it}", job, USER), ACTIVE)
    else:
        controller.add_partition(api, "wide")
        controller.add_account(api, [USER])
        with controller.Controller(api) as hpcq:
            wait_until("the controller", hpcq.is_scheduling)
            measure(api, burst, lambda it: controller.submit(api, USER, f"j{it}", "wide"), STARTING)
            print(f"memory {hpcq.peak_megabytes():.0f}\ncpu {1000 * hpcq.cpu_seconds() / (LONE_JOBS + burst):.1f}")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
