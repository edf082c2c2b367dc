//! The options for a job's name, account and time, and those of sbatch and salloc alone.

use super::section::{Scope, Section, section};
use crate::options::definition::{ignored, option, refused};
use crate::options::{step, values};

#[rustfmt::skip]
pub const GENERAL: Section = section("Name and account", Scope::Job, &[
    option("job-name", "The job's name").short('J').takes("NAME", values::text).variable("JOB_NAME").field("jobName")
        .in_job_as(values::anything),
    option("comment", "A note on the job").takes("TEXT", values::text).field("comment"),
    option("partition", "The partition, or several").short('p')
        .takes("NAMES", values::partitions).variable("PARTITION").field("partition"),
    option("account", "The account to charge").short('A')
        .takes("NAME", values::account).variable("ACCOUNT").field("account"),
    option("qos", "The quality of service").short('q')
        .takes("NAME", values::qos).variable("QOS").field("qos"),
    option("reservation", "The reservation to run in")
        .takes("NAME", values::reservation).variable("RESERVATION").field("reservation"),
    option("chdir", "The working directory").short('D').takes("DIRECTORY", values::text).key("workingDir")
        .in_job_as(values::anything).step_variables(&["SLURM_REMOTE_CWD", "SLURM_WORKING_DIR"]),
]);

#[rustfmt::skip]
pub const TIME: Section = section("Time, order and mail", Scope::Job, &[
    option("time", "The time limit").short('t').takes("TIME", values::time_limit).variable("TIMELIMIT").field("time")
        .in_job_as(step::time_limit).step_variables(&["SLURM_TIMELIMIT"]),
    option("time-min", "The shortest limit that will do").takes("TIME", values::time_limit).field("timeMin"),
    option("begin", "The earliest start").short('b').takes("WHEN", values::text),
    option("dependency", "Jobs to wait for").short('d').takes("LIST", values::dependency).field("dependency"),
    option("hold", "Submit the job held").short('H').field("hold"),
    option("nice", "Lower the priority, by default by 100").may_take("N", values::nice).field("nice"),
    option("signal", "A warning before the time limit")
        .takes("[B:]SIGNAL[@SECONDS]", values::warning_signal).variable("SIGNAL").field("signal"),
    option("mail-type", "Events to send mail about").takes("EVENTS", values::mail_types).field("mailType"),
    option("mail-user", "Where to send mail").takes("ADDRESS", values::text).field("mailUser"),
]);

#[rustfmt::skip]
pub const MESSAGES: Section = section("Messages", Scope::Job, &[
    option("quiet", "Print only errors").short('Q').in_job(),
    option("verbose", "Print the options as they were read").short('v').variable("DEBUG")
        .in_job().step_variables(&["SLURM_DEBUG"]),
    option("help", "Print this help").short('h').in_job(),
    option("usage", "The same as --help").key("help"),
    option("version", "Print the version").short('V').in_job(),
]);

