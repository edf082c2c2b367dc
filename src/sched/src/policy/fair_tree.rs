//! Fair Tree: every user of an account that is better served ranks below every user of its sibling.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use hpcq_types::{Account, Charge, Name};
use itertools::Itertools;

use super::Catalog;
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
    let part = |amount: f64, whole: f64| if whole > 0.0 { amount / whole } else { 0.0 };
    let row = |branch: &Branch, own: Stake, whole: Whole| FairShare {
        account: branch.name.clone(),
        user: None,
        depth: branch.depth,
        shares: own.shares,
        normalized_shares: part(own.shares.into(), whole.shares),
        usage: own.usage,
        effective_usage: part(own.usage.0 as f64, whole.usage),
        level: own.level(whole),
        factor: None,
    };
    let mut rows = Vec::new();
    for branch in &tree.branches {
        rows.push(row(branch, branch.stake, branch.parent.map_or(tree.top, |parent| tree.branches[parent].whole)));
        rows.extend(branch.users.iter().map(|&(user, stake)| FairShare {
            user: Some(user.clone()),
            depth: branch.depth + 1,
            factor: Some(tree.factor_of(branch, stake)),
            ..row(branch, stake, branch.whole)
        }));
    }
    rows
}

/// It is made in every cycle, where few users have jobs. So a user's rank is worked out only when it is asked for.
pub struct FairTree<'a> {
    /// Each account comes before those below it.
    branches: Vec<Branch<'a>>,
    by_name: HashMap<&'a Name, usize>,
    top: Whole,
    contests: Vec<Contest>,
    users: usize,
}

struct Branch<'a> {
    name: &'a Name,
    parent: Option<usize>,
    depth: u32,
    stake: Stake,
    /// What its users and the accounts below it are compared by.
    whole: Whole,
    /// In order of name.
    users: Vec<(&'a Name, Stake)>,
    below: Vec<usize>,
    /// Those of the accounts below it too.
    all_users: usize,
    /// The one that its own users are in.
    contest: usize,
}

/// What an account or a user is entitled to, and has had.
#[derive(Clone, Copy)]
struct Stake {
    shares: u32,
    usage: Charge,
}

/// The siblings' shares, and their parent's usage.
#[derive(Clone, Copy, Default)]
struct Whole {
    shares: f64,
    usage: f64,
}

impl Stake {
    fn level(self, whole: Whole) -> f64 {
        match (self.shares, self.usage.0) {
            (0, _) => 0.0,
            (_, 0) => f64::INFINITY,
            // One division, so that equal ratios tie exactly.
            (shares, usage) => f64::from(shares) * whole.usage / (whole.shares * usage as f64),
        }
    }
}

/// The children of accounts that are tied, ranked together. Levels are never negative, so they sort as their bits do.
#[derive(Default)]
struct Contest {
    /// Users who rank above all of it.
    ahead: usize,
    /// Users who are tied with those accounts, and so rank with its best.
    guests: usize,
    best: u64,
    /// Rising. An account's is there once for each user in or below it.
    levels: Vec<u64>,
}

impl Contest {
    fn count_above(&self, level: u64) -> usize {
        self.levels.len() - self.levels.partition_point(|other| *other <= level)
    }

    fn ahead_of(&self, level: u64) -> usize {
        self.ahead + if level == self.best { 0 } else { self.guests + self.count_above(level) }
    }

    /// The contest among the children of its accounts at this level, which have so many users.
    fn below(&self, level: u64, users: usize) -> Self {
        let tied = self.levels.len() - self.count_above(level) - self.levels.partition_point(|other| *other < level);
        let guests = tied - users + if level == self.best { self.guests } else { 0 };
        Self { ahead: self.ahead_of(level), guests, ..Self::default() }
    }
}

