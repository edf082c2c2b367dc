//! What one object, one user or the cluster counts for against the limits on what is kept in etcd.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Footprint {
    /// An array is one.
    pub unfinished_jobs: u64,
    /// Of jobs, finished ones too, and of their Secrets.
    pub bytes: u64,
    /// Secrets that are no job's.
    pub own_secrets: u64,
}

impl Footprint {
    pub fn replace(&mut self, before: Self, after: Self) {
        self.unfinished_jobs = (self.unfinished_jobs + after.unfinished_jobs).saturating_sub(before.unfinished_jobs);
        self.bytes = (self.bytes + after.bytes).saturating_sub(before.bytes);
        self.own_secrets = (self.own_secrets + after.own_secrets).saturating_sub(before.own_secrets);
    }
}
