//! Slurm's Fair Tree: if an account has used less for its shares than its sibling, all its users rank higher.

use std::cmp::Ordering;
use std::sync::Arc;

use foldhash::HashMap;
use hpcq_types::{Account, Charge, Name};
use smallvec::SmallVec;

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
    let part = |amount: u64, total: u64| if total > 0 { amount as f64 / total as f64 } else { 0.0 };
    let mut rows = Vec::new();
    for branch in &tree.branches[1..] {
        let row = |parent: &Branch, own: Association, user: Option<&Name>| FairShare {
            account: branch.name.into(),
            user: user.cloned(),
            depth: parent.depth,
            shares: own.shares,
            normalized_shares: part(own.shares.into(), parent.child_shares),
            usage: own.usage,
            effective_usage: part(own.usage.0, parent.own.usage.0),
            level: parent.level_of(own),
            factor: user.map(|user| tree.factor(branch.name, user)),
        };
        rows.push(row(&tree.branches[branch.parent], branch.own, None));
        rows.extend(branch.users.iter().map(|&(user, own)| row(branch, own, Some(user))));
    }
    rows
}

/// It is made in every cycle, where few users have jobs. So a user's rank is worked out only when it is asked for.
pub struct FairTree<'a> {
    /// The root, and then the accounts, each before those below it.
    branches: Vec<Branch<'a>>,
    by_name: HashMap<&'a str, usize>,
    rankings: Vec<Ranking>,
}

const ROOT: usize = 0;

/// A user or an account, as a child of the account above it.
pub struct Step {
    pub parent: usize,
    /// Tells it from its siblings.
    pub child: usize,
    pub shares: u32,
    pub usage: Charge,
}

/// An account in the tree, or the root.
#[derive(Default)]
struct Branch<'a> {
    name: &'a str,
    parent: usize,
    depth: u32,
    own: Association,
    /// In order of name.
    users: Vec<(&'a Name, Association)>,
    below: Vec<usize>,
    /// The sum for its users and the accounts just below it.
    child_shares: u64,
    /// How many users it and the accounts below it have.
    all_users: usize,
    /// The index of the ranking that its own users are in.
    ranking: usize,
}

/// As in Slurm, an account or a user in an account: its shares, and its decayed usage.
#[derive(Clone, Copy, Default)]
struct Association {
    shares: u32,
    usage: Charge,
}

