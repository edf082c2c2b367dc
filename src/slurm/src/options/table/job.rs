//! The options for a job's name, account and time, and those of sbatch and salloc alone.

use super::section::{Scope, Section, section};
use crate::options::definition::{ignored, option, refused};
use crate::options::{Error, job, step, values};

const IN_THAT_JOB: &str = "start a step in that job with srun --jobid";
const NO_BUFFERS: &str = "there are no burst buffers; copy the data in the script";
const NO_CHECKPOINTS: &str = "a job saves its own state; --signal warns it before its time limit";
const OWN_CLOCKS: &str = "clock speeds are left as the node has them";
const OWN_PORTS: &str = "a pod has all its ports to itself";

#[rustfmt::skip]
pub const GENERAL: Section = section("Name and account", Scope::Job, &[
    option("job-name", "The job's name").short('J').takes("NAME", values::text).variable("JOB_NAME").field("jobName")
        .in_job_as(values::anything),
    option("comment", "A note on the job").takes("TEXT", values::text).field("comment"),
    option("extra", "A second note, for other programs").takes("TEXT", values::text).field("extra"),
    option("wckey", "A label for reports, such as a project's name")
        .takes("KEY", values::text).variable("WCKEY").field("wckey"),
    option("clusters", "This cluster's name, or all; choose another with KUBECONFIG").short('M')
        .takes("NAMES", values::text).variable("CLUSTERS"),
    option("cluster", "The same as --clusters").exact().takes("NAMES", values::text).key("clusters"),
    option("cluster-constraint", "With !, features that the cluster must lack; it has none")
        .takes("[!]FEATURES", values::text).caveat(job::cluster_features),
    option("partition", "The partition, or several").short('p')
        .takes("NAMES", values::partitions).variable("PARTITION").field("partition"),
    option("account", "The account to charge").short('A')
        .takes("NAME", values::account).variable("ACCOUNT").field("account"),
    option("qos", "The quality of service").short('q')
        .takes("NAME", values::qos).caveat(job::only_the_first).variable("QOS").field("qos"),
    option("reservation", "The reservation to run in")
        .takes("NAME", values::reservation).caveat(job::only_the_first).variable("RESERVATION").field("reservation"),
    option("chdir", "The working directory").short('D').takes("DIRECTORY", values::text).key("workingDir")
        .in_job_as(values::anything).step_variables(&["SLURM_REMOTE_CWD", "SLURM_WORKING_DIR"]),
]);

#[rustfmt::skip]
pub const TIME: Section = section("Time, order and mail", Scope::Job, &[
    option("time", "The time limit").short('t').takes("TIME", values::time_limit).variable("TIMELIMIT").field("time")
        .in_job_as(step::time_limit).step_variables(&["SLURM_TIMELIMIT"]),
    option("time-min", "The shortest limit that will do").takes("TIME", values::time_limit).field("timeMin"),
    option("begin", "The earliest start").short('b').takes("WHEN", values::text),
    option("deadline", "Remove the job once it can no longer end by then").takes("WHEN", values::text),
    option("no-kill", "Go on with the other nodes if one fails, unless it is the first").short('k')
        .may_take("off", values::bare_switch).variable("NO_KILL").field("noKill")
        .in_job().step_variables(&["SLURM_NO_KILL"]),
    option("dependency", "Jobs to wait for").short('d').takes("LIST", values::dependency).field("dependency"),
    option("hold", "Submit the job held").short('H').field("hold"),
    option("nice", "Lower the priority, by default by 100; an administrator may raise it")
        .may_take("N", job::nice).caveat(job::not_a_number).field("nice"),
    option("priority", "For an administrator, the job's priority").takes("N|TOP", job::priority).caveat(job::not_a_number),
    option("signal", "A warning before the time limit")
        .takes("[B:]SIGNAL[@SECONDS]", job::warning_signal).variable("SIGNAL").field("signal"),
    option("mail-type", "Events to send mail about")
        .takes("EVENTS", job::mail_types).caveat(job::unknown_mail_type).field("mailType"),
    option("mail-user", "Where to send mail").takes("ADDRESS", values::text).field("mailUser"),
]);

#[rustfmt::skip]
pub const MESSAGES: Section = section("Messages", Scope::Job, &[
    option("quiet", "Print only errors").short('Q').in_job(),
    option("verbose", "Print the options as they were read").short('v').variable("DEBUG")
        .in_job().step_variables(&["SLURM_DEBUG"]),
    option("help", "Print this help").short('h').in_job(),
    option("usage", "Print the options' names alone").key("help"),
    option("version", "Print the version").short('V').in_job(),
]);

