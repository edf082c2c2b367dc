"""Two tests that pass on two nodes, and one that fails."""

import reframe as rfm
import reframe.utility.sanity as sn
from reframe.core.builtins import sanity_function


@rfm.simple_test
class TwoNodes(rfm.RunOnlyRegressionTest):
    valid_systems = ["*"]
    valid_prog_environs = ["*"]
    # ReFrame takes a job that it cannot find in squeue's answer for finished. This one would have no output by then.
    prerun_cmds = ["sleep 10"]
    executable = "hostname"
    num_tasks = 2
    num_tasks_per_node = 1
    num_cpus_per_task = 1
    time_limit = "10m"

    @sanity_function
    def each_task_has_a_node(self) -> bool:
        hosts = sorted(sn.extractall(r"^\S+$", self.stdout))
        return sn.assert_eq(len(hosts), 2) and sn.assert_ne(hosts[0], hosts[1])


@rfm.simple_test
class EveryNode(TwoNodes):
    """ReFrame sizes it from what scontrol shows of the partition's nodes."""

    num_tasks = 0


@rfm.simple_test
class Failing(rfm.RunOnlyRegressionTest):
    valid_systems = ["*"]
    valid_prog_environs = ["*"]
    executable = "bash -c 'echo broken >&2; exit 3'"

    @sanity_function
    def nothing_broke(self) -> bool:
        return sn.assert_not_found("^broken$", self.stderr, msg="it broke")
