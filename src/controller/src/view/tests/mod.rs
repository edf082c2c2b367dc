//! Replays a session with real Slurm on the imported reference cluster, and compares what each command prints.

mod privacy;
mod site;

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use futures::FutureExt;
use hpcq_protocol::history::{Entry, Query, UsageQuery, UsageRow};
use hpcq_protocol::records::Record;
use hpcq_slurm::options::{Context, Error, Syntax};
use hpcq_slurm::query::scontrol::{self, Command};
use hpcq_slurm::query::{
    Caller, Given, HistorySource, JobName, NoAnswer, Source, sacct, sacctmgr, saldo, sinfo, sprio, squeue, sshare,
};
use hpcq_slurm::sbatch::CommandLine;
use hpcq_types::{Instant, JobId};
use serde::de::DeserializeOwned;
use serde_json::json;

use self::site::Site;
use super::{cluster, policy, queue, records};
use crate::clock;

const SESSION: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/view/tests/session.txt");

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
}

impl Source for Queue<'_> {
    type Error = Error;

    async fn get<Answer: DeserializeOwned>(&self, path: &str) -> Result<Answer, Error> {
        let view = self.site.view();
        let answer = match path {
            "cluster" => json!(cluster::of(&view)),
            "config" => json!(view.config),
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
}

impl HistorySource for Queue<'_> {
    async fn history_bytes(&self, _: &str) -> Result<Vec<u8>, NoAnswer> {
        Err(NoAnswer::NotInstalled)
    }

    async fn history_entries(&self, _: &Query, _: impl FnMut(Entry) -> ControlFlow<()>) -> Result<(), NoAnswer> {
        Err(NoAnswer::NotInstalled)
    }

    async fn history_usage(&self, _: &UsageQuery) -> Result<Vec<UsageRow>, NoAnswer> {
        Err(NoAnswer::NotInstalled)
    }
}

async fn query(site: &Site, command: &str, words: &[String], caller: &Caller) -> Result<String, Error> {
    let given = |syntax: &Syntax| Given::parse(syntax, words, &caller.variables, &mut Vec::new());
    let queue = &Queue { site, user: &caller.namespace };
    match command {
        "squeue" => squeue::print(queue, &given(&squeue::SYNTAX)?, caller).await,
        "sacct" => {
            let mut printed = String::new();
            let write = |text: &str| {
                printed += text;
                ControlFlow::Continue(())
            };
            sacct::print(queue, &given(&sacct::SYNTAX)?, caller, drop, write).await?;
            Ok(printed)
        }
        "sacctmgr" => Ok(sacctmgr::Sacctmgr::new(&given(&sacctmgr::SYNTAX)?)?.print(policy::of(&site.view()), caller)),
        "saldo" => saldo::print(queue, &given(&saldo::SYNTAX)?, caller).await,
        "sinfo" => sinfo::print(queue, &given(&sinfo::SYNTAX)?, caller).await,
        "sprio" => sprio::print(queue, &given(&sprio::SYNTAX)?, caller).await,
        "sshare" => sshare::print(queue, &given(&sshare::SYNTAX)?, caller).await,
        _ => {
            let given = given(&scontrol::SYNTAX)?;
            match Command::parse(&given, caller)? {
                Command::Show(entity) => entity.print(queue, &given, caller).await,
                other => panic!("{other:?} cannot be replayed"),
            }
        }
    }
}

/// Its standard output, or the first line of its error and its exit code.
fn run(site: &mut Site, user: &str, line: &str) -> String {
    let (mut words, mut variables) = (words(line), BTreeMap::new());
    if let Some((name, value)) = line.split_once('=').filter(|(name, _)| !name.contains(' ')) {
        variables.insert(name.to_owned(), self::words(value).remove(0));
        words.drain(..if value.starts_with('\'') { 2 } else { 1 });
    }
    let (command, now) = (words.remove(0), clock::timestamp(site.now).to_zoned(jiff::tz::TimeZone::UTC));
    match command.as_str() {
        "sbatch" => {
            let directory = &format!("/home/{user}");
            let context = Context { directory, variables: &variables, now, read: &|path| Err(path.into()) };
            let submission = CommandLine::parse(&words, &mut Vec::new()).unwrap().submission(&context, &mut Vec::new());
            let mut submission = submission.unwrap();
            submission.job.shared.insert("script", submission.script.into());
            site.submit(user, serde_json::json!(submission.job));
        }
        "scancel" => site.cancel(&words[0]),
        _ => {
            let caller = Caller { namespace: user.into(), now, variables };
            let answer = query(site, &command, &words, &caller).now_or_never().unwrap();
            return answer.unwrap_or_else(|error| format!("{command}: {}\n(exit {})", error.headline, error.exit_code));
        }
    }
    String::new()
}

