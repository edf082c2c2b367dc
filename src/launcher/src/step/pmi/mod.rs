//! PMI-1, by which the tasks of an MPI program find each other.
//!
//! Each node has a [`Server`] for its own tasks. Whoever started the step joins the nodes with a [`Rendezvous`].

mod rendezvous;
mod server;

use std::ffi::OsStr;
use std::fs;

use serde::{Deserialize, Serialize};

pub use self::rendezvous::{Decision, Entries, Event, Rendezvous};
use self::server::LIBRARY_FILE;
use self::server::MAX_VALUE_BYTES;
pub use self::server::Server;
use crate::error::{self, Result};
use crate::job::Job;
use crate::step::layout::NodeLayout;

/// Open MPI 4 speaks PMI-1 only through a library.
const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libpmi.so"));
const STARTERS: [&str; 3] = ["mpirun", "mpiexec", "orterun"];

/// Sets up the pod's files, before its first step.
pub fn prepare(job: &Job) -> Result<()> {
    let library = job.paths.shared(LIBRARY_FILE);
    fs::write(&library, LIBRARY).map_err(error::file("write", &library))
}

/// What each node's server must know of the whole step.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct World {
    process_mapping: Option<String>,
}

/// A step, as it bears on PMI.
pub struct Asked<'a, Word> {
    /// Each node's name and ranks.
    pub nodes: &'a [(&'a str, &'a [u32])],
    pub command: &'a [Word],
    /// The value of `--mpi`.
    pub kind: Option<&'a str>,
    pub has_terminal: bool,
}

impl World {
    /// None if the step is to get no PMI.
    pub fn of(Asked { nodes, command, kind, has_terminal }: Asked<'_, impl AsRef<OsStr>>) -> Option<Self> {
        let ranks = Vec::from_iter(nodes.iter().map(|(_, ranks)| ranks.to_vec()));
        // A shell in a terminal is more likely to run mpirun than to be an MPI program.
        let may_run_mpirun = has_terminal || is_for_mpirun(command, ranks.iter().map(Vec::len).sum::<usize>() as u32);
        (kind != Some("none") && !may_run_mpirun).then(|| Self { process_mapping: process_mapping(&ranks) })
    }

    /// The server is dropped once the node's tasks have ended.
    pub fn serve(&self, layout: &NodeLayout, job: &Job) -> Result<Server> {
        Ok(Server::new(layout, self.process_mapping.clone(), &job.paths))
    }
}

/// Whether the command is `mpirun` or its like, or is a lone task, such as a shell, that mentions one.
///
/// It then gets no PMI: Open MPI's `mpirun` crashes on the variables that its programs need, and none needs PMI itself.
fn is_for_mpirun(command: &[impl AsRef<OsStr>], task_count: u32) -> bool {
    let words =
        command.iter().take(if task_count == 1 { usize::MAX } else { 1 }).map(|word| word.as_ref().to_string_lossy());
    let is_starter = |word: &str| STARTERS.iter().any(|name| word.rsplit('/').next().unwrap_or(word).starts_with(name));
    words.into_iter().any(|text| text.split([' ', '\t', '\n', ';', '&', '(']).any(is_starter))
}

/// Tells MPICH which ranks share a node: runs of (first node, nodes, ranks on each), repeated until all are placed.
/// None if that is too long, and then MPICH compares host names.
fn process_mapping(ranks_by_node: &[Vec<u32>]) -> Option<String> {
    let mut placed: Vec<_> =
        (0..).zip(ranks_by_node).flat_map(|(node, ranks)| ranks.iter().map(move |rank| (*rank, node))).collect();
    placed.sort_unstable();
    let mut runs: Vec<(usize, usize, usize)> = Vec::new();
    for together in placed.chunk_by(|one, next| one.1 == next.1) {
        match runs.last_mut() {
            Some((first, nodes, each)) if *first + *nodes == together[0].1 && *each == together.len() => *nodes += 1,
            _ => runs.push((together[0].1, 1, together.len())),
        }
    }
    if runs.iter().all(|run| *run == runs[0]) {
        runs.truncate(1);
    }
    let runs: String = runs.iter().map(|(first, nodes, each)| format!(",({first},{nodes},{each})")).collect();
    Some(format!("(vector{runs})")).filter(|mapping| mapping.len() < MAX_VALUE_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mpirun_is_recognised_as_the_program_or_in_a_lone_tasks_shell_text() {
        let shell = ["sh", "-c", "cd data;mpiexec ./a"];
        assert!(is_for_mpirun(&["/usr/bin/mpirun.openmpi", "./a"], 2) && is_for_mpirun(&shell, 1));
        assert!(!is_for_mpirun(&["./a", "mpirun"], 2) && !is_for_mpirun(&["/mpirun-tests/a"], 1));
    }

    #[test]
    fn the_mapping_describes_blocks_and_turns() {
        let mapping = |ranks: &[&[u32]]| process_mapping(&Vec::from_iter(ranks.iter().map(|ranks| ranks.to_vec())));
        assert_eq!(mapping(&[&[0, 1], &[2, 3], &[4]]).unwrap(), "(vector,(0,2,2),(2,1,1))");
        assert_eq!(mapping(&[&[0, 2], &[1, 3]]).unwrap(), "(vector,(0,2,1))");
        assert_eq!(mapping(&[&[0, 2], &[1]]).unwrap(), "(vector,(0,2,1),(0,1,1))");
    }
}
