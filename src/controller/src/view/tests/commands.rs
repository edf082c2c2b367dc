//! Runs a user's command against the model, as the client would against a cluster.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::ControlFlow;

use futures::FutureExt;
use hpcq_protocol::history::{Entry, Measured, Query, Step, UsageQuery, UsageRow};
use hpcq_protocol::records::{Job, Record};
use hpcq_slurm::options::{Context, Error, Syntax};
use hpcq_slurm::query::output::{self, Headline};
use hpcq_slurm::query::scontrol::{self, Command};
use hpcq_slurm::query::{
    Caller, Given, HistorySource, JobName, NoAnswer, Source, sacct, sacctmgr, saldo, scancel, sinfo, sprio, squeue,
    sshare, sstat,
};
use hpcq_slurm::sbatch::CommandLine;
use hpcq_types::JobId;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::site::Site;
use crate::clock;
use crate::view::{cluster, policy, queue, records};

/// Splits at spaces outside single quotes.
fn words(line: &str) -> Vec<String> {
    let pieces = line.split('\'').enumerate();
    pieces
        .flat_map(|(place, piece)| if place % 2 == 1 { vec![piece] } else { piece.split_whitespace().collect() })
        .map(String::from)
        .collect()
}

/// The site as one user's commands find it.
struct Queue<'a> {
    site: &'a Site,
    user: &'a str,
    steps: &'a [(u64, Step)],
    complaints: RefCell<Vec<Error>>,
}

impl Source for Queue<'_> {
    type Error = Error;

    async fn get<Answer: DeserializeOwned>(&self, path: &str) -> Result<Answer, Error> {
        let view = self.site.view();
        let answer = match path {
            "cluster" => json!(cluster::of(&view)),
            "config" => json!(view.config),
            "policy" => json!(policy::of(&view)),
            "accounts" => json!({path: Vec::from_iter(queue::accounts(&view))}),
            "shares" => json!({path: Vec::from_iter(queue::shares(&view))}),
            _ => panic!("nothing is at {path}"),
        };
        Ok(serde_json::from_value(answer).unwrap())
    }

    async fn records(&self, jobs: &[JobName], finished_too: bool) -> Result<Vec<Record>, Error> {
        let (view, ids) = (self.site.view(), Vec::from_iter(jobs.iter().map(|job| JobId(job.id))));
        let records: Vec<_> = match ids.is_empty() {
            true if finished_too => records::history(&view).collect(),
            true => records::unfinished(&view).collect(),
            false => records::with_ids(&view, &ids).collect(),
        };
        Ok(serde_json::from_str(&json!(records).to_string()).unwrap())
    }

    async fn add_private(&self, records: &mut [Record]) -> Result<(), Error> {
        for record in records.iter_mut().filter(|record| record.job.user.namespace == self.user) {
            let job = &self.site.jobs[&record.job.object_name];
            record.job.private = Some(hpcq_api::queue::private(&job.spec));
        }
        Ok(())
    }

    async fn add_task_times(&self, records: &mut [Record]) -> Result<(), Error> {
        hpcq_api::queue::add_task_times(records, self.site.pods.values());
        Ok(())
    }

    async fn script(&self, job: &Job) -> Result<Option<Vec<u8>>, Error> {
        let script = self.site.jobs[&job.object_name].spec.script.clone();
        Ok(script.filter(|_| job.user.namespace == self.user).map(String::into_bytes))
    }

    fn complain(&self, mistake: Error) {
        self.complaints.borrow_mut().push(mistake);
    }
}

impl HistorySource for Queue<'_> {
    async fn history_bytes(&self, path: &str) -> Result<Vec<u8>, NoAnswer> {
        let steps = self.steps.iter().filter(|(job, _)| path.starts_with(&format!("measured/{job}/")));
        let measured = Measured { steps: steps.map(|(_, step)| step.clone()).collect(), ..Measured::default() };
        Ok(json!(measured).to_string().into_bytes())
    }

    async fn history_entries(&self, _: &Query, _: impl FnMut(Entry) -> ControlFlow<()>) -> Result<(), NoAnswer> {
        Err(NoAnswer::NotInstalled)
    }

    async fn history_usage(&self, _: &UsageQuery) -> Result<Vec<UsageRow>, NoAnswer> {
        Err(NoAnswer::NotInstalled)
    }
}

const SYNTAXES: [&Syntax; 9] = [
    &sacct::SYNTAX,
    &sacctmgr::SYNTAX,
    &saldo::SYNTAX,
    &scancel::SYNTAX,
    &scontrol::SYNTAX,
    &sinfo::SYNTAX,
    &sprio::SYNTAX,
    &squeue::SYNTAX,
    &sshare::SYNTAX,
];

