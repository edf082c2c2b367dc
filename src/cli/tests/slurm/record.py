#!/usr/bin/env python3
"""Asks Slurm what it makes of each submission, and prints the cases with its answers.

    record.py < sbatch-cases.jsonl > new.jsonl

Run it as an ordinary user on the login host of an idle cluster that was made from reference/. That user takes the
place of user-a, and the job ids must have seven digits (FirstJobId=7310001). To add a case, add a line with its
`name` and `args`. It may have a `script`, `env`, `stdin` and `files`; the rest of a line is recorded anew.
"""

import datetime
import json
import os
import pwd
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

Record = dict[str, Any]

INPUTS = ("name", "script", "args", "env", "stdin", "files")
DEFAULT_SCRIPT = "#!/bin/bash\nsleep 60\n"
USER = pwd.getpwuid(os.getuid())
BASE_ENV = {"PATH": "/usr/bin:/bin", "USER": USER.pw_name, "HOME": USER.pw_dir, "TZ": "UTC"}
BASE_ENV |= {name: value for name, value in os.environ.items() if name == "SLURM_CONF"}
UNSET = {None, "", "(null)", "N/A", "*"}
# A job may show one of these until both schedulers have looked at it, or while the job of the last case is ending.
PASSING_REASONS = {"None", "Resources", "Priority", "PartitionTimeLimit"}
TEXTS = {
    "Comment": "comment",
    "WorkDir": "workdir",
    "TresPerJob": "gres_per_job",
    "TresPerNode": "gres_per_node",
    "TresPerSocket": "gres_per_socket",
    "TresPerTask": "gres_per_task",
    "Dependency": "dependency",
    "ReqNodeList": "nodelist",
    "ExcNodeList": "exclude",
    "Features": "constraint",
    "MailUser": "mail_user",
    "Exclusive": "exclusive",
}


def run(*words: str) -> str:
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout


def show(job: str) -> list[dict[str, str]]:
    """The records of `scontrol show job`, in the order of a heterogeneous job's components."""
    records = []
    for block in run("scontrol", "show", "job", job).strip().split("\n\n"):
        record = {}
        for line in map(str.lstrip, block.split("\n")):
            whole = re.match(r"(?:JobId=.*? )?(JobName|Comment|Extra|WorkDir|SubmitLine|StdErr|StdIn|StdOut)=(.*)", line)
            if whole:
                record[whole[1]] = whole[2].removesuffix(" ") if whole[1] == "Comment" else whole[2]
            words = line[: whole.start(1)].split() if whole else line.split()
            record.update(word.split("=", 1) for word in words if "=" in word)
        records.append(record)
    return sorted(records, key=lambda record: int(record.get("HetJobOffset", 0)))


def minutes(text: str) -> int | str:
    clock = re.fullmatch(r"(?:(\d+)-)?(\d+):(\d+):\d+", text)
    return int(clock[1] or 0) * 1440 + int(clock[2]) * 60 + int(clock[3]) if clock else text


def megabytes(text: str) -> int:
    unit = text[-1] if text[-1] in "MGTP" else "M"
    return round(float(text.removesuffix(unit)) * 1024 ** "MGTP".index(unit))


def request(shown: dict[str, str]) -> Record:
    """What a held job asks for, with Slurm's defaults filled in."""

    def value(key: str, convert: Any = str) -> Any:
        return None if shown.get(key) in UNSET else convert(shown[key])

    def counts(key: str) -> list[int | None]:
        return [int(count) or None if count.isdigit() else None for count in shown[key].split(":")]

    per_node, _, per_socket, per_core = counts("NtasksPerN:B:S:C")
    _, _, cores, threads = counts("ReqB:S:C:T")
    asked = {
        "name": shown["JobName"],
        "account": shown["Account"],
        "qos": shown["QOS"],
        "time_limit_min": minutes(shown["TimeLimit"]),
        "time_min_min": value("TimeMin", minutes),
        "tasks": value("NumTasks", int),
        "cpus_per_task": value("CPUs/Task", int),
        "tasks_per_node": per_node,
        "tasks_per_socket": per_socket,
        "tasks_per_core": per_core,
        "sockets_per_node": value("Socks/Node", int),
        "cores_per_socket": cores,
        "threads_per_core": threads,
        "mem_per_node_mb": value("MinMemoryNode", megabytes),
        "mem_per_cpu_mb": value("MinMemoryCPU", megabytes),
        "mem_per_gpu_mb": value("MemPerTres", lambda text: int(re.split("[:=]", text)[-1])),
        "requeue": shown["Requeue"] == "1",
        "nice": int(shown["Nice"]) or None,
        **{name: value(key) for key, name in TEXTS.items()},
    }
    if "ArrayTaskId" in shown:
        asked["array_task_ids"] = sorted(map(int, run("squeue", "-hr", "-j", shown["ArrayJobId"], "-o", "%K").split()))
        asked["array_throttle"] = value("ArrayTaskThrottle", int)
    return {key: it for key, it in asked.items() if it is not None and (key, it) != ("workdir", os.getcwd())}


