//! Turning offers of room into shares that limits and budget allow.

use hpcq_types::{IndexSet, Rate, Seconds, Share};

use super::Cycle;
use crate::cluster::{HostId, View, narrow};
use crate::model::Pinning;
use crate::policy::{Choice, Named, Totals, billing};
use crate::reason::{Breach, Fault, Reason};
use crate::seat::Want;
use crate::shape::placement::Offer;
use crate::shape::{Demand, Occasion};

#[derive(Clone)]
pub struct Placement {
    /// In order of node name.
    pub shares: Vec<Share>,
    /// For the shares on surveyed nodes, in order of host.
    pub wants: Vec<(HostId, Want)>,
    pub is_aligned: bool,
    pub time_limit: Seconds,
    pub rate: Rate,
}

pub enum Miss {
    NoRoom,
    /// The room that there is would make the job too large or too small. Other room may not.
    Size(Breach),
    /// Other jobs use up an allowance or the budget.
    Allowance(Reason),
}

impl<'a> Cycle<'a> {
    /// What stops a job wherever and whenever it is placed.
    pub(super) fn precheck(&self, choice: &Choice<'a>) -> Result<(), Reason> {
        let shape = &choice.shape;
        if let Some(misfit) = shape.misfit(&self.cluster) {
            let (partition, need) = (choice.partition.label(), shape.need());
            return Err(Reason::Unfit { partition, need, misfit: misfit.clone() });
        }
        if let Some(own) = shape.pool.reservation
            && own.start.max(self.cluster.now) + choice.shortest > own.end
        {
            return Err(Reason::ReservationTooShort { reservation: own.label(), end: own.end });
        }
        if !choice.groups.is_empty() {
            self.tally
                .may_admit(&choice.groups, shape.extent().least, shape.demand.exclusive)
                .map_err(|breach| Reason::Limit(shape.blame(breach)))?;
            if let Some(job) = self.tally.claimant(&choice.groups, shape.extent().least) {
                return Err(Reason::BehindStarving { job });
            }
        }
        let least_rate = || billing::with_usage_factor(shape.extent().least_rate, choice.qos);
        self.budgets.affords(choice, least_rate, choice.shortest)
    }

    /// A placement as a booking holds it: without the ids that the kubelet or a vendor's plugin will pick.
    pub(super) fn as_booking(&self, mut placement: Placement) -> Placement {
        let machine = |host: HostId| self.cluster.hosts[host].machine.as_deref();
        placement.wants.retain(|(host, _)| machine(*host).is_some_and(|machine| machine.is_predicted()));
        for share in &mut placement.shares {
            let Some(layout) = &mut share.layout else { continue };
            let Some(machine) = self.cluster.host_named(&share.node).and_then(machine) else { continue };
            if machine.survey.pinning == Pinning::Kubelet {
                (layout.cpus, layout.numa_nodes) = (IndexSet::new(), IndexSet::new());
            }
            if !machine.names_gpus {
                layout.gpus = IndexSet::new();
            }
        }
        placement
    }

    /// Places the job on the preferred offers or, if policy objects to those, on cheaper or fewer ones.
    pub(super) fn fit<'p>(
        &self,
        choice: &'p Choice<'a>,
        offers: &mut [Offer<'p>],
        (view, time_limit): (View, Seconds),
    ) -> Result<Placement, Miss> {
        let demand = choice.shape.demand;
        let too_small = match self.fit_as(choice, &demand, offers, (view, time_limit)) {
            Err(Miss::Size(breach)) => breach.fault == Fault::TooSmall,
            Err(Miss::Allowance(_)) => false,
            settled => return settled,
        };
        for offer in offers.iter_mut() {
            let (hardware, node) = (&offer.member.hardware, &self.cluster.hosts[offer.member.host].node.name);
            let share = demand.share(node.clone(), hardware, demand.smallest_portion());
            let size = billing::rate(choice.partition.billing, hardware, &share, demand.exclusive).0;
            let size = size.saturating_add(u64::from(share.cpus) + u64::from(share.gpus));
            offer.rank.penalty = (self.tally.newly_held_by(&choice.groups, node), if too_small { !size } else { size });
        }
        if !demand.widest || too_small {
            return self.fit_as(choice, &demand, offers, (view, time_limit));
        }

        // The most nodes of its range that policy allows, by bisection.
        let mut best = Err(Miss::NoRoom);
        let (mut fewest, mut most) = (demand.min_nodes, demand.max_nodes.min(narrow(offers.len())));
        while fewest <= most {
            let max_nodes = fewest.midpoint(most);
            match self.fit_as(choice, &Demand { max_nodes, ..demand }, offers, (view, time_limit)) {
                Ok(placement) => (best, fewest) = (Ok(placement), max_nodes + 1),
                Err(Miss::NoRoom | Miss::Size(Breach { fault: Fault::TooSmall, .. })) => fewest = max_nodes + 1,
                Err(miss) => (best, most) = (best.or(Err(miss)), max_nodes - 1),
            }
        }
        best
    }

    fn fit_as<'p>(
        &self,
        choice: &'p Choice<'a>,
        demand: &Demand,
        offers: &mut [Offer<'p>],
        (view, time_limit): (View, Seconds),
    ) -> Result<Placement, Miss> {
        let promise = self.promise.filter(|promise| promise.start == view.window.start);
        let occasion = Occasion { cluster: &self.cluster, view, promise };
        let placed = choice.shape.arrange(demand, offers, occasion).ok_or(Miss::NoRoom)?;
        let rates = placed
            .iter()
            .map(|it| billing::rate(choice.partition.billing, &it.member.hardware, &it.share, demand.exclusive));
        let rate = rates.fold(0, |sum: u64, rate| sum.saturating_add(rate.0));
        let wants = placed.iter().filter_map(|placed| Some((placed.member.host, placed.want?))).collect();
        let is_aligned = placed.iter().all(|placed| placed.flaws == 0);
        let shares: Vec<_> = placed.into_iter().map(|placed| placed.share).collect();
        let rate = billing::with_usage_factor(Rate(rate), choice.qos);

        let totals = Totals::of(&shares);
        choice.limits.check(time_limit, totals, totals).map_err(|breach| Miss::Size(choice.shape.blame(breach)))?;
        self.tally.admits(&choice.groups, &shares).map_err(|breach| match breach.fault {
            Fault::InUse => Miss::Allowance(Reason::Limit(choice.shape.blame(breach))),
            _ => Miss::Size(choice.shape.blame(breach)),
        })?;
        self.budgets.affords(choice, || rate, time_limit).map_err(Miss::Allowance)?;
        Ok(Placement { shares, wants, is_aligned, time_limit, rate })
    }
}