impl<'a> Branch<'a> {
    /// An account and its users, with what they have been charged.
    fn new(snapshot: &'a Snapshot, account: &'a Account) -> Self {
        let (mut users, mut usage, mut child_shares) = (Vec::with_capacity(account.users.len()), Charge(0), 0);
        let mut add = |user, usage| {
            let shares = account.members.get(user).and_then(|member| member.shares).unwrap_or(1);
            child_shares += u64::from(shares);
            users.push((user, Association { shares, usage }));
        };
        // Both lists are in order of name. A plain loop merges them measurably faster than `merge_join_by`.
        let mut members = account.users.iter().peekable();
        for (name, used) in snapshot.usage.get(&account.name).into_iter().flat_map(|usage| &usage.users) {
            let used = used.decayed_by(snapshot.now, snapshot.settings.half_life);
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
        let own = Association { shares: account.shares, usage };
        Self { name: &account.name, own, child_shares, all_users: users.len(), users, ..Self::default() }
    }

    fn place_of(&self, user: &Name) -> Option<usize> {
        self.users.binary_search_by_key(&user, |(name, _)| name).ok()
    }

    /// Slurm's `LevelFS` of one of its users, or of an account just below it.
    fn level_of(&self, child: Association) -> f64 {
        match (child.shares, child.usage.0) {
            (0, _) => 0.0,
            (_, 0) => f64::INFINITY,
            // One division, so that equal ratios tie exactly.
            (shares, usage) => f64::from(shares) * self.own.usage.0 as f64 / (self.child_shares as f64 * usage as f64),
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
        let mut tree = Self { branches: vec![Branch::default()], by_name: HashMap::default(), rankings: Vec::new() };
        tree.add_accounts(snapshot);
        tree.count_running(snapshot);
        tree.add_up();
        tree.rank();
        tree
    }

    /// A user's fair-share factor in an account, from 0 to 1. It is 0 for one who is not a member.
    pub fn factor(&self, account: &str, user: &Name) -> f64 {
        let Some(branch) = self.by_name.get(account).map(|branch| &self.branches[*branch]) else { return 0.0 };
        let Some(place) = branch.place_of(user) else { return 0.0 };
        let ahead = self.rankings[branch.ranking].ahead_of(branch.level_of(branch.users[place].1).to_bits());
        (self.branches[ROOT].all_users - ahead) as f64 / self.branches[ROOT].all_users as f64
    }

    /// The user, and then each account above it. It is empty for one who is not a member.
    pub fn path(&self, account: &str, user: &Name) -> SmallVec<[Step; 4]> {
        let step = |parent, child, Association { shares, usage }| Step { parent, child, shares, usage };
        let Some(&own) = self.by_name.get(account) else { return SmallVec::new() };
        let Some(place) = self.branches[own].place_of(user) else { return SmallVec::new() };
        let above = std::iter::successors(Some(own), |child| Some(self.branches[*child].parent));
        let above =
            above.take_while(|it| *it != ROOT).map(|it| step(self.branches[it].parent, it, self.branches[it].own));
        [step(own, self.branches.len() + place, self.branches[own].users[place].1)].into_iter().chain(above).collect()
    }

    /// An account whose parent is absent, or that is its own ancestor, is just below the root.
    fn add_accounts(&mut self, snapshot: &'a Snapshot) {
        let (catalog, mut below) = (Catalog(snapshot), HashMap::<_, Vec<_>>::default());
        for account in snapshot.accounts.values().rev() {
            let itself = std::slice::from_ref(&account.name);
            let parent = catalog.parent(account).filter(|parent| !catalog.lists(itself, parent));
            below.entry(parent.map(|parent| &parent.name)).or_default().push(account);
        }
        let mut children = |name, own| below.remove(&name).into_iter().flatten().map(move |child| (child, own));
        let mut next: Vec<_> = children(None, ROOT).collect();
        while let Some((account, parent)) = next.pop() {
            let (own, depth) = (self.branches.len(), self.branches[parent].depth + 1);
            self.branches.push(Branch { parent, depth, ..Branch::new(snapshot, account) });
            self.branches[parent].below.push(own);
            self.by_name.insert(&account.name, own);
            next.extend(children(Some(&account.name), own));
        }
    }

    fn count_running(&mut self, snapshot: &Snapshot) {
        for attempt in snapshot.attempts.values() {
            let Some(branch) = self.by_name.get(&*attempt.terms.account) else { continue };
            let (branch, now) = (&mut self.branches[*branch], snapshot.now);
            let so_far = attempt.terms.rate.over(attempt.run_time(now)).min(attempt.committed);
            branch.own.usage = branch.own.usage + so_far;
            if let Some((_, user)) = branch.place_of(&attempt.user).map(|place| &mut branch.users[place]) {
                user.usage = user.usage + so_far;
            }
        }
    }

    fn add_up(&mut self) {
        for child in (1..self.branches.len()).rev() {
            let Branch { parent, own, all_users, .. } = self.branches[child];
            let parent = &mut self.branches[parent];
            parent.own.usage = parent.own.usage + own.usage;
            parent.child_shares += u64::from(own.shares);
            parent.all_users += all_users;
        }
    }

    /// Ranks the tree depth first, by falling level. Tied accounts are merged, and a user tied with one ranks with its
    /// best user.
    fn rank(&mut self) {
        let mut next = vec![(Ranking::default(), vec![ROOT])];
        while let Some((mut ranking, parents)) = next.pop() {
            let mut accounts = Vec::new();
            for parent in parents {
                self.branches[parent].ranking = self.rankings.len();
                let parent = &self.branches[parent];
                let level = |child| parent.level_of(child).to_bits();
                ranking.levels.extend(parent.users.iter().map(|(_, user)| level(*user)));
                accounts.extend(parent.below.iter().map(|child| (level(self.branches[*child].own), *child)));
            }
            accounts.sort_unstable();
            let users_of = |account: usize| self.branches[account].all_users;
            for &(level, account) in &accounts {
                ranking.levels.extend(std::iter::repeat_n(level, users_of(account)));
            }
            ranking.levels.sort_unstable();
            ranking.best = ranking.levels.last().max(accounts.last().map(|(level, _)| level)).copied().unwrap_or(0);
            for tied in accounts.chunk_by(|one, other| one.0 == other.0) {
                let parents: Vec<_> = tied.iter().map(|(_, account)| *account).collect();
                next.push((ranking.below(tied[0].0, parents.iter().copied().map(users_of).sum()), parents));
            }
            self.rankings.push(ranking);
        }
    }
}
