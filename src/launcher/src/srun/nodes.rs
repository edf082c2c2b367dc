//! Which of its job's nodes a step may use, and which it must.

use std::path::Path;
use std::{env, fs};

use hpcq_slurm::options::{Error, Origin, Settings};
use hpcq_slurm::request;
use hpcq_types::hostlist;

use super::error::refused;
use crate::job::{Job, Part};
use crate::step::layout;
use crate::step::request::Refusal;

/// What `--nodelist` and `--exclude` name. They are read once for all parts, since either may be a pipe.
pub struct NodeLists {
    listed: Vec<String>,
    excluded: Vec<String>,
}

/// Indexes into [`Job::nodes`].
pub struct Chosen {
    pub candidates: Vec<usize>,
    pub required: Vec<usize>,
}

fn hosts(list: &str, is_file: bool, option: &str) -> Result<Vec<String>, Error> {
    let read = |path: &str| fs::read_to_string(path).map_err(|error| error.to_string());
    request::hosts(list, is_file, &read)
        .map_err(|cause| Error::new(format!("error: Invalid {option} specification"), cause))
}

impl NodeLists {
    pub fn read(settings: &Settings) -> Result<Self, Error> {
        let read = |key| match settings.get(key) {
            Some(list) => hosts(list.text(), list.option.long == "nodefile", &format!("--{}", list.option.long)),
            None => Ok(Vec::new()),
        };
        Ok(Self { listed: read("nodeList")?, excluded: read("excludeNodes")? })
    }

    /// With `arbitrary`, the list has a node for each rank.
    pub fn choose(&self, settings: &Settings, arbitrary: bool, job: &Job, part: &Part) -> Result<Chosen, Error> {
        let listed = match env::var("SLURM_HOSTFILE") {
            _ if !arbitrary || !self.listed.is_empty() => self.listed.clone(),
            Ok(file) => hosts(&Path::new(".").join(file).to_string_lossy(), true, "SLURM_HOSTFILE")?,
            Err(_) => layout::arbitrary_nodes(job),
        };
        let index_of = |name: &String| {
            let nodes = || hostlist::compress(&job.nodes[part.nodes.clone()]);
            let found = part.nodes.clone().find(|node| job.nodes[*node] == *name);
            found.ok_or_else(|| {
                refused(job, Refusal::Nodes(format!("{name} is not among the job's nodes, {}", nodes())))
            })
        };
        let mut required: Vec<_> = listed.iter().map(index_of).collect::<Result<_, _>>()?;
        if arbitrary {
            let typed =
                settings.get("tasks").filter(|tasks| tasks.origin == Origin::CommandLine).and(settings.count("tasks"));
            let tasks = typed.map_or(required.len().max(1), |tasks| tasks as usize);
            if required.len() < tasks {
                let advice =
                    "an arbitrary distribution needs --nodelist or SLURM_HOSTFILE to name a node for each task";
                return Err(Error::new(format!("error: invalid number of tasks (-n {})", required.len()), advice));
            }
            required.truncate(tasks);
        }
        let candidates = part.nodes.clone().skip(settings.count("relative").unwrap_or(0) as usize);
        let candidates: Vec<_> = candidates.filter(|node| !self.excluded.contains(&job.nodes[*node])).collect();
        match required.iter().find(|node| !candidates.contains(node)) {
            Some(node) => {
                Err(refused(job, Refusal::Nodes(format!("{} is both asked for and left out", job.nodes[*node]))))
            }
            None => Ok(Chosen { candidates, required }),
        }
    }
}

impl Chosen {
    /// Fails if `--relative` or `--exclude` leaves fewer nodes than the step needs.
    pub fn check_count(&self, fewest: u32, settings: &Settings, part: &Part) -> Result<(), Error> {
        let (open, all) = (self.candidates.len(), part.nodes.len());
        let is_typed = settings.get("nodes").is_some_and(|nodes| nodes.origin == Origin::CommandLine);
        let headline = match settings.count("relative") {
            _ if fewest as usize <= open => return Ok(()),
            Some(skipped) => {
                let source = if is_typed { "--nodes" } else { "SLURM_JOB_NUM_NODES" };
                format!(
                    "--relative and {source} option incompatible with count of allocated nodes ({skipped}+{fewest}>{all})"
                )
            }
            None if open == 0 => "Hostlist is empty!  Can't run job.".into(),
            None => format!(
                "Only allocated {open} nodes asked for {fewest}\nerror: Are required nodes explicitly excluded?"
            ),
        };
        Err(Error::new(
            format!("error: {headline}"),
            format!("{open} of the job's nodes are left; give the step its own --nodes and --ntasks"),
        ))
    }
}
