#!/usr/bin/env python3
"""Asks Slurm's scontrol about each host list, and prints the cases with its answers.

    record-hostlists.py < hostlist-cases.jsonl > new.jsonl

Only `op` and `input` are read. scontrol needs a slurm.conf, and no running cluster.
"""

import json
import subprocess
import sys


def show(what: str, text: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["scontrol", "show", what, text], capture_output=True, text=True, check=False)


for line in sys.stdin:
    case = {key: json.loads(line)[key] for key in ("op", "input")}
    answer = show("hostnames" if case["op"] == "expand" else "hostlistsorted", case["input"])
    if answer.stderr:
        case["error"] = answer.stderr.strip()
    elif case["op"] == "expand":
        case["expect"] = answer.stdout.split()
    else:
        case |= {"expect": answer.stdout.strip(), "unsorted": show("hostlist", case["input"]).stdout.strip()}
    print(json.dumps(case))
