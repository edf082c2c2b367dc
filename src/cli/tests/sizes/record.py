#!/usr/bin/env python3
"""Draws jobs of many sizes, asks an idle Slurm for each, and prints what it gave.

    record.py SEED COUNT [FIRST] > seed-SEED.txt

Run it as a user of the cluster in ../slurm/reference, with nothing else in the queue. FIRST skips that many cases.
The first cases hold every pair of options, and the rest are drawn freely. Seeds from 100 combine only the options
for GPUs, which bear on one another most. A line is the options, a tab, and either `!` with Slurm's complaint,
or for each node `NAME:TASKS:CPUS:MEGABYTES:GPUS`.
"""

import itertools
import random
import re
import subprocess
import sys
from collections.abc import Iterator

VALUES = {
    "-N": "1 1 1 2 2 2 3 4 1-2 2-4 1-3:2 2,4",
    "-n": "1 2 2 3 4 4 5 6 8 8 12 16 20 32 40",
    "-c": "1 2 2 3 4 4 8 16 20",
    "--ntasks-per-node=": "1 1 2 2 3 4 4 8 16",
    "--ntasks-per-socket=": "1 2 4 8",
    "--ntasks-per-core=": "1 1 2",
    "--ntasks-per-gpu=": "1 2 4",
    "--gpus=": "1 2 2 3 4 6 8 v100:2 1080ti:1",
    "--gpus-per-node=": "1 1 2 2 4 v100:2",
    "--gpus-per-task=": "1 1 2 v100:1",
    "--gpus-per-socket=": "1 2",
    "--gres=": "gpu:1 gpu:2 gpu:4 gpu:v100:1 gpu:1080ti:2",
    "--cpus-per-gpu=": "1 2 4 8",
    "--mem=": "0 1G 8G 40G 100G",
    "--mem-per-cpu=": "500M 2G 8G",
    "--mem-per-gpu=": "4G 20G 100G",
    "--mincpus=": "2 4 12 32",
    "--sockets-per-node=": "1 2",
    "--cores-per-socket=": "4 8 16",
    "--threads-per-core=": "1 1 2 4",
    "--hint=": "nomultithread multithread compute_bound memory_bound",
    "--distribution=": "block cyclic plane=2 block:block cyclic:cyclic",
    "--nodelist=": "c03 c[01-02] g01 g[01-02] t01 c[01-04]",
    "--exclude=": "c01 c[01-04] t01 g02",
    "--constraint=": "intel amd ib intel|amd [intel|amd] ib*2 [intel*1&amd*1]",
    "--prefer=": "amd power9",
    "--partition=": "normal gpu gpu",
    "--overcommit": "",
    "--exclusive": "",
    "--spread-job": "",
    "--use-min-nodes": "",
    "--contiguous": "",
}
# Most real jobs give these, so most free cases do.
COMMON = ["-N", "-n", "-c", "--ntasks-per-node="]
GPUS = [option for option in VALUES if "gpu" in option or option == "--gres="]
FIRST_GPU_SEED = 100
SHOW = 'echo "$SLURM_NTASKS;$SLURM_TASKS_PER_NODE"; exec scontrol show job -d "$SLURM_JOB_ID"'


def cases(seed: int) -> Iterator[list[str]]:
    draw = random.Random(seed)

    def with_values(options: list[str]) -> list[str]:
        return [option + draw.choice(VALUES[option].split() or [""]) for option in VALUES if option in options]

    while seed >= FIRST_GPU_SEED:
        chosen = [option for option in COMMON if draw.random() < 0.35] + draw.sample(GPUS, draw.randint(2, 3))
        yield with_values(chosen + ["--sockets-per-node="] * ("--gpus-per-socket=" in chosen))
    for pair in itertools.combinations(VALUES, 2):
        yield with_values(list(pair))
    while True:
        common = [option for option in COMMON if draw.random() < 0.4]
        yield with_values(common + draw.sample(list(VALUES), draw.randint(1, 3)))


def run(*command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, check=False, stdin=subprocess.DEVNULL)


def size_of(ids: str) -> int:
    return sum(int(part.split("-")[-1]) - int(part.split("-")[0]) + 1 for part in ids.split(","))


def ask(options: list[str]) -> str:
    while run("squeue", "--noheader").stdout:
        pass
    answer = run("salloc", "--immediate", "--quiet", *options, "sh", "-c", SHOW)
    if not answer.stdout:
        lines = [line for line in answer.stderr.splitlines() if re.search("error|fatal", line)] or ["refused"]
        return "!" + re.sub(r"^salloc: (error: )?(Job submit/allocate failed: )?", "", lines[0])[:110]
    total, counts = answer.stdout.splitlines()[0].split(";")
    tasks = [count for count, times in re.findall(r"(\d+)(?:\(x(\d+)\))?", counts) for _ in range(int(times or 1))]
    nodes = []
    for hosts, ids, memory, gres in re.findall(r" Nodes=(\S+) CPU_IDs=(\S+) Mem=(\d+) GRES=(\S*)", answer.stdout):
        gpus = sum(int(count) for count in re.findall(r":(\d+)\(IDX", gres))
        names = run("scontrol", "show", "hostnames", hosts).stdout.split() if "[" in hosts or "," in hosts else [hosts]
        nodes += [(name, f"{size_of(ids)}:{memory}:{gpus}") for name in names]
    # Without SLURM_NTASKS the counts only say how many tasks would fit, and srun starts one on each node.
    each = tasks if total else ["1"] * len(nodes)
    return " ".join(f"{name}:{count}:{rest}" for (name, rest), count in zip(nodes, each, strict=False))


def main() -> None:
    seed, count, first = (int(word) for word in [*sys.argv[1:], "0"][:3])
    for options in itertools.islice(cases(seed), first, first + count):
        print(" ".join(options), ask(options), sep="\t", flush=True)


if __name__ == "__main__":
    main()