#[rustfmt::skip]
pub const UNSUPPORTED: Section = section("What hpcq lacks", Scope::Job, &[
    ignored("acctg-freq", "jobs are charged for what they hold, and not sampled").takes_text().variable("ACCTG_FREQ"),
    ignored("profile", "jobs are not profiled").takes_text().variable("PROFILE"),
    ignored("wckey", "usage is kept by account only").takes_text().variable("WCKEY"),
    ignored("cpu-freq", "clock speeds are left as the node has them").takes_text(),
    ignored("gpu-freq", "clock speeds are left as the node has them").takes_text().variable("GPU_FREQ"),
    ignored("power", "there is no power management").takes_text().variable("POWER"),
    ignored("delay-boot", "nodes are never rebooted for a job").takes_text().variable("DELAY_BOOT"),
    ignored("network", "the partition sets up the network").takes_text().variable("NETWORK"),
    ignored("no-kill", "a job that loses a node ends, or is requeued").short('k')
        .may_take("off", values::bare_switch).variable("NO_KILL"),
    ignored("get-user-env", "the job gets the exported variables and the site's profile, and no login shell is run")
        .may_take("MODE", values::anything).variable("GET_USER_ENV"),

    refused("deadline", "a job waits until it starts or is cancelled; leave it out").takes_text(),
    option("clusters", "This cluster's name, or all; choose another with KUBECONFIG").short('M').takes_text().variable("CLUSTERS"),
    option("cluster", "The same as --clusters").exact().takes_text().key("clusters"),
    refused("cluster-constraint", "choose the cluster with KUBECONFIG").takes_text(),
    refused("bb", "there are no burst buffers; copy the data in the script").takes_text().variable("BURST_BUFFER"),
    refused("bbf", "there are no burst buffers; copy the data in the script").takes_text(),
    refused("priority", "priority follows policy; use --qos or --nice").takes_text(),
    refused("reboot", "nodes are never rebooted for a job; leave it out"),
    refused("uid", "a job runs as its namespace's user; submit it in that user's namespace").takes_text(),
    refused("gid", "a job runs with its namespace's groups; leave it out").takes_text(),
]);

#[rustfmt::skip]
pub const SBATCH: Section = section("Batch jobs", Scope::Sbatch, &[
    option("array", "Make it an array").short('a').takes("INDEXES", values::array).variable("ARRAY_INX").field("array"),
    option("output", "The file for standard output").short('o')
        .takes("PATTERN", values::text).variable("OUTPUT").field("output"),
    option("error", "The file for standard error").short('e')
        .takes("PATTERN", values::text).variable("ERROR").field("error"),
    option("input", "The file for standard input").short('i')
        .takes("PATTERN", values::text).variable("INPUT").field("input"),
    option("open-mode", "append or truncate").takes("MODE", values::open_mode).variable("OPEN_MODE").field("openMode"),
    option("export", "The variables that the job gets")
        .takes("ALL|NONE|[ALL,]NAME[=VALUE],...", values::text).variable("EXPORT"),
    option("export-file", "Variables from a file, separated by NUL").takes("FILE|DESCRIPTOR", values::text),
    option("propagate", "The resource limits that carry over, by default all").may_take("LIMITS", values::limits),
    option("requeue", "Requeue the job if it is preempted or loses a node").variable("REQUEUE").field("requeue"),
    option("no-requeue", "Never requeue it").variable("NO_REQUEUE").field("requeue").negates(),
    option("wrap", "Run this command in place of a script").takes("COMMAND", values::anything),
    option("ignore-pbs", "Do not read #PBS lines").variable("IGNORE_PBS"),
    option("parsable", "Print only the job's id"),
    option("test-only", "Say when and where it would start, and submit nothing"),
    option("wait", "Wait for the job to end, and exit as it did").short('W').variable("WAIT"),
    option("wait-all-nodes", "A script always waits for all its nodes")
        .takes("0|1", values::switch).variable("WAIT_ALL_NODES"),

    ignored("kill-on-invalid-dep", "a job whose dependency fails stays in the queue until it is cancelled")
        .takes("yes|no", values::switch),

]);

#[rustfmt::skip]
pub const SALLOC: Section = section("Allocations", Scope::Salloc, &[
    option("immediate", "Fail rather than wait longer than this").short('I')
        .may_take("SECONDS", values::seconds).variable("IMMEDIATE"),
    option("no-shell", "Leave the job running, with no command, until it is cancelled or its time is up"),
    option("kill-command", "Signal the command if the job ends first, by default with TERM").short('K')
        .may_take("SIGNAL", values::kill_signal).variable("KILL_CMD"),
    option("bell", "Ring the terminal's bell when the job starts").variable("BELL"),
    option("no-bell", "Never ring it").variable("NO_BELL").key("bell").negates(),
    option("wait-all-nodes", "The command always waits for all nodes")
        .takes("0|1", values::switch).variable("WAIT_ALL_NODES"),
    refused("container-workdir", "give it to srun").exact().takes_text(),
]);
