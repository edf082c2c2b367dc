//! Associations, QOSes and the cluster, for `sacctmgr show`.

use hpcq_protocol::records::{Association, Qos};
use hpcq_types::GroupLimits;
use serde_json::{Value, json};

use super::values::{TRES, each, flags, infinite, joined, limit, minutes, resource, set, text};
use crate::query::cluster_values::Totals;

/// That of Slurm 26.05's protocol.
pub const RPC_VERSION: u32 = 11520;

/// What Slurm has no id for gets 0.
fn resources<'a>(amounts: impl IntoIterator<Item = (&'a str, Option<u64>)>) -> Vec<Value> {
    let id = |name| TRES.iter().find(|it| it.0 == name).map_or(0, |it| it.1);
    amounts.into_iter().filter_map(|(name, count)| Some(resource((name, id(name)), count?))).collect()
}

fn limits(GroupLimits { amounts, .. }: &GroupLimits) -> Vec<Value> {
    let typed = Vec::from_iter(amounts.gpus_by_type.iter().map(|(model, most)| (format!("gres/gpu:{model}"), *most)));
    let plain = [
        ("cpu", amounts.cpus),
        ("mem", amounts.memory_bytes.map(|bytes| bytes >> 20)),
        ("node", amounts.nodes),
        ("gres/gpu", amounts.gpus),
        ("core", amounts.cores),
        ("task", amounts.tasks),
    ];
    resources(plain.into_iter().chain(typed.iter().map(|(name, most)| (name.as_str(), Some(*most)))))
}

/// How a user or an account refers to one.
pub fn short(assoc: &Association, cluster: &str) -> Value {
    let user = assoc.user.as_ref().map_or("", |user| &user.login);
    json!({"account": assoc.account, "cluster": cluster, "partition": text(&assoc.partition), "user": user, "id": 0})
}

pub fn association(assoc: &Association, cluster: &str, lineage: &str) -> Value {
    let (own, in_minutes) = (&assoc.limits, |hours: Option<f64>| hours.map(|hours| (hours * 60.0).round() as u64));
    let budgets =
        resources([("billing", in_minutes(assoc.budget_core_hours)), ("gres/gpu", in_minutes(assoc.budget_gpu_hours))]);
    let jobs = json!({
        "per": {
            "count": limit(own.total.running_jobs), "accruing": infinite(), "submitted": limit(own.total.submitted_jobs),
            "wall_clock": minutes(own.max_time_seconds),
        },
        "active": limit(own.per_user.running_jobs), "accruing": infinite(), "total": limit(own.per_user.submitted_jobs),
    });
    let tres = json!({
        "total": limits(&own.total), "group": {"minutes": budgets, "active": []},
        "minutes": {"total": [], "per": {"job": []}}, "per": {"job": limits(&own.per_job), "node": []},
    });
    let parent = assoc.parent.as_deref().unwrap_or(if assoc.user.is_none() { "root" } else { "" });
    joined([
        short(assoc, cluster),
        json!({
            "default": {"qos": text(&assoc.default_qos)}, "qos": assoc.qoses, "shares_raw": assoc.shares, "lineage": lineage,
            "is_default": assoc.default_account.as_ref() == Some(&assoc.account), "parent_account": parent,
            "max": {"jobs": jobs, "tres": tres, "per": {"account": {"wall_clock": infinite()}}},
            "min": {"priority_threshold": infinite()}, "priority": infinite(), "comment": "", "accounting": [], "flags": [],
        }),
    ])
}

pub fn user(assoc: &Association, associations: Vec<Value>) -> Value {
    json!({
        "name": assoc.user.as_ref().map(|user| &user.login), "administrator_level": ["None"], "associations": associations,
        "default": {"qos": 0, "account": text(&assoc.default_account), "wckey": ""},
        "coordinators": [], "flags": ["NONE"], "old_name": "", "wckeys": [],
    })
}

pub fn account(name: &str, [description, organization]: &[String; 2], associations: Vec<Value>) -> Value {
    json!({
        "name": name, "description": description, "organization": organization, "associations": associations,
        "coordinators": [], "flags": [],
    })
}

pub fn qos(qos: &Qos, description: &str) -> Value {
    let own = &qos.limits;
    let per = |read: fn(&GroupLimits) -> Option<u64>| json!({"account": limit(read(&own.per_account)), "user": limit(read(&own.per_user))});
    let jobs = json!({
        "count": limit(own.total.submitted_jobs), "active_jobs": {"per": per(|it| it.running_jobs)}, "per": per(|it| it.submitted_jobs),
    });
    let tres = json!({
        "total": limits(&own.total), "minutes": {"total": [], "per": each("qos job account user", json!([]))},
        "per": {"account": limits(&own.per_account), "job": limits(&own.per_job), "node": [], "user": limits(&own.per_user)},
    });
    let max = json!({
        "active_jobs": {"accruing": infinite(), "count": limit(own.total.running_jobs)}, "jobs": jobs, "tres": tres,
        "wall_clock": {"per": {"qos": infinite(), "job": minutes(own.max_time_seconds)}}, "accruing": {"per": per(|_| None)},
    });
    let no_fraction = json!({"set": false, "infinite": true, "number": 0.0});
    let min = json!({"priority_threshold": infinite(), "tres": {"per": {"job": limits(&own.min_per_job)}}});
    let mode = qos.preempt_mode.as_deref().filter(|mode| *mode != "OFF").unwrap_or("DISABLED");
    json!({
        "name": qos.name, "description": description, "id": 0, "priority": set(qos.priority),
        "flags": flags([(true, "DENY_LIMIT"), (qos.overrides_partition_qos, "OVERRIDE_PARTITION_QOS")]),
        "limits": {"grace_time": qos.grace_seconds, "max": max, "factor": no_fraction, "min": min},
        "preempt": {"list": qos.preempts, "mode": [mode], "exempt_time": infinite()},
        "usage_factor": set(qos.usage_factor), "usage_threshold": no_fraction,
    })
}

pub fn cluster(name: &str, Totals { hosts, size, .. }: &Totals, billing: u64) -> Value {
    let counts = [size.cpus, size.memory_megabytes.unwrap_or(0), 0, size.nodes, billing, 0, 0, 0, size.gpus, 0, 0];
    let root = Association { account: "root".into(), ..Association::default() };
    json!({
        "name": name, "nodes": hosts, "controller": {"host": "", "port": 0}, "flags": [], "rpc_version": RPC_VERSION,
        "associations": {"root": short(&root, name)},
        "tres": Vec::from_iter(TRES.into_iter().zip(counts).map(|(kind, count)| resource(kind, count))),
    })
}
