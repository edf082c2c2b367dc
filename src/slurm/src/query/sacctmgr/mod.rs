//! `sacctmgr show`. Its changes are in `edit`.

mod conditions;
mod fields;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use hpcq_protocol::records::{Association, Cluster, Policy, Qos};
use itertools::Itertools;
use serde_json::{Value, json};

use self::conditions::{Conditions, Entity};
use self::fields::{FIELDS, Line, TRES_FIELDS};
use super::cluster_values::Totals;
use super::document::{self, Document};
use super::given::{COMMON, VERBOSE, abbreviates, unsupported};
use super::json::policy as schema;
use super::json::values::{TRES, resource};
use super::table::{Field, Table};
use super::{Caller, Given, Source, admits};
use crate::options::definition::option;
use crate::options::{Definition, Error, Syntax};

pub const COMMANDS: &str = "Commands:
  show user | account | association | qos | cluster | tres [NAMES] [User=NAMES] [Account=NAMES] [WithAssoc] [Tree]
       [Partition=NAMES] [Parent=NAMES] [QOS=NAMES] [DefaultAccount=NAMES] [OnlyDefaults] [Format=FIELDS]
  show event [Start=TIME] [End=TIME] [All_Time] [Nodes=NAMES] [States=DOWN,DRAIN] [Reason=TEXT] [CondFlags=Open]
             [MinCPUs=N] [MaxCPUs=N] [Format=FIELDS]
  add account | qos NAMES [KEY=VALUE...]
  add user NAMES Account=NAMES [Partition=NAMES] [DefaultAccount=NAME] [KEY=VALUE...]
  modify account | qos | user [NAMES] [where Account=NAMES Partition=NAMES Parent=NAMES] set KEY=VALUE...
  delete account | qos | user [NAMES] [where Account=NAMES Partition=NAMES Parent=NAMES]";

pub const SYNTAX: Syntax =
    Syntax { command: "sacctmgr", prefix: "SACCTMGR_", tables: &[OPTIONS, document::OPTIONS, COMMON] };

const OPTIONS: &[Definition] = &[
    option("associations", "The same as WithAssoc").short('s'),
    option("immediate", "Make a change without asking").short('i'),
    option("noheader", "Print no header").short('n'),
    option("parsable", "End each field with |").short('p'),
    option("parsable2", "Put | between fields").short('P').key("parsable"),
    option("quiet", "Print only errors and what was asked for, as always").short('Q'),
    option("readonly", "Refuse to change anything").short('r'),
    VERBOSE,
];

const USER: &str = "User,DefaultAccount,Admin";
const USER_WITH_ASSOCIATIONS: &str = "User,DefaultAccount,Admin,Cluster,Account,Partition,Share,Priority,MaxJobs,MaxNodes,MaxCPUs,\
    MaxSubmit,MaxWall,MaxCPUMins,QOS,DefaultQOS";
const ASSOCIATION: &str = "Cluster,Account,User,Partition,Share,Priority,GrpJobs,GrpTRES,GrpSubmit,GrpWall,GrpTRESMins,\
    MaxJobs,MaxTRES,MaxTRESPerNode,MaxSubmit,MaxWall,MaxTRESMins,QOS,DefaultQOS,GrpTRESRunMins";
const ACCOUNT_WITH_ASSOCIATIONS: &str = "Account,Descr,Org,Cluster,ParentName,User,Share,Priority,GrpJobs,GrpNodes,GrpCPUs,\
    GrpMem,GrpSubmit,GrpWall,GrpCPUMins,MaxJobs,MaxNodes,MaxCPUs,MaxSubmit,MaxWall,MaxCPUMins,QOS,DefaultQOS";
