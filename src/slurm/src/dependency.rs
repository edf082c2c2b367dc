//! Job dependencies, such as `afterok:41:42,singleton`.

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Dependency {
    /// One for each job named, so `afterok:1:2` is two terms.
    pub terms: Vec<Term>,
    /// Joined by `?`, so that one term is enough.
    pub any: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Term {
    /// No earlier job of the same user and job name is unfinished.
    Singleton,
    On {
        condition: Condition,
        target: Target,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Condition {
    /// `after`: this long since the target started or was cancelled.
    Started { delay_minutes: u32 },
    /// `afterany`
    Ended,
    /// `afterok`
    Succeeded,
    /// `afternotok`
    Failed,
    /// `aftercorr`: the target's task of the same index succeeded.
    CounterpartSucceeded,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    /// `41`, or `41_3` for one task of an array.
    Id { job: u64, task: Option<u32> },
    /// An HpcJob of the same namespace.
    Name(String),
}
