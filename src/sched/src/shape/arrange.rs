//! From the nodes' offers to a job's shares: on one architecture, in few racks, and with each part on its own nodes.

use itertools::Itertools;

use super::node_choice::{self, Offer};
use super::offer::Placed;
use super::{Demand, Shape, SpanLimit, domains, sets};
use crate::cluster::{Cluster, View};
use crate::number::to_u32;

impl Shape<'_> {
    /// Chooses among the offers, which it reorders, and returns the shares in order of host.
    pub fn arrange(&self, demand: &Demand, offers: &mut [Offer], view: View) -> Option<Vec<Placed>> {
        let on_one = |offers: &mut [Offer]| match self.parts.is_empty() {
            true => self.arrange_part(demand, offers, view),
            false => self.arrange_parts(offers, view),
        };
        if !self.pool.mixes_architectures || demand.max_nodes == 1 {
            return on_one(offers);
        }
        let architecture = |offer: &Offer| view.cluster.hosts[offer.member.host].architecture;
        offers.sort_unstable_by_key(|offer| (architecture(offer), offer.rank));
        let groups = offers.chunk_by_mut(|one, other| architecture(one) == architecture(other));
        // The group whose last needed node is best goes first. A range of nodes takes the most that it can get.
        let cost = |group: &&mut [Offer]| {
            let nodes = group.len().min(if demand.widest { demand.max_nodes } else { demand.min_nodes } as usize);
            (!nodes, group[nodes.max(1) - 1].rank)
        };
        groups.sorted_by_key(cost).find_map(on_one)
    }

    fn arrange_part(&self, demand: &Demand, mut offers: &mut [Offer], view: View) -> Option<Vec<Placed>> {
        let levels = if demand.max_nodes > 1 { view.cluster.network() } else { &[] };
        let mut demand = *demand;
        if let Some(limit) = demand.span_limit.as_mut().filter(|limit| limit.level < levels.len()) {
            limit.domains.get_or_insert_with(|| self.fewest_domains(view.cluster, limit.level));
        }
        loop {
            let taken = match &self.pool.rules {
                None => domains::choose_within(levels, &demand, &self.pool.required, offers)?,
                Some(rules) => sets::Search { rules, levels, required: &self.pool.required }.choose(&demand, offers)?,
            };
            let dealt = node_choice::deal(&demand, &offers[..taken]).into_iter().enumerate();
            let place = |(at, portion): (usize, _)| self.place(&demand, offers[at].member, portion, view).or(Err(at));
            match dealt.map(place).collect() {
                Ok(placed) => return Some(placed),
                // A kubelet may refuse a smaller part than the one that it would take.
                Err(refusing) => {
                    offers.swap(0, refusing);
                    offers = &mut offers[1..];
                }
            }
        }
    }

    /// The fewest domains of this level that the shape needs on the ready nodes, once all work has ended.
    fn fewest_domains(&self, cluster: &Cluster, level: usize) -> u32 {
        *self.fewest_domains.get_or_init(|| {
            let view = View::new(cluster, View::AFTER_ALL_WORK);
            let mut offers = self.offers(view);
            let (mut too_few, mut enough) = (0, to_u32(offers.len()).max(1));
            while enough - too_few > 1 {
                let middle = too_few.midpoint(enough);
                let span_limit = Some(SpanLimit { level, domains: Some(middle) });
                match self.arrange(&Demand { span_limit, ..self.demand }, &mut offers, view) {
                    Some(_) => enough = middle,
                    None => too_few = middle,
                }
            }
            enough
        })
    }

    /// Places the parts of a heterogeneous job one by one, the one with the least choice first. On a retry, each avoids
    /// the nodes that later parts could use.
    fn arrange_parts(&self, offers: &[Offer], view: View) -> Option<Vec<Placed>> {
        let mut turns = Vec::new();
        for (number, part) in (0u32..).zip(&self.parts) {
            let again = |any: &Offer| {
                let mut offer = part.offer(part.pool.member(any.member.host)?, view)?;
                (offer.rank.penalty, offer.rank.free_from) = (any.rank.penalty, any.rank.free_from);
                // A node that the last plan booked for another part is kept for that part.
                let is_taken = view.previous_share(any.member.node).is_some_and(|share| share.component != number);
                offer.rank.penalty.0 += u64::from(is_taken) * 2;
                Some(Offer { parts: any.parts, ..offer })
            };
            let own: Vec<_> = offers.iter().filter(|offer| offer.parts >> number & 1 == 1).filter_map(again).collect();
            turns.push((number, part, own));
        }
        turns.sort_by_key(|(_, part, offers)| {
            (part.pool.required.is_empty(), offers.len().saturating_sub(part.demand.min_nodes as usize))
        });
        for is_retry in (0..=turns.len()).map(|round| round > 0) {
            let mut placed = Vec::<Placed>::new();
            let mut later = turns.iter().fold(0, |all, (number, ..)| all | 1 << number);
            let stuck = turns.iter().position(|(number, part, offers)| {
                later &= !(1 << number);
                let is_free = |offer: &&Offer| placed.iter().all(|it| it.host != offer.member.host);
                let mut left: Vec<_> = offers.iter().filter(is_free).copied().collect();
                if is_retry {
                    left.iter_mut().for_each(|it| it.rank.penalty = ((it.parts & later).count_ones().into(), 0));
                }
                let Some(mut shares) = part.arrange_part(&part.demand, &mut left, view) else { return true };
                shares.iter_mut().for_each(|placed| placed.share.component = *number);
                placed.append(&mut shares);
                false
            });
            let Some(stuck) = stuck else {
                placed.sort_by_key(|placed| placed.host);
                return Some(placed);
            };
            if is_retry {
                turns[..=stuck].rotate_right(1);
            }
        }
        None
    }
}