impl<'a> FairTree<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let (branches, by_name, contests) = (Vec::new(), HashMap::default(), Vec::new());
        let mut tree = Self { branches, by_name, top: Whole::default(), contests, users: 0 };
        let below = accounts_by_parent(snapshot);
        let accounts_below = |parent| below.get(&parent).into_iter().flatten().rev().copied();
        let mut next: Vec<_> = accounts_below(None).map(|account| (account, None)).collect();
        while let Some((account, parent)) = next.pop() {
            let branch = tree.add(snapshot, account, parent);
            next.extend(accounts_below(Some(&account.name)).map(|child| (child, Some(branch))));
        }
        tree.count_running(snapshot);
        tree.add_up();
        tree.hold_contests();
        tree
    }

    /// 0 for one who is not in the account.
    pub fn factor(&self, account: &Name, user: &Name) -> f64 {
        let Some(branch) = self.by_name.get(account).map(|branch| &self.branches[*branch]) else { return 0.0 };
        branch.place_of(user).map_or(0.0, |place| self.factor_of(branch, branch.users[place].1))
    }

    fn factor_of(&self, branch: &Branch, user: Stake) -> f64 {
        let ahead = self.contests[branch.contest].ahead_of(user.level(branch.whole).to_bits());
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
            users.push((user, Stake { shares, usage }));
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
            stake: Stake { shares: account.shares, usage },
            whole: Whole { shares: all_shares as f64, usage: 0.0 },
            all_users: users.len(),
            users,
            below: Vec::new(),
            contest: 0,
        });
        own
    }

    fn count_running(&mut self, snapshot: &Snapshot) {
        for attempt in snapshot.attempts.values() {
            let Some(branch) = self.by_name.get(&attempt.terms.account) else { continue };
            let (branch, now) = (&mut self.branches[*branch], snapshot.now);
            let so_far = attempt.terms.rate.over(now - attempt.started.unwrap_or(now)).min(attempt.committed);
            let user = branch.place_of(&attempt.user).map(|place| &mut branch.users[place].1);
            user.into_iter().chain([&mut branch.stake]).for_each(|stake| stake.usage = stake.usage + so_far);
        }
    }

    fn add_up(&mut self) {
        let mut everything = Charge(0);
        for own in (0..self.branches.len()).rev() {
            let Branch { parent, stake, all_users, .. } = self.branches[own];
            self.branches[own].whole.usage = stake.usage.0 as f64;
            let Some(parent) = parent.map(|parent| &mut self.branches[parent]) else {
                everything = everything + stake.usage;
                self.top.shares += f64::from(stake.shares);
                continue;
            };
            parent.stake.usage = parent.stake.usage + stake.usage;
            parent.whole.shares += f64::from(stake.shares);
            parent.all_users += all_users;
        }
        self.top.usage = everything.0 as f64;
    }

    /// Depth first, by falling level. Tied accounts are merged, and a user tied with one ranks with its best user.
    fn hold_contests(&mut self) {
        let at_the_top: Vec<_> = (0..self.branches.len()).filter(|own| self.branches[*own].parent.is_none()).collect();
        let mut next = vec![(Contest::default(), Vec::<usize>::new(), at_the_top)];
        while let Some((mut contest, parents, accounts)) = next.pop() {
            for parent in parents {
                let Branch { users, whole, contest: own, .. } = &mut self.branches[parent];
                contest.levels.extend(users.iter().map(|(_, stake)| stake.level(*whole).to_bits()));
                *own = self.contests.len();
            }
            let level = |own: usize| {
                let Branch { parent, stake, .. } = self.branches[own];
                (stake.level(parent.map_or(self.top, |parent| self.branches[parent].whole)).to_bits(), own)
            };
            let accounts: Vec<_> = accounts.into_iter().map(level).sorted_unstable().collect();
            for &(level, own) in &accounts {
                contest.levels.extend(std::iter::repeat_n(level, self.branches[own].all_users));
            }
            contest.levels.sort_unstable();
            contest.best = contest.levels.last().max(accounts.last().map(|(level, _)| level)).copied().unwrap_or(0);
            for tied in accounts.chunk_by(|one, other| one.0 == other.0) {
                let branches = || tied.iter().map(|(_, own)| &self.branches[*own]);
                let below = contest.below(tied[0].0, branches().map(|branch| branch.all_users).sum());
                let children = branches().flat_map(|branch| &branch.below).copied().collect();
                next.push((below, tied.iter().map(|(_, own)| *own).collect(), children));
            }
            self.contests.push(contest);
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
