//! An account's limits in the accounts below it.

use crate::*;

/// `science` has `chem` and `bio` below it, and `chem` has `organic`.
fn tree() -> Site {
    let mut site = Site::with(2, node().cores(16));
    site.account("science");
    for (name, parent) in [("chem", "science"), ("bio", "science"), ("organic", "chem")] {
        site.account(name).parent = Some(parent.into());
    }
    site
}

/// The starts and reasons are those that Slurm 26.05.5 gave, with these associations:
///
/// ```text
/// add account science GrpTRES=cpu=8 MaxWall=60 MaxJobs=2 MaxTRESPerJob=cpu=4
/// add account bio Parent=science MaxWall=120 GrpTRES=cpu=3
/// ```
#[test]
fn a_tree_of_limits_starts_the_jobs_that_slurm_starts() {
    let mut site = tree();
    site.settings().order = Order::Arrival;
    let science = site.account("science");
    (science.total.amounts.cpus, science.per_user.running_jobs) = (Some(8), Some(2));
    (science.job_limits.max_time, science.job_limits.maximum.cpus) = (Some(hours(1)), Some(4));
    let bio = site.account("bio");
    (bio.job_limits.max_time, bio.total.amounts.cpus) = (Some(hours(2)), Some(3));
    let [a, b, c, d, e, f, g, h, i, j] = [
        ("user-a", "chem", 1, 10),
        ("user-a", "chem", 1, 10),
        ("user-a", "chem", 1, 10),
        ("user-a", "bio", 2, 90),
        ("user-a", "bio", 2, 10),
        ("user-b", "organic", 4, 10),
        ("user-b", "organic", 1, 10),
        ("user-b", "organic", 1, 90),
        ("user-b", "organic", 5, 10),
        ("user-a", "general", 8, 10),
    ]
    .map(|(user, account, tasks, limit)| site.submit(job().user(user).account(account).tasks(tasks).minutes(limit)));

    let plan = site.step();

    assert_eq!(plan.started_jobs(), [a, b, d, f, j]);
    let waits = ["AssocMaxJobsLimit", "AssocGrpCpuLimit", "AssocGrpCpuLimit"];
    assert_eq!([c, e, g].map(|id| plan.waits_for(id)), waits.map(Some));
    // Slurm leaves these two waiting for ever, with the same reasons.
    assert_eq!(
        [h, i].map(|id| plan.refuses(id)),
        ["AssocMaxWallDurationPerJobLimit", "AssocMaxCpuPerJobLimit"].map(Some)
    );
    for (ended, started) in [(a, c), (f, g), (d, e)] {
        site.cancel(ended);
        assert_eq!(site.step().started_jobs(), [started]);
    }
}

#[test]
fn a_total_counts_a_node_once_for_the_whole_subtree_and_its_sentence_names_its_account() {
    let mut site = tree();
    site.account("science").total.amounts.nodes = Some(1);
    site.account("bio").total.amounts.nodes = Some(9);
    site.run(job().account("organic").on(&["n2"]));

    let (beside, plan) = site.trial(job().account("bio"));

    assert_eq!(plan.nodes(beside), ["n2"]);
    told(&site, job().account("bio").on(&["n1"]), "account science allows 1 node in all");
}

#[test]
fn submitted_jobs_count_over_the_subtree() {
    let mut site = tree();
    site.account("science").total.submitted_jobs = Some(2);
    site.submit(job().account("organic").held());
    site.run(job().account("science"));

    assert_eq!(site.fate(job().account("bio").user("user-b")), "refused: AssocGrpSubmitJobsLimit");
    assert_eq!(site.fate(job().account("general")), "starts");
}

#[test]
fn an_account_that_is_moved_takes_its_running_jobs_with_it() {
    let mut site = tree();
    site.account("bio").total.running_jobs = Some(1);
    site.run(job().account("organic"));
    assert_eq!(site.fate(job().account("bio")), "starts");

    site.account("chem").parent = Some("BIO".into());

    assert_eq!(site.fate(job().account("bio")), "waits: AssocGrpJobsLimit");
}

#[test]
fn the_inherited_longest_time_is_the_default_until_an_account_lifts_it() {
    let mut site = tree();
    site.account("science").job_limits.max_time = Some(hours(3));
    let (id, plan) = site.trial(job().account("organic").asking(|request| request.time = None));
    assert_eq!(plan.start(id).terms.time_limit, hours(3));

    site.account("chem").lifts_max_time = true;

    assert_eq!(site.fate(job().account("organic").hours(9)), "starts");
    assert_eq!(site.fate(job().account("bio").hours(9)), "refused: AssocMaxWallDurationPerJobLimit");
}

#[test]
fn jobs_below_an_account_that_cannot_be_read_wait_and_those_below_one_that_was_deleted_do_not() {
    let mut site = tree();
    let science = site.snapshot.accounts.remove("science").unwrap();
    assert_eq!(site.fate(job().account("organic")), "starts");

    site.snapshot.invalid_accounts.insert("science".into(), science);

    assert_eq!(site.fate(job().account("organic")), "waits: InvalidAccount");
    assert_eq!(site.fate(job().account("general")), "starts");
}

#[test]
fn a_cycle_of_parents_counts_each_job_once() {
    let mut site = tree();
    site.account("science").parent = Some("organic".into());
    site.account("science").total.running_jobs = Some(2);
    site.run(job().account("chem"));
    site.run(job().account("bio"));

    assert_eq!(site.fate(job().account("organic")), "waits: AssocGrpJobsLimit");
}

#[test]
fn the_checker_finds_a_start_past_a_limit_of_an_account_above() {
    let changes: [fn(&mut Account); 4] = [
        |it| it.total.amounts.cpus = Some(2),
        |it| it.per_user.amounts.cpus = Some(1),
        |it| it.job_limits.maximum.cpus = Some(1),
        |it| it.job_limits.max_time = Some(minutes(1)),
    ];
    for change in changes {
        let mut site = tree();
        site.run(job().account("bio"));
        site.submit(job().account("organic").tasks(2).minutes(2));
        assert_eq!(faults_after(site, |site| change(site.account("science"))), [check::Rule::Limit]);
    }
}
