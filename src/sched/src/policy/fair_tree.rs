//! Fair Tree: every user of an account that is better served ranks below every user of its sibling.

use std::collections::{BTreeMap, BTreeSet};

use super::Catalog;
use crate::model::{Account, Charge, Name, Snapshot};

/// An account, or a user in an account.
#[derive(Clone, Debug, PartialEq)]
pub struct FairShare {
    pub account: Name,
    pub user: Option<Name>,
    /// Zero for a top-level account, and one more for its users and the accounts below it.
    pub depth: u32,
    pub shares: u32,
    /// Its part of its siblings' shares.
    pub normalized_shares: f64,
    /// Decayed, with what running attempts have used so far.
    pub usage: Charge,
    /// Its part of its parent's usage.
    pub effective_usage: f64,
    /// `normalized_shares / effective_usage`, so infinite without usage.
    pub level: f64,
    /// A user's rank over the number of users: 1 for the first.
    pub factor: Option<f64>,
}

/// Every account, followed by its users and then by the accounts below it.
pub fn fair_tree(snapshot: &Snapshot) -> Vec<FairShare> {
    let mut tree = Tree::new(snapshot);
    tree.compare_siblings();
    tree.rank_users();
    tree.rows
}

struct Tree {
    rows: Vec<FairShare>,
    /// For each row, the rows below it.
    children: Vec<Vec<usize>>,
    top: Vec<usize>,
}

impl Tree {
    fn new(snapshot: &Snapshot) -> Self {
        let usage = usage_by_account(snapshot);
        let below = accounts_by_parent(snapshot);
        let accounts_below = |parent| below.get(&parent).into_iter().flatten().rev().copied();
        let mut tree = Self { rows: Vec::new(), children: Vec::new(), top: Vec::new() };
        let mut next: Vec<_> = accounts_below(None).map(|account| (account, None)).collect();
        while let Some((account, parent)) = next.pop() {
            let users = usage.get(&account.name);
            // Those who have left the account still count against it.
            let own = users.into_iter().flatten().fold(Charge(0), |sum, (_, used)| sum + *used);
            let row = tree.add(parent, account, None, account.shares, own);
            for user in account.users.iter().collect::<BTreeSet<_>>() {
                let shares = account.members.get(user).and_then(|member| member.shares).unwrap_or(1);
                let used = users.and_then(|users| users.get(user)).copied().unwrap_or_default();
                tree.add(Some(row), account, Some(user), shares, used);
            }
            next.extend(accounts_below(Some(&account.name)).map(|child| (child, Some(row))));
        }
        for row in (0..tree.rows.len()).rev() {
            let accounts = tree.children[row].iter().map(|child| &tree.rows[*child]).filter(|it| it.user.is_none());
            tree.rows[row].usage = accounts.fold(tree.rows[row].usage, |sum, child| sum + child.usage);
        }
        tree
    }

    fn add(
        &mut self,
        parent: Option<usize>,
        account: &Account,
        user: Option<&Name>,
        shares: u32,
        usage: Charge,
    ) -> usize {
        let row = self.rows.len();
        self.rows.push(FairShare {
            account: account.name.clone(),
            user: user.cloned(),
            depth: parent.map_or(0, |parent| self.rows[parent].depth + 1),
            shares,
            normalized_shares: 0.0,
            usage,
            effective_usage: 0.0,
            level: 0.0,
            factor: None,
        });
        self.children.push(Vec::new());
        parent.map_or(&mut self.top, |parent| &mut self.children[parent]).push(row);
        row
    }

    fn compare_siblings(&mut self) {
        let part = |amount: f64, whole: f64| if whole > 0.0 { amount / whole } else { 0.0 };
        let everything = self.top.iter().fold(Charge(0), |sum, row| sum + self.rows[*row].usage);
        let parents: Vec<_> = self.rows.iter().map(|row| row.usage).collect();
        for (siblings, usage) in self.children.iter().zip(parents).chain([(&self.top, everything)]) {
            let shares: f64 = siblings.iter().map(|row| f64::from(self.rows[*row].shares)).sum();
            for &row in siblings {
                let row = &mut self.rows[row];
                row.normalized_shares = part(row.shares.into(), shares);
                row.effective_usage = part(row.usage.0 as f64, usage.0 as f64);
                // One division, so that equal ratios tie exactly.
                let level = f64::from(row.shares) * usage.0 as f64 / (shares * row.usage.0 as f64);
                row.level = match (row.shares, row.usage.0) {
                    (0, _) => 0.0,
                    (_, 0) => f64::INFINITY,
                    _ => level,
                };
            }
        }
    }

    /// Depth first, by falling level. Tied accounts are merged, and a user tied with one ranks with its best user.
    fn rank_users(&mut self) {
        let users = self.rows.iter().filter(|row| row.user.is_some()).count();
        let mut rank = users;
        let mut tied_users = Vec::new();
        let mut next = self.ties(self.top.clone());
        while let Some(tie) = next.pop() {
            tied_users.extend(tie.iter().copied().filter(|row| self.rows[*row].user.is_some()));
            let below: Vec<_> = tie.iter().flat_map(|row| &self.children[*row]).copied().collect();
            if below.is_empty() {
                let factor = rank as f64 / users as f64;
                rank -= tied_users.len();
                tied_users.drain(..).for_each(|row| self.rows[row].factor = Some(factor));
            }
            next.extend(self.ties(below));
        }
    }

    /// Groups of equal level, the highest last.
    fn ties(&self, mut rows: Vec<usize>) -> Vec<Vec<usize>> {
        let compare = |left: &usize, right: &usize| self.rows[*left].level.total_cmp(&self.rows[*right].level);
        rows.sort_by(compare);
        rows.chunk_by(|left, right| compare(left, right).is_eq()).map(<[usize]>::to_vec).collect()
    }
}

/// An account whose parent is absent, or that is its own ancestor, is at the top.
fn accounts_by_parent(snapshot: &Snapshot) -> BTreeMap<Option<&Name>, Vec<&Account>> {
    let catalog = Catalog(snapshot);
    let mut below = BTreeMap::<_, Vec<_>>::new();
    for account in snapshot.accounts.values() {
        let itself = std::slice::from_ref(&account.name);
        let parent = catalog.parent(account).filter(|parent| !catalog.lists(itself, parent));
        below.entry(parent.map(|parent| &parent.name)).or_default().push(account);
    }
    below
}

fn usage_by_account(snapshot: &Snapshot) -> BTreeMap<&Name, BTreeMap<&Name, Charge>> {
    let (now, half_life) = (snapshot.now, snapshot.settings.half_life);
    let mut accounts = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (account, usage) in &snapshot.usage {
        accounts
            .insert(account, usage.users.iter().map(|(user, used)| (user, used.decayed_by(now, half_life))).collect());
    }
    for attempt in snapshot.attempts.values() {
        let so_far = attempt.terms.rate.over(now - attempt.started.unwrap_or(now)).min(attempt.committed);
        let used = accounts.entry(&attempt.terms.account).or_default().entry(&attempt.user).or_default();
        *used = *used + so_far;
    }
    accounts
}