def script_variables(job: str) -> dict[str, str] | None:
    """The variables of a running script whose names begin with CASE_."""
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if f"job{job}/slurm_script".encode() in (process / "cmdline").read_bytes():
                pairs = (entry.partition("=")[::2] for entry in (process / "environ").read_text().split("\0"))
                return {name: value for name, value in sorted(pairs) if name.startswith("CASE_")}
        except OSError:
            pass
    return None


def fate(job: str, has_variables: bool) -> Record:
    """How a job fares on the idle cluster. For an array, how its first task does."""
    give_up = time.monotonic() + 6
    while True:
        shown = next((record for record in reversed(show(job)) if record["JobState"] != "PENDING"), None)
        shown = shown or show(job)[0]
        outcome: Record = {"state": shown["JobState"]}
        if shown["JobState"] == "PENDING":
            outcome["reason"] = shown["Reason"]
        variables = script_variables(shown["JobId"]) if has_variables and shown["JobState"] == "RUNNING" else {}
        if variables is not None and outcome.get("reason") not in PASSING_REASONS or time.monotonic() > give_up:
            return outcome | ({"env": variables} if variables else {})
        time.sleep(0.1)


def defined_options(errors: str) -> list[dict[str, str]]:
    """What `sbatch -v` says that it read: one table for each component."""

    def lasting(name: str, value: str) -> str:
        """A time that depends on the day of the recording is only said to be near."""
        if name not in ("begin", "deadline") or not value[:4].isdigit():
            return value
        return "{soon}" if 0 <= int(value[:4]) - datetime.date.today().year <= 1 else value

    tables = re.findall(r": defined options\n.*?-\n(.*?)sbatch: -{20}", errors, re.S)
    rows = [re.findall(r"^sbatch: (\S+?) *: (.*)$", table, re.M) for table in tables]
    return [{name: lasting(name, value) for name, value in row if name not in ("hold", "verbose")} for row in rows]


def sbatch(case: Record, more: list[str], names: dict[str, str]) -> tuple[str | None, int, str, str]:
    """Submits a case. Returns the job's id, and sbatch's exit code, output and errors."""

    def fill(text: str) -> str:
        return re.sub(r"\{(job1|job2|user|uid|gid)\}", lambda found: names[found[1]], text)

    script = fill(case.get("script", DEFAULT_SCRIPT) or "").encode()
    for name, content in {"job.sh": script, **{k: v.encode() for k, v in case.get("files", {}).items()}}.items():
        Path(name).write_bytes(content)
    done = subprocess.run(
        ["sbatch", *more, *map(fill, case["args"])],
        input=script if case.get("stdin") else b"",
        env=BASE_ENV | case.get("env", {}),
        capture_output=True,
        timeout=30,
    )
    output, errors = (stream.decode(errors="replace").rstrip("\n") for stream in (done.stdout, done.stderr))
    found = re.match(r"(?:Submitted batch job )?(\d{7})", output)
    return found[1] if found else None, done.returncode, output, errors


def record(case: Record, names: dict[str, str]) -> Record:
    """Submits it as it is, for the refusal or the outcome, and then held, for what it asks for."""
    job, code, output, errors = sbatch(case, [], names)
    answer: Record = {"error": errors, "exit_status": code} if code else {"stderr": errors} if errors else {}
    if job:
        answer["allocated"] = fate(job, "CASE_" in json.dumps(case))
        if output != f"Submitted batch job {job}":
            answer["stdout"] = output.replace(job, "{jobid}")
        held, _, _, errors = sbatch(case, ["--hold", "-v"], names)
        shown = zip(show(held), defined_options(errors), strict=False) if held else []
        parts = [request(part) | {"options": options} for part, options in shown]
        answer["expect"] = parts[0] if len(parts) == 1 else {"components": parts}
        subprocess.run(["scancel", "--quiet", "--signal=KILL", job, *filter(None, [held])], check=False)
    text = json.dumps(answer).replace(os.getcwd(), "{workdir}")
    for name, value in names.items():
        text = re.sub(rf"\b{value}\b", f"{{{name}}}", text)
    return case | json.loads(text)


def main() -> None:
    cases = [{key: value for key, value in json.loads(line).items() if key in INPUTS} for line in sys.stdin]
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        os.mkdir("sub")
        held = [run("sbatch", "--parsable", "--hold", "--wrap=true").strip() for _ in range(2)]
        names = {"job1": held[0], "job2": held[1], "user": USER.pw_name, "uid": str(USER.pw_uid), "gid": str(USER.pw_gid)}
        try:
            for case in cases:
                print(json.dumps(record(case, names), separators=(",", ":")), flush=True)
        finally:
            run("scancel", *held)


if __name__ == "__main__":
    main()
