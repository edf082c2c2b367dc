//! Moves each attempt on as far as its pods allow, and its job with it.

use hpcq_api::status::JobState;
use hpcq_types::{Instant, Name};

use super::State;
use crate::attempt::suspension::Reports;
use crate::attempt::{Attempt, Next, Slot, Verdict, departure, diagnose, verdict};
use crate::job::JobRecord;
use crate::owners::{Context, History, Hooks, Jobs, Ledgers, Nodes, Reporter, Users};
use crate::pod::{Cause, Stop};

pub fn advance_attempts(state: &mut State, now: Instant) {
    let State { context, jobs, attempts, hooks, nodes, users, ledgers, history, reporter, .. } = state;
    hooks.advance(attempts, jobs, nodes, users.tenancy(), context);
    let mut step = Advance { context, jobs, hooks, nodes, users, ledgers, history, reporter, now };
    attempts.retain(|attempt| step.advance(attempt));
}

/// The owners that hear of what happens to an attempt.
struct Advance<'a> {
    context: &'a mut Context,
    jobs: &'a mut Jobs,
    hooks: &'a Hooks,
    nodes: &'a mut Nodes,
    users: &'a mut Users,
    ledgers: &'a Ledgers,
    history: &'a mut History,
    reporter: &'a mut Reporter,
    now: Instant,
}

