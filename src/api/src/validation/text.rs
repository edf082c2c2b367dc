//! Names, and Slurm's small languages.

use super::{List, Pattern, Rule};

pub static NAME: Pattern = Pattern::new(
    r"^\w[\w.@+-]*$",
    253,
    "one name of letters, digits and the signs _ - . @ +, such as gpu-short or gpu_short",
);
pub static NAMES: List = List { item: &NAME, max_items: 1000 };
pub static PARTITIONS: Pattern = Pattern::new(
    r"^\w[\w.@+-]*(, ?\w[\w.@+-]*){0,31}$",
    2048,
    "a partition's name, or up to 32 joined by commas, such as gpu or gpu,batch",
);

pub static OBJECT_NAME: Pattern = Pattern::new(
    r"^[a-z0-9]+((-+|\.)[a-z0-9]+)*$",
    253,
    "lower-case letters, digits, hyphens and dots, such as usr-prod; a name like usr_prod goes in spec.slurmName",
);
pub static NAMESPACE: Pattern = Pattern::new(
    r"^[a-z0-9]([a-z0-9-]*[a-z0-9])?$",
    63,
    "a namespace's name, of lower-case letters, digits and hyphens, such as user-a",
);
pub static NAMESPACES: List = List { item: &NAMESPACE, max_items: 5000 };

pub static LABEL_KEY: Pattern = Pattern::new(
    r"^([a-z0-9]([a-z0-9.-]*[a-z0-9])?/)?[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$",
    317,
    "a label's or taint's key, such as site or example.org/pool",
);
pub static TOPOLOGY_LABELS: List = List { item: &LABEL_KEY, max_items: 8 };
pub static LABEL_VALUE: Pattern = Pattern::new(
    r"^([A-Za-z0-9]([\w.-]*[A-Za-z0-9])?)?$",
    63,
    "a label's or taint's value, of letters, digits and the signs _ - ., such as rack-1",
);
pub static LABEL_VALUES: List = List { item: &LABEL_VALUE, max_items: 1000 };