async fn query(queue: &Queue<'_>, command: &str, words: &[String], caller: &Caller) -> Result<String, Error> {
    let syntax = SYNTAXES.into_iter().find(|syntax| syntax.command == command).unwrap_or(&sstat::SYNTAX);
    let given = &Given::parse(syntax, words, &caller.variables, &mut Vec::new())?;
    let mut printed = output::heading(queue, syntax, given).await?;
    printed += &match command {
        _ if output::parsers(given).is_some() => output::parsers(given).unwrap(),
        "sshare" if given.has("helpformat") => sshare::fields(),
        "squeue" => squeue::print(queue, given, caller).await?,
        "sacct" => {
            let mut printed = String::new();
            let write = |text: &str| {
                printed += text;
                ControlFlow::Continue(())
            };
            sacct::print(queue, given, caller, drop, write).await?;
            printed
        }
        "sacctmgr" => sacctmgr::Sacctmgr::new(given)?.print(queue, caller).await?,
        "saldo" => saldo::print(queue, given, caller).await?,
        "sinfo" => sinfo::print(queue, given, caller).await?,
        "sprio" => sprio::print(queue, given, caller).await?,
        "sshare" => sshare::print(queue, given, caller).await?,
        "sstat" => sstat::print(queue, given, caller, async |_, _, _| panic!("it needs a launcher")).await?,
        "scancel" => {
            let command = scancel::Scancel::new(given, caller)?;
            let failures = command.failures(&queue.records(&command.jobs(), false).await?);
            failures.into_iter().next().map_or(Ok(String::new()), Err)?
        }
        _ => match Command::parse(given, caller)? {
            Command::Print(text) => text,
            Command::Show(entity) => entity.print(queue, given, caller).await?,
            Command::WriteScript { job, .. } => String::from_utf8(scontrol::script(queue, &job).await?).unwrap(),
            Command::Notify(job, _) => format!("{:?}", scontrol::to_notify(&job, &queue.records(&[], true).await?)?),
            Command::WaitFor(job) => {
                assert!(scontrol::is_ready(&job, &queue.records(&[], true).await?)?);
                String::new()
            }
            other => panic!("{other:?} cannot be replayed"),
        },
    };
    Ok(printed)
}

#[derive(Default)]
pub struct Outcome {
    pub output: String,
    /// The first line of its standard error.
    pub error: Option<String>,
    pub exit_code: u8,
}

/// `steps` are those of srun that run, each with its job's id.
pub fn run(site: &mut Site, steps: &[(u64, Step)], user: &str, line: &str) -> Outcome {
    let (mut words, mut variables) = (words(line), BTreeMap::new());
    if let Some((name, value)) = line.split_once('=').filter(|(name, _)| !name.contains(' ')) {
        variables.insert(name.to_owned(), self::words(value).remove(0));
        words.drain(..if value.starts_with('\'') { 2 } else { 1 });
    }
    let (command, now) = (words.remove(0), clock::timestamp(site.now).to_zoned(jiff::tz::TimeZone::UTC));
    match (command.as_str(), &words[..]) {
        ("sbatch", _) => {
            let directory = &format!("/home/{user}");
            let context = Context { directory, variables: &variables, now, read: &|path| Err(path.into()) };
            let submission = CommandLine::parse(&words, &mut Vec::new()).unwrap().submission(&context, &mut Vec::new());
            let mut submission = submission.unwrap();
            submission.job.shared.insert("script", submission.script.into());
            let mut spec = json!(submission.job);
            spec["submitter"]["commandLine"] = hpcq_slurm::submit_line("sbatch", &words).into();
            // What Slurm calls the recorded cluster's login host.
            spec["submitter"]["host"] = "localhost".into();
            site.submit(user, spec);
        }
        ("scancel", [id]) if site.jobs.contains_key(&format!("job-{id}")) => site.cancel(id),
        _ => {
            let caller = Caller { namespace: user.into(), now, variables };
            let queue = Queue { site, user, steps, complaints: RefCell::default() };
            let answer = query(&queue, &command, &words, &caller).now_or_never().unwrap();
            let mut outcome = Outcome::default();
            match answer {
                Ok(output) => outcome.output = output,
                Err(error) => {
                    outcome.exit_code = error.exit_code;
                    queue.complain(error);
                }
            }
            if let Some(error) = queue.complaints.take().first() {
                match Headline::of(error) {
                    Headline::Logged => outcome.error = Some(format!("{command}: {}", error.headline)),
                    Headline::Bare => outcome.error = Some(error.headline.clone()),
                    Headline::Shown => outcome.output += &error.headline,
                }
            }
            return outcome;
        }
    }
    Outcome::default()
}
