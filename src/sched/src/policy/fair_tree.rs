//! Slurm's Fair Tree: if an account has used less for its shares than its sibling, all its users rank higher.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use hpcq_types::{Account, Charge, Name};
use itertools::Itertools;

use crate::catalog::Catalog;
use crate::model::Snapshot;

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
    let tree = FairTree::new(snapshot);
    let part = |amount: f64, totals: f64| if totals > 0.0 { amount / totals } else { 0.0 };
    let row = |branch: &Branch, own: Association, totals: SiblingTotals| FairShare {
        account: branch.name.clone(),
        user: None,
        depth: branch.depth,
        shares: own.shares,
        normalized_shares: part(own.shares.into(), totals.shares),
        usage: own.usage,
        effective_usage: part(own.usage.0 as f64, totals.usage),
        level: own.level(totals),
        factor: None,
    };
    let mut rows = Vec::new();
    for branch in &tree.branches {
        rows.push(row(
            branch,
            branch.association,
            branch.parent.map_or(tree.top, |parent| tree.branches[parent].totals),
        ));
        rows.extend(branch.users.iter().map(|&(user, association)| FairShare {
            user: Some(user.clone()),
            depth: branch.depth + 1,
            factor: Some(tree.factor_of(branch, association)),
            ..row(branch, association, branch.totals)
        }));
    }
    rows
}

/// It is made in every cycle, where few users have jobs. So a user's rank is worked out only when it is asked for.
pub struct FairTree<'a> {
    /// Each account comes before those below it.
    branches: Vec<Branch<'a>>,
    by_name: HashMap<&'a Name, usize>,
    top: SiblingTotals,
    rankings: Vec<Ranking>,
    users: usize,
}

/// An account in the tree.
struct Branch<'a> {
    name: &'a Name,
    parent: Option<usize>,
    depth: u32,
    association: Association,
    /// What its users and the accounts below it are compared by.
    totals: SiblingTotals,
    /// In order of name.
    users: Vec<(&'a Name, Association)>,
    below: Vec<usize>,
    /// How many users it and the accounts below it have.
    all_users: usize,
    /// The index of the ranking that its own users are in.
    ranking: usize,
}

/// As in Slurm, an account or a user in an account: its shares, and its decayed usage.
#[derive(Clone, Copy)]
struct Association {
    shares: u32,
    usage: Charge,
}

/// What siblings are measured against: the sum of their shares, and their parent's usage.
#[derive(Clone, Copy, Default)]
struct SiblingTotals {
    shares: f64,
    usage: f64,
}

impl Association {
    fn level(self, totals: SiblingTotals) -> f64 {
        match (self.shares, self.usage.0) {
            (0, _) => 0.0,
            (_, 0) => f64::INFINITY,
            // One division, so that equal ratios tie exactly.
            (shares, usage) => f64::from(shares) * totals.usage / (totals.shares * usage as f64),
        }
    }
}

/// Siblings in order of level. The children of tied accounts are ranked together, as in Slurm. A level is kept as the
/// bits of its `f64`, which sort as it does, since it is never negative.
#[derive(Default)]
struct Ranking {
    /// How many users rank above all of these.
    ahead: usize,
    /// How many users are tied with the parent accounts, and so rank with the best of these.
    tied_users: usize,
    best: u64,
    /// In rising order. An account's level occurs once for each user in or below it.
    levels: Vec<u64>,
}

impl Ranking {
    fn count_above(&self, level: u64) -> usize {
        self.levels.len() - self.levels.partition_point(|other| *other <= level)
    }

    fn ahead_of(&self, level: u64) -> usize {
        self.ahead + if level == self.best { 0 } else { self.tied_users + self.count_above(level) }
    }

    /// The ranking for the children of its accounts at this level, which have `users` users.
    fn below(&self, level: u64, users: usize) -> Self {
        let tied = self.levels.len() - self.count_above(level) - self.levels.partition_point(|other| *other < level);
        let tied_users = tied - users + if level == self.best { self.tied_users } else { 0 };
        Self { ahead: self.ahead_of(level), tied_users, ..Self::default() }
    }
}

