//! A request resolved for one partition: its QOS, account and time limit, and how it can run or why it cannot.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use hpcq_types::{Account, Licenses, Name, Partition, PreemptMode, Qos, Rate, Request, Seconds, Terms};

use super::{Group, Limits};
use crate::model::{Priority, Resolved};
use crate::reason::Reason;
use crate::shape::Shape;

/// A request in one partition, with as many of its references as resolve.
#[derive(Clone)]
pub struct Route<'a> {
    pub partition: Option<&'a Partition>,
    pub qos: Option<&'a Qos>,
    pub account: Option<&'a Account>,
    pub time_limit: Option<Seconds>,
    pub priority: Priority,
    pub choice: Result<Choice<'a>, Obstacle>,
    pub(super) resolved: OnceCell<Arc<Resolved>>,
}

impl Route<'_> {
    pub fn resolved(&self) -> &Arc<Resolved> {
        self.resolved.get_or_init(|| {
            Arc::new(Resolved {
                partition: self.partition.map(|partition| partition.name.clone()),
                qos: self.qos.map(|qos| qos.name.clone()),
                account: self.account.map(|account| account.name.clone()),
                time_limit: self.time_limit,
            })
        })
    }
}

/// Why a route has no [`Choice`].
#[derive(Clone)]
pub enum Obstacle {
    /// Something that the job needs does not exist yet.
    Absence(Reason),
    /// A new job is refused for it, and an accepted one waits.
    Policy(Reason),
}

/// A way to run a job that policy allows.
#[derive(Clone)]
pub struct Choice<'a> {
    pub partition: &'a Partition,
    pub qos: Option<&'a Qos>,
    pub account: &'a Account,
    pub user: &'a Name,
    pub request: &'a Request,
    /// Its nodes have the features that the job prefers.
    pub(super) prefers: bool,
    pub time_limit: Seconds,
    /// The shortest time limit that the job would take in order to start now.
    pub shortest: Seconds,
    pub(super) requeue: bool,
    pub shape: Rc<Shape<'a>>,
    pub limits: Limits,
    pub groups: Vec<Group<'a>>,
    /// The GPUs that it holds wherever it runs, of each type that a limit names.
    pub(super) certain_gpus: Vec<(Name, u64)>,
    pub licenses: &'a Licenses,
    /// Set once no job with this choice can start or be booked in the rest of the cycle, so that the others need no
    /// search.
    pub wait_reason: OnceCell<Reason>,
    /// The same choice restricted to the locality that the job prefers, if it would wait for that.
    pub preferred: Option<Box<Choice<'a>>>,
}

impl Choice<'_> {
    pub fn is_preemptible(&self) -> bool {
        self.partition.preemption_under(self.qos).mode != PreemptMode::Never
    }

    pub fn least_gpus_of(&self, model: &Name) -> u64 {
        self.certain_gpus.iter().find(|(own, _)| own == model).map_or(0, |(_, gpus)| *gpus)
    }

    /// The budgets fill in their own part.
    pub fn terms(&self, time_limit: Seconds, rate: Rate) -> Terms {
        Terms {
            partition: self.partition.name.clone(),
            qos: self.qos.map(|qos| qos.name.clone()),
            account: self.account.name.clone(),
            reservation: self.shape.pool.reservation.map(|reservation| reservation.name.clone()),
            time_limit,
            rate,
            requeue: self.requeue,
            exclusive: self.shape.demand.exclusive,
            isolation: self.request.isolation,
            mcs_label: self.request.mcs_label.clone(),
            licenses: self.licenses.clone(),
            ..Terms::default()
        }
    }
}

/// Each bound on one type of GPU that binds a job.
pub fn gpu_type_bounds<'l>(limits: &'l Limits, groups: &'l [Group]) -> impl Iterator<Item = (&'l Name, &'l u64)> {
    limits.gpu_types().chain(groups.iter().flat_map(|group| &group.limits.amounts.gpus_by_type))
}
