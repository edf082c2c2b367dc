//! Each shipped site behaves as its guide says. Every plan also passes the checker.

mod cortex;
mod files;
mod g2;
mod marconi100;
mod marconi100_budgets;
mod octopus;

use std::path::{Path, PathBuf};

use hpcq_api::{HpcJob, Validate};
use hpcq_sched::Start;
use hpcq_sched::testing::{self, JobBuilder, Site};
use hpcq_types::Order;
use serde::de::DeserializeOwned;

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// The site's manifests, on 2027-03-02.
fn load(name: &str) -> Site {
    let directory = repository().join("manifests/sites").join(name);
    let mut snapshot = hpcq_controller::site::load(&directory).unwrap();
    assert_eq!(snapshot.settings.order, Order::Priority);
    snapshot.now = testing::date("2027-03-02");
    Site::from_snapshot(snapshot)
}

/// `metadata` and `fields` are in YAML's flow style.
fn object<Kind: DeserializeOwned + Validate>(metadata: &str, fields: &str) -> Kind::Output {
    serde_yaml::from_str::<Kind>(&format!("{{metadata: {{{metadata}}}, spec: {{{fields}}}}}"))
        .unwrap()
        .validate()
        .unwrap()
}

/// An HpcJob of this user, whose spec has these fields.
fn job(user: &str, fields: &str) -> JobBuilder {
    let meaning = object::<HpcJob>(&format!("name: job, namespace: {user}"), &format!("command: [a], {fields}"));
    testing::job().with(|job| *job = meaning.job)
}

/// How one more job would start.
#[track_caller]
fn start(site: &Site, job: JobBuilder) -> Start {
    let (id, plan) = site.trial(job);
    plan.start(id).clone()
}

/// The job starts with this time limit, and is refused with one second more.
#[track_caller]
fn assert_longest(site: &Site, user: &str, fields: &str, hours: u64, code: &str) {
    assert_eq!(site.fate(job(user, &format!("time: {hours}h, {fields}"))), "starts", "{fields}");
    assert_eq!(site.fate(job(user, &format!("time: {hours}h1s, {fields}"))), format!("refused: {code}"), "{fields}");
}

#[test]
fn no_shipped_site_raises_a_concern() {
    for name in ["cortex", "g2", "marconi100", "octopus"] {
        assert_eq!(hpcq_sched::lint(&load(name).snapshot), [], "{name}");
    }
}

#[test]
fn on_marconi100_two_gpus_are_a_linked_pair_beside_their_cores_and_a_wide_job_is_in_one_rack() {
    let mut site = load("marconi100");
    let user = site.snapshot.accounts["climate"].users.first().unwrap().clone();
    let asking = |fields: &str| job(&user, &format!("partition: m100_usr_prod, account: climate, {fields}"));
    site.run(asking("nodes: 10, exclusive: true"));
    site.run(asking("gpus: {total: 1}"));

    let (id, plan) = site.trial(asking("tasks: 2, gpus: {total: 2}"));

    assert_eq!(plan.ids(id), ["64-71", "1", "2-3"]);
    let wide = start(&site, asking("nodes: 16, exclusive: true")).shares;
    assert!(wide.iter().all(|share| share.node[..3] == wide[0].node[..3]), "{wide:?}");
}
