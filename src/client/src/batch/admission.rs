//! Stores a job, and waits until the controller has accepted it. A job that is not accepted is withdrawn, so that it is
//! always safe to run the command again.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use hpcq_api::status::{HpcJobStatus, JobState};
use hpcq_api::{HpcJob, HpcJobSpec};
use hpcq_slurm::options::Error;
use hpcq_slurm::sbatch::{Verdict, without_rights};
use kube::api::{DeleteParams, PostParams};
use kube::{Api, Client, ResourceExt};
use tokio::time::{sleep, timeout};

use super::prepare::NewJob;
use crate::cluster;
use crate::console::say;

pub const UNREACHABLE: &str = "Unable to contact slurm controller (connect failure)";
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const ADMISSION_TIMEOUT: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(40);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// A job on its way into the queue, or in it.
pub struct Submitted {
    pub jobs: Api<HpcJob>,
    /// The object's name. It is chosen here, so that the job can be withdrawn even if the API server's answer is lost.
    pub name: String,
    /// It stays true unless the job is known not to have been stored.
    may_exist: bool,
}

impl Submitted {
    pub fn new(client: Client, job: &NewJob) -> Self {
        Self::into_namespace(Api::default_namespaced(client), job)
    }

    pub fn into_namespace(jobs: Api<HpcJob>, job: &NewJob) -> Self {
        let name = format!("{:.40}-{:010x}", job.object.name_any(), RandomState::new().hash_one(0) >> 24);
        Self { jobs, name, may_exist: false }
    }

    /// Returns the job's id and its first status. After an error, or if it is dropped, call [`Self::withdraw`].
    pub async fn admit(&mut self, job: &NewJob) -> Result<(u64, HpcJobStatus), Error> {
        let silent = Error::submission(UNREACHABLE, "no answer came in 30 s; try again, or tell an administrator");
        let status = timeout(ADMISSION_TIMEOUT, self.store(job)).await.unwrap_or(Err(silent))?;
        match (verdict(&status).refusal().or_else(|| unresolved(&job.object.spec, &status)), status.job_id) {
            (Some(refusal), _) => Err(refusal),
            (None, Some(id)) => Ok((id, status)),
            (None, None) => Err(Error::submission("The job has no id", verdict(&status).message)),
        }
    }

    /// Returns the status in which the controller has judged the job.
    async fn store(&mut self, NewJob { object, contents }: &NewJob) -> Result<HpcJobStatus, Error> {
        let mut object = object.clone();
        object.metadata.name = Some(self.name.clone());
        let client = self.jobs.clone().into_client();
        let namespace = self.jobs.namespace().unwrap_or(client.default_namespace());
        contents.store(&mut object.spec, &client, namespace).await.map_err(refusal)?;
        if object.spec.admin.is_some() && self.needs_an_administrator(&object).await {
            let nice = object.spec.admin.take().and_then(|admin| admin.nice);
            say("hpcq", format_args!("warning: {}", without_rights(nice.is_some())?));
        }
        self.may_exist = true;
        if let Err(error) = self.jobs.create(&PostParams::default(), &object).await {
            let never_connected =
                matches!(&error, kube::Error::Service(error) if error.to_string().contains("Connect"));
            self.may_exist = cause(&error) == UNREACHABLE && !never_connected;
            return Err(refusal(error));
        }
        let is_judged = |status: &HpcJobStatus| {
            status.state.is_some_and(|state| state != JobState::Pending) || status.reason.is_some()
        };
        self.await_status(is_judged).await.map_err(|cause| Error::submission(UNREACHABLE, cause))
    }

    /// Whether the admission policy `hpcq-job-admin` would refuse the job. Any other refusal comes when it is created.
    async fn needs_an_administrator(&self, object: &HpcJob) -> bool {
        let tried = self.jobs.create(&PostParams { dry_run: true, ..PostParams::default() }, object).await;
        matches!(tried, Err(kube::Error::Api(status)) if status.message.contains("hpcq-job-admin"))
    }

    /// It tries again while the API server is unreachable, but not after a refusal.
    pub async fn await_status(&self, wanted: fn(&HpcJobStatus) -> bool) -> Result<HpcJobStatus, String> {
        let mut pause = FIRST_PAUSE;
        loop {
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 3 / 2);
            match self.jobs.get(&self.name).await {
                Ok(HpcJob { status: Some(status), .. }) if wanted(&status) => return Ok(status),
                Err(kube::Error::Api(status)) if status.code == 404 => return Err("the job was deleted".to_owned()),
                Err(kube::Error::Api(status)) if [401, 403].contains(&status.code) => return Err(status.message),
                _ => {}
            }
        }
    }

    /// Whether the job is known to be gone.
    pub async fn withdraw(&self) -> bool {
        !self.may_exist || is_done_or_gone(self.jobs.delete(&self.name, &DeleteParams::default())).await
    }
}

/// Whether a change to a job is made in time, or needless because there is no such job.
pub async fn is_done_or_gone<Answer>(change: impl Future<Output = kube::Result<Answer>>) -> bool {
    match timeout(REQUEST_TIMEOUT, change).await {
        Ok(Err(kube::Error::Api(status))) => status.code == 404,
        answer => matches!(answer, Ok(Ok(_))),
    }
}

fn refusal(error: kube::Error) -> Error {
    // The chart's admission policy words it so.
    let full = if let kube::Error::Api(status) = &error { status.message.split_once("QueueFull: ") } else { None };
    let full = full.and_then(|(_, message)| Verdict { rejected: true, reason: "QueueFull", message }.refusal());
    full.unwrap_or_else(|| Error::submission(cause(&error), cluster::plain(error).to_string()))
}

fn cause(error: &kube::Error) -> &'static str {
    match error {
        kube::Error::Api(status) if [401, 403].contains(&status.code) => "Access/permission denied",
        kube::Error::Api(status) if status.code == 404 => "hpcq or the namespace is not on this cluster",
        kube::Error::Api(status) if status.code < 500 => "Invalid job specification",
        _ => UNREACHABLE,
    }
}

pub fn verdict(status: &HpcJobStatus) -> Verdict<'_> {
    let rejected = matches!(status.state, Some(JobState::Rejected | JobState::Deadline));
    // How a quick job ended is no verdict on its submission.
    let reason = status.reason.as_deref().filter(|_| rejected || status.state == Some(JobState::Pending));
    Verdict { rejected, reason: reason.unwrap_or_default(), message: status.message.as_deref().unwrap_or_default() }
}

/// A hold, a dependency or a begin time is the reason given even if a name is misspelt. Status then lacks that name.
fn unresolved(spec: &HpcJobSpec, status: &HpcJobStatus) -> Option<Error> {
    let missing = |asked: &Option<String>, found: &Option<String>| asked.clone().filter(|_| found.is_none());
    let references = [
        ("InvalidPartition", "partition", missing(&spec.partition, &status.partition)),
        ("InvalidQOS", "QOS", missing(&spec.qos, &status.qos)),
        ("InvalidAccount", "account", missing(&spec.account, &status.account).filter(|_| spec.reservation.is_none())),
    ];
    let is_masked = ["JobHeldUser", "JobHeldAdmin", "Dependency", "BeginTime"].contains(&verdict(status).reason);
    let (reason, kind, name) =
        references.into_iter().find_map(|(reason, kind, name)| Some((reason, kind, name?))).filter(|_| is_masked)?;
    Verdict { rejected: false, reason, message: &format!("{kind} {name} does not exist; check the name") }.refusal()
}
