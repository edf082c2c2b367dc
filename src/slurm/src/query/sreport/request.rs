//! sreport's options, and the report and conditions that follow them.

use std::collections::BTreeSet;

use hpcq_types::text::{excerpt, number};
use jiff::{RoundMode, SignedDuration, Timestamp, Unit as Step, ZonedRound};
use strum::IntoEnumIterator;

use super::tres::{Tres, Unit};
use crate::options::definition::option;
use crate::options::{Definition, Error, Syntax};
use crate::query::columns::{unknown_field, width};
use crate::query::given::{USAGE, VERBOSE, abbreviates, hosts, unsupported, valued};
use crate::query::period::{Period, moment, yesterday};
use crate::query::style::CSV;
use crate::query::{Caller, Given, JobName, invalid};

pub const SYNTAX: Syntax = Syntax { command: "sreport", prefix: "SREPORT_", tables: &[OPTIONS] };

pub const COMMANDS: &str =
    "Reports, each with [Start=TIME] [End=TIME] [Format=FIELDS]; by default they cover yesterday:
  cluster Utilization
  cluster AccountUtilizationByUser | AccountUtilizationByQOS [Accounts=NAMES] [Users=NAMES] [Tree]
  cluster UserUtilizationByAccount [Accounts=NAMES] [Users=NAMES]
  user TopUsage [Accounts=NAMES] [Users=NAMES] [Group] [TopCount=N]
  job SizesByAccount [Accounts=NAMES] [Users=NAMES] [Grouping=N,N | individual] [FlatView] [AcctAsParent]
                     [PrintJobCount] [Partitions=NAMES] [Nodes=NAMES] [Jobs=IDS] [GID=IDS]";

