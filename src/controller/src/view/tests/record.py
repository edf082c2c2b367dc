"""Runs commands.txt on real Slurm, and prints what belongs in session.txt.

Run it as root, in UTC, on the login host of a new cluster named lab that was made from slurm/, with @DEV@ standing for a
folder of null devices. The cluster's users are user-a and user-b, with the uids 61001 and 61002.
"""

import json
import os
import pwd
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

PATIENCE_SECONDS = 20
TRIES = 3


def start(user: str, line: str) -> subprocess.Popen[str]:
    account, words = pwd.getpwnam(user), shlex.split(line)
    variables = {name: os.environ[name] for name in ["PATH", "SLURM_CONF"] if name in os.environ}
    while "=" in words[0]:
        variables.update([words.pop(0).split("=", 1)])
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    identity = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
    return subprocess.Popen(words, env=variables, cwd=account.pw_dir, text=True, **pipes, **identity)


def wait_for(line: str, is_ready: Callable[[list[str]], bool]) -> list[str]:
    deadline = time.time() + PATIENCE_SECONDS
    while not is_ready(words := start("root", f"SLURM_TIME_FORMAT=%s {line}").communicate()[0].split()):
        if time.time() > deadline:
            sys.exit(f"{line} still prints {words}")
        time.sleep(0.1)
    return words


def record_event(line: str) -> None:
    """Slurm says when it happened. A step's line goes on with its user and the srun that makes it."""
    _, name, event, *rest = line.split(" ", 4)
    if "." in name:
        start(*rest)
        fields = "StartTime:' ',StepName:' ',Nodes:' ',NumTasks:' ',NumCPUs:' '"
        moment, *facts = wait_for(f"squeue -h -s{name} -O {fields}", bool)
        print(f"@ {moment}\n* {name} starts {' '.join(facts)} {rest[1]}")
        return
    unready = ["PD", "CF"] if event == "starts" else ["PD", "CF", "R", "CG"]
    question = f"squeue -h -t all -j {name} -o '%t %S %e'"
    _, started, ended = wait_for(question, lambda words: bool(words) and words[0] not in unready)
    print(f"@ {started if event == 'starts' else ended}\n{line}")


def record_command(line: str) -> None:
    """A command must begin and end in one second, so that the replay has its time. A listing is tried until it does."""
    user, command = line.split("$ ", 1)
    changes = command.startswith(("sbatch", "scancel"))
    for _ in range(TRIES):
        if command.startswith("sbatch") and time.time() % 1 > 0.4:
            time.sleep(1.02 - time.time() % 1)
        second, process = int(time.time()), start(user, command)
        output, errors = process.communicate()
        if changes or int(time.time()) == second:
            break
    if output.startswith("{"):
        output = json.dumps(json.loads(output), separators=(",", ":"))
    print(f"@ {second}\n{line}")
    lines = [] if command.startswith("sbatch") else [f"|{it}" for it in output.splitlines()]
    lines += [f"!{it}" for it in errors.splitlines()[:1]] + ([f"={process.returncode}"] if process.returncode else [])
    for it in lines:
        print(it.replace(str(Path(pwd.getpwnam("user-a").pw_dir).parent), "/home"))


def run(commands: Path) -> None:
    print(f"# Written by record.py, from {start('root', 'sinfo -V').communicate()[0].strip()}.")
    for line in commands.read_text().splitlines():
        if line.startswith("root$ "):
            start("root", line.removeprefix("root$ ")).communicate()
        elif line.startswith("* "):
            record_event(line)
        elif line.startswith("user-"):
            before, choices, after = re.split("<<|>>", line) if "<<" in line else (line, "", "")
            for choice in choices.split(" "):
                record_command(before + choice + after)


if __name__ == "__main__":
    run(Path(__file__).with_name("commands.txt"))
