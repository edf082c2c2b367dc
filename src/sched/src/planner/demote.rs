//! Under `ShortFirst`, moves the jobs of users who are over their fair share behind the others.

use foldhash::HashMap;
use hpcq_types::{Billing, Job, Name, Order, Rate, Seconds};
use smallvec::SmallVec;

use super::cycle::Cycle;
use super::queue::Queue;
use crate::dependency::Readiness;
use crate::policy::{Choice, Competitors, Fairness, RoutesId};

/// A user with more tasks than this ready to start has a long queue.
pub const FEW_TASKS: u64 = 10;
/// Users may be ahead of each other by their part of the whole cluster for this long.
const SLACK: Seconds = Seconds(3600);

/// How many tasks are ready to start, for each distinct request of each user.
#[derive(Default)]
pub struct Backlog<'a>(Vec<Option<(RoutesId, &'a Name, u64)>>);

impl<'a> Backlog<'a> {
    pub fn add(&mut self, routes: RoutesId, job: &'a Job, readiness: &Readiness) {
        if self.0.len() <= routes.index() {
            self.0.resize(routes.index() + 1, None);
        }
        let ready = if job.array.is_some() { readiness.ready.len() } else { (!readiness.ready.is_empty()).into() };
        self.0[routes.index()].get_or_insert((routes, &job.user, 0)).2 += ready;
    }
}

/// What is known of one user in one account.
#[derive(Default)]
struct Association {
    competes: bool,
    /// Whether it is over its share, and the 256ths of a point in its priority for fair share.
    verdict: Option<(bool, u8)>,
}

pub fn demote_over_share<'a>(cycle: &Cycle<'a>, backlog: &Backlog<'a>, queue: &mut Queue<'a>) {
    let (settings, priorities) = (&cycle.snapshot.settings, &cycle.router.priorities);
    if settings.order != Order::ShortFirst || settings.weights.fair_share == 0 {
        return;
    }
    let mut competitors = Competitors::new(priorities.fair_tree());
    let mut associations = HashMap::<(&str, &str), Association>::default();
    let mut tasks_of = HashMap::<&str, u64>::default();
    for &(routes, user, tasks) in backlog.0.iter().flatten().filter(|(.., tasks)| *tasks > 0) {
        *tasks_of.entry(user).or_default() += tasks;
        for choice in cycle.router.get(routes).iter().filter_map(|route| route.choice.as_ref().ok()) {
            // Nobody gives way to a job that room would not help.
            let known = associations.entry((&choice.account.name, user)).or_default();
            if !known.competes
                && !is_free(choice)
                && choice.wait_reason.get().is_none()
                && cycle.precheck(choice).is_ok()
            {
                known.competes = true;
                competitors.add(&choice.account.name, user);
            }
        }
    }
    if competitors.is_empty() {
        return;
    }

    let cores = cycle.snapshot.nodes.values().map(|node| node.topology.cores.len() as u64).sum::<u64>();
    let slack = Rate(cores * 1000).over(SLACK);
    let mut judge = |choice: &Choice<'a>, user: &'a Name| {
        let account = choice.account;
        let (is_over, fraction) =
            *associations.entry((&account.name, user)).or_default().verdict.get_or_insert_with(|| {
                let fraction = priorities.fair_share(account, user).fract() * 256.0;
                (competitors.is_over_share(&account.name, user, slack), fraction as u8)
            });
        match (tasks_of.get(&**user).is_some_and(|tasks| *tasks > FEW_TASKS), is_over) {
            (true, _) if is_free(choice) => (Fairness::FloodingForFree, 0),
            (true, true) => (Fairness::Flooding, fraction),
            (false, true) => (Fairness::OverShare, fraction),
            (_, false) => (Fairness::WithinShare, 0),
        }
    };
    let mut verdicts = vec![SmallVec::<[_; 2]>::new(); backlog.0.len()];
    for &(routes, user, _) in backlog.0.iter().flatten() {
        let choices = cycle.router.get(routes).iter().map(|route| route.choice.as_ref().ok());
        verdicts[routes.index()].extend(choices.map(|it| it.map(|choice| judge(choice, user)).unwrap_or_default()));
    }
    for entry in &mut queue.entries {
        let (fairness, fraction) = verdicts[entry.routes.index()][entry.place()];
        if fairness != Fairness::WithinShare {
            entry.factors.fairness = fairness;
            entry.order.demote(&priorities.of_job(entry.factors, entry.route(&cycle.router)), fraction);
            queue.is_flooded |= fairness.is_flooding();
        }
    }
}

fn is_free(choice: &Choice) -> bool {
    matches!(choice.partition.billing, Billing::Free) || choice.qos.is_some_and(|qos| qos.usage_factor == Some(0))
}
