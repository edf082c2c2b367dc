//! `sacctmgr show`. Its changes are in `edit`.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use hpcq_protocol::records::{Association, Policy, Qos};
use hpcq_types::text::excerpt;
use hpcq_types::{Amounts, GroupLimits, time};

use super::columns::{Cell, count, text};
use super::given::{COMMON, JSON, abbreviates, unsupported};
use super::job_fields::or_blank;
use super::table::{Field, Table, field};
use super::{Caller, Given, admits, commas, json, megabytes};
use crate::options::definition::{ignored, option};
use crate::options::{Definition, Error, Syntax};

pub const COMMANDS: &str = "Commands:
  show user | account | association | qos | cluster [NAMES] [User=NAMES] [Account=NAMES] [WithAssoc] [Format=FIELDS]
  show event [Start=TIME] [End=TIME] [All_Time] [Nodes=NAMES] [States=DOWN,DRAIN] [Reason=TEXT] [CondFlags=Open]
             [MinCPUs=N] [MaxCPUs=N] [Format=FIELDS]
  add account | qos NAMES [KEY=VALUE...]
  add user NAMES Account=NAMES [Partition=NAMES] [DefaultAccount=NAME] [KEY=VALUE...]
  modify account | qos | user [NAMES] [where Account=NAMES Partition=NAMES Parent=NAMES] set KEY=VALUE...
  delete account | qos | user [NAMES] [where Account=NAMES Partition=NAMES Parent=NAMES]";

pub const SYNTAX: Syntax = Syntax { command: "sacctmgr", prefix: "SACCTMGR_", tables: &[OPTIONS, COMMON] };

const OPTIONS: &[Definition] = &[
    option("associations", "The same as WithAssoc").short('s'),
    option("immediate", "Make a change without asking").short('i'),
    JSON,
    option("noheader", "Print no header").short('n'),
    option("parsable", "End each field with |").short('p'),
    option("parsable2", "Put | between fields").short('P').key("parsable"),
    option("quiet", "Print only errors and what was asked for, as always").short('Q'),
    option("readonly", "Refuse to change anything").short('r'),
    ignored("verbose", "there is no more to tell").short('v'),
];

const USER: &str = "User,DefaultAccount,Admin";
const USER_WITH_ASSOCIATIONS: &str = "User,DefaultAccount,Admin,Cluster,Account,Partition,Share,Priority,MaxJobs,MaxNodes,MaxCPUs,\
    MaxSubmit,MaxWall,MaxCPUMins,QOS,DefaultQOS";
const ASSOCIATION: &str = "Cluster,Account,User,Partition,Share,Priority,GrpJobs,GrpTRES,GrpSubmit,GrpWall,GrpTRESMins,\
    MaxJobs,MaxTRES,MaxTRESPerNode,MaxSubmit,MaxWall,MaxTRESMins,QOS,DefaultQOS,GrpTRESRunMins";
const QOS: &str = "Name,Priority,GraceTime,Preempt,PreemptExemptTime,PreemptMode,Flags,UsageThres,UsageFactor,GrpTRES,\
    GrpTRESMins,GrpTRESRunMins,GrpJobs,GrpSubmit,GrpWall,MaxTRES,MaxTRESPerNode,MaxTRESMins,MaxWall,MaxTRESPU,MaxJobsPU,\
    MaxSubmitPU,MaxTRESPA,MaxJobsPA,MaxSubmitPA,MinTRES";

/// One line of any listing. That of a QOS has its limits in `assoc` too, so that one field serves both.
#[derive(Default)]
struct Line {
    cluster: Rc<str>,
    assoc: Association,
    qos: Option<Qos>,
    texts: [String; 2],
}

/// The description and the organization of accounts or QOSes, by their names.
pub type Descriptions = BTreeMap<String, [Option<String>; 2]>;

