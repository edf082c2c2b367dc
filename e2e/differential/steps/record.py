#!/usr/bin/env python3
"""Draws options for steps, and prints how Slurm lays each step out.

    record.py SEED STEPS_FOR_EACH_JOB > src/launcher/src/srun/recorded-steps.txt

Run it as an ordinary user on an idle cluster made from src/cli/tests/slurm/reference. A line that begins with "job" has
a job's options and what it was given. Each line after it has a step's options, and then each rank's node and GPUs.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

JOBS = [
    "-w c[01-02] -N2 -n4",
    "-p gpu -N2 --ntasks-per-node=4 -c4 --gpus-per-node=2",
    "-w c[01-02] -N2 --ntasks-per-node=4 -c2",
    "-w t01 -n4 --gpus=2",
    "-w g[01-02] -n6 -c2 --mem-per-cpu=500",
    "-p gpu -N2 --ntasks-per-node=2 -c8 --gpus-per-task=1",
    "-w c01,g[01-02] -N3 -n7 --mem=4000",
    "-w c[03-04] -N2 --exclusive",
    "-p gpu -N1 -n4 -c4 --gres=gpu:2 --mem=16000",
    "-w c02 -c4",
    "-w c[01-02],t01 -N3",
    "-w c02,t01 -N2 -n3 -m cyclic",
]
# Of the options in one row, a step has at most one.
ANY_JOB = [
    ["-N1", "-N2", "-N3", "-N1-2"],
    ["-n1", "-n2", "-n3", "-n4", "-n6", "-n8"],
    ["-n1", "-n2", "-n4", "-n12"],
    ["-c1", "-c2", "-c4"],
    ["--ntasks-per-node=1", "--ntasks-per-node=2", "--ntasks-per-node=4"],
    ["-mblock", "-mcyclic", "-mplane=2", "-mblock,Pack"],
    ["-O", "--exact", "--overlap", "--exclusive"],
    ["-w{first}", "-w{last}", "-x{first}", "-r1"],
    ["--mem=0", "--mem=100", "--mem=3000", "--mem=50000", "--mem-per-cpu=100", "--mem-per-cpu=1500"],
    ["--threads-per-core=1", "--hint=nomultithread", "--ntasks-per-core=1"],
]
WITH_GPUS = [
    ["--gpus=1", "--gpus=2", "--gpus=4", "--gpus-per-node=1", "--gpus-per-node=2", "--gres=gpu:1", "--gres=none"],
    ["--gpus-per-task=1", "--gpus-per-task=2", "--ntasks-per-gpu=1", "--ntasks-per-gpu=2"],
    ["--cpus-per-gpu=1", "--cpus-per-gpu=4", "--mem-per-gpu=1000"],
]
TASK = ["sh", "-c", "echo $SLURM_PROCID $SLURMD_NODENAME ${CUDA_VISIBLE_DEVICES:-}"]
GIVEN = ["JOB_NODELIST", "TASKS_PER_NODE", "JOB_CPUS_PER_NODE", "GPUS_ON_NODE", "MEM_PER_NODE", "MEM_PER_CPU"]


def layout(options: str) -> str:
    """srun waits a second for the step before to be cleaned up. One that is still busy then would wait for ever."""
    words = ["srun", "--immediate", *options.split(), *TASK]
    step = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if step.returncode:
        return "refused: " + step.stderr.splitlines()[-1].rsplit(": ", 1)[-1]
    tasks = sorted((line.split() + [""] for line in step.stdout.splitlines()), key=lambda task: int(task[0]))
    return " ".join(f"{task[1]}/{len(task[2].split(','))}" if task[2] else task[1] for task in tasks)


def in_job(seed: str, count: int, job: str) -> None:
    draws = random.Random(seed + job)
    nodes = subprocess.check_output(["scontrol", "show", "hostnames"], text=True).split()
    rows = ANY_JOB + (WITH_GPUS * 2 if "gpu" in job else [])
    print("job", job, "|", " ".join(os.environ.get("SLURM_" + name, "0") for name in GIVEN))
    seen: set[str] = set()
    while len(seen) < count:
        drawn = (draws.choice(row) for row in draws.sample(rows, draws.choice([1, 2, 2, 3, 3, 4])))
        by_name = {option.split("=")[0] if option.startswith("--") else option[:2]: option for option in drawn}
        options = " ".join(sorted(by_name.values())).format(first=nodes[0], last=nodes[-1])
        if options not in seen:
            seen.add(options)
            print(options, "|", layout(options))


def record(seed: str, count: str, job: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "output")
        wrap = f"{sys.executable} {Path(__file__).resolve()} {seed} {count} '{job}'"
        submit = ["sbatch", "--parsable", *job.split(), f"--output={output}", f"--wrap={wrap}"]
        job_id = subprocess.check_output(submit, text=True).strip()
        # sbatch --wait would look only every half minute.
        while subprocess.check_output(["squeue", "--noheader", "--jobs", job_id]):
            time.sleep(1)
        return output.read_text()


if __name__ == "__main__":
    if len(sys.argv) == 4:
        in_job(sys.argv[1], int(sys.argv[2]), sys.argv[3])
    else:
        version = subprocess.check_output(["srun", "--version"], text=True).strip()
        print(f"# Written by e2e/differential/steps/record.py {sys.argv[1]} {sys.argv[2]}, from {version}.")
        with ThreadPoolExecutor(len(JOBS)) as pool:
            print(*pool.map(lambda job: record(sys.argv[1], sys.argv[2], job), JOBS), sep="", end="")
