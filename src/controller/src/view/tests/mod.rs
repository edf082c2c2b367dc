//! Replays a session with real Slurm on the imported reference cluster, and compares what each command prints.

mod site;

use std::collections::BTreeMap;

use hpcq_slurm::options::{Context, Error, Syntax};
use hpcq_slurm::query::scontrol::{self, Command};
use hpcq_slurm::query::{Caller, Given, sacct, sacctmgr, show, sinfo, sprio, squeue, sshare};
use hpcq_slurm::sbatch::CommandLine;
use hpcq_types::Instant;

use self::site::Site;
use super::{cluster, policy, queue};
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

fn query(site: &Site, command: &str, words: &[String], caller: &Caller) -> Result<String, Error> {
    let given = |syntax: &Syntax| Given::parse(syntax, words, &caller.variables, &mut Vec::new());
    let (view, records) = (site.view(), |ids: &[u64]| site.records(ids, &caller.namespace));
    match command {
        "squeue" => {
            let given = given(&squeue::SYNTAX)?;
            let squeue = squeue::Squeue::new(&given, caller)?;
            squeue.print(records(&squeue.ids()), caller)
        }
        "sacct" => sacct::Sacct::new(&given(&sacct::SYNTAX)?, caller).map(|it| it.print(records(&it.ids()), caller)),
        "sacctmgr" => Ok(sacctmgr::Sacctmgr::new(&given(&sacctmgr::SYNTAX)?)?.print(policy::of(&view), caller)),
        "sinfo" => Ok(sinfo::Sinfo::new(&given(&sinfo::SYNTAX)?)?.print(cluster::of(&view), caller)),
        "sprio" => sprio::Sprio::new(&given(&sprio::SYNTAX)?, &view.config(), caller)?.print(records(&[]), caller),
        "sshare" => sshare::print(&given(&sshare::SYNTAX)?, queue::shares(&view).into(), caller),
        _ => {
            let given = given(&scontrol::SYNTAX)?;
            match Command::parse(&given, caller)? {
                Command::ShowJobs(names) => show::jobs(names, records(&[]), &given, caller),
                Command::ShowNodes(names) => show::nodes(&names, &cluster::of(&view), &given),
                Command::ShowPartitions(names) => show::partitions(&names, &cluster::of(&view), &given),
                Command::ShowReservations(names) => show::reservations(&names, &cluster::of(&view), &given, caller),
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
            let answer = query(site, &command, &words, &Caller { namespace: user.into(), now, variables });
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
