//! Hands each observation, and the answer to each write, to its owner.

use std::time::Duration;

use hpcq_api::Settings;
use hpcq_types::Instant;
use tracing::{info, warn};

use super::{State, recover};
use crate::observe::{Change, Observation};
use crate::outbox::{Effect, Target};
use crate::writes::{Failure, Reply};

/// How long a watch may take to show a write of ours.
const TIME_TO_SHOW: Duration = Duration::from_secs(2);

impl State {
    pub fn change_settings(&mut self, settings: Settings) {
        self.context.planner.set_settings(&settings);
        self.users.set_site(settings.environment.clone());
        self.users.allow_user_namespaces(settings.user_namespaces);
        self.context.settings = settings;
        self.attempts.finished_pods.look_again();
        self.history.site.look_again();
        self.nodes.refresh_all(&mut self.context);
    }

    pub fn observe(&mut self, observation: Observation, now: Instant) {
        let is_synchronized = self.is_synchronized();
        let Self { context, jobs, attempts, hooks, nodes, users, policies, ledgers, history, installation, .. } = self;
        let planner = &mut context.planner;
        match observation {
            Observation::Node(Change::Seen(node)) => nodes.see(*node, context),
            Observation::Node(Change::Gone(name)) => nodes.forget(&name, planner),
            Observation::Report(change) => nodes.change_report(change, context),
            Observation::Heartbeat(Change::Seen(lease)) => nodes.see_heartbeat(lease.0, lease.1, context),
            Observation::Heartbeat(Change::Gone(_)) => {}
            Observation::User(change) => {
                match &change {
                    Change::Seen(user) => planner.set_unix_groups(user.name.clone(), user.groups()),
                    Change::Gone(name) => planner.set_unix_groups(name.as_str().into(), None),
                }
                users.change_user(change, jobs);
            }
            Observation::Claim(change) => users.change_claim(change),
            Observation::Volume(change) => users.change_volume(change),
            Observation::Class(change) => users.change_class(change),
            Observation::Rule(change) => {
                users.change_rule(change);
                history.site.look_again();
            }
            Observation::Pod(Change::Seen(mut pod)) => match pod.hook.take() {
                Some(hook) if *pod.namespace == installation.namespace => hooks.see_pod(*hook, now),
                _ => attempts.see_pod(*pod, &mut jobs.ids, nodes, planner),
            },
            Observation::Pod(Change::Gone(uid)) => {
                hooks.forget_pod(&uid);
                attempts.forget_pod(&uid, nodes, planner);
            }
            Observation::Job(Change::Seen(job)) => {
                // A former leader's write can arrive after the takeover, and tell of a start that has no pod.
                if let Some(id) = jobs.see(job, context, now).filter(|_| is_synchronized) {
                    recover::find_attempts(self, id, now);
                }
            }
            Observation::Job(Change::Gone(uid)) => jobs.see_deletion(&uid, context, now),
            Observation::Secret(change) => {
                history.backlog.see(&change, &installation.namespace);
                for id in jobs.payloads.change(change, &mut jobs.queue_limits, now) {
                    users.restrict(id, jobs, attempts, planner);
                }
            }
            Observation::SubmissionRule(change) => policies.change_submission_rule(change, users),
            Observation::Partition(change) => {
                hooks.change_partition(&change);
                policies.change_partition(change, users, planner);
            }
            Observation::RuntimeClass(change) => policies.change_runtime_class(change, users, planner),
            Observation::Account(change) => policies.change_account(change, users, ledgers, planner),
            Observation::Adjustment(change) => ledgers.adjustments.change(change),
            Observation::Qos(change) => policies.change(change, |snapshot| &mut snapshot.qoses, planner),
            Observation::Reservation(change) => policies.change_reservation(change, planner),
            Observation::Unreadable(object, error) => context.events.warning(*object, "Unreadable", &error),
            Observation::Listed => {
                self.kinds_listed += 1;
                if self.is_synchronized() {
                    info!("read every kind; scheduling");
                    recover::recover(self, now);
                }
            }
        }
    }

    /// Takes in the API server's answer to a write, and decides how soon its object may have the next.
    pub fn written(&mut self, target: Target, effect: Effect, answer: Result<Reply, Failure>, now: Instant) {
        if let Err(failure @ (Failure::Invalid(_) | Failure::Refused(_) | Failure::Unknown(_))) = &answer {
            warn!(?target, %failure, "a write failed");
        }
        let is_settled = self.tell_owner(&target, effect, answer, now);
        let pause = match &target {
            Target::Job(id) => self.jobs.pause_after_write(*id),
            Target::History => Some(self.history.backlog.pause()),
            // The model changes only when the watch shows these writes, and they must not be made again meanwhile.
            Target::Adjustment(_) => Some(TIME_TO_SHOW),
            Target::FinishedPod(_) | Target::Secret(_) | Target::NewClaim(..) | Target::Namespace(_) => {
                Some(TIME_TO_SHOW)
            }
            Target::ProvidedClaim(..) | Target::NewHook(..) | Target::Hook(_) => Some(TIME_TO_SHOW),
            _ => None,
        };
        match pause {
            _ if !is_settled => self.context.outbox.failed(target),
            Some(pause) => self.context.outbox.rest(target, pause),
            None => self.context.outbox.succeeded(&target),
        }
    }

    /// Returns false if the object's next write has to wait, as after a failure.
    fn tell_owner(&mut self, target: &Target, effect: Effect, answer: Result<Reply, Failure>, now: Instant) -> bool {
        match (target, answer) {
            (Target::Pod(id, rank), answer) => {
                self.attempts.get_mut(*id).is_none_or(|attempt| attempt.written(*rank, effect, answer.err(), now))
            }
            (Target::NewHook(id, rank, kind), answer) => self.hooks.created(*id, *rank, *kind, answer.err()),
            (Target::ProvidedClaim(user, uid), answer) => self.users.provided.written(user, uid, answer.err()),
            (Target::Job(id), answer) => self.jobs.written(*id, effect, answer),
            (Target::History, answer) => self.history.backlog.batch_written(answer.err(), &self.context),
            (Target::Script(piece), answer) => self.history.backlog.script_written(piece, answer.err()),
            (Target::Counter, Ok(Reply::Stored(object))) => self.jobs.ids.stored(object.as_deref()),
            (Target::Ledger(account), Ok(Reply::Stored(object))) => {
                self.ledgers.stored(account, object.as_deref(), &mut self.context.planner)
            }
            (Target::Policy(key), answer) => self.policies.statuses.written(key, answer.is_ok()),
            (Target::Node(name), Ok(_)) => {
                self.nodes.drain_stored(name);
                true
            }
            (_, answer) => answer.inspect_err(|_| self.users.write_failed(target)).is_ok(),
        }
    }
}