#[test]
fn commands_print_what_slurm_did_but_for_the_listed_differences() {
    let session = std::fs::read_to_string(SESSION).unwrap();
    let (mut site, mut lines, mut faults) = (Site::import(), session.lines().peekable(), String::new());
    let mut has_reason = false;
    while let Some(line) = lines.next() {
        match line.split(' ').collect::<Vec<_>>()[..] {
            [""] => has_reason = false,
            ["#", ..] => has_reason = true,
            ["@", seconds] => {
                site.now = Instant(seconds.parse().unwrap());
                site.settle();
            }
            ["*", task, "starts"] => site.run(task, None),
            ["*", task, "exits", code] => site.run(task, Some(code.parse().unwrap())),
            _ => {
                let (user, command) = line.split_once("$ ").unwrap();
                let recorded =
                    Vec::from_iter(std::iter::from_fn(|| lines.next_if(|it| it.starts_with(['|', '<', '>']))));
                assert!(has_reason || recorded.iter().all(|it| it.starts_with('|')), "say why {command} differs");
                let printed = run(&mut site, user, command);
                if !recorded.iter().filter_map(|it| it.strip_prefix(['|', '>'])).eq(printed.lines()) {
                    faults += &format!("{line}\n{printed}\n----\n");
                }
            }
        }
    }
    assert!(faults.is_empty(), "these print something else than session.txt has:\n{faults}");
}

#[test]
fn an_ending_job_is_completing_and_tasks_that_never_ran_took_no_time() {
    let (mut site, user) = (Site::import(), "user-a");
    site.now = Instant(1_798_231_690);
    run(&mut site, user, "sbatch -N2 -t5 --wrap true");
    run(&mut site, user, "sbatch -H -a0-1 -t5 --wrap true");
    site.run("1", None);
    assert_eq!(run(&mut site, user, "squeue -h -j1 -o %t"), "R\n");

    site.run("job-1-1-1-1", Some(0));
    site.cancel("2");

    assert_eq!(run(&mut site, user, "squeue -h -j1 -o %t"), "CG\n");
    let ended = run(&mut site, user, "sacct -nP -j2 -o state,elapsed,start");
    assert_eq!(ended.lines().next(), Some("CANCELLED|00:00:00|None"));
}

#[test]
fn sacctmgr_shows_a_users_own_limits_even_where_they_are_above_the_accounts() {
    let mut site = Site::import();
    let own = serde_json::json!({"namespace": "user-b", "maxTime": "2:00:00", "perUser": {"runningJobs": 10}});
    let spec = serde_json::json!({"namespaces": ["user-a", "user-b"], "maxTime": "1:00:00",
        "perUser": {"runningJobs": 2, "submittedJobs": 50}, "users": [own]});
    site.declare_account("students", spec);

    let shown =
        run(&mut site, "user-a", "sacctmgr -nP show assoc account=students format=User,MaxJobs,MaxSubmit,MaxWall");

    assert_eq!(shown, "|2|50|01:00:00\nuser-a|2|50|01:00:00\nuser-b|10|50|02:00:00\n");
}

#[test]
fn saldo_reads_a_budget_from_the_queues_answer() {
    let mut site = Site::import();
    site.now = Instant(1_798_231_690);
    let budget = json!({"coreHours": 730, "start": "2026-01-01", "end": "2027-12-31", "linearize": true});
    site.declare_account("grant-1", json!({"slurmName": "Grant_1", "namespaces": ["user-a"], "budget": budget}));
    run(&mut site, "user-a", "sbatch -A Grant_1 -c2 -t60 --wrap true");

    let shown: serde_json::Value = run(&mut site, "user-a", "saldo --json -a grant_1").parse().unwrap();

    let account = &shown["accounts"][0];
    let fields = ["account", "start", "end", "total"].map(|key| &account[key]);
    assert_eq!(json!(fields), json!(["Grant_1", "2026-01-01", "2027-12-31", 730.0]));
    assert!(["committed", "monthTotal"].iter().all(|key| account[key].as_f64() > Some(0.0)), "{account}");
}
