//! What `/proc` shows of the processes that run.

use std::fs::{self, File};
use std::io::Read;
use std::sync::LazyLock;

use super::counters::{Counters, field};

/// The kernel gives times in hundredths of a second on every architecture that hpcq runs on.
const TICK_MICROSECONDS: u64 = 10_000;

/// From the pairs of words that the kernel gave this program. It is 64 KiB on Power.
static PAGE_BYTES: LazyLock<u64> = LazyLock::new(|| {
    let vector = fs::read("/proc/self/auxv").unwrap_or_default();
    let words = Vec::from_iter(vector.as_chunks().0.iter().map(|word| usize::from_ne_bytes(*word) as u64));
    words.as_chunks().0.iter().find(|[key, _]| *key == libc::AT_PAGESZ).map_or(4096, |[_, size]| *size)
});

#[derive(Debug)]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    pub group: u32,
    /// Without the bytes read and written.
    pub counters: Counters,
    pub resident_bytes: u64,
    pub virtual_bytes: u64,
}

/// By rising id, and so as a rule parents first. Then a child that is reaped meanwhile is not counted twice.
pub fn processes() -> Vec<Process> {
    let mut buffer = [0; 2048];
    let read = |entry: fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let length = File::open(entry.path().join("stat")).ok()?.read(&mut buffer).ok()?;
        parse(pid, &buffer[..length])
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(read).collect()
}

fn parse(pid: u32, stat: &[u8]) -> Option<Process> {
    // The program's name is the second field, and may itself hold spaces and parentheses.
    let after_name = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
    let fields = Vec::from_iter(after_name.split_ascii_whitespace().take(22));
    // By its number in proc(5).
    let number = |place: usize| fields.get(place - 3)?.parse::<u64>().ok();
    let with_children = |own, children| Some(number(own)?.saturating_add(number(children)?));
    Some(Process {
        pid,
        parent: number(4)? as u32,
        group: number(5)? as u32,
        counters: Counters {
            user_microseconds: with_children(14, 16)?.saturating_mul(TICK_MICROSECONDS),
            system_microseconds: with_children(15, 17)?.saturating_mul(TICK_MICROSECONDS),
            major_faults: with_children(12, 13)?,
            ..Counters::default()
        },
        resident_bytes: number(24)?.saturating_mul(*PAGE_BYTES),
        virtual_bytes: number(23)?,
    })
}

fn read(pid: u32, name: &str) -> String {
    String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{name}")).unwrap_or_default()).into_owned()
}

/// The bytes that a process and those that it has reaped read and wrote, and how many it took to find that out.
pub fn transfers(pid: u32) -> (Counters, u64) {
    let text = read(pid, "io");
    let [read_bytes, written_bytes] = ["rchar:", "wchar:"].map(|name| field(&text, name).unwrap_or(0));
    (Counters { read_bytes, written_bytes, ..Counters::default() }, text.len() as u64)
}

/// The most resident and virtual bytes that a process has had.
pub fn peaks(pid: u32) -> [u64; 2] {
    let text = read(pid, "status");
    ["VmHWM:", "VmPeak:"].map(|name| field(&text, name).unwrap_or(0).saturating_mul(1024))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_programs_name_cannot_pass_for_its_figures() {
        let stat = b"9 (a) R 1 \xff) S 7 8 8 0 -1 4194304 90 0 2 3 100 20 1000 200 20 0 1 0 555 8192000 10 18446744073709551615";
        let Process { parent, group, counters, resident_bytes, virtual_bytes, .. } = parse(9, stat).unwrap();

        assert_eq!((parent, group, resident_bytes, virtual_bytes), (7, 8, 10 * *PAGE_BYTES, 8_192_000));
        let Counters { user_microseconds, system_microseconds, major_faults, .. } = counters;
        assert_eq!((user_microseconds, system_microseconds, major_faults), (11_000_000, 2_200_000, 5));
        assert!(parse(9, b"9 (a) S 7").is_none());
    }
}
