"""service-proxy.py API_ADDRESS PKI_FOLDER PORT: does kube-proxy's work for one port of the local cluster's Services.

It runs in the control plane's network namespace, where every cluster IP is a local address.
"""

import contextlib
import http.client
import json
import random
import socket
import ssl
import struct
import sys
import threading
import time
from pathlib import Path
from typing import Any

CONNECT_SECONDS = 3
Address = tuple[str, int]


class Watch(threading.Thread):
    """Every object of one kind. It keeps the last that it saw while the API server is away."""

    def __init__(self, api: str, pki: Path, path: str) -> None:
        super().__init__(daemon=True)
        self.api, self.path = api, path
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.tls.load_verify_locations(pki / "ca.crt")
        # The administrator's is the first.
        self.token = (pki / "tokens.csv").read_text().split(",")[0]
        self.objects: dict[str, Any] = {}
        self.start()

    def run(self) -> None:
        while True:
            try:
                self.follow()
            except (OSError, http.client.HTTPException, ValueError, KeyError) as error:
                print(f"the watch of {self.path} has ended: {error!r}", flush=True)
            time.sleep(1)

    def follow(self) -> None:
        with contextlib.closing(http.client.HTTPSConnection(self.api, context=self.tls)) as connection:
            # Without a resource version, a watch begins with every object that exists.
            connection.request("GET", f"{self.path}?watch=true", headers={"Authorization": f"Bearer {self.token}"})
            seen: dict[str, Any] = {}
            for line in connection.getresponse():
                event = json.loads(line)
                uid = event["object"]["metadata"]["uid"]
                seen[uid] = event["object"]
                if event["type"] == "DELETED":
                    del seen[uid]
                self.objects = dict(seen)


def ready_endpoints(services: Watch, slices: Watch, address: Address) -> list[Address]:
    ports = {
        (service["metadata"]["namespace"], service["metadata"]["name"], port.get("name", ""))
        for service in services.objects.values()
        for port in service["spec"].get("ports") or []
        if (service["spec"].get("clusterIP"), port["port"]) == address
    }
    found = []
    for part in slices.objects.values():
        owner = part["metadata"]["namespace"], part["metadata"].get("labels", {}).get("kubernetes.io/service-name")
        ready = [end["addresses"][0] for end in part.get("endpoints") or [] if end["conditions"].get("ready", True)]
        for port in part.get("ports") or []:
            if (*owner, port.get("name", "")) in ports:
                found += [(host, port["port"]) for host in ready]
    return found


def copy(source: socket.socket, sink: socket.socket) -> None:
    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 18):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def forward(client: socket.socket, endpoints: list[Address]) -> None:
    with client:
        try:
            server = socket.create_connection(random.choice(endpoints), CONNECT_SECONDS)
        except (IndexError, OSError):
            # Closes it with a reset, the nearest thing to kube-proxy's refusal.
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            return
        with server:
            server.settimeout(None)
            answers = threading.Thread(target=copy, args=(server, client), daemon=True)
            answers.start()
            copy(client, server)
            answers.join()


def main(api: str, pki: str, port: str) -> None:
    services = Watch(api, Path(pki), "/api/v1/services")
    slices = Watch(api, Path(pki), "/apis/discovery.k8s.io/v1/endpointslices")
    listener = socket.create_server(("", int(port)), backlog=1024)
    while True:
        client, _ = listener.accept()
        endpoints = ready_endpoints(services, slices, client.getsockname())
        threading.Thread(target=forward, args=(client, endpoints), daemon=True).start()


if __name__ == "__main__":
    main(*sys.argv[1:])
