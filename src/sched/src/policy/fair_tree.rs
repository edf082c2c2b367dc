//! Fair Tree: every user of an account that is better served ranks below every user of its sibling.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;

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
    let describe = |row: &Row| FairShare {
        account: row.account.clone(),
        user: row.user.cloned(),
        depth: row.depth,
        shares: row.shares,
        normalized_shares: row.normalized_shares,
        usage: row.usage,
        effective_usage: row.effective_usage,
        level: row.level,
        factor: row.user.map(|_| row.factor),
    };
    FairTree::new(snapshot).rows.iter().map(describe).collect()
}

/// It is made in every cycle, so it borrows its names and allocates for accounts only.
pub struct FairTree<'a> {
    rows: Vec<Row<'a>>,
    /// For each account's row, the rows below it. `None` is the top.
    children: BTreeMap<Option<usize>, Vec<usize>>,
    /// The rows of each account's users, which are in order of name.
    users: HashMap<&'a Name, Range<usize>>,
}

struct Row<'a> {
    account: &'a Name,
    user: Option<&'a Name>,
    depth: u32,
    shares: u32,
    normalized_shares: f64,
    usage: Charge,
    effective_usage: f64,
    level: f64,
    factor: f64,
}

impl<'a> Row<'a> {
    fn new(account: &'a Name, user: Option<&'a Name>, depth: u32, shares: u32, usage: Charge) -> Self {
        Self {
            account,
            user,
            depth,
            shares,
            usage,
            normalized_shares: 0.0,
            effective_usage: 0.0,
            level: 0.0,
            factor: 0.0,
        }
    }
}

impl<'a> FairTree<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let rows = Vec::with_capacity(snapshot.accounts.values().map(|account| account.users.len() + 1).sum());
        let mut tree = Self { rows, children: BTreeMap::new(), users: HashMap::default() };
        let below = accounts_by_parent(snapshot);
        let accounts_below = |parent| below.get(&parent).into_iter().flatten().rev().copied();
        let mut next: Vec<_> = accounts_below(None).map(|account| (account, None)).collect();
        let mut parents = Vec::new();
        while let Some((account, parent)) = next.pop() {
            let row = tree.add(snapshot, account, parent);
            parents.extend(parent.map(|parent| (row, parent)));
            next.extend(accounts_below(Some(&account.name)).map(|child| (child, Some(row))));
        }
        tree.count_running(snapshot);
        for (row, parent) in parents.into_iter().rev() {
            tree.rows[parent].usage = tree.rows[parent].usage + tree.rows[row].usage;
        }
        tree.compare_siblings();
        tree.rank_users();
        tree
    }

    /// 0 for one who is not in the account.
    pub fn factor(&self, account: &Name, user: &Name) -> f64 {
        self.row_of(account, user).map_or(0.0, |row| self.rows[row].factor)
    }

    fn row_of(&self, account: &Name, user: &Name) -> Option<usize> {
        let rows = self.users.get(account)?;
        Some(rows.start + self.rows[rows.clone()].binary_search_by_key(&Some(user), |row| row.user).ok()?)
    }

    /// Adds an account and its users, with what they have been charged.
    fn add(&mut self, snapshot: &'a Snapshot, account: &'a Account, parent: Option<usize>) -> usize {
        let (own, depth) = (self.rows.len(), parent.map_or(0, |parent| self.rows[parent].depth + 1));
        self.rows.push(Row::new(&account.name, None, depth, account.shares, Charge(0)));
        let charged = snapshot.usage.get(&account.name).into_iter().flat_map(|usage| &usage.users);
        let compare = |one: &Name, other: &Name| if Arc::ptr_eq(one, other) { Ordering::Equal } else { one.cmp(other) };
        for pair in account.users.iter().merge_join_by(charged, |user, (name, _)| compare(user, name)) {
            let (user, used) = pair.left_and_right();
            let used = used.map_or(Charge(0), |(_, used)| used.decayed_by(snapshot.now, snapshot.settings.half_life));
            // Those who have left the account still count against it.
            self.rows[own].usage = self.rows[own].usage + used;
            if let Some(user) = user {
                let shares = account.members.get(user).and_then(|member| member.shares).unwrap_or(1);
                self.rows.push(Row::new(&account.name, Some(user), depth + 1, shares, used));
            }
        }
        self.children.entry(parent).or_default().push(own);
        self.children.insert(Some(own), (own + 1..self.rows.len()).collect());
        self.users.insert(&account.name, own + 1..self.rows.len());
        own
    }

    fn count_running(&mut self, snapshot: &Snapshot) {
        for attempt in snapshot.attempts.values() {
            let (account, now) = (&attempt.terms.account, snapshot.now);
            let so_far = attempt.terms.rate.over(now - attempt.started.unwrap_or(now)).min(attempt.committed);
            let own = self.users.get(account).map(|users| users.start - 1);
            for row in own.into_iter().chain(self.row_of(account, &attempt.user)) {
                self.rows[row].usage = self.rows[row].usage + so_far;
            }
        }
    }

    fn compare_siblings(&mut self) {
        let part = |amount: f64, whole: f64| if whole > 0.0 { amount / whole } else { 0.0 };
        for (parent, siblings) in &self.children {
            let everything = || siblings.iter().fold(Charge(0), |sum, row| sum + self.rows[*row].usage);
            let usage = parent.map_or_else(everything, |parent| self.rows[parent].usage);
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
        let users = self.rows.len() - self.users.len();
        let mut rank = users;
        let (mut tied_users, mut next) = (Vec::new(), Vec::new());
        let mut below = self.children.get(&None).cloned().unwrap_or_default();
        let mut generation = 0_u32;
        loop {
            // Only rows that were added together can tie. The bits of a level, never negative, sort as it does.
            let added = next.len();
            generation += 1;
            next.extend(below.drain(..).map(|row| (self.rows[row].level.to_bits(), generation, row)));
            next[added..].sort_unstable_by_key(|(level, ..)| *level);
            let Some(&(level, together, _)) = next.last() else { return };
            while let Some((.., row)) = next.pop_if(|other| (other.0, other.1) == (level, together)) {
                match self.rows[row].user {
                    Some(_) => tied_users.push(row),
                    None => below.extend(self.children.get(&Some(row)).into_iter().flatten()),
                }
            }
            if below.is_empty() {
                let factor = rank as f64 / users as f64;
                rank -= tied_users.len();
                tied_users.drain(..).for_each(|row| self.rows[row].factor = factor);
            }
        }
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
