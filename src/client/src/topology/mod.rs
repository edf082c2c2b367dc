//! `hpcq topology`

mod reported;

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use hpcq_hardware::{GpuMatrix, Topology};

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

pub fn run(arguments: Arguments) -> anyhow::Result<()> {
    if let Some(node) = &arguments.node {
        return block_on(async {
            let node = reported::Node::fetch(node).await?;
            print(
                &node.topology,
                &if arguments.json { serde_json::to_string_pretty(&node.json())? } else { node.draw() },
            )
        });
    }
    let mut topology = Topology::read(&arguments.root)?;
    match arguments.gpu_matrix.as_deref() {
        None => {}
        Some(path) if path == Path::new("-") => add_matrix(&mut topology, Ok(io::stdin())).context("standard input")?,
        Some(path) => add_matrix(&mut topology, File::open(path)).with_context(|| path.display().to_string())?,
    }
    let text = if arguments.json {
        serde_json::to_string_pretty(&hpcq_hardware::report(&topology))?
    } else {
        hpcq_hardware::draw(&topology, &[])
    };
    print(&topology, &text)
}

fn print(topology: &Topology, text: &str) -> anyhow::Result<()> {
    for warning in &topology.warnings {
        eprintln!("hpcq: warning: {warning}");
    }
    match writeln!(io::stdout(), "{text}") {
        // A reader such as `head` has seen enough.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("standard output"),
    }
}

fn add_matrix(topology: &mut Topology, input: io::Result<impl io::Read>) -> anyhow::Result<()> {
    Ok(topology.add_gpu_matrix(&GpuMatrix::read(input?)?)?)
}
