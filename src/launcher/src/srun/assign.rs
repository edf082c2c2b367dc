//! Has every node of a step get ready, so that all of its tasks start or none does.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::io;
use std::path::{self, Path};

use anyhow::anyhow;
use hpcq_launcher::inheritance;
use hpcq_launcher::link::{self, MAX_MESSAGE_BYTES};
use hpcq_slurm::in_job::CommandLine;
use hpcq_types::{bytes, limits};

use super::error::{complain, refused};
use super::plan::{self, Placed, StepPart};
use super::programs::{self, Copy};
use super::session::ReadyNode;
use super::streams::{self, OwnStreams};
use super::variables;
use crate::container;
use crate::environment::{Variables, comma_list};
use crate::error::Result;
use crate::job::Job;
use crate::peers::Peers;
use crate::peers::listener::Purpose;
use crate::pod::file_names::Names;
use crate::step::messages::{Assignment, Endings, FromRunner};
use crate::step::pmi;
use crate::step::request::Grant;
use crate::tasks::output::Log;

pub struct Step<'a> {
    pub job: &'a Job,
    pub line: &'a CommandLine,
    pub parts: &'a [StepPart<'a>],
    pub submit_line: String,
    pub peers: Peers,
    pub limits: limits::Limits,
}

impl Step<'_> {
    pub fn unreachable(&self, node: usize) -> impl Fn(io::Error) -> anyhow::Error {
        let name = self.job.nodes[node].clone();
        move |cause| anyhow!("cannot start a step on {name}, perhaps because the job is ending: {cause}")
    }

    pub async fn assign(&self, grant: Grant, stdout: Log, stderr: Log) -> Result<(Vec<ReadyNode>, OwnStreams)> {
        let Self { job, line: CommandLine { settings, .. }, parts, .. } = self;
        let (step, name) = (grant.step, settings.text("jobName").unwrap_or(&job.launch.job_name));
        let directory = path::absolute(bytes::to_path(settings.text("workingDir").unwrap_or(".")))?;
        let names = Names { job, job_name: name, step: Some(step), node_id: 0, rank: 0 };
        let (streams, own_streams) = streams::open(settings, &names, &directory, stdout, stderr)?;
        let (variables, adds_to_pods_variables) = variables::exported(settings.text("export").unwrap_or("ALL"));
        let placed = plan::place(parts, grant, job, job.own_address()?);
        let hook = |key| {
            settings
                .text(key)
                .filter(|name| !name.eq_ignore_ascii_case("none"))
                .map(|name| programs::find(vec![bytes::to_os(name)]).remove(0))
        };

        let mut assignments = Vec::new();
        for on_nodes in placed.chunk_by(|one, next| std::ptr::eq(one.part, next.part)) {
            for (Placed { node, part, layout, mebibytes }, (commands, library_path)) in
                on_nodes.iter().zip(self.commands(on_nodes, &directory).await?)
            {
                let mut option_variables = option_variables(self.line);
                option_variables.extend(library_path.map(|path| ("LD_LIBRARY_PATH".into(), path)));
                let program =
                    part.command.first().and_then(|program| Path::new(program).file_name()).unwrap_or_default();
                let assignment = Assignment {
                    submit_line: (layout.node_id == 0).then(|| self.submit_line.clone()),
                    layout: layout.clone(),
                    commands,
                    variables: variables.clone(),
                    adds_to_pods_variables,
                    option_variables,
                    directory: directory.clone().into(),
                    umask: inheritance::umask(),
                    limits: self.limits.clone(),
                    file_name: name.to_owned(),
                    name: settings.text("jobName").map_or_else(|| bytes::os_to_text(program), String::from),
                    endings: Endings {
                        time_limit_seconds: settings.number("time"),
                        mebibytes: *mebibytes,
                        waits_for_children: settings.has("wait-for-children"),
                    },
                    task_prolog: hook("task-prolog"),
                    task_epilog: hook("task-epilog"),
                    streams: streams.clone(),
                    pmi: None,
                };
                assignments.push((*node, assignment));
            }
        }
        Ok((self.send(assignments, self.world(&placed)).await?, own_streams))
    }

    fn world(&self, placed: &[Placed]) -> Option<pmi::World> {
        let Self { job, line: CommandLine { settings, .. }, parts, .. } = self;
        let nodes =
            Vec::from_iter(placed.iter().map(|placed| (job.nodes[placed.node].as_str(), &placed.layout.ranks[..])));
        let kind = if parts.iter().any(|part| part.is_mpi_daemon) { Some("none") } else { settings.text("mpi") };
        pmi::World::of(pmi::Asked { nodes: &nodes, kind })
    }

    /// For each node of one part: its tasks' commands or one for all, and where a program that was sent has its libraries.
    async fn commands(
        &self,
        placed: &[Placed<'_>],
        directory: &Path,
    ) -> Result<Vec<(Vec<Vec<OsString>>, Option<String>)>> {
        let Some(Placed { part: StepPart { settings, command, programs, .. }, layout, .. }) = placed.first() else {
            return Ok(Vec::new());
        };
        let Some((program, arguments)) = command.split_first() else { return Ok(Vec::new()) };
        let whole = container::around(settings, self.job, command.clone())?;
        let before = &whole[..whole.len().saturating_sub(command.len())];
        let ranks = || placed.iter().flat_map(|placed| placed.layout.ranks.iter().copied());
        let listed = programs.as_ref().map(|programs| programs.commands(ranks().count() as u32)).transpose()?;
        let (first_rank, nodes) = (ranks().min().unwrap_or(0), placed.iter().map(|placed| placed.node).collect());
        let copy = match settings.has("bcast") {
            true => {
                Some(Copy::send(settings, program, (self.job, layout.step), directory, (&self.peers, nodes)).await?)
            }
            false => None,
        };
        let on_node = |Placed { node, layout, .. }: &Placed| {
            let name = &self.job.nodes[*node];
            let of_rank = |listed: &[Vec<String>], rank: u32| {
                programs::find(listed[(rank - first_rank) as usize].iter().map(bytes::to_os).collect())
            };
            let own = match &listed {
                Some(listed) => layout.ranks.iter().map(|rank| of_rank(listed, *rank)).collect(),
                None => vec![vec![copy.as_ref().map_or_else(|| program.clone(), |copy| copy.program(name))]],
            };
            let commands = own.iter().map(|words| [before, words, arguments].concat()).collect();
            (commands, copy.as_ref().and_then(|copy| copy.library_path(name)))
        };
        Ok(placed.iter().map(on_node).collect())
    }

    async fn send(&self, assignments: Vec<(usize, Assignment)>, pmi: Option<pmi::World>) -> Result<Vec<ReadyNode>> {
        let mut nodes = Vec::new();
        for (node, assignment) in assignments {
            let (name, tasks) = (self.job.nodes[node].clone(), assignment.layout.ranks.len());
            if self.line.settings.has("verbose") {
                let (id, step, ranks) =
                    (self.job.launch.job_id, assignment.layout.step, comma_list(&assignment.layout.ranks));
                complain(format_args!("launching StepId={id}.{step} on host {name}, {tasks} tasks: {ranks}"));
            }
            let order = link::message(&Assignment { pmi: pmi.clone(), ..assignment });
            let stream = self.peers.call(node, Purpose::Step, &order).await.map_err(self.unreachable(node))?;
            nodes.push((node, ReadyNode { name, tasks, stream }));
        }
        for (node, ready) in &mut nodes {
            let answer = link::receive(&mut ready.stream, MAX_MESSAGE_BYTES).await.map_err(self.unreachable(*node))?;
            if let FromRunner::Refused(cause) = answer {
                return Err(refused(self.job, format!("on {}, {cause}", ready.name)).into());
            }
        }
        Ok(nodes.into_iter().map(|(_, ready)| ready).collect())
    }
}

fn option_variables(CommandLine { settings, components }: &CommandLine) -> BTreeMap<String, String> {
    let mut variables = Variables::default();
    variables.set_if("SLURM_JOB_NAME", settings.text("jobName"));
    variables.set_if("SLURM_NTASKS_PER_NODE", components.first().and_then(|(first, _)| first.count("tasksPerNode")));
    variables.set_if("SLURM_OVERCOMMIT", settings.has("overcommit").then_some(1));
    variables.set_if("SLURM_OOM_KILL_STEP", settings.text("oom-kill-step"));
    for name in ["SLURM_NTASKS", "SLURM_NPROCS", "SLURM_NNODES"].into_iter().filter(|_| settings.has("preserve-env")) {
        variables.set_if(name, env::var(name).ok());
    }
    // When this process runs for an srun outside the job, the job has that one's priority already.
    let is_own = env::var_os(variables::ALREADY_READ).is_none();
    variables.set_if("SLURM_PRIO_PROCESS", rustix::process::getpriority_process(None).ok().filter(|_| is_own));
    variables.set("SRUN_DEBUG", 3 + u32::from(settings.has("verbose")) - u32::from(settings.has("quiet")));
    variables.0
}
