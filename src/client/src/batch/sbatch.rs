//! `hpcq sbatch`. When it fails it leaves no job behind, so that it is always safe to run it again.

use std::hash::{BuildHasher, RandomState};
use std::process::ExitCode;
use std::time::Duration;

use hpcq_api::status::{HpcJobStatus, JobState};
use hpcq_api::{HpcJob, HpcJobSpec};
use hpcq_slurm::options::Error;
use hpcq_slurm::sbatch::Verdict;
use kube::api::{DeleteParams, PostParams};
use kube::{Api, Client, ResourceExt};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};

use super::payload::Contents;
use super::prepare::{NAME, Prepared, fail, prepare};
use crate::cluster;
use crate::console::{Words, print, say};
use crate::runtime::block_on;

const PATIENCE: Duration = Duration::from_secs(30);
const TIME_TO_WITHDRAW: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(40);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const UNREACHABLE: &str = "Unable to contact slurm controller (connect failure)";
const SIGNAL_EXIT: u8 = 130;

pub fn run(words: Words) -> ExitCode {
    match prepare(NAME, words).map(|prepared| block_on(submit(prepared))) {
        Ok(Ok(code)) | Err(code) => code,
        Ok(Err(error)) => {
            fail(&error.downcast().unwrap_or_else(|error| Error::submission(UNREACHABLE, format!("{error:#}"))))
        }
    }
}

async fn submit(Prepared { mut job, contents, settings }: Prepared) -> anyhow::Result<ExitCode> {
    if settings.has("test-only") {
        return super::trial::run(&job).await;
    }
    let client = cluster::connect().await?;
    let jobs = Api::<HpcJob>::default_namespaced(client.clone());
    // Chosen here and not by the API server, so that the job can be withdrawn even if the answer is lost.
    let name = format!("{:.40}-{:010x}", job.name_any(), RandomState::new().hash_one(0) >> 24);
    job.metadata.name = Some(name.clone());
    let mut signals = Vec::new();
    for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
        let mut stream = signal(kind)?;
        signals.push(Box::pin(async move { stream.recv().await }));
    }
    let mut interrupted = futures::future::select_all(signals);

    let mut exists = false;
    let silent = Error::submission(UNREACHABLE, "no answer came in 30 s; try again, or tell an administrator");
    let stopped = Error { exit_code: SIGNAL_EXIT, ..Error::submission("Interrupted", "the job is withdrawn") };
    let admitted = tokio::select! {
        admitted = timeout(PATIENCE, admit(&client, job, &contents, &mut exists)) => admitted.unwrap_or(Err(silent)),
        _ = &mut interrupted => Err(stopped),
    };
    let (id, status) = match admitted {
        Ok(admitted) => admitted,
        Err(error) => {
            let code = fail(&error);
            if exists {
                withdraw(&jobs, &name).await;
            }
            return Ok(code);
        }
    };
    if verdict(&status).is_worrying() && !settings.has("quiet") {
        say(NAME, format_args!("Warning: job {id} cannot start as things stand: {}", verdict(&status).message));
    }
    let announcement = match (settings.has("parsable"), settings.has("quiet")) {
        (true, _) => format!("{id}\n"),
        (_, true) => String::new(),
        _ => format!("Submitted batch job {id}\n"),
    };
    if let Err(error) = print(&announcement) {
        say(NAME, format_args!("Warning: job {id} was submitted, but its id could not be printed: {error}"));
    }
    if !settings.has("wait") {
        return Ok(ExitCode::SUCCESS);
    }
    // As in Slurm, the job goes on if its sbatch is stopped now.
    tokio::select! {
        ended = poll(&jobs, &name, |status| status.state.is_some_and(JobState::is_finished)) => match ended {
            Ok(status) => Ok(exit_code(&status)),
            Err(cause) => Err(Error::new(format!("error: Unable to follow job {id}"), cause).into()),
        },
        _ = interrupted => Ok(SIGNAL_EXIT.into()),
    }
}

/// `exists` stays true unless the job is known not to have been stored.
pub async fn admit(
    client: &Client,
    mut job: HpcJob,
    contents: &Contents,
    exists: &mut bool,
) -> Result<(u64, HpcJobStatus), Error> {
    contents.store(&mut job.spec, client).await.map_err(refusal)?;
    let jobs = &Api::default_namespaced(client.clone());
    *exists = true;
    if let Err(error) = jobs.create(&PostParams::default(), &job).await {
        let never_connected = matches!(&error, kube::Error::Service(error) if error.to_string().contains("Connect"));
        *exists = cause(&error) == UNREACHABLE && !never_connected;
        return Err(refusal(error));
    }
    let is_judged =
        |status: &HpcJobStatus| status.state.is_some_and(|state| state != JobState::Pending) || status.reason.is_some();
    let status = poll(jobs, &job.name_any(), is_judged).await.map_err(|cause| Error::submission(UNREACHABLE, cause))?;
    match (verdict(&status).refusal().or_else(|| unresolved(&job.spec, &status)), status.job_id) {
        (Some(refusal), _) => Err(refusal),
        (None, Some(id)) => Ok((id, status)),
        (None, None) => Err(Error::submission("The job has no id", verdict(&status).message)),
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
    let rejected = status.state == Some(JobState::Rejected);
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
    let is_masked = ["JobHeldUser", "Dependency", "BeginTime"].contains(&verdict(status).reason);
    let (reason, kind, name) =
        references.into_iter().find_map(|(reason, kind, name)| Some((reason, kind, name?))).filter(|_| is_masked)?;
    Verdict { rejected: false, reason, message: &format!("{kind} {name} does not exist; check the name") }.refusal()
}

/// Waits for the wanted status. It tries again while the API server is unreachable, but not after a refusal.
async fn poll(jobs: &Api<HpcJob>, name: &str, wanted: fn(&HpcJobStatus) -> bool) -> Result<HpcJobStatus, String> {
    let mut pause = FIRST_PAUSE;
    loop {
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 3 / 2);
        match jobs.get(name).await {
            Ok(HpcJob { status: Some(status), .. }) if wanted(&status) => return Ok(status),
            Err(kube::Error::Api(status)) if status.code == 404 => return Err("the job was deleted".to_owned()),
            Err(kube::Error::Api(status)) if [401, 403].contains(&status.code) => return Err(status.message),
            _ => {}
        }
    }
}

async fn withdraw(jobs: &Api<HpcJob>, name: &str) {
    match timeout(TIME_TO_WITHDRAW, jobs.delete(name, &DeleteParams::default())).await {
        Ok(Ok(_)) => {}
        Ok(Err(kube::Error::Api(status))) if status.code == 404 => {}
        _ => say(
            NAME,
            format_args!(
                "the job could not be withdrawn, and may yet run; remove it with kubectl delete hpcjob {name}"
            ),
        ),
    }
}

/// The script's code, or 1 if the job ended in another way.
fn exit_code(status: &HpcJobStatus) -> ExitCode {
    match (status.state, status.exit_code.map(u8::try_from)) {
        (Some(JobState::Completed), _) => ExitCode::SUCCESS,
        (Some(JobState::Failed), Some(Ok(code @ 1..))) => code.into(),
        _ => ExitCode::FAILURE,
    }
}
