//! Tries submission rules on jobs' manifests, with no cluster.

use std::collections::{BTreeMap, HashMap};
use std::error::Error;

use hpcq_api::submission_rule::Ruling;
use hpcq_api::{HpcJob, Identity, Invalid};
use hpcq_sched::Snapshot;
use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;

use super::manifests::{add_object, for_each_object, parse, read_rule};
use crate::submission::{ON_A_FAULT, Rules};

#[derive(Default)]
pub struct RuleTrial {
    site: Snapshot,
    rules: Rules,
    users: HashMap<String, Identity>,
    jobs: Vec<HpcJob>,
}

impl RuleTrial {
    pub(super) fn add(&mut self, text: &str) -> Result<(), Box<dyn Error>> {
        for_each_object(text, |object| {
            add_object(&mut self.site, object)?;
            match object["kind"].as_str() {
                Some("HpcJob") => self.jobs.push(parse(object)?),
                Some("SubmissionRule") => {
                    let rule = read_rule(object)?;
                    self.rules.set(&rule.object.name_any(), Some(rule));
                }
                Some("Namespace") => {
                    let user: Namespace = parse(object)?;
                    self.users.insert(user.name_any(), Identity::read(&user.name_any(), user.annotations())?);
                }
                _ => {}
            }
            Ok(())
        })
    }

    pub fn has_rules(&self) -> bool {
        !self.rules.is_empty()
    }

    /// Each job's name, and what the rules make of it.
    pub fn rulings(&self) -> Result<Vec<(String, Ruling)>, Invalid> {
        self.jobs.iter().map(|job| Ok((job.name_any(), self.ruling(job)?))).collect()
    }

    /// Whether the job was refused because a rule could not be applied to it.
    pub fn is_fault(ruling: &Ruling) -> bool {
        ruling.refusal.as_ref().is_some_and(|refusal| refusal.ends_with(ON_A_FAULT))
    }

    /// A job that names no namespace is of `default`.
    pub(super) fn ruling(&self, job: &HpcJob) -> Result<Ruling, Invalid> {
        let mut job = job.clone();
        let user = job.metadata.namespace.get_or_insert("default".into()).clone();
        let identity = self.users.get(&user).cloned().map_or_else(|| Identity::read(&user, &BTreeMap::new()), Ok)?;
        self.rules.judge(&job, &identity, &self.site)
    }
}