#[rustfmt::skip]
pub const UNSUPPORTED: Section = section("Measuring and tuning", Scope::Job, &[
    option("acctg-freq", "The longest wait between samples; tasks are sampled four times a second")
        .takes("task=SECONDS", job::sampling_intervals).caveat(job::unsampled)
        .variable("ACCTG_FREQ").repeated_in("SLURM_ACCTG_FREQ"),
    option("profile", "Keep tasks' CPU time and memory over time, as is always done")
        .takes("task|none", job::profile).caveat(job::unprofiled).variable("PROFILE").repeated_in("SLURM_PROFILE"),
    option("delay-boot", "Wait this long before a node is rebooted for its features, which none ever is")
        .takes("TIME", values::time_limit).variable("DELAY_BOOT"),
    option("stepmgr", "The job manages its own steps, as every job does"),

    ignored("cpu-freq", OWN_CLOCKS).takes("SPEED", job::cpu_frequency).repeated_in("SLURM_CPU_FREQ_REQ"),
    ignored("gpu-freq", OWN_CLOCKS).takes("SPEED", job::gpu_frequency).variable("GPU_FREQ").repeated_in("SLURM_GPU_FREQ"),
    ignored("mem-update", "a job keeps its memory until it ends").takes("MARGIN@DELAY", job::memory_update),
    ignored("network", "the partition sets up the network").takes_text().variable("NETWORK").repeated_in("SLURM_NETWORK"),
    ignored("x11", "no display is forwarded; hpcq forward reaches a job's ports").may_take("NODES", values::anything),
    // Slurm has dropped these.
    ignored("power", "there is no power management").exact().takes_text().variable("POWER"),
    ignored("checkpoint", NO_CHECKPOINTS).exact().takes_text(),
    ignored("checkpoint-dir", NO_CHECKPOINTS).exact().takes_text(),

    refused("bb", NO_BUFFERS).takes_text().variable("BURST_BUFFER"),
    refused("bbf", NO_BUFFERS).takes("FILE", |_| Err(Error::new("error: Invalid --bbf specification", NO_BUFFERS).into())),
    refused("reboot", job::NO_REBOOT).read_by(job::reboot),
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
    option("get-user-env", "Also give it the variables of a login shell on its first node")
        .may_take("", values::anything).variable("GET_USER_ENV"),
    option("umask", "The mask for new files, in place of your own").exact().takes("MASK", values::umask),
    option("uid", "The user that it runs as, who must be you").takes("USER", values::text),
    option("gid", "The group that it runs as, which must be your own").takes("GROUP", values::text),
    option("requeue", "Requeue the job if it is preempted or loses a node")
        .may_take("", job::requeue).variable("REQUEUE").field("requeue"),
    option("kill-on-invalid-dep", "Cancel the job once its dependency can never hold")
        .takes("yes|no", values::flag).field("killOnInvalidDependency"),
    option("no-requeue", "Never requeue it").variable("NO_REQUEUE").field("requeue").negates(),
    option("wrap", "Run this command in place of a script").takes("COMMAND", values::anything),
    option("ignore-pbs", "Do not read #PBS and #BSUB lines").variable("IGNORE_PBS"),
    option("parsable", "Print only the job's id"),
    option("test-only", "Say when and where it would start, and submit nothing"),
    option("wait", "Wait for the job to end, and exit as it did").short('W').variable("WAIT"),
    option("wait-all-nodes", "A script always waits for all its nodes")
        .takes("0|1", values::flag).variable("WAIT_ALL_NODES"),

    ignored("resv-ports", OWN_PORTS).may_take("N", values::anything),
    // Slurm has dropped these two from sbatch.
    ignored("immediate", "a batch job waits for its turn; --deadline bounds the wait").short('I').exact(),
    refused("jobid", IN_THAT_JOB).exact()
        .takes("ID", |id| Err(Error::new(format!("unrecognized option '--jobid={id:.40}'"), IN_THAT_JOB).usage().into())),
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
        .takes("0|1", values::flag).variable("WAIT_ALL_NODES"),
    ignored("resv-ports", OWN_PORTS).may_take("N", values::anything),
    refused("container-workdir", "give it to srun").exact().takes_text(),
]);
