//! Scenarios for the planner, by topic. The checker judges every plan in them.

mod access;
mod adjustments;
mod age;
mod agent;
mod allocations;
mod arrays;
mod associations;
mod backfill;
mod budgets;
mod checker;
mod days;
mod defaults;
mod dependencies;
mod explain;
mod fair_tree;
mod generic;
mod gpu_types;
mod grants;
mod hooks;
mod kubelet;
mod licenses;
mod limits;
mod lint;
mod messages;
mod misfits;
mod neighbours;
mod network;
mod node_sets;
mod nodes;
mod oversubscription;
mod parts;
mod placement;
mod preemption;
mod priority;
mod reasons;
mod repeating;
mod reservations;
mod reserved_counts;
mod short_first;
mod sizes;
mod spelling;
mod starvation;
mod subtrees;
mod suspension;
mod units;
mod victims;
mod weights;

use hpcq_sched::testing::*;
use hpcq_sched::*;
use hpcq_types::*;

/// Nodes that carry the label `pool=NAME`.
fn pool(name: &str) -> Selector {
    Selector(vec![Requirement::In("pool".into(), vec![name.into()])])
}

/// The default partition `main` is preemptible, and `high` is a tier above it on the same nodes.
fn tiered(count: u32, node: NodeBuilder) -> Site {
    let mut site = Site::with(count, node);
    site.settings().kill_grace = Seconds(30);
    site.partition("main").preemption.mode = PreemptMode::Requeue;
    site.partition("high").priority_tier = 2;
    site
}

/// Asserts that one more job would be told this, among other things, and returns all that it is told.
#[track_caller]
fn told(site: &Site, job: JobBuilder, part: &str) -> String {
    let (id, plan) = site.trial(job);
    let message = plan.message(id);
    assert!(message.contains(part), "{message}");
    message
}

fn budget(hours: u64) -> Option<Budget> {
    Some(Budget { total: Some(core_hours(hours)), ..Budget::default() })
}

/// Records an hour's charge that ends now.
fn charge(site: &mut Site, account: &str, user: &str, cores: u64) {
    let (start, half_life) = (Instant(site.now().0 - 3600), site.settings().half_life);
    let usage = site.snapshot.usage.entry(account.into()).or_default();
    usage.record(&user.into(), start, hours(1), Rate(cores * 1000), half_life);
}

/// The rules that the site's plan breaks once the site has changed under it.
fn faults_after(mut site: Site, change: impl FnOnce(&mut Site)) -> Vec<check::Rule> {
    let plan = site.plan();
    change(&mut site);
    let mut rules: Vec<_> = check(&site.snapshot, &plan).iter().map(|violation| violation.rule).collect();
    rules.dedup();
    rules
}