impl Advance<'_> {
    /// Returns false once the attempt is charged and released, and so can be forgotten.
    fn advance(&mut self, attempt: &mut Attempt) -> bool {
        self.read_pods(attempt);
        if attempt.ended.is_none() {
            self.follow_job(attempt);
        }
        let (charged, planner) = (self.ledgers.has_charged(attempt), &mut self.context.planner);
        if charged && self.history.has_recorded(attempt.record.id) && attempt.is_released() {
            self.history.forget_attempt(attempt.record.id);
            self.nodes.count_lingering_pods(attempt, planner);
            self.users.note_claims_moved(attempt);
            planner.set_attempt(attempt.record.id, self.hooks.for_planner(attempt.record.id, None, self.now));
            return false;
        }
        let planned = self.hooks.for_planner(attempt.record.id, Some(attempt.for_planner(charged)), self.now);
        planner.set_attempt(attempt.record.id, planned);
        true
    }

    /// Works out from its pods and their nodes whether it has started, and what it got.
    fn read_pods(&mut self, attempt: &mut Attempt) {
        let (id, now, had_started) = (attempt.record.id, self.now, attempt.started.is_some());
        attempt.convert_times(now, |node| self.nodes.clock(node));
        attempt.note_progress(now, |node| self.nodes.lost_at(node, self.context, now));
        if attempt.ended.is_none() {
            departure::note(attempt, now, |node, end| self.nodes.fell_silent(node, end));
            attempt.note_silences(|node, end| self.nodes.fell_silent(node, end));
            attempt.is_refunded = self.context.settings.refund_node_failures && attempt.was_lost_with_node();
        }
        let has_just_started = !had_started && attempt.started.is_some();
        if has_just_started
            && let Some(job) = self.jobs.get(id.task.job)
            && job.is_current(id)
            && job.progress.state(id.task.index) == Some(JobState::Starting)
        {
            self.reporter.attempt_running(attempt, job, self.context);
        }
        let newly_observed = self.observe_placement(attempt);
        if has_just_started || newly_observed && attempt.started.is_some() {
            self.nodes.note_start(attempt, self.jobs.get(id.task.job), self.context);
        }
    }

    /// Takes in what the agents say its pods got. Returns whether there was any news.
    fn observe_placement(&mut self, attempt: &mut Attempt) -> bool {
        let (snapshot, mut news) = (self.context.snapshot(), false);
        for slot in attempt.pods.values_mut().filter(|slot| slot.awaits_observation()) {
            let report = self.nodes.reports().get(&slot.share.node);
            let holding = report.and_then(|report| report.holding(&attempt.user, &slot.name));
            let Some((holding, node)) = holding.zip(snapshot.nodes.get(&slot.share.node)) else { continue };
            if slot.observe(holding, node) {
                tracing::info!(pod = slot.name, "a pod got other CPUs or GPUs than planned");
                self.context.metrics.attempts.mismatch(&attempt.record.terms.partition);
            }
            news |= slot.observed;
        }
        // One write for all nodes. Those that never report show when the attempt ends.
        if news && !attempt.slots().any(Slot::awaits_observation) {
            self.jobs.show_placement(attempt, snapshot);
        }
        news
    }

    /// Takes in what the agents say of its pods' freezers.
    fn follow_suspension(&self, attempt: &mut Attempt) {
        if attempt.started.is_none() {
            return;
        }
        let mut reports = Reports::default();
        for Slot { uid, share, .. } in departure::present(attempt) {
            match self.nodes.reports().get(&share.node).and_then(|report| report.frozen.as_ref()) {
                Some(frozen) if frozen.contains(uid) => reports.any_frozen = true,
                Some(_) => reports.any_running = true,
                None => _ = reports.without_freezer.get_or_insert_with(|| share.node.clone()),
            }
        }
        if attempt.suspension.follow(reports, attempt.stop.is_some(), self.now) {
            attempt.pods.values_mut().for_each(|slot| slot.sent.freezer = None);
        }
    }

    /// Passes on what the job's owner asks for, stops the attempt if need be, and shows the job where it stands.
    fn follow_job(&mut self, attempt: &mut Attempt) {
        let (id, now) = (attempt.record.id, self.now);
        let job = self.jobs.get_mut(id.task.job).filter(|job| job.uid == attempt.record.job_uid && job.is_current(id));
        let Some(job) = job else { return self.abandon(attempt) };
        let revision = job.revision;
        if let Some(extended) = job.extended_time().filter(|extended| *extended > attempt.time_limit) {
            attempt.time_limit = extended;
            job.show_time_limit(extended);
        }
        attempt.signals = job.signals_for(id);
        attempt.suspension.is_kept = job.is_kept_suspended(id);
        let is_given_up = |node: &Name| job.actions.gives_up(id.task.index, id.number, node);
        departure::allow(attempt, job.spec.no_kill == Some(true), is_given_up);
        if attempt.stop.is_none() && departure::has_any(attempt) {
            job.show_nodes_left(attempt);
        }
        if let Some(asked) = job.asked_stop(id, now) {
            attempt.stop_as_asked(asked);
        }
        if !attempt.is_stopping(now)
            && let Some(stop) = diagnose::needed_stop(attempt, now, self.context.settings.start_deadline)
        {
            attempt.stop = Some(stop);
            if let Some(node) = self.nodes.note_stop(attempt, job, self.context) {
                self.jobs.avoid_node(id.task.job, node, now);
            }
        }
        attempt.ended = attempt.end();
        if attempt.ended.is_none() {
            self.follow_suspension(attempt);
        }
        if attempt.ended.is_some() && attempt.slots().any(|slot| slot.observed) {
            self.jobs.show_placement(attempt, self.context.snapshot());
        }
        let Some(job) = self.jobs.get_mut(id.task.job) else { return };
        let was_troubled = job.launch_trouble().is_some();
        job.watch_launch(attempt, now);
        if attempt.ended.is_some() {
            return self.conclude(attempt);
        }
        let (state, note) = diagnose::task_state(attempt, now);
        job.follow(id.task.index, state, attempt.started, note);
        if job.revision != revision || job.launch_trouble().is_some() != was_troubled {
            self.jobs.mark_changed(id.task.job);
        }
    }

    /// Stops an attempt that no job waits on. It is still charged, and still goes in the history.
    fn abandon(&mut self, attempt: &mut Attempt) {
        let id = attempt.record.id;
        attempt.ended = attempt.end();
        if attempt.ended.is_none() {
            let message = "its job was deleted or has moved on".into();
            let stop = Stop::at_once(Cause::Abandoned, message, self.now);
            attempt.stop = attempt.stop.take().filter(|stop| stop.due <= self.now).or(Some(stop));
            return self.follow_suspension(attempt);
        }
        let job = self.jobs.get_mut(id.task.job).filter(|job| job.uid == attempt.record.job_uid);
        let verdict = match &job {
            Some(job) => job.as_concluded(id, verdict::of(attempt)),
            None => verdict::of_deleted(attempt),
        };
        if job.is_none() {
            self.reporter.attempt_ended(attempt, None, self.context);
        }
        self.history.attempt_ended(attempt, job, &verdict, self.users.tenancy(), self.context);
    }

    /// Gives the job the verdict on an attempt that has just ended.
    fn conclude(&mut self, attempt: &mut Attempt) {
        let (id, has_client) = (attempt.record.id, self.jobs.has_client(&attempt.record.job_uid));
        self.jobs.change(id.task.job, |job| {
            let verdict = if has_client { verdict::of_interactive(attempt) } else { verdict::of(attempt) };
            let verdict = job.overrule(id, verdict);
            let entry = self.history.attempt_ended(attempt, Some(job), &verdict, self.users.tenancy(), self.context);
            job.conclude(id.task.index, &verdict, self.now);
            job.status.suspended_seconds = entry.part.suspended_seconds.filter(|_| job.status.array.is_none());
            attempt.awaits_revision = job.revision;
            announce(attempt, job, &verdict, self.context);
            self.reporter.attempt_ended(attempt, Some((job, &verdict, &entry)), self.context);
        });
    }
}

fn announce(attempt: &Attempt, job: &JobRecord, verdict: &Verdict, Context { events, .. }: &Context) {
    let ending = if verdict.next == Next::Retry { "RolledBack".into() } else { verdict.state.to_string() };
    let note = format!("{}: {}", job.describe(attempt.record.id), verdict.message);
    match (verdict.state, verdict.next) {
        _ if verdict.is_asked_requeue() => events.normal(job.reference(), "Requeued", &note),
        // An array's events would bury all others.
        (JobState::Completed, _) if job.status.array.is_some() => {}
        (JobState::Completed | JobState::Cancelled, _) => events.normal(job.reference(), &ending, &note),
        (_, Next::Restart) => events.warning(job.reference(), "Requeued", &note),
        _ => events.warning(job.reference(), &ending, &note),
    }
}