pub static RESOURCE: Pattern = Pattern::new(
    r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?/[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$",
    317,
    "a device plugin's resource, such as nvidia.com/gpu",
);
pub static GPU_TYPE: Pattern = Pattern::new(r"^\w[\w.-]*$", 63, "a GPU's model or one word of it, such as v100");
pub static IMAGE: Pattern =
    Pattern::new(r"^[A-Za-z0-9\[][\w.:@+\[\]-]*(/[\w.:@+-]+)*$", 512, "an image's name, such as example.org/md:1");
pub static JOB_NAME: Pattern =
    Pattern::new(r"^[^\x00-\x1f\x7f]+$", 1024, "one line of text with no control character, such as md run 3");
pub static DIRECTORY: Pattern = Pattern::new(r"^/[^\x00-\x1f]*$", 4096, "an absolute path, such as /scratch/run-3");
pub static VARIABLE: Pattern =
    Pattern::new(r"^[^\x00-\x20=]+$", 1024, "a variable's name, with no space and no =, such as OMP_NUM_THREADS");
pub static VARIABLES: List = List { item: &VARIABLE, max_items: 256 };

pub static HOST_LIST: Pattern = Pattern::new(
    r"^(([\w.-]+|([\w.-]*\[\d{1,18}(-\d{1,18})?(, ?\d{1,18}(-\d{1,18})?)*\])+[\w.-]*)(, ?| |$))+$",
    16_384,
    "a list of nodes, such as node07 or node[01-04,07],gpu1",
);

pub static NODES: Pattern = Pattern::new(
    r"^[1-9]\d{0,5}(-[1-9]\d{0,5})?$",
    16,
    "a count from 1 to 999999, such as 2, or a range from least to most, such as 2-4",
)
.integer("self >= 1 && self <= 999999")
.further(|| {
    let rule = format!("{} <= {}", node_count("self", Bound::Least), node_count("self", Bound::Most));
    Rule::new(rule, "must go from least to most, such as 2-4")
});

pub static NODE_COUNTS: Pattern = Pattern::new(
    r"^([1-9]\d{0,5}(-[1-9]\d{0,5}(:[1-9]\d{0,5})?)?(,\b|$))+$",
    256,
    "counts and ranges in quotes, such as '2,4,8' or '1-15:4'",
);
pub static GPU_TYPES: Pattern = Pattern::new(
    r"^\w[\w.-]*:[1-9]\d{0,5}(,\w[\w.-]*:[1-9]\d{0,5}){1,3}$",
    256,
    "two to four of TYPE:COUNT joined by commas, such as a100:1,v100:2",
);
pub static MCS_LABEL: Pattern =
    Pattern::new(r"^\w[\w.@+-]*$", 63, "letters, digits and the signs _ - . @ +, such as x1");

pub enum Bound {
    Least,
    Most,
}

/// CEL for one end of a [`NODES`] value.
pub fn node_count(subject: &str, bound: Bound) -> String {
    let digits = match bound {
        Bound::Least => r"^\d{0,9}",
        Bound::Most => r"\d{0,9}$",
    };
    format!("(type({subject}) == int ? int({subject}) : int('0' + {subject}.find(r'{digits}')))")
}

pub static ARRAY: Pattern = Pattern::new(
    r"^\d+(-\d+(:0*[1-9]\d*)?)?(,\d+(-\d+(:0*[1-9]\d*)?)?)*(%\d{1,9})?$",
    65_536,
    "indexes and ranges, with the most that may run at once after a %, such as 0-99%10 or 1,3,10-20:2",
)
.integer("self >= 0 && self <= 4000000")
.further(|| {
    // Walking the whole list would cost more than the API server allows; the controller judges the other ranges.
    let rule = concat!(
        r"type(self) == int || [self.find(r'^\d+-\d+(:0*[1-9]\d*)?').findAll(r'\d+')].all(n, size(n) < 2 || ",
        "double(n[0]) <= double(n[1]) && double(n[1]) <= 4e6 && ",
        "(double(n[1]) - double(n[0])) / double(n[?2].orValue('1')) < 1e5)",
    );
    Rule::new(rule, "must count upwards, with at most 100000 tasks and no index above 4000000, such as 0-99999")
});

pub static DEPENDENCY: Pattern = Pattern::new(
    concat!(
        r"^((singleton|\d{1,18}",
        r"|after(:(\d{1,18}_(\d{1,7}|\*)|[a-z0-9]+((-+|\.)[a-z0-9]+)*)(\+\d{1,9})?)+",
        r"|after(any|ok|notok|corr)(:(\d{1,18}_(\d{1,7}|\*)|[a-z0-9]+((-+|\.)[a-z0-9]+)*))+",
        r")([,?] ?\b|$))+$",
    ),
    16_384,
    "singleton, or after, afterany, afterok, afternotok or aftercorr with jobs' ids or names, such as afterok:41:42",
)
.further(|| {
    let message = "must join its terms either all with , or all with ?, such as afterok:41,afterany:42";
    Rule::new("!(self.contains(',') && self.contains('?'))", message)
});

pub static CONSTRAINT: Pattern = Pattern::new(
    r"^(\[?\(*\w[\w.-]*\)*(\*\d+)?\]? ?[&|,] ?)*\[?\(*\w[\w.-]*\)*(\*\d+)?\]?$",
    1024,
    "node features joined by & and |, such as ib, ib&(intel|amd), [rack1|rack2] or [intel*2&amd*1]",
)
.further(|| {
    Rule::new("size(self.split('(')) == size(self.split(')'))", "must close each bracket, such as ib&(intel|amd)")
});

pub static SIGNAL: Pattern = Pattern::new(
    concat!(
        r"(?i)^(B:)?([1-9]|[12]\d|3[01]|(SIG)?(HUP|INT|QUIT|ILL|TRAP|ABRT|BUS|FPE|KILL|USR1|SEGV|USR2|PIPE|ALRM|TERM",
        r"|STKFLT|CHLD|CONT|STOP|TSTP|TTIN|TTOU|URG|XCPU|XFSZ|VTALRM|PROF|WINCH|IO|PWR|SYS))",
        r"(@([0-5]?\d{1,4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5]))?$",
    ),
    32,
    "a signal and up to 65535 seconds before the time limit, such as USR1@60, or B:USR1@60 for the script's shell",
);

pub static SIGNAL_NAME: Pattern = Pattern::new(
    concat!(
        r"(?i)^([1-9]|[12]\d|3[01]|(SIG)?(HUP|INT|QUIT|ILL|TRAP|ABRT|BUS|FPE|KILL|USR1|SEGV|USR2|PIPE|ALRM|TERM",
        r"|STKFLT|CHLD|CONT|STOP|TSTP|TTIN|TTOU|URG|XCPU|XFSZ|VTALRM|PROF|WINCH|IO|PWR|SYS))$",
    ),
    16,
    "a signal's name or a number from 1 to 31, such as USR1",
);
/// The longest list of tasks in an action. It is short, because the API server prices its rule once for every action.
pub const LONGEST_TASKS: usize = 256;
pub static TASKS: Pattern = Pattern::new(
    r"^(\d+(-\d+(:\d+)?)?(,\b|$))+$",
    LONGEST_TASKS,
    "indexes and ranges in quotes, such as '3' or '3-7,9'",
);
pub static MANY_TASKS: Pattern =
    Pattern::new(r"^(\d+(-\d+(:\d+)?)?(,\b|$))+$", 4096, "indexes and ranges in quotes, such as '3' or '3-7,9'");
pub static ACTION_NAME: Pattern =
    Pattern::new(r"^[\w.-]+$", 63, "a name of letters, digits and the signs _ - ., such as save-1");

pub static LOGIN: Pattern =
    Pattern::new(r"^\w[\w.@-]*$", 64, "a name of letters, digits and the signs _ - . @, such as user_a");
pub static REFERENCE: Pattern = Pattern::new(
    r"^[a-z0-9]+((-+|\.)[a-z0-9]+)*$",
    253,
    "an object's name, of lower-case letters, digits, hyphens and dots, such as my-data",
);
pub static REFERENCES: List = List { item: &REFERENCE, max_items: 16 };
pub static PAYLOAD_SECRET: Pattern =
    Pattern::new(r"^hpcq-(script|variables)-[0-9a-f]{40}$", 64, "the name that sbatch or hpcq convert gave a Secret");
pub static PAYLOAD_SECRETS: List = List { item: &PAYLOAD_SECRET, max_items: 5 };
pub static UMASK: Pattern = Pattern::new(r"^0?[0-7]{1,3}$", 4, "octal digits in quotes, such as '0027'");
pub static RESOURCE_LIMITS: Pattern = Pattern::new(
    r"^((AS|CORE|CPU|DATA|FSIZE|MEMLOCK|NOFILE|NPROC|RSS|STACK)=(\d{1,20}|unlimited)(,\b|$))+$",
    320,
    "limits by the names of --propagate, in the kernel's units, such as NOFILE=4096,STACK=unlimited",
);
pub static MOUNT_NAME: Pattern =
    Pattern::new(r"^[a-z0-9]([a-z0-9-]*[a-z0-9])?$", 48, "lower-case letters, digits and hyphens, such as home");
pub static MOUNT_PATH: Pattern = Pattern::new(
    r"^/[^\x00-\x1f:/.][^\x00-\x1f:/]*(/\.?[^\x00-\x1f:/.][^\x00-\x1f:/]*)*/?$",
    1024,
    "an absolute path with no colon, no .. and no dot in front, such as /data/set-1",
);
pub static SUB_PATH: Pattern = Pattern::new(
    r"^\.?[^\x00-\x1f/.][^\x00-\x1f/]*(/\.?[^\x00-\x1f/.][^\x00-\x1f/]*)*/?$",
    1024,
    "a relative path with no .. in it, such as runs/3",
);
pub static FILE_PATTERN: Pattern =
    Pattern::new(r"^[^\x00-\x1f]+$", 4096, "a file's name or pattern on one line, such as slurm-%j.out");
pub static LINE: Pattern = Pattern::new(r"^[^\x00-\x1f\x7f]*$", 1024, "one line of text with no control character");

pub static ARCHITECTURE: Pattern =
    Pattern::new(r"^(amd64|arm64|ppc64le|riscv64|s390x)$", 16, "Kubernetes' name for one, such as amd64 or ppc64le");
pub static ARCHITECTURES: List = List { item: &ARCHITECTURE, max_items: 8 };
pub static GENERIC_NAME: Pattern =
    Pattern::new(r"^[A-Za-z0-9]([\w-]*[A-Za-z0-9])?$", 63, "letters, digits and the signs _ -, such as mps");
pub static GENERIC_RESOURCES: Pattern = Pattern::new(
    r"^\w[\w-]*(:[\w.-]+){0,2}(,\w[\w-]*(:[\w.-]+){0,2}){0,15}$",
    1024,
    "up to 16 of NAME[:TYPE][:COUNT] joined by commas, such as mic:1 or mps:50,bandwidth:lustre:4G",
);
pub static LICENSES: Pattern = Pattern::new(
    r"^\w[\w.@+-]{0,62}(:\d{1,10})?(,\w[\w.@+-]{0,62}(:\d{1,10})?){0,15}$",
    1200,
    "up to 16 of NAME[:COUNT] joined by commas, such as matlab:2,ansys",
);
pub static GROUPS: List = List { item: &LOGIN, max_items: 256 };
/// Short, since the API server prices its rule once for each user of an account.
pub static FEW_NAMES: List = List { item: &NAME, max_items: 20 };
pub static CPU_BIND: Pattern = Pattern::new(
    r"(?i)^((q|quiet|v|verbose|no|none|rank|rank_ldom|threads?|cores?|sockets?|ldoms?|boards?|(map|mask)_(cpu|ldom)[:=][\da-fx*]+|[\da-fx*]+)(,|$))+$",
    8192,
    "none, threads, cores, sockets, ldoms, boards, or map_cpu, mask_cpu, map_ldom or mask_ldom with a list, such as verbose,cores or map_cpu:0,4",
);
pub static GPU_BIND: Pattern = Pattern::new(
    r"(?i)^((verbose|none|closest|(single|per_task|map_gpu|mask_gpu):[\da-fx*]+|[\da-fx*]+)(,|$))+$",
    1024,
    "none, closest, single:N, per_task:N, or map_gpu or mask_gpu with a list, such as closest or map_gpu:0,1",
);
pub static DISTRIBUTION: Pattern = Pattern::new(
    r"(?i)^(\*|block|cyclic|arbitrary|plane=\d+)?(:(\*|block|cyclic|fcyclic)?){0,2}(,?(pack|nopack))?$",
    64,
    "block, cyclic, arbitrary or plane=N over nodes, then block, cyclic or fcyclic over sockets, such as block:cyclic",
);