const CLUSTER: &str = "Cluster,ControlHost,ControlPort,RPC,Share,GrpJobs,GrpTRES,GrpSubmit,MaxJobs,MaxTRES,MaxSubmit,MaxWall,QOS,DefaultQOS";
const QOS: &str = "Name,Priority,GraceTime,Preempt,PreemptExemptTime,PreemptMode,Flags%40,UsageThres,UsageFactor,GrpTRES,\
    GrpTRESMins,GrpTRESRunMins,GrpJobs,GrpSubmit,GrpWall,MaxTRES,MaxTRESPerNode,MaxTRESMins,MaxWall,MaxTRESPU,MaxJobsPU,\
    MaxSubmitPU,MaxTRESPA,MaxTRESRunMinsPA%22,MaxTRESRunMinsPU%22,MaxJobsPA,MaxSubmitPA,MinTRES";

/// The description and the organization of accounts or QOSes, by their names.
pub type Descriptions = BTreeMap<String, [Option<String>; 2]>;

pub struct Sacctmgr {
    entity: Entity,
    with_associations: bool,
    wanted: Conditions,
    format: String,
    given: Given,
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
            word if abbreviates(word, "tres", 3) => Entity::Tres,
            word if abbreviates(word, "users", 1) => Entity::User,
            _ => return Err(Error::new("No valid entity in list command", COMMANDS)),
        };
        let wanted = Conditions::read(words, entity)?;
        let with_associations = entity == Entity::Association || given.has("associations") || wanted.with_associations;
        let default = match (entity, with_associations) {
            (Entity::Cluster, _) => CLUSTER,
            (Entity::Qos, _) => QOS,
            (Entity::Tres, _) => "Type,Name,ID",
            (Entity::User, false) => USER,
            (Entity::User, true) => USER_WITH_ASSOCIATIONS,
            (Entity::Account, false) => "Account,Descr,Org",
            (Entity::Account, true) => ACCOUNT_WITH_ASSOCIATIONS,
            (Entity::Association, _) => ASSOCIATION,
        };
        let format = if wanted.format.is_empty() { default.into() } else { wanted.format.join(",") };
        let widen = |name: &str| {
            if wanted.is_tree && abbreviates(name, "account", 2) { "Account%-20".into() } else { name.to_owned() }
        };
        let format = format.split(',').map(widen).join(",");
        let has_descriptions = given.wants_document()
            || format.to_ascii_lowercase().split(',').any(|it| it.starts_with("des") || it.starts_with('o'));
        let (given, descriptions) = (given.clone(), Descriptions::new());
        Ok(Self { entity, with_associations, wanted, format, given, has_descriptions, descriptions })
    }

    pub fn is_of_qoses(&self) -> bool {
        self.entity == Entity::Qos
    }

    fn table<Row>(&self, fields: &'static [Field<Row>]) -> Result<Table<Row>, Error> {
        Table::new(fields, &self.given, &self.format).map_err(|error| match error.headline.split('"').nth(1) {
            Some(name) => Error { headline: format!("Unknown field '{name}'"), ..error },
            None => error,
        })
    }

    pub async fn print<Queue: Source>(&self, queue: &Queue, caller: &Caller) -> Result<String, Queue::Error> {
        let document = Document::asked(&self.given, caller);
        if self.entity == Entity::Tres {
            let all = json!({"TRES": TRES.map(|kind| resource(kind, 0))});
            let Some(document) = document else { return Ok(self.table(TRES_FIELDS)?.print(&TRES, caller)) };
            return document.print(queue, caller, all).await;
        }
        let (table, policy) = (self.table(FIELDS)?, queue.get::<Policy>("policy").await?);
        let (cluster, mut billing) = (policy.cluster.clone(), 0.0);
        let mut lines = self.lines(policy);
        if let Some(line) = lines.first_mut().filter(|_| self.entity == Entity::Cluster) {
            let Cluster { nodes, .. } = queue.get("cluster").await?;
            billing = nodes.iter().filter_map(|node| node.billing).sum();
            line.nodes = Some(Totals::new(nodes.iter(), Some(billing)));
        }
        Ok(match document {
            Some(document) => document.write(&cluster, caller, self.as_json(&lines, billing as u64)),
            None => table.print(&lines, caller),
        })
    }

    fn lines(&self, Policy { cluster, mut associations, mut qoses }: Policy) -> Vec<Line> {
        let wanted = &self.wanted;
        if !admits(&wanted.clusters, &cluster) {
            return Vec::new();
        }
        let parents: HashMap<_, _> =
            associations.iter().filter_map(|it| Some((it.account.clone(), it.parent.clone()?))).collect();
        let path = |assoc: &Association| {
            let above = std::iter::successors(Some(&assoc.account), |name| parents.get(*name)).take(parents.len() + 1);
            let user = assoc.user.as_ref().map(|user| format!("0-{}", user.login));
            Vec::from_iter(above.cloned().collect_vec().into_iter().rev().chain(user))
        };
        qoses.retain(|qos| admits(&wanted.qoses, &qos.name));
        // Slurm makes this one first.
        qoses.sort_by_key(|qos| qos.name != "normal");
        associations.retain(|assoc| wanted.admits(assoc) && (assoc.user.is_some() || self.entity != Entity::User));
        let owner = |assoc: &Association| match &assoc.user {
            Some(user) if self.entity == Entity::User => vec![user.login.clone()],
            _ if self.entity == Entity::Association => path(assoc),
            _ => vec![assoc.account.clone()],
        };
        associations.sort_by_cached_key(owner);
        let mut seen = BTreeSet::new();
        associations.retain(|assoc| self.with_associations || seen.insert(owner(assoc)));

        let cluster: Rc<str> = cluster.into();
        let line = |assoc: Association, qos: Option<Qos>| {
            let (name, path) = (qos.as_ref().map_or(&assoc.account, |qos| &qos.name), path(&assoc));
            let texts = self.descriptions.get(name).cloned().unwrap_or_default();
            let texts = texts.map(|text| text.unwrap_or_else(|| name.clone()));
            let (lineage, indent) = (format!("/{}/", path.join("/")), if wanted.is_tree { path.len() } else { 0 });
            Line { cluster: cluster.clone(), texts, assoc, qos, lineage, indent, nodes: None }
        };
        let of_qos = |qos: Qos| line(Association { limits: qos.limits.clone(), ..Association::default() }, Some(qos));
        match self.entity {
            Entity::Cluster => vec![line(Association { shares: 1, ..Association::default() }, None)],
            Entity::Qos => qoses.into_iter().map(of_qos).collect(),
            _ => associations.into_iter().map(|assoc| line(assoc, None)).collect(),
        }
    }

    fn as_json(&self, lines: &[Line], billing: u64) -> Value {
        let shorts = |lines: &[Line]| {
            lines.iter().filter(|_| self.with_associations).map(|it| schema::short(&it.assoc, &it.cluster)).collect()
        };
        let (each, by_user) = (lines.iter(), lines.chunk_by(|left, right| left.assoc.user == right.assoc.user));
        let by_account = lines.chunk_by(|left, right| left.assoc.account == right.assoc.account);
        let (key, items): (_, Vec<_>) = match self.entity {
            Entity::Cluster => (
                "clusters",
                each.filter_map(|it| Some(schema::cluster(&it.cluster, it.nodes.as_ref()?, billing))).collect(),
            ),
            Entity::Qos => ("qos", each.filter_map(|it| Some(schema::qos(it.qos.as_ref()?, &it.texts[0]))).collect()),
            Entity::User => ("users", by_user.map(|own| schema::user(&own[0].assoc, shorts(own))).collect()),
            Entity::Account => (
                "accounts",
                by_account.map(|own| schema::account(&own[0].assoc.account, &own[0].texts, shorts(own))).collect(),
            ),
            _ => ("associations", each.map(|it| schema::association(&it.assoc, &it.cluster, &it.lineage)).collect()),
        };
        json!({key: items})
    }
}
