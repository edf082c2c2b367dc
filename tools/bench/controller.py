"""hpcq's controller as a process of this machine, with the rights and the Service that the chart gives it."""

import copy
import json
import os
import re
import subprocess
import time
import urllib.request
from pathlib import Path

from api import Api, Object, run, wait_until

NAMESPACE = "hpcq-system"
VERSION = "hpcq.io/v1alpha1"
IMAGE = "localhost/busybox:1"
ADDRESS = os.environ["HPCQ_BENCH_ADDRESS"]
PROGRAM = os.environ["HPCQ_BENCH_PROGRAM"]
WORK = Path(os.environ["HPCQ_BENCH_WORK"])
METRICS = f"{ADDRESS}:8080"
QUEUE = f"{ADDRESS}:8081"


def add_partition(api: Api, name: str) -> None:
    api.create(VERSION, "Partition", name, {"nodeSelector": {"matchLabels": {"pool": name}}})


def add_account(api: Api, users: list[str]) -> None:
    api.create(VERSION, "Account", "bench", {"namespaces": users, "budget": {"coreHours": 10**8}})


def submit(api: Api, user: str, name: str, partition: str, cpus: int = 1, minutes: int = 60) -> None:
    spec = {"partition": partition, "account": "bench", "time": str(minutes), "cpusPerTask": cpus, "memory": "1Gi"}
    api.create(VERSION, "HpcJob", name, {**spec, "image": IMAGE, "command": ["sleep", "600"]}, user)


class Controller:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._pod = self._stand_in_for_pod()
        config = copy.deepcopy(api.config)
        token = run("kubectl", "create", "token", "hpcq-controller", "--namespace", NAMESPACE, "--duration", "6h")
        config["users"][0]["user"] = {"token": token.strip()}
        config["contexts"][0]["context"]["namespace"] = NAMESPACE
        self._config = WORK / "controller.kubeconfig"
        self._config.touch(mode=0o600)
        self._config.write_text(json.dumps(config))
        options = ["--namespace", NAMESPACE, "--audience", "hpcq", "--duration", "6h"]
        self._caller = {"X-Hpcq-Token": run("kubectl", "create", "token", "default", *options).strip()}

    def _stand_in_for_pod(self) -> str:
        """The chart's pod never runs here. Giving it this machine's address leads the queue's Service to us."""
        path = f"/api/v1/namespaces/{NAMESPACE}/pods"
        wait_until("the chart's pod to be bound", lambda: self._api.items(f"{path}?fieldSelector=spec.nodeName!%3D"))
        name: str = self._api.items(path)[0]["metadata"]["name"]
        status: Object = {"phase": "Running", "podIP": ADDRESS, "conditions": [{"type": "Ready", "status": "True"}]}
        self._api.call("PATCH", f"{path}/{name}/status", {"status": status})
        return name

    def __enter__(self) -> "Controller":
        command = [PROGRAM, "controller", "--pod-name", self._pod, "--metrics-addr", METRICS, "--queue-addr", QUEUE]
        command += ["--priority-class=hpcq", "--bind-viewers", "--history-service=hpcq-history"]
        with (WORK / "controller.log").open("a") as log:
            self._process = subprocess.Popen(command, stderr=log, env={"KUBECONFIG": str(self._config)})
        return self

    def __exit__(self, *_: object) -> None:
        self._process.terminate()
        self._process.wait()

    def _read(self, place: str) -> str:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(urllib.request.Request(f"http://{place}", headers=self._caller)) as reply:
            text: str = reply.read().decode()
            return text

    def is_scheduling(self) -> bool:
        try:
            return bool(self._read(f"{QUEUE}/v1/config"))
        except OSError:
            return False

    def total(self, series: str) -> float:
        """The sum of the series that begin so."""
        lines = self._read(f"{METRICS}/metrics").splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(series))

    def writes_within(self, seconds: int) -> int:
        before = self.total("hpcq_api_writes_total")
        time.sleep(seconds)
        return int(self.total("hpcq_api_writes_total") - before)

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self._process.pid}/stat").read_text().split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
