//! Which users have had more than their fair share, beside those whom they compete with.
//!
//! A rank in the fair-share tree is worth a bounded number of points, however unfair the usage behind it. So brevity and
//! age could outweigh it for ever. They count only for users who are close to the least served.

use foldhash::{HashMap, HashSet};
use hpcq_types::{Charge, Name};

use super::fair_tree::{FairTree, Step};

/// Usage for each share may be this many times a competitor's.
const TOLERANCE: f64 = 1.05;

/// How a user with a job in the queue stands in the job's account.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fairness {
    #[default]
    WithinShare,
    /// Its jobs get no points for brevity or age.
    OverShare,
    /// It also has a long queue, whose jobs would all grow old. So they must wait longer to go first for their age.
    Flooding,
    /// It has a long queue of jobs that cost nothing, and so never use up a share. They get no points for that either.
    FloodingForFree,
}

impl Fairness {
    pub fn is_flooding(self) -> bool {
        matches!(self, Self::Flooding | Self::FloodingForFree)
    }
}

/// The children of one account, or of the root, that have a competitor in or below them.
struct Siblings {
    shares: f64,
    /// The lowest usage for each share.
    least: f64,
}

/// The users who wait for room, each in an account.
pub struct Competitors<'t> {
    tree: &'t FairTree<'t>,
    /// By parent.
    siblings: HashMap<usize, Siblings>,
    counted: HashSet<(usize, usize)>,
}

impl<'t> Competitors<'t> {
    pub fn new(tree: &'t FairTree<'t>) -> Self {
        Self { tree, siblings: HashMap::default(), counted: HashSet::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.siblings.is_empty()
    }

    pub fn add(&mut self, account: &str, user: &Name) {
        for Step { parent, child, shares, usage } in self.tree.path(account, user) {
            if shares == 0 || !self.counted.insert((parent, child)) {
                continue;
            }
            let siblings = self.siblings.entry(parent).or_insert(Siblings { shares: 0.0, least: f64::INFINITY });
            siblings.shares += f64::from(shares);
            siblings.least = siblings.least.min(usage.0 as f64 / f64::from(shares));
        }
    }

    /// Whether the user, or an account above it, has used too much beside a sibling. `slack` is an amount of usage that
    /// is overlooked, and is divided by the shares.
    pub fn is_over_share(&self, account: &str, user: &Name, slack: Charge) -> bool {
        let mut slack = slack.0 as f64;
        self.tree.path(account, user).into_iter().rev().any(|Step { parent, shares, usage, .. }| {
            let (Some(siblings), shares) = (self.siblings.get(&parent), f64::from(shares)) else { return false };
            slack *= shares / siblings.shares;
            usage.0 as f64 > TOLERANCE * siblings.least * shares + slack
        })
    }
}
