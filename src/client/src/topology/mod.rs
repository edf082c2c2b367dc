//! `hpcq topology`

mod reported;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Context;
use hpcq_hardware::{GpuMatrix, Topology};

use crate::console;
use crate::runtime::block_on;

#[derive(clap::Args)]
pub struct Arguments {
    /// A node of the cluster, as its agent reports it; by default this machine
    #[arg(conflicts_with_all = ["root", "gpu_matrix"])]
    node: Option<String>,
    /// Read DIR/sys, such as a copy from another node
    #[arg(long, default_value = "/", value_name = "DIR")]
    root: PathBuf,
    /// The output of `nvidia-smi topo -m`, for NVLink and affinities; - is standard input
    #[arg(long, value_name = "FILE")]
    gpu_matrix: Option<PathBuf>,
    /// Print JSON, not a drawing
    #[arg(long)]
    json: bool,
}

pub fn run(Arguments { node, root, gpu_matrix, json }: Arguments) -> anyhow::Result<()> {
    if let Some(name) = node {
        let node = block_on(reported::Node::fetch(&name))?;
        return print(&node.topology, if json { serde_json::to_string_pretty(&node.json())? } else { node.draw() });
    }
    let mut topology = Topology::read(&root)?;
    match gpu_matrix.as_deref() {
        None => {}
        Some(path) if path == Path::new("-") => add_matrix(&mut topology, Ok(io::stdin())).context("standard input")?,
        Some(path) => add_matrix(&mut topology, File::open(path)).with_context(|| path.display().to_string())?,
    }
    match json {
        true => print(&topology, serde_json::to_string_pretty(&hpcq_hardware::report(&topology))?),
        false => print(&topology, hpcq_hardware::draw(&topology, &[])),
    }
}

fn print(topology: &Topology, text: String) -> anyhow::Result<()> {
    for warning in &topology.warnings {
        eprintln!("hpcq: warning: {warning}");
    }
    console::print(&(text + "\n")).context("standard output")
}

fn add_matrix(topology: &mut Topology, input: io::Result<impl io::Read>) -> anyhow::Result<()> {
    topology.add_gpu_matrix(&GpuMatrix::read(input?)?)
}
