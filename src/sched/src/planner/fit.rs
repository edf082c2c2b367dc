//! Turning offers of room into shares that limits and budget allow.

use super::Cycle;
use crate::cluster::narrow;
use crate::model::{Rate, Seconds, Share};
use crate::policy::{Choice, Named, Totals, billing};
use crate::reason::{Breach, Fault, Reason};
use crate::shape::Demand;
use crate::shape::placement::{self, Offer};

#[derive(Clone)]
pub struct Placement {
    pub shares: Vec<Share>,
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
            let (partition, need) = (choice.partition.label(), shape.demand.need());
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

    /// Places the job on the preferred offers or, if policy objects to those, on cheaper or fewer ones.
    pub(super) fn fit(
        &self,
        choice: &Choice<'a>,
        offers: &mut [Offer],
        time_limit: Seconds,
    ) -> Result<Placement, Miss> {
        let demand = choice.shape.demand;
        let too_small = match self.fit_as(choice, &demand, offers, time_limit) {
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
            return self.fit_as(choice, &demand, offers, time_limit);
        }

        // The most nodes of its range that policy allows, by bisection.
        let mut best = Err(Miss::NoRoom);
        let (mut fewest, mut most) = (demand.min_nodes, demand.max_nodes.min(narrow(offers.len())));
        while fewest <= most {
            let max_nodes = fewest.midpoint(most);
            match self.fit_as(choice, &Demand { max_nodes, ..demand }, offers, time_limit) {
                Ok(placement) => (best, fewest) = (Ok(placement), max_nodes + 1),
                Err(Miss::NoRoom | Miss::Size(Breach { fault: Fault::TooSmall, .. })) => fewest = max_nodes + 1,
                Err(miss) => (best, most) = (best.or(Err(miss)), max_nodes - 1),
            }
        }
        best
    }

    fn fit_as(
        &self,
        choice: &Choice<'a>,
        demand: &Demand,
        offers: &mut [Offer],
        time_limit: Seconds,
    ) -> Result<Placement, Miss> {
        let chosen = placement::choose(demand, &choice.shape.pool.required, offers).ok_or(Miss::NoRoom)?;
        let mut shares = Vec::with_capacity(chosen.len());
        let mut rate = 0_u64;
        for (offer, portion) in chosen.iter().zip(placement::deal(demand, chosen)) {
            let (hardware, node) = (&offer.member.hardware, self.cluster.hosts[offer.member.host].node);
            let share = demand.share(node.name.clone(), hardware, portion);
            rate = rate.saturating_add(billing::rate(choice.partition.billing, hardware, &share, demand.exclusive).0);
            shares.push(share);
        }
        let rate = billing::with_usage_factor(Rate(rate), choice.qos);

        let totals = Totals::of(&shares);
        choice.limits.check(time_limit, totals, totals).map_err(|breach| Miss::Size(choice.shape.blame(breach)))?;
        self.tally.admits(&choice.groups, &shares).map_err(|breach| match breach.fault {
            Fault::InUse => Miss::Allowance(Reason::Limit(choice.shape.blame(breach))),
            _ => Miss::Size(choice.shape.blame(breach)),
        })?;
        self.budgets.affords(choice, || rate, time_limit).map_err(Miss::Allowance)?;
        Ok(Placement { shares, time_limit, rate })
    }
}