#[rustfmt::skip]
const FIELDS: &[Field<Line>] = &[
    field("Account", 10, |line: &Line, _| text(&line.assoc.account)),
    field("Admin", 9, |_: &Line, _| text("None")).also("AdminLevel"),
    field("Cluster", 10, |line, _| text(&*line.cluster)),
    field("Def Acct", 10, |line: &Line, _| or_blank(&line.assoc.default_account)).also("DefaultAccount"),
    field("Def QOS", 9, |line: &Line, _| or_blank(&line.assoc.default_qos)).also("DefaultQOS"),
    field("Descr", 20, |line: &Line, _| text(&line.texts[0])).also("Description"),
    // Every limit is enforced as with this flag.
    field("Flags", 40, |line, _| line.of_qos(|qos| text(if qos.overrides_partition_qos { "DenyOnLimit,OverPartQOS" } else { "DenyOnLimit" }))),
    field("GraceTime", 10, |line, _| line.of_qos(|qos| text(time::format_padded(qos.grace_seconds)))),
    field("GrpJobs", 7, |line, _| number(line.assoc.limits.total.running_jobs)),
    field("GrpSubmit", 9, |line: &Line, _| number(line.assoc.limits.total.submitted_jobs)).also("GrpSubmitJobs"),
    field("GrpTRES", 13, |line, _| resources(&line.assoc.limits.total)),
    field("GrpTRESMins", 13, |line, _| {
        let budgets = [("billing", line.assoc.budget_core_hours), ("gres/gpu", line.assoc.budget_gpu_hours)];
        let minutes = budgets.map(|(name, hours)| hours.map(|hours| format!("{name}={:.0}", hours * 60.0)));
        or_blank(&minutes.into_iter().flatten().reduce(|first, second| format!("{first},{second}")))
    }),
    unset("GrpTRESRunMins", 13), unset("GrpWall", 11), unset("MaxCPUMins", 11),
    field("MaxCPUs", 8, |line, _| number(line.assoc.limits.per_job.amounts.cpus)),
    field("MaxJobs", 7, |line, _| number(line.assoc.limits.per_user.running_jobs)),
    field("MaxJobsPA", 9, |line: &Line, _| number(line.assoc.limits.per_account.running_jobs)).also("MaxJobsPerAccount"),
    field("MaxJobsPU", 9, |line: &Line, _| number(line.assoc.limits.per_user.running_jobs)).also("MaxJobsPerUser"),
    field("MaxNodes", 8, |line, _| number(line.assoc.limits.per_job.amounts.nodes)),
    field("MaxSubmit", 9, |line: &Line, _| number(line.assoc.limits.per_user.submitted_jobs)).also("MaxSubmitJobs"),
    field("MaxSubmitPA", 11, |line: &Line, _| number(line.assoc.limits.per_account.submitted_jobs)).also("MaxSubmitJobsPerAccount"),
    field("MaxSubmitPU", 11, |line: &Line, _| number(line.assoc.limits.per_user.submitted_jobs)).also("MaxSubmitJobsPerUser"),
    field("MaxTRES", 13, |line: &Line, _| resources(&line.assoc.limits.per_job)).also("MaxTRESPerJob"),
    unset("MaxTRESMins", 13),
    field("MaxTRESPA", 13, |line: &Line, _| resources(&line.assoc.limits.per_account)).also("MaxTRESPerAccount"),
    unset("MaxTRESPerNode", 14),
    field("MaxTRESPU", 13, |line: &Line, _| resources(&line.assoc.limits.per_user)).also("MaxTRESPerUser"),
    field("MaxWall", 11, |line: &Line, _| or_blank(&line.assoc.limits.max_time_seconds.map(time::format_padded))).also("MaxWallDurationPerJob"),
    field("MinTRES", 13, |line: &Line, _| resources(&line.assoc.limits.min_per_job)).also("MinTRESPerJob"),
    field("Name", 10, |line, _| line.of_qos(|qos| text(&qos.name))),
    field("Org", 20, |line: &Line, _| text(&line.texts[1])).also("Organization"),
    field("ParentName", 10, |line, _| or_blank(&line.assoc.parent)),
    field("Partition", 10, |line, _| or_blank(&line.assoc.partition)),
    field("Preempt", 10, |line, _| line.of_qos(|qos| text(qos.preempts.join(",")))),
    unset("PreemptExemptTime", 19),
    field("PreemptMode", 11, |line, _| line.of_qos(|qos| text(qos.preempt_mode.as_deref().unwrap_or("cluster").to_lowercase()))),
    field("Priority", 10, |line, _| line.of_qos(|qos| count(qos.priority))),
    field("QOS", 20, |line: &Line, _| text(line.assoc.qoses.join(","))).also("QOSLevel"),
    field("Share", 9, |line: &Line, _| count(line.assoc.shares)).also("FairShare"),
    field("UsageFactor", 11, |line, _| line.of_qos(|qos| text(format!("{:.6}", qos.usage_factor)))),
    unset("UsageThres", 10),
    field("User", 10, |line, _| line.assoc.user.as_ref().map(|user| text(&user.login)).unwrap_or_default()),
];

