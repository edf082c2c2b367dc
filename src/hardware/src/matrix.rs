//! Reads the output of `nvidia-smi topo -m`, as it is printed, saved or pasted.

use std::io::Read;
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::{GpuLink, IdSet, Link, MOST_BYTES, MOST_GPUS, quoted};

const EXPECTED: &str = "the output of `nvidia-smi topo -m`";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GpuMatrix {
    pub gpus: Vec<MatrixGpu>,
    /// Every pair once, in order.
    pub links: Vec<GpuLink>,
    pub warnings: Vec<String>,
}

/// An affinity that is absent or N/A is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MatrixGpu {
    pub cpus: IdSet,
    pub numa_nodes: IdSet,
}

impl GpuMatrix {
    pub fn read(input: impl Read) -> Result<Self> {
        let mut bytes = Vec::new();
        let size = input.take(MOST_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(size as u64 <= MOST_BYTES, "larger than 1 MiB, so not {EXPECTED}");
        encoding_rs::UTF_8.decode(&bytes).0.parse()
    }
}

impl FromStr for GpuMatrix {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        ensure!(!text.trim().is_empty(), "empty; expected {EXPECTED}");
        let plain = without_escapes(text);
        let (mut header, mut rows, mut other_rows) = (None, Vec::new(), 0);
        for (number, text) in (1..).zip(plain.lines().flat_map(|line| line.split('\r'))) {
            let line = Line { number, text, words: text.split_whitespace().collect() };
            let Some((first, rest)) = line.words.split_first() else { continue };
            let second = rest.first().copied().unwrap_or_default();
            match gpu_number(first) {
                None => other_rows += usize::from(Link::from_name(second).is_some()),
                Some(0) if !rest.iter().any(|word| is_cell(word)) => {
                    ensure!(header.is_none(), "line {number}: a second header; give the matrix of one node");
                    header = Some(Header::of(&line));
                }
                Some(MOST_GPUS..) => bail!("more than {MOST_GPUS} GPUs"),
                Some(found) if found == rows.len() => rows.push(line),
                Some(found) => bail!("line {number}: expected the row of GPU{}, not of GPU{found}", rows.len()),
            }
        }
        let missing_row = format!("GPU{} has a column but no row", rows.len());
        match &header {
            Some(header) if header.gpus > rows.len() => bail!(missing_row),
            Some(Header { gpus, .. }) if *gpus < rows.len() => bail!("GPU{gpus} has a row but no column in the header"),
            None if rows.is_empty() => {
                bail!("no row starts with GPU0, so this is not {EXPECTED}; it starts with {}", quoted(text.trim()))
            }
            _ => {}
        }

        let mut matrix = Self { gpus: Vec::new(), links: Vec::new(), warnings: Vec::new() };
        let devices = match &header {
            Some(header) => header.devices,
            None => rows[0].words[1..].iter().take_while(|word| is_cell(word)).count().max(rows.len()),
        };
        for (gpu, row) in rows.iter().enumerate() {
            let (line, found) = (row.number, row.words.len() - 1);
            ensure!(found >= devices, "line {line}: the row ends after {found} of {devices} links");
            ensure!(row.words[1 + gpu] == "X", "line {line}: expected X where GPU{gpu} meets itself");
            for other in (0..devices).filter(|other| *other != gpu) {
                let link = row.link(other)?;
                match rows.get(other) {
                    Some(_) if gpu < other => matrix.links.push(GpuLink { gpus: [gpu, other], link }),
                    Some(earlier)
                        if let there = earlier.link(gpu)?
                            && there != link =>
                    {
                        bail!("line {line}: the link to GPU{other} is {link}, but that GPU's row says {there}")
                    }
                    // No NIC has NVLink.
                    None if header.is_none() && link.nvlinks() > 0 => bail!(missing_row),
                    _ => {}
                }
            }
            matrix.gpus.push(row.affinities(devices, header.as_ref())?);
        }
        if header.is_none() && devices > rows.len() + other_rows {
            matrix.warnings.push(format!(
                "the GPU matrix has no header, and {devices} columns for {} GPUs: the rest are taken for NICs",
                rows.len()
            ));
        }
        Ok(matrix)
    }
}

