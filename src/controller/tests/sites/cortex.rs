//! Cortex's users. `user-a` is regular. The others are confined, `user-c` with a GPU and `user-d` with less memory.

use hpcq_sched::testing::Site;
use hpcq_types::Seconds;

use crate::{job, load, start};

fn site() -> Site {
    load("cortex")
}

#[test]
fn a_regular_user_may_have_the_whole_machine_for_as_long_as_there_is() {
    let start = start(&site(), job("user-a", "cpusPerTask: 128, memory: 256G, gpus: {perSocket: 1, type: v100}"));
    assert_eq!((start.shares[0].cores, start.shares[0].gpus, start.terms.time_limit), (32, 2, Seconds::LONGEST));
}

#[test]
fn a_confined_user_gets_two_threads_and_32_gigabytes() {
    let site = site();
    assert_eq!(start(&site, job("user-b", "cpusPerTask: 2, memory: 32G")).shares[0].cpus, 2);
    assert_eq!(site.fate(job("user-b", "cpusPerTask: 3")), "refused: AssocGrpCpuLimit");
    assert_eq!(site.fate(job("user-b", "memory: 33G")), "refused: AssocGrpMemLimit");
    assert!(site.fate(job("user-b", "exclusive: true")).starts_with("refused"));
}

#[test]
fn a_confined_users_jobs_share_one_allowance() {
    let mut site = site();
    site.run(job("user-b", "memory: 20G"));
    assert_eq!(site.fate(job("user-b", "memory: 13G")), "waits: AssocGrpMemLimit");
    site.run(job("user-b", "memory: 1G"));
    assert_eq!(site.fate(job("user-b", "")), "waits: AssocGrpCpuLimit");
    assert_eq!(site.fate(job("user-c", "")), "starts");
}

#[test]
fn a_confined_user_has_no_gpu_until_granted_one_by_name() {
    let site = site();
    assert_eq!(site.fate(job("user-b", "gpus: {total: 1}")), "refused: AssocGrpGRES");
    assert_eq!(site.fate(job("user-c", "gpus: {total: 1}")), "starts");
    assert_eq!(site.fate(job("user-c", "gpus: {total: 2}")), "refused: AssocGrpGRES");
}

#[test]
fn one_users_limit_can_be_adjusted_while_the_others_still_hold() {
    let site = site();
    assert_eq!(site.fate(job("user-d", "memory: 16G")), "starts");
    assert_eq!(site.fate(job("user-d", "memory: 17G")), "refused: AssocGrpMemLimit");
    assert_eq!(site.fate(job("user-d", "cpusPerTask: 3")), "refused: AssocGrpCpuLimit");
    assert_eq!(site.fate(job("user-d", "gpus: {total: 1}")), "refused: AssocGrpGRES");
}

#[test]
fn a_confined_user_cannot_charge_the_regular_account() {
    assert_eq!(site().fate(job("user-b", "account: regular")), "refused: InvalidAccount");
}
