"""A thin client of the local cluster's API server, so that the load costs the machine little."""

import base64
import http.client
import json
import ssl
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import urlsplit

Object = dict[str, Any]
PATIENCE = 300


def run(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def wait_until(what: str, holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not holds():
        if time.monotonic() > deadline:
            sys.exit(f"error: waited {PATIENCE} s for {what}")
        time.sleep(0.2)


class Api:
    def __init__(self) -> None:
        self.config: Object = json.loads(run("kubectl", "config", "view", "--raw", "--output", "json"))
        cluster = self.config["clusters"][0]["cluster"]
        self._host = urlsplit(cluster["server"]).netloc
        self._tls = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
        self._login = {"Authorization": "Bearer " + self.config["users"][0]["user"]["token"]}
        self._thread = threading.local()

    def _connect(self, timeout: int | None = PATIENCE) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection(self._host, context=self._tls, timeout=timeout)

    def call(self, method: str, path: str, body: Object | None = None) -> bytes:
        # The API server closes a connection that has been idle for 90 s.
        if time.monotonic() > getattr(self._thread, "fresh_until", 0):
            self._thread.connection = self._connect()
        self._thread.fresh_until = time.monotonic() + 60
        connection: http.client.HTTPSConnection = self._thread.connection
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        connection.request(method, path, json.dumps(body) if body else None, {**self._login, "Content-Type": kind})
        reply = connection.getresponse()
        text = reply.read()
        if reply.status >= 300:
            sys.exit(f"error: {method} {path}: {reply.status} {text[:300]!r}")
        return text

    def items(self, path: str) -> list[Object]:
        items: list[Object] = json.loads(self.call("GET", path))["items"]
        return items

    def create(self, version: str, kind: str, name: str, spec: Object, namespace: str = "") -> None:
        root = "/api/v1" if version == "v1" else f"/apis/{version}"
        scope = f"/namespaces/{namespace}" if namespace else ""
        body = {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}
        self.call("POST", f"{root}{scope}/{kind.lower()}s", body)

    def watch(self, path: str) -> Iterator[bytes]:
        """The API server drops a watcher that falls behind. The next watch then repeats what exists."""
        while True:
            connection = self._connect(timeout=None)
            connection.request("GET", f"{path}&watch=1&resourceVersion=0", headers=self._login)
            yield from connection.getresponse()

    def add_nodes(self, pool: str, count: int) -> None:
        """Node objects with no kubelet, so that only the control path is timed."""
        room = {"cpu": "128", "memory": "256Gi", "pods": "250"}
        status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
        for name in (f"{pool}-{number}" for number in range(count)):
            self.call("POST", "/api/v1/nodes", {"metadata": {"name": name, "labels": {"pool": pool}}, "status": status})
            self.call("PATCH", f"/api/v1/nodes/{name}", {"spec": {"taints": None}})

    def add_namespace(self, name: str) -> None:
        self.create("v1", "Namespace", name, {})
        wait_until("a service account", lambda: self.items(f"/api/v1/namespaces/{name}/serviceaccounts"))
