//! When a suspended attempt gets its cores back. It needs the very same ones, since its tasks are bound to them.

use hpcq_types::{Attempt, Instant, Seconds, Share, TaskId};

use super::{Cluster, Holder, HolderId, Load, Part, compete, time_left};
use crate::assign::cpu_set;

/// Holds an attempt's cores from when all other work has left them, and the `rest` of it until it then ends. Returns
/// when it resumes, unless nobody knows. With a `preemptor`, no other may put that off in this cycle.
pub fn hold_for_resumption(cluster: &mut Cluster, rest: HolderId, preemptor: Option<TaskId>) -> Option<Instant> {
    let holder = *cluster.holder(rest);
    let attempt = holder.attempt?;
    let earliest = cluster.now + Seconds((preemptor.is_some() || !attempt.is_frozen()).into());
    let lent = attempt.shares.iter().filter(|share| share.can_lend_cores());
    let at = lent.filter_map(|share| last_use(cluster, attempt, share)).fold(earliest, Instant::max);
    if at == Instant::NEVER {
        cluster.move_end(rest, at);
        return None;
    }
    let window = cluster.window(at, time_left(attempt, cluster.now) + holder.hook_time);
    cluster.move_end(rest, window.end);
    let cores =
        Holder { window, part: Part::Cores { rest }, preemptor, has_fixed_end: false, licenses: None, ..holder };
    cluster.hold(cores, &attempt.shares, &[]);
    Some(at)
}

/// When the last holder leaves that could not be beside this share.
fn last_use(cluster: &Cluster, attempt: &Attempt, share: &Share) -> Option<Instant> {
    let (host, own) = (&cluster.hosts[cluster.host_named(&share.node)?], cpu_set(&share.layout.as_ref()?.cpus));
    let by_id = host.holdings.iter().filter(|other| other.ids.cpus.overlap(&own) > 0).map(|other| other.window.end);
    let shares_cpus = |load: Load| load.floating > 0 || load.cpu_parts > 0;
    let clashes = |load: Load| shares_cpus(load) || load.exclusive > 0 || attempt.terms.exclusive && load.cpus > 0;
    by_id.max().max(host.timeline.last_release(clashes))
}

/// Whether an attempt that now ends with its holder `rest` would be in the way of a booking or a reservation, if it
/// were suspended for about `delay`. The exact delay is known only later, so any booking after its end counts.
pub fn could_delay_later_work(cluster: &Cluster, rest: HolderId, delay: Seconds) -> bool {
    let Holder { window, attempt, licenses, .. } = cluster.holder(rest);
    let is_booked_after = |holder: &Holder| holder.attempt.is_none() && holder.window.start >= window.end;
    let reaches = |start: Instant| cluster.now < start && start < window.end + delay;
    if let Some(held) = licenses
        && cluster
            .holders()
            .any(|(_, it)| is_booked_after(it) && it.licenses.is_some_and(|wanted| compete(wanted, held)))
    {
        return true;
    }
    let shares = attempt.iter().flat_map(|attempt| &attempt.shares);
    shares.filter_map(|share| cluster.host_named(&share.node)).map(|host| &cluster.hosts[host]).any(|host| {
        host.timeline.releases().any(|(_, other)| is_booked_after(cluster.holder(other)))
            || host.reservations.iter().any(|held| held.next(cluster.now).is_some_and(|next| reaches(next.start)))
    })
}