const OPTIONS: &[Definition] = &[
    option("all_clusters", "All clusters, which is this one").short('a'),
    valued("cluster", 'M', "NAME", "Only this cluster's name, or `all`").variable("CLUSTER"),
    CSV,
    option("federation", "The federation, which is this cluster"),
    option("help", "Print this").short('h'),
    option("local", "Only this cluster, as always"),
    option("noheader", "Print no header").short('n'),
    option("parsable", "End each field with |").short('p'),
    option("parsable2", "Put | between fields").short('P').key("parsable"),
    option("quiet", "Print only errors and what was asked for, as always").short('Q'),
    valued("time", 't', "UNIT", "Seconds, Minutes (the default), Hours, Percent, SecPer, MinPer or HourPer").exact(),
    valued("tres", 'T', "NAMES", "What to count: cpu, mem, node, billing, gres/gpu or all").variable("TRES"),
    USAGE,
    VERBOSE,
    option("version", "Print the version").short('V'),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Report {
    Utilization,
    AccountsByUser,
    AccountsByQos,
    UsersByAccount,
    TopUsage,
    SizesByAccount,
}

impl Report {
    fn parse(kind: &str, name: &str) -> Result<Self, Error> {
        let is = |full_kind, full_name, least| abbreviates(kind, full_kind, 1) && abbreviates(name, full_name, least);
        Ok(match name {
            _ if name.to_lowercase().contains("wckey") => return Err(unsupported(name, "hpcq has no WCKeys")),
            _ if abbreviates(kind, "reservation", 1) => {
                return Err(unsupported(kind, "the history does not keep reservations"));
            }
            _ if is("cluster", "Utilization", 2) => Self::Utilization,
            _ if is("cluster", "AccountUtilizationByUser", 21) || is("cluster", "AU", 2) => Self::AccountsByUser,
            _ if is("cluster", "AccountUtilizationByQOS", 21) || is("cluster", "AQ", 2) => Self::AccountsByQos,
            _ if is("cluster", "UserUtilizationByAccount", 18) || is("cluster", "UA", 2) => Self::UsersByAccount,
            _ if is("user", "TopUsage", 1) => Self::TopUsage,
            _ if is("job", "SizesByAccount", 1) => Self::SizesByAccount,
            _ => return Err(Error::new(format!("Not valid report {}", excerpt(&format!("{kind} {name}"))), COMMANDS)),
        })
    }

    /// The fields that it has, and its default ones without and with `-T`. Of two that start alike, the first wins.
    fn fields(self) -> [&'static str; 3] {
        const OF_USERS: &str = "Accounts,Cluster,Energy,Login,Proper,QOS,TresCount,TresName,Used";
        match self {
            Self::Utilization => [
                "Allocated,Cluster,Down,Idle,OverCommitted,Planned,PlannedDown,Reported,TresCount,TresName",
                "Cluster,Allocated,Down,PlannedDown,Idle,Planned,Reported",
                "Cluster,TresName,Allocated,Down,PlannedDown,Idle,Planned,Reported",
            ],
            Self::AccountsByUser => {
                [OF_USERS, "Cluster,Accounts,Login,Proper,Used,Energy", "Cluster,Accounts,Login,Proper,TresName,Used"]
            }
            Self::AccountsByQos => [OF_USERS, "Cluster,Accounts,QOS,Used,Energy", "Cluster,Accounts,QOS,TresName,Used"],
            Self::UsersByAccount | Self::TopUsage => {
                [OF_USERS, "Cluster,Login,Proper,Accounts,Used,Energy", "Cluster,Login,Proper,Accounts,TresName,Used"]
            }
            Self::SizesByAccount => ["Accounts,Cluster", "Cluster,Accounts", "Cluster,Accounts"],
        }
    }
}

/// The conditions that only some reports take.
#[derive(Default)]
pub struct Conditions {
    pub accounts: Vec<String>,
    pub users: Vec<String>,
    pub tree: bool,
    pub group: bool,
    pub top_count: usize,
    /// The sizes at which a column begins. `None` gives each size its own.
    pub grouping: Option<BTreeSet<u64>>,
    pub flat: bool,
    pub accounts_as_parents: bool,
    pub job_count: bool,
    pub partitions: Vec<String>,
    pub nodes: Vec<String>,
    pub jobs: Vec<JobName>,
    pub gids: Vec<u64>,
}

pub struct Request {
    pub report: Report,
    /// Whole hours, as in Slurm.
    pub period: Period,
    pub now: Timestamp,
    pub clusters: Vec<String>,
    pub unit: Unit,
    pub tres: Vec<Tres>,
    /// `-T` was given.
    pub names_tres: bool,
    /// Each by its full name, with its width if one was given.
    pub fields: Vec<(&'static str, Option<isize>)>,
    pub only: Conditions,
}

impl Request {
    pub fn new(given: &Given, caller: &Caller) -> Result<Self, Error> {
        let [kind, name, words @ ..] = &given.operands[..] else {
            return Err(Error::new("error: Name a report, such as `cluster Utilization`", COMMANDS));
        };
        let (report, names) = (Report::parse(kind, name)?, given.list("tres"));
        let mut request = Self {
            report,
            period: yesterday(&caller.now),
            now: caller.now.timestamp(),
            clusters: given.list("cluster"),
            unit: Unit::parse(given.text("time").unwrap_or("Minutes"))?,
            tres: resources(report, &names)?,
            names_tres: !names.is_empty(),
            fields: Vec::new(),
            only: Conditions { top_count: 10, grouping: Some([50, 250, 500, 1000].into()), ..Conditions::default() },
        };
        words.iter().try_for_each(|word| request.read(word, caller))?;
        if request.fields.is_empty() {
            request.read_format(report.fields()[1 + usize::from(request.names_tres)])?;
        }
        let round = |moment: Timestamp, mode| {
            let local = moment.to_zoned(caller.now.time_zone().clone());
            local.round(ZonedRound::new().smallest(Step::Hour).mode(mode)).map_or(moment, |hour| hour.timestamp())
        };
        let since = round(request.period.since, RoundMode::Floor);
        let least = since.checked_add(SignedDuration::from_hours(1)).unwrap_or(since);
        request.period = Period { since, until: round(request.period.until, RoundMode::Ceil).max(least) };
        Ok(request)
    }

    fn read(&mut self, word: &str, caller: &Caller) -> Result<(), Error> {
        let (key, value) = word.split_once('=').map_or((word, None), |(key, value)| (key, Some(value)));
        let (report, only, text) = (self.report, &mut self.only, value.unwrap_or_default());
        let flag = |name, least| value.is_none() && abbreviates(key, name, least);
        let is = |name, least| value.is_some() && abbreviates(key, name, least);
        let items = || text.split(',').filter(|item| !item.is_empty()).map(String::from);
        let whole = |item: &str| number(item).ok_or_else(|| invalid(&excerpt(key), item, "write a whole number"));
        let numbers = || items().map(|item| whole(&item)).collect::<Result<Vec<_>, _>>();
        let (has_users, of_jobs) = (report != Report::Utilization, report == Report::SizesByAccount);
        match report {
            _ if flag("all_clusters", 3) => {}
            _ if is("clusters", 1) => self.clusters.extend(items()),
            _ if is("start", 1) => self.period.since = moment(text, &caller.now)?,
            _ if is("end", 1) => self.period.until = moment(text, &caller.now)?,
            _ if is("format", 1) => self.read_format(text)?,
            _ if has_users && is("accounts", 1) => only.accounts.extend(items()),
            _ if has_users && is("users", 1) => only.users.extend(items()),
            Report::AccountsByUser | Report::AccountsByQos if flag("tree", 1) => only.tree = true,
            Report::TopUsage if flag("group", 1) => only.group = true,
            Report::TopUsage if is("topcount", 1) => only.top_count = whole(text)? as usize,
            _ if of_jobs && flag("acctasparent", 2) => only.accounts_as_parents = true,
            _ if of_jobs && flag("flatview", 2) => only.flat = true,
            _ if of_jobs && flag("printjobcount", 2) => only.job_count = true,
            _ if of_jobs && is("grouping", 2) && text.eq_ignore_ascii_case("individual") => only.grouping = None,
            _ if of_jobs && is("grouping", 2) => only.grouping = Some(numbers()?.into_iter().collect()),
            _ if of_jobs && is("gid", 2) => only.gids.extend(numbers()?),
            _ if of_jobs && is("jobs", 1) => only.jobs.extend(JobName::parse_list(text)?),
            _ if of_jobs && is("nodes", 1) => only.nodes.extend(hosts("node name", text)?),
            _ if of_jobs && is("partitions", 2) => only.partitions.extend(items()),
            _ => return Err(Error::new(format!("Unknown condition: {}", excerpt(word)), COMMANDS)),
        }
        Ok(())
    }

    fn read_format(&mut self, format: &str) -> Result<(), Error> {
        let known = self.report.fields()[0].split(',');
        for item in format.split(',').filter(|item| !item.is_empty()) {
            let (name, size) = match item.split_once('%') {
                Some((name, size)) if size.starts_with('-') => (name, Some(-width(&size[1..])?.cast_signed())),
                Some((name, size)) => (name, Some(width(size)?.cast_signed())),
                None => (item, None),
            };
            let Some(field) = known.clone().find(|field| abbreviates(name, field, 1)) else {
                return Err(Error::new(format!("Unknown field '{}'", excerpt(name)), unknown_field(name, known)));
            };
            self.fields.push((field, size));
        }
        Ok(())
    }

    pub fn shows(&self, field: &str) -> bool {
        self.fields.iter().any(|(name, _)| *name == field)
    }
}

fn resources(report: Report, names: &[String]) -> Result<Vec<Tres>, Error> {
    // Jobs share nodes, so their node time can exceed the cluster's.
    let is_counted = |tres: &Tres| report != Report::Utilization || *tres != Tres::Node;
    let list: Vec<_> = match names {
        [] => vec![Tres::Cpu],
        [all] if all.eq_ignore_ascii_case("all") => Tres::iter().filter(is_counted).collect(),
        _ => names.iter().map(|name| Tres::parse(name)).collect::<Result<_, _>>()?,
    };
    match report {
        _ if !list.iter().all(is_counted) => Err(invalid("TRES", "node", "jobs share nodes; use cpu")),
        Report::SizesByAccount if list.len() > 1 => Err(invalid("TRES", &names.join(","), "a job report takes one")),
        _ => Ok(list),
    }
}
