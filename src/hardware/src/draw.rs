//! Draws a node for a terminal of 80 columns.

use std::collections::BTreeMap;

use crate::link::PCIE_LINKS;
use crate::{Gpu, IdSet, Link, LinkSource, NumaNode, Topology};

const WIDTH: usize = 80;
/// The width of the text in a box.
const INSIDE: usize = WIDTH - 4;
/// As many columns of six characters as fit beside the rows' labels.
const LINK_COLUMNS: usize = 12;

/// A summary, a box for each socket, and a table of the links between GPUs. There is no final newline.
/// `gpu_notes` are lines of ASCII to put under each GPU, by index.
pub fn draw(topology: &Topology, gpu_notes: &[Vec<String>]) -> String {
    let summary = [
        counted(topology.sockets().len(), "socket"),
        counted(topology.numa_nodes.len(), "NUMA node"),
        counted(topology.cores().count(), "core"),
        counted(topology.cpus().len(), "CPU"),
        memory(topology.memory_bytes()),
        counted(topology.gpus.len(), "GPU"),
    ];
    let mut lines = vec![summary.join(", "), String::new()];

    let mut boxes: BTreeMap<Vec<u32>, Vec<String>> = BTreeMap::new();
    for node in &topology.numa_nodes {
        boxes.entry(node.sockets().iter().collect()).or_default().extend(numa_lines(topology, node, gpu_notes));
    }
    for (sockets, content) in boxes {
        let plural = if sockets.len() == 1 { "" } else { "s" };
        lines.extend(boxed(&format!("Socket{plural} {}", IdSet::from_iter(sockets)), &content));
    }
    let unplaced = gpu_lines(topology, None, gpu_notes);
    if !unplaced.is_empty() {
        lines.extend(boxed("On no single known NUMA node", &unplaced));
    }
    lines.push("Each [ ] is a core, with its CPUs.".to_owned());

    if !topology.cpuless_numa_nodes.is_empty() {
        let ids: IdSet = topology.cpuless_numa_nodes.iter().map(|node| node.id).collect();
        let bytes =
            topology.cpuless_numa_nodes.iter().try_fold(0, |sum: u64, node| sum.checked_add(node.memory_bytes?));
        let size = bytes.map(|_| format!(" ({})", memory(bytes))).unwrap_or_default();
        let note = format!("NUMA nodes without CPUs, not counted: {ids}{size}.");
        lines.extend(wrapped(note.split_inclusive([' ', ',']), "", WIDTH));
    }
    if topology.gpus.len() > 1 {
        lines.extend(link_lines(topology));
    }
    lines.join("\n")
}

fn numa_lines(topology: &Topology, node: &NumaNode, gpu_notes: &[Vec<String>]) -> Vec<String> {
    let (cores, cpus) = (counted(node.cores.len(), "core"), counted(node.cpus().len(), "CPU"));
    let mut lines = vec![format!("NUMA node {}: {cores}, {cpus}, {}", node.id, memory(node.memory_bytes))];
    // One width for the whole node keeps the cores in columns.
    let width = topology.cores().map(|core| core.cpus.to_string().len()).max().unwrap_or_default();
    let cells: Vec<String> = node.cores.iter().map(|core| format!("[{:>width$}]", core.cpus.to_string())).collect();
    lines.extend(wrapped(cells.iter().map(String::as_str), "  ", INSIDE));
    lines.extend(gpu_lines(topology, Some(node.id), gpu_notes));
    lines
}

fn gpu_lines(topology: &Topology, node: Option<u32>, notes: &[Vec<String>]) -> Vec<String> {
    let line = |(index, gpu): (usize, &Gpu)| {
        let mut parts = vec![format!("GPU{index}")];
        parts.extend(gpu.pci_address.clone());
        parts.extend(gpu.vendor.map(|vendor| vendor.to_string()));
        let linked = |other: &u32| topology.link(index, *other as usize).is_some_and(|link| link.nvlinks() > 0);
        let peers: IdSet = (0..).take(topology.gpus.len()).filter(linked).collect();
        parts.extend((!peers.is_empty()).then(|| format!("NVLink to GPU {peers}")));
        let near = &gpu.nearby_cpus;
        parts.extend((node.is_none() && !near.is_empty()).then(|| format!("near CPUs {near}")));
        let mut lines = wrapped(parts.join("  ").split_inclusive([' ', ',']), "  ", INSIDE);
        for note in notes.get(index).into_iter().flatten() {
            lines.extend(wrapped(note.split_inclusive([' ', '-']), "        ", INSIDE));
        }
        lines
    };
    topology.gpus.iter().enumerate().filter(|(_, gpu)| gpu.numa_node == node).flat_map(line).collect()
}

fn link_lines(topology: &Topology) -> Vec<String> {
    let gpus: Vec<usize> = (0..topology.gpus.len()).collect();
    let mut lines = Vec::new();
    let mut shown = Vec::new();
    for columns in gpus.chunks(LINK_COLUMNS) {
        let headings: String = columns.iter().map(|gpu| format!("{:>6}", format!("GPU{gpu}"))).collect();
        lines.extend([String::new(), format!("{:6}{headings}", "")]);
        for &row in &gpus {
            let mut line = format!("GPU{row:<3}");
            for &column in columns {
                let link = topology.link(row, column);
                let cell = link.map_or("?".to_owned(), |link| link.to_string());
                line += &format!("{:>6}", if row == column { "-" } else { &cell });
                shown.extend((row != column).then_some(link));
            }
            lines.push(line);
        }
    }
    lines.push(String::new());
    lines.extend(legend(&shown));
    if topology.gpu_link_source == LinkSource::Sysfs {
        lines.push("Sysfs shows only PCIe. For NVLink, give `nvidia-smi topo -m` to --gpu-matrix.".to_owned());
    }
    lines
}

/// Explains the kinds of link that are shown, the nearest first.
fn legend(shown: &[Option<Link>]) -> Vec<String> {
    let nvlink =
        shown.iter().flatten().any(|link| matches!(link, Link::NvLink(_))).then_some(("NV#", "so many NVLinks"));
    let pcie =
        PCIE_LINKS.iter().filter(|(link, ..)| shown.contains(&Some(*link))).map(|(_, name, text)| (*name, *text));
    let unknown = shown.contains(&None).then_some(("?", "unknown"));
    nvlink.into_iter().chain(pcie).chain(unknown).map(|(name, meaning)| format!("{name:6}{meaning}")).collect()
}

fn boxed(title: &str, content: &[String]) -> Vec<String> {
    let mut lines = vec![format!("┌─{:─<INSIDE$}─┐", format!(" {title} "))];
    lines.extend(content.iter().map(|line| format!("│ {line:INSIDE$} │")));
    lines.push(format!("└─{:─<INSIDE$}─┘", ""));
    lines
}

/// Fills lines with ASCII pieces, breaking only between them.
fn wrapped<'a>(pieces: impl Iterator<Item = &'a str>, indent: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for piece in pieces {
        match lines.last_mut() {
            Some(line) if line.len() + piece.len() <= width => line.push_str(piece),
            _ => lines.push(format!("{indent}{piece}")),
        }
    }
    lines
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn memory(bytes: Option<u64>) -> String {
    bytes.map_or("unknown memory".to_owned(), |bytes| format!("{:.1} GiB", bytes as f64 / f64::from(1 << 30)))
}
