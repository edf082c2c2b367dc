//! What holds on every site, for every workload.

use std::collections::BTreeMap;
use std::sync::Arc;

use hpcq_sched::*;
use hpcq_sim::replay::{Cycle, Ending, Fate, Run, simulate};
use hpcq_types::*;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::sites::site;
use crate::workloads::workload;
use crate::{checked_replay, config};

proptest! {
    #![proptest_config(config(400))]

    #[test]
    fn no_plan_breaks_an_invariant_and_every_task_ends_once(site in site(), workload in workload()) {
        let replay = checked_replay(&site, &workload);

        for (id, submission) in &workload {
            let record = &replay.jobs[id];
            let mut ended: Vec<u32> = record.final_runs().map(|run| run.index).collect();
            ended.sort_unstable();
            match &record.fate {
                Fate::Ran => prop_assert_eq!(ended, submission.job.tasks.all.iter().collect::<Vec<_>>()),
                Fate::Rejected(_) => prop_assert!(record.runs.is_empty()),
                Fate::NeverStarted(reason) => prop_assert!(!reason.code().is_empty() && !reason.to_string().is_empty()),
            }
            prop_assert!(record.runs.len() < 500, "job {id} is preempted in a loop");
        }
    }
}

proptest! {
    #![proptest_config(config(100))]

    #[test]
    fn one_snapshot_gives_one_plan(site in site(), workload in workload()) {
        simulate(site, workload, |cycle| assert_eq!(&plan(&cycle.snapshot.clone()), cycle.plan));
    }

    /// The checker leaves these out: they bind admission, which the controller does not undo.
    #[test]
    fn limits_on_submitted_jobs_hold(mut site in site(), mut workload in workload(), most in 1..6_u64) {
        site.qoses.values_mut().for_each(|qos| qos.per_user.submitted_jobs = Some(most));
        site.accounts.values_mut().for_each(|account| account.total.submitted_jobs = Some(2 * most));
        // A job that lists several partitions is accepted if any one of them has room.
        workload.values_mut().for_each(|it| Arc::make_mut(&mut it.job.request).partitions.truncate(1));

        simulate(site, workload, |Cycle { snapshot, plan, .. }| {
            let terms = snapshot.attempts.values().map(|attempt| (attempt.id.task.job, &attempt.terms));
            let terms = terms.chain(plan.starts.iter().map(|start| (start.task.job, &start.terms)));
            let mut jobs: BTreeMap<_, _> = terms.map(|(job, terms)| (job, (&terms.qos, &terms.account))).collect();
            jobs.extend(plan.waiting.iter().filter_map(|it| Some((it.job, (&it.resolved.qos, it.resolved.account.as_ref()?)))));
            let (mut of_user, mut of_account) = (BTreeMap::<_, u64>::new(), BTreeMap::<_, u64>::new());
            for (id, (qos, account)) in jobs {
                let Some(job) = snapshot.jobs.get(&id) else { continue };
                *of_user.entry((qos, &job.user)).or_default() += qos.as_ref().map_or(0, |_| job.tasks.unfinished());
                *of_account.entry(account).or_default() += job.tasks.unfinished();
            }
            assert!(of_user.values().all(|count| *count <= most), "{of_user:?}");
            assert!(of_account.values().all(|count| *count <= 2 * most), "{of_account:?}");
        });
    }

    #[test]
    fn usage_equals_a_recount_and_stays_within_the_budget(site in site(), workload in workload()) {
        let replay = simulate(site.clone(), workload, |_| {});

        for (name, account) in &site.accounts {
            let mut by_user = BTreeMap::<Name, u64>::new();
            for record in replay.jobs.values() {
                for run in record.runs.iter().filter(|run| run.terms.account == *name) {
                    let charge = run.terms.rate.0 * run.length().0;
                    *by_user.entry(record.user.clone()).or_default() += charge;
                }
            }
            let usage = replay.usage.get(name).cloned().unwrap_or_default();
            prop_assert_eq!(usage.consumed.0, by_user.values().sum::<u64>());
            prop_assert_eq!(usage.consumed.0, usage.months.values().map(|charge| charge.0).sum::<u64>());
            for (user, charge) in by_user {
                prop_assert_eq!(usage.users.get(&user).map_or(0, |user| user.consumed.0), charge);
            }

            let parent = |account: &Account| Catalog(&site).parent(account);
            let is_below = |own: &Name| std::iter::successors(site.accounts.get(own), |it| parent(it)).any(|it| it.name == *name);
            let runs = replay.jobs.values().flat_map(|record| record.runs.iter().map(|run| (&record.user, run)));
            let runs = runs.filter(|(_, run)| !run.terms.qos.as_ref().is_some_and(|qos| site.qoses[qos].ignores_budget));
            if let Some(budget) = account.budget {
                let paid = Vec::from_iter(runs.clone().map(|(_, run)| run).filter(|run| is_below(&run.terms.account)));
                prop_assert!(stays_within(&budget, &paid), "{name}");
            }
            for (user, cap) in &account.caps {
                let dates = account.budget.or(parent(account).and_then(|parent| parent.budget)).unwrap_or_default();
                let paid = Vec::from_iter(runs.clone().filter(|(own, run)| *own == user && run.terms.account == *name).map(|(_, run)| run));
                prop_assert!(stays_within(&Budget { total: cap.cores, gpu_total: cap.gpus, carry_over: false, ..dates }, &paid), "{user}");
            }
        }
    }
}

/// Whether the runs overspend no period. Budgets here renew on the first of each month, if at all.
fn stays_within(budget: &Budget, runs: &[&Run]) -> bool {
    let last = runs.iter().map(|run| run.end).max().unwrap_or_default();
    let renewals = std::iter::successors(budget.renew.and(budget.start), |at| at.next_month().filter(|_| *at < last));
    let ends = renewals.skip(1).chain([Instant::NEVER]);
    let mut from = Instant(0);
    ends.zip(1..).all(|(until, grants)| {
        let costs = runs.iter().map(|run| run.terms.cost_of(run.end.min(until) - run.start.max(from)));
        let cost = costs.fold(Cost::default(), |sum, cost| sum + cost);
        let grants = if budget.carry_over { grants } else { 1 };
        from = if budget.carry_over { from } else { until };
        let fits = |cost: Charge, grant: Option<Charge>| grant.is_none_or(|grant| cost.0 <= grant.0 * grants);
        fits(cost.cores, budget.total) && fits(cost.gpus, budget.gpu_total)
    })
}

/// The properties prove little if the generators drift into making jobs that never run or never contend.
#[test]
fn random_workloads_run_wait_and_preempt() {
    let mut runner = TestRunner::deterministic();
    let (mut jobs, mut ran, mut booked, mut requeued) = (0, 0, 0, 0);
    for _ in 0..60 {
        let (site, workload) = (site(), workload()).new_tree(&mut runner).unwrap().current();
        let replay = simulate(site, workload, |cycle| booked += cycle.plan.bookings.len());
        jobs += replay.jobs.len();
        ran += replay.jobs.values().filter(|record| record.fate == Fate::Ran).count();
        requeued += replay.jobs.values().flat_map(|job| &job.runs).filter(|run| run.ending == Ending::Requeued).count();
    }
    assert!(
        ran * 3 > jobs && booked > jobs && requeued > 10,
        "{jobs} jobs, {ran} ran, {booked} booked, {requeued} requeued"
    );
}
