//! A user's crontab on the cluster: a Secret with its text, and an HpcJob for each entry.

use anyhow::bail;
use hpcq_api::HpcJob;
use hpcq_api::cron::Schedule;
use hpcq_api::status::JobState;
use hpcq_slurm::options::{Context, Error};
use hpcq_slurm::sbatch::Submission;
use hpcq_slurm::scrontab::{self, Entry, MISTAKE};
use hpcq_types::bytes;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use super::admission::Submitted;
use super::payload::Contents;
use super::prepare::{self, NewJob};
use crate::cluster::{self, plain};
use crate::console::{read_text, say};

pub const NAME: &str = "scrontab";
const SECRET: &str = "hpcq-scrontab";
/// The Secret's keys: the text, and the name of each entry's job on a line of its own.
const TEXT: &str = "crontab";
const JOBS: &str = "jobs";
/// By it the jobs of an installation that was cut short are found too.
const LABEL: &str = "hpcq.io/scrontab";

/// A crontab that has passed every check that needs no cluster.
pub struct Checked {
    text: String,
    entries: Vec<(Entry, NewJob)>,
}

/// Prints the warnings. `name` is for messages.
pub fn check(name: &str, saved: &str) -> Result<Checked, Error> {
    let (text, mut warnings, mut entries) = (scrontab::mend(saved), Vec::new(), Vec::new());
    let (directory, variables) = (prepare::directory()?, prepare::variables());
    let read = |path: &str| read_text(&bytes::to_path(path), 1 << 20);
    let context = Context { directory: &directory, variables: &variables, now: jiff::Zoned::now(), read: &read };
    for entry in scrontab::read(name, &text, &mut warnings)? {
        let at_entry = |error: Error| if error.origin == Default::default() { error.at(&entry.origin) } else { error };
        Schedule::new(&entry.times, None).map_err(|invalid| at_entry(Error::new(MISTAKE, invalid.problem)))?;
        let Submission { job, script, variables, settings, .. } =
            entry.submission(&context, &mut warnings).map_err(at_entry)?;
        let mut job =
            prepare::new_job(&job, Contents { script: Some(script), variables }, &settings).map_err(at_entry)?;
        // It starts in its user's home, and has nothing of the shell in which the crontab was edited.
        let umask = settings.text("umask").map(String::from);
        job.object.spec.submitter = Some(hpcq_api::Submitter { umask, ..Default::default() });
        job.object.labels_mut().insert(LABEL.into(), "true".into());
        entries.push((entry, job));
    }
    prepare::warn(NAME, warnings);
    Ok(Checked { text, entries })
}

pub struct Crontab {
    secrets: Api<Secret>,
    api: Api<HpcJob>,
    stored: Option<Secret>,
    /// Those with the label that will run again.
    recurring: Vec<HpcJob>,
}

impl Crontab {
    pub async fn load(client: Client, namespace: &str) -> anyhow::Result<Self> {
        let (secrets, api) = (Api::namespaced(client.clone(), namespace), Api::<HpcJob>::namespaced(client, namespace));
        // In this order, every job that the Secret names was there to be listed.
        let stored = secrets.get_opt(SECRET).await.map_err(plain)?;
        let mut recurring = cluster::list(&api, LABEL).await?;
        recurring.retain(will_run_again);
        Ok(Self { secrets, api, stored, recurring })
    }

    fn value(&self, key: &str) -> Option<String> {
        Some(bytes::to_text(&self.stored.as_ref()?.data.as_ref()?.get(key)?.0))
    }

    /// The stored entries, each with its job's name unless that was cancelled or deleted.
    fn entries(&self) -> Vec<(Entry, Option<String>)> {
        let (text, names) = (self.value(TEXT).unwrap_or_default(), self.value(JOBS).unwrap_or_default());
        let alive = |name: &str| self.recurring.iter().map(ResourceExt::name_any).find(|job| job == name);
        scrontab::read("", &text, &mut Vec::new()).into_iter().flatten().zip(names.lines().map(alive)).collect()
    }

    /// The text, with the entries that no longer run commented out.
    pub fn listing(&self) -> Option<String> {
        let ended = self.entries().into_iter().filter(|(_, job)| job.is_none()).map(|(entry, _)| entry.lines);
        Some(scrontab::comment_out(&self.value(TEXT)?, &Vec::from_iter(ended), "#DISABLED: "))
    }

