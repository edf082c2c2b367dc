//! sacct's command line, and its ready-made formats.

use crate::options::definition::{ignored, option, refused};
use crate::options::values::Parsed;
use crate::options::{BadValue, Definition, Syntax};
use crate::query::given::{COMMON, VERBOSE, valued};
use crate::query::{document, table};

pub const DEFAULT: &str = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode";
pub const BRIEF: &str = "JobID,State,ExitCode";
pub const LONG: &str = "JobID,JobIDRaw,JobName,Partition,MaxVMSize,MaxVMSizeNode,MaxVMSizeTask,AveVMSize,MaxRSS,MaxRSSNode,\
    MaxRSSTask,AveRSS,MaxPages,MaxPagesNode,MaxPagesTask,AvePages,MinCPU,MinCPUNode,MinCPUTask,AveCPU,NTasks,AllocCPUS,\
    Elapsed,State,ExitCode,AveCPUFreq,ReqCPUFreqMin,ReqCPUFreqMax,ReqCPUFreqGov,ReqMem,ConsumedEnergy,MaxDiskRead,\
    MaxDiskReadNode,MaxDiskReadTask,AveDiskRead,MaxDiskWrite,MaxDiskWriteNode,MaxDiskWriteTask,AveDiskWrite,ReqTRES,\
    AllocTRES,TRESUsageInAve,TRESUsageInMax,TRESUsageInMaxNode,TRESUsageInMaxTask,TRESUsageInMin,TRESUsageInMinNode,\
    TRESUsageInMinTask,TRESUsageInTot,TRESUsageOutMax,TRESUsageOutMaxNode,TRESUsageOutMaxTask,TRESUsageOutAve,\
    TRESUsageOutTot";

pub const SYNTAX: Syntax =
    Syntax { command: "sacct", prefix: "SACCT_", tables: &[OPTIONS, table::OPTIONS, document::OPTIONS, COMMON] };

const OPTIONS: &[Definition] = &[
    valued("accounts", 'A', "NAMES", "Only jobs of these accounts").key("account"),
    option("allclusters", "This cluster, and those whose jobs were imported, as by default").short('L'),
    option("allocations", "No lines for steps").short('X'),
    option("allusers", "Everybody's jobs").short('a'),
    option("array", "A line for each task of an array, even if it never ran"),
    option("batch-script", "Print the scripts of the jobs that --jobs names").short('B'),
    option("brief", "Only the id, the state and the exit code").short('b'),
    valued("constraints", 'C', "FEATURES", "Only jobs that asked for all of these features"),
    option("delimiter", "What --parsable puts in place of |").takes_text(),
    option("duplicates", "Every attempt of a job, and not only its latest").short('D'),
    valued("endtime", 'E', "TIME", "Only jobs from before then"),
    option("expand-patterns", "Fill in %j and the like in StdIn, StdOut and StdErr"),
    option("federation", "This cluster, as it is in no federation"),
    option("fields", "The same as --format").takes_text().key("format"),
    valued("gid", 'g', "GROUPS", "Only jobs of these groups, by name or number").key("group"),
    option("group", "The same as --gid").takes_text(),
    valued("jobs", 'j', "IDS", "Only these jobs or steps, such as 41,42_3,43.batch,44.0"),
    option("long", "More fields").short('l'),
    option("name", "Only jobs with these names").takes_text(),
    valued("ncpus", 'I', "MIN[-MAX]", "Only jobs that had so many CPUs"),
    valued("nnodes", 'i', "MIN[-MAX]", "Only jobs that had so many nodes"),
    option("noconvert", "Memory in megabytes, and measured use in bytes"),
    valued("nodelist", 'N', "HOSTS", "Only jobs on these nodes"),
    valued("partition", 'r', "NAMES", "Only jobs in these partitions"),
    valued("qos", 'q', "NAMES", "Only jobs with these QOSes"),
    valued("reason", 'R', "REASONS", "Only jobs with one of these in the field Reason"),
    valued("starttime", 'S', "TIME", "Only jobs from after then, such as now-2days; by default midnight"),
    valued("state", 's', "STATES", "Only jobs that were in these states between -S and -E; by default now"),
    valued("timelimit-max", 'K', "TIME", "Only jobs with at most this time limit"),
    valued("timelimit-min", 'k', "TIME", "Only jobs with this time limit, or with -K at least this one"),
    option("truncate", "Cut times to the period between -S and -E").short('T'),
    option("uid", "The same as --user").takes_text().key("user"),
    option("units", "Memory in K, M, G, T or P").takes_text(),
    valued("user", 'u', "USERS", "Only jobs of these logins, namespaces or uids"),
    VERBOSE,
    valued("wckeys", 'W', "KEYS", "Only jobs with these workload keys").key("wckey"),
    option("whole-hetjob", "Whether an id stands for all components of an imported job").may_take("yes|no", yes_or_no),
    ignored("use-local-uid", "a job's uid is always the one that it ran with"),
    refused("associations", "associations have no ids; use --accounts and --user").short('x').takes_text(),
    refused("completion", "hpcq has no job completion log").short('c'),
    refused("env-vars", "hpcq never keeps a job's variables, which may hold secrets"),
    refused("file", "hpcq has no job completion log").short('f').takes_text(),
    refused("flags", "hpcq has one scheduler, so every job starts in the same way").short('F').takes_text(),
];

fn yes_or_no(text: &str) -> Parsed {
    match text.to_ascii_lowercase().as_str() {
        "" | "y" | "yes" => Ok("yes".into()),
        "n" | "no" => Ok("no".into()),
        _ => Err(BadValue::Specification("write yes or no".into())),
    }
}