/// A field for a setting that hpcq lacks.
const fn unset(name: &'static str, width: isize) -> Field<Line> {
    field(name, width, |_, _| Cell::default())
}

impl Line {
    fn of_qos(&self, read: impl Fn(&Qos) -> Cell) -> Cell {
        self.qos.as_ref().map(read).unwrap_or_default()
    }
}

fn number(limit: Option<u64>) -> Cell {
    limit.map(count).unwrap_or_default()
}

/// A list of TRES, such as `cpu=4,mem=8G`.
fn resources(limits: &GroupLimits) -> Cell {
    let Amounts { nodes, cores, cpus, gpus, memory_bytes, tasks, ref gpus_by_type } = limits.amounts;
    let item = |name: &str, limit: Option<u64>| limit.map(|limit| format!("{name}={limit}"));
    let memory = memory_bytes.map(|bytes| format!("mem={}", megabytes(bytes >> 20)));
    let (cores, cpus, gpus) = (item("core", cores), item("cpu", cpus), item("gres/gpu", gpus));
    let typed =
        gpus_by_type.iter().map(|(model, most)| format!("gres/gpu:{model}={most}")).reduce(|all, one| all + "," + &one);
    text(commas([cores, cpus, gpus, typed, memory, item("node", nodes), item("task", tasks)]))
}

#[derive(Clone, Copy, PartialEq)]
enum Entity {
    Account,
    Association,
    Cluster,
    Qos,
    User,
}

pub struct Sacctmgr {
    entity: Entity,
    with_associations: bool,
    users: Vec<String>,
    accounts: Vec<String>,
    qoses: Vec<String>,
    clusters: Vec<String>,
    table: Table<Line>,
    json: bool,
    /// It shows `descriptions`, which the queue does not know, so its caller fills them in.
    pub has_descriptions: bool,
    pub descriptions: Descriptions,
}