impl<'a> FairTree<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let (branches, by_name, rankings) = (Vec::new(), HashMap::default(), Vec::new());
        let mut tree = Self { branches, by_name, top: SiblingTotals::default(), rankings, users: 0 };
        let below = accounts_by_parent(snapshot);
        let accounts_below = |parent| below.get(&parent).into_iter().flatten().rev().copied();
        let mut next: Vec<_> = accounts_below(None).map(|account| (account, None)).collect();
        while let Some((account, parent)) = next.pop() {
            let branch = tree.add(snapshot, account, parent);
            next.extend(accounts_below(Some(&account.name)).map(|child| (child, Some(branch))));
        }
        tree.count_running(snapshot);
        tree.add_up();
        tree.rank();
        tree
    }

    /// A user's fair-share factor in an account, from 0 to 1. It is 0 for one who is not a member.
    pub fn factor(&self, account: &Name, user: &Name) -> f64 {
        let Some(branch) = self.by_name.get(account).map(|branch| &self.branches[*branch]) else { return 0.0 };
        branch.place_of(user).map_or(0.0, |place| self.factor_of(branch, branch.users[place].1))
    }

    fn factor_of(&self, branch: &Branch, user: Association) -> f64 {
        let ahead = self.rankings[branch.ranking].ahead_of(user.level(branch.totals).to_bits());
        (self.users - ahead) as f64 / self.users as f64
    }

    /// Adds an account and its users, with what they have been charged.
    fn add(&mut self, snapshot: &'a Snapshot, account: &'a Account, parent: Option<usize>) -> usize {
        let (mut users, mut usage, mut all_shares) = (Vec::with_capacity(account.users.len()), Charge(0), 0);
        let charged = snapshot.usage.get(&account.name).into_iter().flat_map(|usage| &usage.users);
        let (mut members, now, half_life) =
            (account.users.iter().peekable(), snapshot.now, snapshot.settings.half_life);
        let mut add = |user, usage| {
            let shares = account.members.get(user).and_then(|member| member.shares).unwrap_or(1);
            all_shares += u64::from(shares);
            users.push((user, Association { shares, usage }));
        };
        for (name, used) in charged {
            let used = used.decayed_by(now, half_life);
            // Those who have left the account still count against it.
            usage = usage + used;
            while let Some(user) = members.peek().copied() {
                let order = if Arc::ptr_eq(user, name) { Ordering::Equal } else { user.cmp(name) };
                if order.is_le() {
                    add(user, if order.is_eq() { used } else { Charge(0) });
                    members.next();
                }
                if order.is_ge() {
                    break;
                }
            }
        }
        members.for_each(|user| add(user, Charge(0)));

        let own = self.branches.len();
        parent.iter().for_each(|parent| self.branches[*parent].below.push(own));
        self.by_name.insert(&account.name, own);
        self.users += users.len();
        self.branches.push(Branch {
            name: &account.name,
            parent,
            depth: parent.map_or(0, |parent| self.branches[parent].depth + 1),
            association: Association { shares: account.shares, usage },
            totals: SiblingTotals { shares: all_shares as f64, usage: 0.0 },
            all_users: users.len(),
            users,
            below: Vec::new(),
            ranking: 0,
        });
        own
    }

    fn count_running(&mut self, snapshot: &Snapshot) {
        for attempt in snapshot.attempts.values() {
            let Some(branch) = self.by_name.get(&attempt.terms.account) else { continue };
            let (branch, now) = (&mut self.branches[*branch], snapshot.now);
            let so_far = attempt.terms.rate.over(now - attempt.started.unwrap_or(now)).min(attempt.committed);
            let user = branch.place_of(&attempt.user).map(|place| &mut branch.users[place].1);
            user.into_iter()
                .chain([&mut branch.association])
                .for_each(|association| association.usage = association.usage + so_far);
        }
    }

    fn add_up(&mut self) {
        let mut everything = Charge(0);
        for own in (0..self.branches.len()).rev() {
            let Branch { parent, association, all_users, .. } = self.branches[own];
            self.branches[own].totals.usage = association.usage.0 as f64;
            let Some(parent) = parent.map(|parent| &mut self.branches[parent]) else {
                everything = everything + association.usage;
                self.top.shares += f64::from(association.shares);
                continue;
            };
            parent.association.usage = parent.association.usage + association.usage;
            parent.totals.shares += f64::from(association.shares);
            parent.all_users += all_users;
        }
        self.top.usage = everything.0 as f64;
    }

    /// Ranks the tree depth first, by falling level. Tied accounts are merged, and a user tied with one ranks with its
    /// best user.
    fn rank(&mut self) {
        let at_the_top: Vec<_> = (0..self.branches.len()).filter(|own| self.branches[*own].parent.is_none()).collect();
        let mut next = vec![(Ranking::default(), Vec::<usize>::new(), at_the_top)];
        while let Some((mut ranking, parents, accounts)) = next.pop() {
            for parent in parents {
                let Branch { users, totals, ranking: own, .. } = &mut self.branches[parent];
                ranking.levels.extend(users.iter().map(|(_, association)| association.level(*totals).to_bits()));
                *own = self.rankings.len();
            }
            let level = |own: usize| {
                let Branch { parent, association, .. } = self.branches[own];
                (association.level(parent.map_or(self.top, |parent| self.branches[parent].totals)).to_bits(), own)
            };
            let accounts: Vec<_> = accounts.into_iter().map(level).sorted_unstable().collect();
            for &(level, own) in &accounts {
                ranking.levels.extend(std::iter::repeat_n(level, self.branches[own].all_users));
            }
            ranking.levels.sort_unstable();
            ranking.best = ranking.levels.last().max(accounts.last().map(|(level, _)| level)).copied().unwrap_or(0);
            for tied in accounts.chunk_by(|one, other| one.0 == other.0) {
                let branches = || tied.iter().map(|(_, own)| &self.branches[*own]);
                let below = ranking.below(tied[0].0, branches().map(|branch| branch.all_users).sum());
                let children = branches().flat_map(|branch| &branch.below).copied().collect();
                next.push((below, tied.iter().map(|(_, own)| *own).collect(), children));
            }
            self.rankings.push(ranking);
        }
    }
}

impl Branch<'_> {
    fn place_of(&self, user: &Name) -> Option<usize> {
        self.users.binary_search_by_key(&user, |(name, _)| name).ok()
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
