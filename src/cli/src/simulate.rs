//! `hpcq simulate`: its arguments, and the manifests and settings that they name. `hpcq_sim` does the rest.

mod history;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use hpcq_client::console::say;
use hpcq_client::runtime::block_on;
use hpcq_sched::Concern;
use hpcq_sim::placement::{Study, print_comparison};
use hpcq_sim::{Files, JobOptions, Machine, replay_history, replay_trace};
use hpcq_types::{Seconds, Settings};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("machine").required(true))]
pub struct Arguments {
    /// The trace to replay, in the Standard Workload Format, plain or gzipped
    #[arg(long, value_name = "FILE", required_unless_present_any = ["placement", "history"])]
    swf: Option<PathBuf>,
    /// Instead of a trace, replay the jobs that the cluster got in this period, such as 2027-03-01..2027-04-01
    #[arg(long, value_name = "START..END", conflicts_with_all = ["swf", "placement", "load", "days", "seed"])]
    history: Option<String>,
    /// Instead of a trace, place generated GPU jobs on the site, and compare their locality with first fit's
    #[arg(long, conflicts_with_all = ["swf", "processors", "qos", "account", "schedule", "report"])]
    placement: bool,
    #[command(flatten)]
    study: StudyArguments,
    /// Replay on this many equal processors, with no limits
    #[arg(long, value_name = "N", group = "machine", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    processors: Option<u32>,
    /// Replay on the nodes, and under the rules, of a site's manifests
    #[arg(long, value_name = "DIR", group = "machine")]
    site: Option<PathBuf>,
    /// The site's partition that every job asks for [default: the default partition; with --history, its own]
    #[arg(long, value_name = "NAME", conflicts_with = "processors")]
    partition: Option<String>,
    /// The site's QOS that every job asks for [default: the partition's; with --history, its own]
    #[arg(long, value_name = "NAME", conflicts_with = "processors")]
    qos: Option<String>,
    /// The site's account that every job charges [default: a new one, with no budget and no limits; with
    /// --history, its own]
    #[arg(long, value_name = "NAME", conflicts_with = "processors")]
    account: Option<String>,
    /// The controller's settings file, to try other weights and depths [default: the site's, or a fresh install's]
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
    /// How to order the queue and backfill it
    #[arg(long, value_enum, default_value_t = Policy::Priority)]
    policy: Policy,
    /// Write each job's start, in the trace's seconds, as CSV with the header `job,start`
    #[arg(long, value_name = "OUT")]
    schedule: Option<PathBuf>,
    /// Write a self-contained HTML page with plots
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Policy {
    /// As the settings say: by default, short jobs first
    #[value(name = "default")]
    Priority,
    /// First come, first served, with backfill behind one reservation
    Easy,
}

#[derive(clap::Args)]
#[group(skip)]
struct StudyArguments {
    /// With --placement: the work that arrives, in percent of what the partition could do [default: 90]
    #[arg(long, value_name = "PERCENT", conflicts_with = "swf", value_parser = clap::value_parser!(u32).range(1..=150))]
    load: Option<u32>,
    /// With --placement: how long jobs arrive for; the first day is not measured [default: 4]
    #[arg(long, value_name = "N", conflicts_with = "swf", value_parser = clap::value_parser!(u64).range(2..=60))]
    days: Option<u64>,
    /// With --placement: picks the workload [default: 1]
    #[arg(long, value_name = "N", conflicts_with = "swf")]
    seed: Option<u64>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { partition, qos, account, settings, schedule, report, study, .. } = arguments;
    let mut machine = match &arguments.site {
        Some(directory) => {
            let unreadable = |error| anyhow!("cannot read the site: {error}");
            let site = hpcq_controller::site::load(directory).map_err(unreadable)?;
            let policy = hpcq_controller::site::load_replay_policy(directory).map_err(unreadable)?;
            for Concern { kind, name, message } in hpcq_sched::lint(&site) {
                say("hpcq simulate", format_args!("warning: {kind} {name}: {message}"));
            }
            let of_site = if arguments.history.is_some() { Machine::of_whole_site } else { Machine::of_site };
            of_site(site, directory, &JobOptions { partition, qos, account })?
                .with(policy.adjustments.clone(), Box::new(move |job| policy.judge(job)))
        }
        None => Machine::of_processors(arguments.processors.context("give --processors or --site")?),
    };
    machine.set_policy(settings.as_deref().map(read_settings).transpose()?, arguments.policy == Policy::Easy);
    let files = Files { settings, schedule, report };
    match (arguments.swf, arguments.history) {
        (Some(trace), _) => replay_trace(machine, &trace, &files),
        (None, Some(period)) => replay_history(machine, block_on(history::read(&period))?, &files),
        (None, None) => {
            let span = Seconds(study.days.unwrap_or(4) * 86_400);
            let study = Study { load_percent: study.load.unwrap_or(90), span, seed: study.seed.unwrap_or(1) };
            print_comparison(machine, study)
        }
    }
}

fn read_settings(path: &Path) -> Result<(&Path, Settings)> {
    let read = || anyhow::Ok(hpcq_api::Settings::from_yaml(&fs::read_to_string(path)?)?.planner);
    Ok((path, read().with_context(|| format!("cannot read the settings {}", path.display()))?))
}
