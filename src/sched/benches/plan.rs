//! Times one full plan of a busy machine like Marconi100, and of one some times as large. See docs/dev/performance.md.
//!
//! It takes the multiple as its argument, and prints the nodes, the jobs, the median milliseconds and the peak MiB.

use std::sync::Arc;
use std::time::Instant as Clock;

use fastrand::Rng;
use hpcq_sched::testing::{GIB, JobBuilder, Site, ac922, job, minutes, names};
use hpcq_sched::{Snapshot, check, plan};
use hpcq_types::Name;

const RACKS: u32 = 49;
const NODES_IN_A_RACK: u32 = 20;
const WAITING: u32 = 100_000;
const SHAPES: usize = 1000;
const USERS: usize = 400;
const USERS_OF_A_SHAPE: usize = 4;
const RUNS: usize = 5;

/// Its size, and how many eighths of a node that is.
fn shape(random: &mut Rng) -> (JobBuilder, u32) {
    let (nodes, gpus) = match random.u32(..100) {
        ..35 => (1, 1),
        35..55 => (1, 2),
        55..75 => (1, 4),
        75..97 => (random.u32(2..=16), 4),
        _ => (random.u32(17..=128), 4),
    };
    let size = job().nodes(nodes).tasks_per_node(gpus).cpus(4 * random.u32(4..=8)).gpus(gpus);
    (size.memory(u64::from(gpus) * random.u64(8..=60) * GIB).time(minutes(random.u64(1..=144) * 10)), nodes * gpus * 2)
}

fn busy_site(multiple: u32) -> Snapshot {
    let (mut site, mut random) = (Site::with_nodes(0), Rng::with_seed(1));
    site.settings().order = hpcq_types::Order::default();
    site.settings().topology_labels = names(&["rack"]);
    for rack in (0..RACKS * multiple).map(|rack| format!("r{rack:03}")) {
        site.add_nodes(&format!("{rack}n"), NODES_IN_A_RACK, ac922().label("rack", &rack));
    }
    let users: Vec<Name> = (0..USERS).map(|number| format!("user-{number}").into()).collect();
    site.account("general").users = users.iter().cloned().collect();
    let shapes: Vec<_> = (0..SHAPES).map(|_| shape(&mut random)).collect();
    let mut submit = |site: &mut Site| {
        let number = random.usize(..SHAPES);
        // Equal requests and names are shared, as in the controller.
        let owner = &users[(number + random.usize(..USERS_OF_A_SHAPE)) % USERS];
        site.submit(shapes[number].0.clone().with(|job| job.user = owner.clone()));
        shapes[number].1
    };

    // In batches, so that the running jobs end at many different times.
    let (goal, mut busy) = (RACKS * multiple * NODES_IN_A_RACK * 8 * 9 / 10, 0);
    for batch in 1..=9 {
        while busy < goal * batch / 9 {
            busy += submit(&mut site);
        }
        let planned = plan(&site.snapshot);
        site.apply(&planned);
        site.snapshot.now = site.now() + hpcq_types::Seconds(37);
    }
    for _ in 0..WAITING * multiple {
        submit(&mut site);
    }
    site.snapshot.jobs.values_mut().for_each(|job| Arc::make_mut(job).accepted = true);
    site.snapshot
}

fn peak_mebibytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("Linux");
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).expect("a peak");
    line.trim_end_matches("kB").trim().parse::<u64>().expect("a number") >> 10
}

fn main() {
    let multiple = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(1);
    let snapshot = busy_site(multiple);
    let time_one = |_| {
        let began = Clock::now();
        drop(std::hint::black_box(plan(&snapshot)));
        began.elapsed()
    };
    let mut times: Vec<_> = (0..RUNS).map(time_one).collect();
    times.sort();
    let (mebibytes, planned) = (peak_mebibytes(), plan(&snapshot));
    assert_eq!((check(&snapshot, &planned), planned.bookings.len()), (Vec::new(), 100));
    println!("{} {} {} {mebibytes}", snapshot.nodes.len(), WAITING * multiple, times[RUNS / 2].as_millis());
}
