//! Fair Tree.

use crate::*;

/// Slurm's root user is a top-level account here.
fn faculty() -> Site {
    let mut site = Site::with_nodes(1);
    site.snapshot.accounts.clear();
    let accounts = [
        ("root", 1, &["root"][..]),
        ("chem", 40, &["user-d", "user-e"]),
        ("physics", 60, &["user-a", "user-b"]),
        ("theory", 1, &["user-c"]),
    ];
    for (name, shares, users) in accounts {
        (site.account(name).shares, site.account(name).users) = (shares, names(users));
    }
    site.account("theory").parent = Some("physics".into());
    site.account("physics").members.entry("user-a".into()).or_default().shares = Some(2);
    site
}

fn factors(site: &Site) -> Vec<f64> {
    fair_tree(&site.snapshot).iter().filter_map(|row| row.factor).collect()
}

#[test]
fn without_usage_every_user_has_the_full_factor() {
    assert_eq!(factors(&faculty()), [1.0; 6]);
}

#[test]
fn users_rank_depth_first_by_level_as_in_slurm() {
    let mut site = faculty();
    for (account, user, cores) in [("physics", "user-a", 8), ("physics", "user-b", 2), ("chem", "user-d", 8)] {
        charge(&mut site, account, user, cores);
    }

    let rows = fair_tree(&site.snapshot).into_iter().map(|row| {
        let FairShare { depth, shares, normalized_shares, effective_usage, level, .. } = row;
        let (name, usage) = (row.user.unwrap_or(row.account), row.usage.core_hours());
        let factor = row.factor.map_or("-".to_owned(), |factor| format!("{factor:.6}"));
        format!("{depth} {name} {shares} {normalized_shares:.6} {usage} {effective_usage:.6} {factor} {level:.6}")
    });

    let expected = [
        "0 chem 40 0.396040 8 0.444444 - 0.891089",
        "1 user-d 1 0.500000 8 1.000000 0.166667 0.500000",
        "1 user-e 1 0.500000 0 0.000000 0.333333 inf",
        "0 physics 60 0.594059 10 0.555556 - 1.069307",
        "1 user-a 2 0.500000 8 0.800000 0.500000 0.625000",
        "1 user-b 1 0.250000 2 0.200000 0.666667 1.250000",
        "1 theory 1 0.250000 0 0.000000 - inf",
        "2 user-c 1 1.000000 0 0.000000 0.833333 inf",
        "0 root 1 0.009901 0 0.000000 - inf",
        "1 root 1 1.000000 0 0.000000 1.000000 inf",
    ];
    assert_eq!(rows.collect::<Vec<_>>(), expected);
}

#[test]
fn accounts_with_absent_or_circular_parents_are_at_the_top() {
    let mut site = faculty();
    site.account("physics").parent = Some("theory".into());
    site.account("root").parent = Some("absent".into());
    site.account("chem").parent = Some("theory".into());

    let rows = fair_tree(&site.snapshot);

    let accounts: Vec<_> = rows.iter().filter(|row| row.user.is_none()).map(|row| (&*row.account, row.depth)).collect();
    assert_eq!(accounts, [("physics", 0), ("root", 0), ("theory", 0), ("chem", 1)]);
    assert_eq!(factors(&site).len(), 6);
}

#[test]
fn usage_halves_with_each_half_life_and_running_work_counts_as_it_goes() {
    let mut site = Site::with_nodes(1);
    charge(&mut site, "general", "user-a", 8);
    site.advance(days(13));
    site.run(job().user("user-b").hours(48));
    site.advance(days(1));

    let usage: Vec<_> = fair_tree(&site.snapshot).iter().map(|row| row.usage.core_hours()).collect();

    assert_eq!(usage, [26.0, 2.0, 24.0, 0.0]);
}

#[test]
fn a_user_without_shares_ranks_last() {
    let mut site = Site::with_nodes(1);
    site.account("general").users = names(&["user-a", "user-b"]);
    site.account("general").members.entry("user-a".into()).or_default().shares = Some(0);
    charge(&mut site, "general", "user-b", 100);

    assert_eq!(factors(&site), [0.5, 1.0]);
}
