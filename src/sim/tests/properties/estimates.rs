//! With exact time limits and no new arrivals, estimates come true.

use hpcq_sched::testing::{Site, job, node};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::config;

proptest! {
    #![proptest_config(config(1000))]

    #[test]
    fn every_estimate_is_the_real_start(
        cores in 1..=4_u32,
        sizes in vec((1..=4_u32, 1..=4_u32, 1..=90_u64, 0..3_u32), 2..=14),
    ) {
        let mut site = Site::with(4, node().cores(cores));
        for (count, cpus, limit, form) in sizes {
            let job = job().cpus(cpus.min(cores)).minutes(limit);
            site.submit(match form {
                0 => job.nodes(count),
                1 => job.tasks(count),
                _ => job.nodes(count).exclusive(),
            });
        }

        let first = site.step();
        while site.advance_to_next_end() {
            for start in &site.step().starts {
                prop_assert_eq!(first.waiting(start.task.job).estimated_start, Some(site.now()), "job {}", start.task.job);
            }
        }
    }
}