    /// An entry that is as it was keeps its job. If any new job is refused, the crontab stays as it was.
    pub async fn replace(&self, checked: Checked, is_verbose: bool) -> anyhow::Result<()> {
        let mut submitted = Vec::new();
        match self.store(checked, &mut submitted, is_verbose).await {
            Ok(names) => self.stop_all_but(&names).await,
            Err(error) => {
                for job in submitted {
                    if !job.withdraw().await {
                        say(NAME, format_args!("a new job is left; remove it with kubectl delete hpcjob {}", job.name));
                    }
                }
                Err(error)
            }
        }
    }

    /// Returns the name of each entry's job.
    async fn store(
        &self,
        new: Checked,
        submitted: &mut Vec<Submitted>,
        is_verbose: bool,
    ) -> anyhow::Result<Vec<String>> {
        let (mut earlier, mut names) = (self.entries(), Vec::new());
        for (entry, job) in &new.entries {
            if let Some(kept) = earlier.iter_mut().filter(|(old, _)| old.is_same_as(entry)).find_map(|old| old.1.take())
            {
                names.push(kept);
                continue;
            }
            let mut new = Submitted::into_namespace(self.api.clone(), job);
            let admitted = new.admit(job).await;
            names.push(new.name.clone());
            submitted.push(new);
            let (id, _) = admitted.map_err(|error| refusal(error, entry))?;
            if is_verbose {
                say(NAME, format_args!("{}job {id}", entry.origin));
            }
        }
        let mut secret = self.stored.clone().unwrap_or_default();
        let data = [(TEXT, bytes::from_text(&new.text)), (JOBS, names.join("\n").into_bytes())];
        (secret.metadata.name, secret.data) =
            (Some(SECRET.into()), Some(data.map(|(key, value)| (key.into(), ByteString(value))).into()));
        let written = match self.stored {
            Some(_) => self.secrets.replace(SECRET, &PostParams::default(), &secret).await,
            None => self.secrets.create(&PostParams::default(), &secret).await,
        };
        match written {
            Err(kube::Error::Api(status)) if status.code == 409 => {
                bail!("the crontab was changed meanwhile; run scrontab again")
            }
            written => written.map(|_| names).map_err(plain),
        }
    }

    pub async fn remove(&self) -> anyhow::Result<()> {
        self.stop_all_but(&[]).await?;
        match self.secrets.delete(SECRET, &DeleteParams::default()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            deleted => deleted.map(drop).map_err(plain),
        }
    }

    async fn stop_all_but(&self, kept: &[String]) -> anyhow::Result<()> {
        for name in self.recurring.iter().map(ResourceExt::name_any).filter(|name| !kept.contains(name)) {
            while !self.stop(&name).await.map_err(plain)? {}
        }
        Ok(())
    }

    /// Cancels a job that waits, and makes a run that is under way the last. False if the job changed meanwhile.
    async fn stop(&self, name: &str) -> kube::Result<bool> {
        let Some(job) = self.api.get_opt(name).await? else { return Ok(true) };
        let waits = job.status.as_ref().and_then(|status| status.state).is_none_or(|state| state == JobState::Pending);
        let spec = if waits { json!({"cancel": true}) } else { json!({"cron": null}) };
        let patch = Patch::Merge(json!({"metadata": {"resourceVersion": job.resource_version()}, "spec": spec}));
        match self.api.patch(name, &PatchParams::default(), &patch).await {
            Err(kube::Error::Api(status)) if [404, 409].contains(&status.code) => Ok(status.code == 404),
            patched => patched.map(|_| true),
        }
    }
}

fn will_run_again(job: &HpcJob) -> bool {
    let state = job.status.as_ref().and_then(|status| status.state);
    job.spec.cron.is_some() && job.spec.cancel != Some(true) && !state.is_some_and(JobState::ends_recurrence)
}

fn refusal(error: Error, entry: &Entry) -> Error {
    let lines = format!("{}-{}", entry.lines.start(), entry.lines.end());
    let words = format!("There was an issue with the job submission on lines {lines}\nThe error code return was");
    Error { headline: error.headline.replace("error: Batch job submission failed", &words), ..error }.at(&entry.origin)
}
