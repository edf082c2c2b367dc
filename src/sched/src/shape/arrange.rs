//! From the nodes' offers to a job's shares: on one architecture, in few racks, and with each part on its own nodes.

use itertools::Itertools;

use super::node_choice::{self, Offer};
use super::offer::Placed;
use super::{Demand, Shape, domains};
use crate::cluster::{Cluster, View};
use crate::model::Booking;
use crate::number::to_u32;

/// The cluster and the time for which a job is being placed.
#[derive(Clone, Copy)]
pub struct Context<'o> {
    pub cluster: &'o Cluster<'o>,
    pub view: View<'o>,
    /// What the last plan booked for the job at this very time.
    pub previous_booking: Option<&'o Booking>,
}

impl Shape<'_> {
    /// Chooses among the offers, which it reorders, and returns the shares in order of host.
    pub fn arrange<'p>(
        &'p self,
        demand: &Demand,
        offers: &mut [Offer<'p>],
        context: Context,
    ) -> Option<Vec<Placed<'p>>> {
        let on_one = |offers: &mut [Offer<'p>]| match self.parts.is_empty() {
            true => self.arrange_part(demand, offers, context),
            false => self.arrange_parts(offers, context),
        };
        if !self.pool.mixes_architectures || demand.max_nodes == 1 {
            return on_one(offers);
        }
        let architecture = |offer: &Offer| context.cluster.hosts[offer.member.host].architecture;
        offers.sort_unstable_by_key(|offer| (architecture(offer), offer.rank));
        let groups = offers.chunk_by_mut(|one, other| architecture(one) == architecture(other));
        // The group whose last needed node is best goes first. A range of nodes takes the most that it can get.
        let cost = |group: &&mut [Offer]| {
            let nodes = group.len().min(if demand.widest { demand.max_nodes } else { demand.min_nodes } as usize);
            (!nodes, group[nodes.max(1) - 1].rank)
        };
        groups.sorted_by_key(cost).find_map(on_one)
    }

    fn arrange_part<'p>(
        &self,
        demand: &Demand,
        mut offers: &mut [Offer<'p>],
        context: Context,
    ) -> Option<Vec<Placed<'p>>> {
        let Context { cluster, view, previous_booking } = context;
        loop {
            let taken = self.choose(demand, offers, cluster)?;
            let dealt = node_choice::deal(demand, &offers[..taken]);
            let place = |(position, portion): (usize, _)| {
                let member = offers[position].member;
                let previous = previous_booking.and_then(|it| it.share_on(&cluster.hosts[member.host].node.name));
                let layout = previous.and_then(|share| share.layout.as_deref());
                self.place(demand, cluster, (member, portion), view, layout).map_err(|_| position)
            };
            match dealt.into_iter().enumerate().map(place).collect() {
                Ok(placed) => return Some(placed),
                // A kubelet may refuse a smaller part than the one that it would take.
                Err(refusing) => {
                    offers.swap(0, refusing);
                    offers = &mut offers[1..];
                }
            }
        }
    }

    /// Moves the offers to take to the front, and says how many they are.
    fn choose(&self, demand: &Demand, offers: &mut [Offer], cluster: &Cluster) -> Option<usize> {
        let levels = if demand.max_nodes > 1 { &cluster.network().0[..] } else { &[] };
        match demand.span_limit.filter(|span_limit| span_limit.level < levels.len()) {
            None => domains::choose_near(levels, demand, &self.pool.required, offers),
            Some(span_limit) => {
                let most = span_limit.domains.unwrap_or_else(|| self.fewest_domains(cluster, span_limit.level));
                domains::choose_within((levels, span_limit.level, most), demand, &self.pool.required, offers)
            }
        }
    }

    /// The fewest domains of this level that the shape needs on the ready nodes, once all work has ended.
    fn fewest_domains(&self, cluster: &Cluster, level: usize) -> u32 {
        *self.fewest_domains.get_or_init(|| {
            let context = Context { cluster, view: View::AFTER_ALL_WORK, previous_booking: None };
            let offers = self.pool.ready.iter().filter_map(|member| self.offer(cluster, member, context.view));
            let mut offers: Vec<_> = offers.collect();
            let (mut too_few, mut enough) = (0, to_u32(offers.len()).max(1));
            while enough - too_few > 1 {
                let middle = too_few.midpoint(enough);
                let span_limit = Some(super::demand::SpanLimit { level, domains: Some(middle) });
                match self.arrange(&Demand { span_limit, ..self.demand }, &mut offers, context) {
                    Some(_) => enough = middle,
                    None => too_few = middle,
                }
            }
            enough
        })
    }

    /// Places the parts of a heterogeneous job one by one, the one with the least choice first. On a retry, each avoids
    /// the nodes that later parts could use.
    fn arrange_parts<'p>(&'p self, offers: &[Offer<'p>], context: Context) -> Option<Vec<Placed<'p>>> {
        let own = |(number, part): (usize, &'p std::rc::Rc<Shape>)| {
            let again = |any: &Offer| {
                let member = &part.pool.ready[part.pool.position(any.member.host)?];
                let mut offer = part.offer(context.cluster, member, context.view)?;
                (offer.rank.penalty, offer.rank.free_from) = (any.rank.penalty, any.rank.free_from);
                // A node that the last plan booked for another part is kept for that part.
                let node = &context.cluster.hosts[member.host].node.name;
                let previous = context.previous_booking.and_then(|it| it.share_on(node));
                offer.rank.penalty.0 += u64::from(previous.is_some_and(|share| share.component as usize != number)) * 2;
                Some(Offer { parts: any.parts, ..offer })
            };
            (number, offers.iter().filter(|offer| offer.parts >> number & 1 == 1).filter_map(again).collect::<Vec<_>>())
        };
        let mut turns: Vec<_> = self.parts.iter().enumerate().map(own).collect();
        turns.sort_by_key(|(number, offers)| {
            let part = &self.parts[*number];
            (part.pool.required.is_empty(), offers.len().saturating_sub(part.demand.min_nodes as usize))
        });
        for is_retry in (0..=turns.len()).map(|round| round > 0) {
            let mut placed = Vec::<Placed>::new();
            let mut later = turns.iter().fold(0, |all, (number, _)| all | 1 << number);
            let stuck = turns.iter().position(|(number, offers)| {
                later &= !(1 << number);
                let is_free = |offer: &&Offer| placed.iter().all(|it| it.member.host != offer.member.host);
                let mut left: Vec<_> = offers.iter().filter(is_free).copied().collect();
                if is_retry {
                    left.iter_mut()
                        .for_each(|offer| offer.rank.penalty = ((offer.parts & later).count_ones().into(), 0));
                }
                let part = &self.parts[*number];
                let Some(mut shares) = part.arrange_part(&part.demand, &mut left, context) else { return true };
                shares.iter_mut().for_each(|placed| placed.share.component = to_u32(*number));
                placed.append(&mut shares);
                false
            });
            let Some(stuck) = stuck else {
                placed.sort_by_key(|placed| placed.member.host);
                return Some(placed);
            };
            if is_retry {
                turns[..=stuck].rotate_right(1);
            }
        }
        None
    }
}
