"""check.py [CRATE...]: holds the crates to their direction, and each crate's modules to layers with no circle."""

import graphlib
import json
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from modules import Crate

CHECKOUT = Path(__file__).resolve().parents[2]
RUNTIME = {"kube", "k8s-openapi", "tokio"}
KUBERNETES = {"kube", "k8s-openapi"}
OURS = {folder.name for folder in (CHECKOUT / "src").iterdir()}
# What each crate must not depend on, directly or not. docs/dev/architecture.md says the same.
FORBIDDEN = {
    "types": RUNTIME | OURS,
    "protocol": RUNTIME | {"sched", "slurm"},
    "kubelet": RUNTIME,
    "hardware": RUNTIME,
    "sched": RUNTIME | {"slurm", "sim"},
    "sim": RUNTIME,
    "slurm": RUNTIME | {"sched"},
    "api": {"sched", "slurm"},
    "auth": {"sched", "slurm"},
    "client": {"controller", "server", "sim", "sched"},
    "server": {"controller", "sched"},
    "controller": {"slurm", "launcher", "client", "server"},
    "agent": {"controller", "sched"},
    "launcher": KUBERNETES | {"controller", "sched"},
    "image": RUNTIME | {"controller", "sched", "slurm"},
    "pmix": RUNTIME | {"launcher", "sched", "slurm"},
    "cli": set(),
}
MOST_FILES_FOR_A_TYPE = 3


def dependencies() -> dict[str, set[str]]:
    """The direct ones of each of our crates, without those of its tests."""
    command = ["cargo", "metadata", "--no-deps", "--format-version=1"]
    packages = json.loads(subprocess.check_output(command, cwd=CHECKOUT))["packages"]
    return {
        Path(package["manifest_path"]).parent.name: {
            used["name"].removeprefix("hpcq-") for used in package["dependencies"] if used["kind"] != "dev"
        }
        for package in packages
    }


def wrong_directions(name: str, direct: dict[str, set[str]]) -> Iterator[str]:
    def reached(crate: str) -> set[str]:
        return direct.get(crate, set()).union(*map(reached, direct.get(crate, ())))

    if name not in FORBIDDEN:
        yield f"tools/structure/check.py does not say what {name} must not depend on"
    for used in sorted(reached(name) & FORBIDDEN.get(name, set())):
        yield f"{name} must not depend on {used}"


def circles(crate: Crate) -> Iterator[str]:
    uses = {name: crate.used_by(name) for name in crate.modules}
    while True:
        try:
            return graphlib.TopologicalSorter(uses).prepare()
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
            uses[circle[0]].remove(circle[1])
            yield "a circle: " + " uses ".join(str(crate.modules[name].file.relative_to(CHECKOUT)) for name in circle)


def scattered_types(crate: Crate) -> Iterator[str]:
    """Methods need no import, so a type that is spread over many files hides circles among them."""
    files = defaultdict(set)
    for name, module in crate.modules.items():
        for kind in re.findall(r"^impl(?:<[^{]*?>)? (\w+)(?:<[^{]*>)? \{", module.code, re.MULTILINE):
            files[crate.owner(name, (kind,)), kind].add(str(module.file.relative_to(CHECKOUT)))
    for (_, kind), places in files.items():
        if len(places) > MOST_FILES_FOR_A_TYPE:
            yield f"{kind} is implemented in more than {MOST_FILES_FOR_A_TYPE} files: {', '.join(sorted(places))}"


def faults(names: list[str]) -> Iterator[str]:
    direct = dependencies()
    for name in names:
        yield from wrong_directions(name, direct)
        roots = [CHECKOUT / "src" / name / "src" / file for file in ("lib.rs", "main.rs")]
        for crate in (Crate(root) for root in roots if root.exists()):
            yield from circles(crate)
            yield from scattered_types(crate)


if __name__ == "__main__":
    sys.exit("\n".join(faults(sys.argv[1:] or sorted(OURS))) or None)
