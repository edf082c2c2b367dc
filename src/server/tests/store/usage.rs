//! Reports, which must equal the entries to the last unit.

use hpcq_protocol::history::Dimension::{Account, Cpus, Day, User};
use hpcq_protocol::history::{Departure, Entry, FromSlurm, UsageQuery};
use hpcq_protocol::records::Size;
use hpcq_server::Database;

use crate::fixtures::*;

crate::on_both!(
    any_period_has_what_a_recount_of_the_entries_gives,
    there_is_a_row_for_each_combination_that_was_asked_for,
    hidden_users_count_only_in_the_clusters_total,
    a_suspension_is_no_use,
    a_node_that_left_counts_until_then,
);

async fn any_period_has_what_a_recount_of_the_entries_gives(database: Database) {
    let lengths = [0, 1, HOUR, DAY, 3 * DAY + 7, 40 * DAY];
    let runs = Vec::from_iter((0..120).map(|place| (place * 50_400, place * 50_400 + lengths[place as usize % 6])));
    let entry = |(id, (start, end)): (u64, &(i64, i64))| Entry { charge: 1_000_003, ..job(id, "ann", *start, *end) };
    add(&database, (1..).zip(&runs).map(entry)).await;
    let times = [-DAY, 0, 5 * HOUR, 7 * HOUR, 10 * DAY, 26 * DAY, 30 * DAY + 1, 65 * DAY - HOUR, 200 * DAY];

    let mut charges = 0;
    for (place, &since) in times.iter().enumerate() {
        for (further, &until) in times[place + 1..].iter().enumerate() {
            let seconds = |&(start, end): &(i64, i64)| (end.min(until) - start.max(since)).max(0) as u64;
            let attempts = runs.iter().filter(|run| seconds(run) > 0 || (since..until).contains(&run.0)).count();
            let total = usage(&database, since, until, &[]).await.pop().unwrap_or_default();

            assert_eq!(total.cpu_seconds, 2 * runs.iter().map(seconds).sum::<u64>(), "{since} to {until}");
            assert_eq!(total.attempts, attempts as u64, "{since} to {until}");
            charges += if further == 0 { total.charge } else { 0 };
        }
    }
    assert_eq!(charges, 120 * 1_000_003);
    assert_eq!(usage(&database, -HOUR, 200 * DAY, &[Day]).await.iter().map(|day| day.charge).sum::<u64>(), charges);
}

async fn there_is_a_row_for_each_combination_that_was_asked_for(database: Database) {
    let mut large = Entry { imported: true, ..job(2, "bob", 0, 10) };
    large.part.allocated.as_mut().unwrap().cpus = 8;
    add(&database, [job(1, "ann", DAY - 5, DAY + 10), large, summary("10-19")]).await;

    let rows = usage(&database, 0, 2 * DAY, &[Day, Account, User, Cpus]).await.into_iter().map(|row| {
        let (day, account, (_, login), cpus) =
            (row.day.unwrap(), row.account.unwrap(), row.user.unwrap(), row.cpus.unwrap());
        format!("{day} {account} {login} {cpus}: {} {} {}", row.attempts, row.cpu_seconds, row.megabyte_seconds)
    });

    let expected = [
        "2026-01-01 physics ann 2: 1 10 500",
        "2026-01-01 physics bob 8: 1 80 1000",
        "2026-01-02 physics ann 2: 1 20 1000",
    ];
    assert_eq!(Vec::from_iter(rows), expected);
}

async fn hidden_users_count_only_in_the_clusters_total(database: Database) {
    add(&database, [job(1, "ann", 0, 10), job(2, "bob", 0, 100)]).await;
    let seconds = async |name, query| {
        usage_as(&database, user(name, true), query).await.iter().map(|row| row.cpu_seconds).sum::<u64>()
    };

    assert_eq!(seconds("ann", period(0, DAY, &[Day])).await, 220);
    assert_eq!(seconds("ann", UsageQuery { users: vec!["bob".into()], ..period(0, DAY, &[]) }).await, 0);
    assert_eq!(seconds("ann", UsageQuery { accounts: vec!["physics".into()], ..period(0, DAY, &[]) }).await, 20);
    for by in [User, Account, Cpus] {
        assert_eq!(seconds("ann", period(0, DAY, &[by])).await, 20);
        assert_eq!(seconds("meg", period(0, DAY, &[by])).await, 220);
    }
}

async fn a_suspension_is_no_use(database: Database) {
    let (mut own, mut imported) = (job(1, "ann", DAY - 100, DAY + 300), job(2, "bob", 0, 100));
    own.part.suspended_seconds = Some(200);
    imported.from_slurm = Some(FromSlurm { suspended_seconds: 30, ..FromSlurm::default() });
    add(&database, [own, imported]).await;

    let rows = usage(&database, 0, 2 * DAY, &[Day, User]).await;

    assert_eq!(Vec::from_iter(rows.iter().map(|row| row.cpu_seconds)), [100, 140, 300]);
}

async fn a_node_that_left_counts_until_then(database: Database) {
    let node = Size { nodes: 1, cpus: 8, gpus: 2, memory_megabytes: Some(100) };
    let mut entry = Entry { departures: vec![Departure { size: node, after_seconds: 20 }], ..job(1, "ann", 0, 100) };
    entry.part.allocated = Some(node.and(node));
    add(&database, [entry]).await;

    let total = usage(&database, 0, DAY, &[]).await.remove(0);

    assert_eq!((total.node_seconds, total.cpu_seconds, total.gpu_seconds), (120, 8 * 120, 2 * 120));
}
