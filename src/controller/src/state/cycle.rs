//! One turn of the scheduler: bring the model up to date, plan, and turn the plan into writes.

use hpcq_sched::Plan;
use hpcq_types::Instant;

use super::{State, advance, start};
use crate::attempt::Attempt;
use crate::owners::{endings, leave_out};

impl State {
    pub fn cycle(&mut self, now: Instant) {
        if !self.is_synchronized() {
            return;
        }
        let is_new_second = self.context.planner.set_time(now);
        for id in self.jobs.apply_rules(self.users.tenancy(), &self.context) {
            self.users.restrict(id, &mut self.jobs, &self.attempts, &mut self.context.planner);
        }
        self.jobs.number_arrivals(&mut self.context, now);
        self.history.take_deleted(&mut self.jobs, &self.attempts, self.users.tenancy(), &self.context);
        advance::advance_attempts(self, now);
        self.users.review_jobs(&mut self.jobs, &self.attempts, &mut self.context.planner);
        self.refresh_jobs(now);
        self.context.planner.choose_reserved_nodes();
        if self.context.planner.take_due(now) {
            let plan = self.plan(now);
            self.apply(plan, now);
            self.refresh_jobs(now);
        }
        self.post_writes(now);
        if is_new_second {
            self.tidy_up(now);
            self.reporter.each_second(&self.jobs, &self.attempts, &self.users, &self.context, now);
        }
        self.reporter.send_mail(&self.jobs, &self.users, &self.context, now);
    }

    fn refresh_jobs(&mut self, now: Instant) {
        self.jobs.refresh(&mut self.context, now, |job, context| self.reporter.job_ended(job, context));
    }

    /// Plans once more if the first plan shows that jobs have mounts that bear on it.
    fn plan(&mut self, now: Instant) -> Plan {
        let mut plan = self.context.planner.make_plan(&self.context.metrics);
        if self.users.check_plan(&plan, &mut self.jobs, &self.attempts, &mut self.context.planner).is_empty() {
            return plan;
        }
        self.refresh_jobs(now);
        plan = self.context.planner.make_plan(&self.context.metrics);
        let wrong = self.users.check_plan(&plan, &mut self.jobs, &self.attempts, &mut self.context.planner);
        leave_out(&mut plan, &wrong);
        plan
    }

    /// Changes the model as if the plan had been carried out. The writes follow from that.
    fn apply(&mut self, mut plan: Plan, now: Instant) {
        let found = endings::find(&self.jobs, &mut plan, &mut self.context.planner, now);
        let undecided = self.jobs.undecided(&plan, &mut self.context.planner, now);
        self.jobs.admit(&plan, &undecided, &mut self.context, now);
        for planned in &plan.starts {
            start::start(self, planned, now);
        }
        for preemption in &plan.preemptions {
            self.attempts.preempt(preemption, &mut self.context.planner, now);
        }
        for id in plan.resumed(now) {
            self.attempts.resume(id, &mut self.context.planner, now);
        }
        self.jobs.show_waits(&plan, &undecided, &mut self.context.planner, now);
        endings::end_waiting(&mut self.jobs, found, now);
        self.context.planner.keep_plan(plan);
    }

    /// Posts the writes by which the API server lags behind the model. They are sent in this order.
    fn post_writes(&mut self, now: Instant) {
        let Self { context, jobs, attempts, hooks, nodes, users, ledgers, history, installation, .. } = self;
        jobs.post_statuses(&mut context.outbox);
        let is_settled = |attempt: &Attempt| {
            ledgers.has_charged(attempt)
                && history.has_recorded(attempt.record.id)
                && !hooks.awaits_epilog_pods(attempt.record.id)
        };
        attempts.post_pod_writes(jobs, is_settled, &mut context.outbox, now);
        hooks.post(attempts, nodes, installation, context);
        users.post_bindings(attempts, context);
        ledgers.post_charges(attempts.all().values(), context);
        history.post(jobs, attempts, ledgers, users.tenancy(), context);
        users.post_provisions(&mut context.outbox);
    }

    /// None of this holds up a job, and doing it once a second folds a burst into one write.
    fn tidy_up(&mut self, now: Instant) {
        let Self { context, jobs, attempts, nodes, users, policies, history, .. } = self;
        self.ledgers.each_second(context);
        policies.statuses.post(context);
        nodes.post_drains(context);
        users.post_claim_changes(context);
        jobs.retry_avoided_nodes(now);
        jobs.cancel_those_of_lost_clients(now);
        endings::queue_next_runs(jobs, now);
        jobs.expire(context, now);
        attempts.finished_pods.post_deletions(context.settings.keep_finished_pods_per_node, &mut context.outbox);
        jobs.delete_unused_payloads(context, now);
        jobs.queue_limits.post_refusals(users.tenancy(), context);
        history.each_second(users.tenancy(), context, now);
        nodes.forget_old_clocks(now);
    }
}
