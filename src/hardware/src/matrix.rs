//! Reads the output of `nvidia-smi topo -m`, as it is printed, saved or pasted.

use std::io::{self, Read};
use std::str::FromStr;

use crate::{GpuLink, IdSet, IdSetError, Link, MOST_BYTES, MOST_GPUS, quoted};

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

#[derive(Debug, thiserror::Error)]
pub enum MatrixError {
    #[error(transparent)]
    Unreadable(#[from] io::Error),
    #[error("larger than 1 MiB, so not the output of `nvidia-smi topo -m`")]
    TooLarge,
    #[error("more than {MOST_GPUS} GPUs")]
    TooManyGpus,
    #[error("empty; expected the output of `nvidia-smi topo -m`")]
    Empty,
    #[error("no row starts with GPU0, so this is not the output of `nvidia-smi topo -m`; it starts with {}", quoted(.0))]
    NoRows(String),
    #[error("line {line}: a second header; give the matrix of one node")]
    SecondHeader { line: usize },
    #[error("line {line}: expected the row of GPU{expected}, not of GPU{found}")]
    OutOfOrder { line: usize, expected: usize, found: usize },
    #[error("GPU{0} has a column but no row")]
    MissingRow(usize),
    #[error("GPU{0} has a row but no column in the header")]
    MissingColumn(usize),
    #[error("line {line}: the row ends after {found} of {expected} links")]
    ShortRow { line: usize, found: usize, expected: usize },
    #[error("line {line}: {} is not a link such as NV2, PIX, PXB, PHB, NODE or SYS", quoted(found))]
    UnknownLink { line: usize, found: String },
    #[error("line {line}: expected X where GPU{gpu} meets itself")]
    Diagonal { line: usize, gpu: usize },
    #[error("line {line}: the link to GPU{other} is {here}, but that GPU's row says {there}")]
    Asymmetric { line: usize, other: usize, here: Link, there: Link },
    #[error("line {line}: affinity {problem}")]
    Affinity { line: usize, problem: IdSetError },
    #[error("line {line}: {number} could be a CPU or a NUMA node; keep the matrix's header line")]
    Ambiguous { line: usize, number: u32 },
    #[error(
        "the matrix has {matrix} GPUs but sysfs has {sysfs} of NVIDIA's; run nvidia-smi on that node, where it sees them all"
    )]
    OtherNode { matrix: usize, sysfs: usize },
}

impl GpuMatrix {
    pub fn read(input: impl Read) -> Result<Self, MatrixError> {
        let mut bytes = Vec::new();
        if input.take(MOST_BYTES + 1).read_to_end(&mut bytes)? as u64 > MOST_BYTES {
            return Err(MatrixError::TooLarge);
        }
        encoding_rs::UTF_8.decode(&bytes).0.parse()
    }
}

impl FromStr for GpuMatrix {
    type Err = MatrixError;

    fn from_str(text: &str) -> Result<Self, MatrixError> {
        let plain = without_escapes(text);
        let (mut header, mut rows, mut other_rows) = (None, Vec::new(), 0);
        for (number, text) in (1..).zip(plain.lines().flat_map(|line| line.split('\r'))) {
            let line = Line { number, text, words: text.split_whitespace().collect() };
            let Some((first, rest)) = line.words.split_first() else { continue };
            let second = rest.first().copied().unwrap_or_default();
            match gpu_number(first) {
                None => other_rows += usize::from(Link::from_name(second).is_some()),
                Some(0) if !rest.iter().any(|word| is_cell(word)) => {
                    if header.replace(Header::of(&line)).is_some() {
                        return Err(MatrixError::SecondHeader { line: number });
                    }
                }
                Some(MOST_GPUS..) => return Err(MatrixError::TooManyGpus),
                Some(found) if found == rows.len() => rows.push(line),
                Some(found) => return Err(MatrixError::OutOfOrder { line: number, expected: rows.len(), found }),
            }
        }
        match &header {
            Some(header) if header.gpus > rows.len() => return Err(MatrixError::MissingRow(rows.len())),
            Some(header) if header.gpus < rows.len() => return Err(MatrixError::MissingColumn(header.gpus)),
            None if text.trim().is_empty() => return Err(MatrixError::Empty),
            None if rows.is_empty() => return Err(MatrixError::NoRows(text.trim().to_owned())),
            _ => {}
        }

        let mut matrix = Self { gpus: Vec::new(), links: Vec::new(), warnings: Vec::new() };
        let devices = match &header {
            Some(header) => header.devices,
            None => rows[0].words[1..].iter().take_while(|word| is_cell(word)).count().max(rows.len()),
        };
        for (gpu, row) in rows.iter().enumerate() {
            let line = row.number;
            let short = MatrixError::ShortRow { line, found: row.words.len() - 1, expected: devices };
            let cells = row.words.get(1..=devices).ok_or(short)?;
            if cells[gpu] != "X" {
                return Err(MatrixError::Diagonal { line, gpu });
            }
            for other in (0..devices).filter(|other| *other != gpu) {
                let link = row.link(other)?;
                match rows.get(other) {
                    Some(_) if gpu < other => matrix.links.push(GpuLink { gpus: [gpu, other], link }),
                    Some(earlier) if earlier.link(gpu)? != link => {
                        return Err(MatrixError::Asymmetric { line, other, here: link, there: earlier.link(gpu)? });
                    }
                    // No NIC has NVLink.
                    None if header.is_none() && link.nvlinks() > 0 => return Err(MatrixError::MissingRow(rows.len())),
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
    fn link(&self, column: usize) -> Result<Link, MatrixError> {
        let word = self.words.get(column + 1).copied().unwrap_or_default();
        Link::from_name(word).ok_or_else(|| MatrixError::UnknownLink { line: self.number, found: word.to_owned() })
    }

    /// Reads what follows the links. Any of these cells may be empty, and the driver pads them with extra tabs.
    fn affinities(&self, devices: usize, header: Option<&Header>) -> Result<MatrixGpu, MatrixError> {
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
            (None, _, Ok(number)) if values.len() < 3 => return Err(MatrixError::Ambiguous { line, number }),
            (None, ..) => false,
        };
        // In a row that is short of yet another value, this one may be the id of the GPU's own memory.
        let complete = header.is_none_or(|header| values.len() + usize::from(no_cpus) >= header.trailing_columns);
        let ids = |value: Option<&&str>| match value {
            None | Some(&"N/A") => Ok(IdSet::default()),
            Some(value) => value.parse().map_err(|problem| MatrixError::Affinity { line, problem }),
        };
        Ok(MatrixGpu {
            cpus: ids(values.first().filter(|_| !no_cpus))?,
            numa_nodes: ids(values.get(usize::from(!no_cpus)).filter(|_| complete))?,
        })
    }
}
