use hpcq_hardware::GpuMatrix;

use crate::machine::{ac922_matrix, matrix};

fn read(text: &str) -> GpuMatrix {
    GpuMatrix::read(text.as_bytes()).unwrap()
}

fn lines(text: &str, keep: impl Fn(&str) -> bool) -> String {
    text.split_inclusive('\n').filter(|line| keep(line)).collect()
}

#[test]
fn a_matrix_gives_each_pair_of_gpus_and_leaves_out_nics() {
    let matrix = read(&ac922_matrix());

    let links: Vec<_> = matrix.links.iter().map(|pair| format!("{:?} {}", pair.gpus, pair.link)).collect();
    assert_eq!(links, ["[0, 1] NV3", "[0, 2] SYS", "[0, 3] SYS", "[1, 2] SYS", "[1, 3] SYS", "[2, 3] NV3"]);
    assert_eq!([matrix.gpus[2].cpus.to_string(), matrix.gpus[2].numa_nodes.to_string()], ["64-127", "8"]);
}

#[test]
fn however_it_was_saved_or_pasted_a_matrix_reads_the_same() {
    let clean = ac922_matrix();
    for text in [
        clean.replace('\t', "    "),
        clean.replace('\n', "\r\n"),
        clean.replace('\x1b', ""),
        clean.replace('\x1b', "^["),
        clean.replace('\x1b', "\u{fffd}"),
        clean.replace("SYS", "SOC"),
        clean.replace("\tGPU NUMA ID", "").replace("\t\tN/A", ""),
        format!("\u{feff}$ nvidia-smi topo -m\n{clean}"),
        lines(&clean, |line| !line.contains("Affinity")),
    ] {
        assert_eq!(read(&text), read(&clean), "{text}");
    }
    let wide: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(GpuMatrix::read(wide.as_slice()).unwrap(), read(&clean));
}

#[test]
fn an_empty_cell_does_not_shift_the_affinities() {
    let header = "\tGPU0\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID\n";
    for (cells, expected) in [
        ("", ["", ""]),
        ("\tN/A\tN/A\tN/A", ["", ""]),
        ("\t\t\t\tN/A", ["", ""]),
        ("\t\t\t\t2", ["", ""]),
        ("\t\t1\t\tN/A", ["", "1"]),
        ("\t3\t\t1\t\tN/A", ["3", "1"]),
        ("\t0-7\t\t\t2", ["0-7", ""]),
        ("   1   N/A", ["", "1"]),
        ("                  0-1   N/A", ["", "0-1"]),
        ("   0-7", ["0-7", ""]),
    ] {
        let gpu = read(&format!("{header}GPU0\t X {cells}\n")).gpus.remove(0);

        assert_eq!([gpu.cpus.to_string(), gpu.numa_nodes.to_string()], expected, "{cells:?}");
    }
}

#[test]
fn columns_with_neither_a_heading_nor_a_row_get_a_warning() {
    let matrix = read(&lines(&ac922_matrix(), |line| line.starts_with("GPU")));

    assert_eq!(matrix.links, read(&ac922_matrix()).links);
    assert!(matrix.warnings[0].contains("5 columns for 4 GPUs"), "{:?}", matrix.warnings);
}

#[test]
fn a_damaged_matrix_is_refused_with_the_line_and_the_cause() {
    let clean = ac922_matrix();
    for (text, cause) in [
        (String::new(), "empty; expected"),
        ("NVIDIA-SMI has failed".to_owned(), "it starts with \"NVIDIA-SMI has failed\""),
        (clean.repeat(2), "a second header"),
        (lines(&clean, |line| !line.starts_with("GPU1")), "line 3: expected the row of GPU1, not of GPU2"),
        (lines(&clean, |line| !line.starts_with("GPU3")), "GPU3 has a column but no row"),
        (clean.replacen("GPU3\t", "", 1), "GPU3 has a row but no column"),
        (clean.replacen("NV3", "NV2", 1), "line 3: the link to GPU0 is NV3, but that GPU's row says NV2"),
        (clean.replacen("NV3", "NV0", 1), "line 2: \"NV0\" is not a link"),
        (clean.replacen(" X ", "PIX", 1), "line 2: expected X"),
        (clean.replacen("0-63", "63-0", 1), "line 2: affinity \"63-0\" is not a list"),
        ("GPU0 X PHB\nGPU1 PHB".to_owned(), "line 2: the row ends after 1 of 2 links"),
        ("GPU0 X NV2 0-7".to_owned(), "GPU1 has a column but no row"),
        ("GPU0 X 1".to_owned(), "line 1: 1 could be a CPU or a NUMA node"),
        (matrix(257, |_, _| "SYS", |_| ""), "more than 256 GPUs"),
    ] {
        let message = GpuMatrix::read(text.as_bytes()).unwrap_err().to_string();

        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_matrix_that_is_cut_short_anywhere_is_refused_or_has_every_link() {
    let clean = ac922_matrix();
    for end in 0..clean.len() {
        if let Ok(matrix) = clean[..end].parse::<GpuMatrix>() {
            assert_eq!(matrix.links, read(&clean).links, "{}", &clean[..end]);
        }
    }
}

#[test]
fn endless_input_is_refused() {
    assert!(GpuMatrix::read(std::io::repeat(b' ')).unwrap_err().to_string().starts_with("larger than 1 MiB"));
}