/// The header is underlined even in a file, and pasting it often drops or replaces the escape character alone.
fn without_escapes(text: &str) -> String {
    let text = anstream::adapter::strip_str(text).to_string();
    ["[4m", "[0m", "^[", "\u{fffd}"].iter().fold(text, |text, remnant| text.replace(remnant, "")).to_ascii_uppercase()
}

fn gpu_number(word: &str) -> Option<usize> {
    word.strip_prefix("GPU")?.parse().ok()
}

fn is_cell(word: &str) -> bool {
    word == "X" || Link::from_name(word).is_some()
}

struct Header {
    gpus: usize,
    /// GPUs and NICs.
    devices: usize,
    /// How many of CPU Affinity, NUMA Affinity and GPU NUMA ID it has. Newer drivers add them in that order.
    trailing_columns: usize,
    /// Where the heading NUMA Affinity starts in the line.
    numa_start: Option<usize>,
}

impl Header {
    fn of(line: &Line) -> Self {
        let words = &line.words;
        Self {
            gpus: words.iter().take_while(|word| gpu_number(word).is_some()).count(),
            devices: words.iter().take_while(|word| !["CPU", "NUMA", "GPU"].contains(word)).count(),
            trailing_columns: words.iter().filter(|word| ["AFFINITY", "ID"].contains(word)).count(),
            numa_start: line.text.find("NUMA"),
        }
    }
}

struct Line<'a> {
    number: usize,
    text: &'a str,
    words: Vec<&'a str>,
}

impl Line<'_> {
    fn link(&self, column: usize) -> Result<Link> {
        let word = self.words.get(column + 1).copied().unwrap_or_default();
        let examples = "NV2, PIX, PXB, PHB, NODE or SYS";
        Link::from_name(word)
            .with_context(|| format!("line {}: {} is not a link such as {examples}", self.number, quoted(word)))
    }

    /// Reads what follows the links. Any of these cells may be empty, and the driver pads them with extra tabs.
    fn affinities(&self, devices: usize, header: Option<&Header>) -> Result<MatrixGpu> {
        let line = self.number;
        let values = &self.words[devices + 1..];
        let Some(first) = values.first() else { return Ok(MatrixGpu::default()) };
        let rest = (0..=devices).fold(self.text, |text, word| &text.trim_start()[self.words[word].len()..]);
        let gap = &rest[..rest.len() - rest.trim_start().len()];
        let start = self.text.len() - rest.trim_start().len();
        let no_cpus = match (header, gap.matches('\t').count(), first.parse::<u32>()) {
            (Some(header), ..) if values.len() >= header.trailing_columns => false,
            (_, 1, _) => false,
            (_, 2.., number) => header.is_some() || number.is_ok(),
            (Some(header), _, number) => number.is_ok() || header.numa_start.is_some_and(|numa| start >= numa),
            (None, _, Ok(number)) if values.len() < 3 => {
                bail!("line {line}: {number} could be a CPU or a NUMA node; keep the matrix's header line")
            }
            (None, ..) => false,
        };
        // In a row that is short of yet another value, this one may be the id of the GPU's own memory.
        let complete = header.is_none_or(|header| values.len() + usize::from(no_cpus) >= header.trailing_columns);
        let ids = |value: Option<&&str>| match value {
            None | Some(&"N/A") => Ok(IdSet::default()),
            Some(value) => value.parse().map_err(|problem| anyhow!("line {line}: affinity {problem}")),
        };
        Ok(MatrixGpu {
            cpus: ids(values.first().filter(|_| !no_cpus))?,
            numa_nodes: ids(values.get(usize::from(!no_cpus)).filter(|_| complete))?,
        })
    }
}