impl Sacctmgr {
    pub fn new(given: &Given) -> Result<Self, Error> {
        let mut words = given.operands.iter().map(String::as_str);
        let verb = words.next().ok_or_else(|| Error::new("error: No command given", COMMANDS))?;
        if !abbreviates(verb, "show", 3) && !abbreviates(verb, "list", 1) {
            let advice = "it can show, add, modify and delete";
            return Err(unsupported(verb, advice));
        }
        let entity = match words.next().unwrap_or_default() {
            word if abbreviates(word, "accounts", 2) => Entity::Account,
            word if abbreviates(word, "associations", 2) => Entity::Association,
            word if abbreviates(word, "clusters", 2) => Entity::Cluster,
            word if abbreviates(word, "qos", 1) => Entity::Qos,
            word if abbreviates(word, "users", 1) => Entity::User,
            _ => return Err(Error::new("No valid entity in list command", COMMANDS)),
        };
        let mut with_associations = entity == Entity::Association || given.has("associations");
        let [mut users, mut accounts, mut qoses, mut clusters, mut format] = <[Vec<String>; 5]>::default();
        for word in words.filter(|word| !word.eq_ignore_ascii_case("where")) {
            let (key, value) = word.split_once('=').unwrap_or(("name", word));
            let list = match entity {
                _ if abbreviates(word, "withassociations", 5) => {
                    with_associations = true;
                    continue;
                }
                _ if abbreviates(key, "format", 1) => &mut format,
                _ if abbreviates(key, "clusters", 1) => &mut clusters,
                Entity::Cluster if abbreviates(key, "names", 1) => &mut clusters,
                Entity::Qos if abbreviates(key, "names", 1) => &mut qoses,
                Entity::User if abbreviates(key, "names", 1) => &mut users,
                Entity::Account if abbreviates(key, "names", 1) => &mut accounts,
                Entity::Account | Entity::Association | Entity::User if abbreviates(key, "users", 1) => &mut users,
                Entity::Account | Entity::Association | Entity::User if abbreviates(key, "accounts", 1) => {
                    &mut accounts
                }
                _ => return Err(Error::new(format!("Unknown condition: {}", excerpt(word)), COMMANDS)),
            };
            list.extend(value.split(',').filter(|item| !item.is_empty()).map(String::from));
        }
        let default = match (entity, with_associations) {
            (Entity::Cluster, _) => "Cluster",
            (Entity::Qos, _) => QOS,
            (Entity::User, false) => USER,
            (Entity::User, true) => USER_WITH_ASSOCIATIONS,
            (Entity::Account, false) => "Account,Descr,Org",
            (Entity::Account | Entity::Association, _) => ASSOCIATION,
        };
        let format = if format.is_empty() { default.into() } else { format.join(",") };
        let table = Table::new(FIELDS, given, &format)?;
        let has_descriptions =
            format.to_ascii_lowercase().split(',').any(|it| it.starts_with("des") || it.starts_with('o'));
        Ok(Self {
            entity,
            with_associations,
            users,
            accounts,
            qoses,
            clusters,
            table,
            json: given.has("json"),
            has_descriptions,
            descriptions: Descriptions::new(),
        })
    }

    pub fn is_of_qoses(&self) -> bool {
        self.entity == Entity::Qos
    }

    pub fn print(&self, Policy { cluster, mut associations, mut qoses }: Policy, caller: &Caller) -> String {
        let is_here = admits(&self.clusters, &cluster);
        qoses.retain(|qos| is_here && admits(&self.qoses, &qos.name));
        associations.retain(|assoc| {
            let is_wanted = match &assoc.user {
                Some(user) => user.is_among(&self.users),
                None => self.users.is_empty() && self.entity != Entity::User,
            };
            is_here && is_wanted && admits(&self.accounts, &assoc.account)
        });
        let owner = |assoc: &Association| match &assoc.user {
            Some(user) if self.entity == Entity::User => user.login.clone(),
            _ => assoc.account.clone(),
        };
        associations.sort_by_cached_key(owner);
        let mut seen = BTreeSet::new();
        associations.retain(|assoc| self.with_associations || seen.insert(owner(assoc)));

        let cluster: Rc<str> = cluster.into();
        let line = |assoc: Association, qos: Option<Qos>| {
            let name = qos.as_ref().map_or(&assoc.account, |qos| &qos.name);
            let texts = self.descriptions.get(name).cloned().unwrap_or_default();
            Line { cluster: cluster.clone(), texts: texts.map(|text| text.unwrap_or_else(|| name.clone())), assoc, qos }
        };
        let of_qos = |qos: Qos| line(Association { limits: qos.limits.clone(), ..Association::default() }, Some(qos));
        let lines: Vec<_> = match self.entity {
            Entity::Cluster if self.json => return json("clusters", Vec::from_iter(is_here.then_some(&*cluster))),
            Entity::Qos if self.json => return json("qoses", qoses),
            _ if self.json => return json("associations", associations),
            Entity::Cluster => is_here.then(|| line(Association::default(), None)).into_iter().collect(),
            Entity::Qos => qoses.into_iter().map(of_qos).collect(),
            _ => associations.into_iter().map(|assoc| line(assoc, None)).collect(),
        };
        self.table.print(&lines, caller)
    }
}
