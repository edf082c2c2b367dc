//! Where the commands get their records.

use hpcq_protocol::records::{Job, Record};
use serde::de::DeserializeOwned;

use super::JobName;
use crate::options::Error;

/// The queue API and the caller's own objects. The client implements it, since this crate does no I/O.
#[allow(async_fn_in_trait, reason = "no caller sends these futures to another thread")]
pub trait Source {
    type Error: From<Error>;

    /// The answer at `/v1/PATH`.
    async fn get<Answer: DeserializeOwned>(&self, path: &str) -> Result<Answer, Self::Error>;
    /// These jobs, in order of id. No names means every job.
    async fn records(&self, jobs: &[JobName], finished_too: bool) -> Result<Vec<Record>, Self::Error>;
    /// Adds what only the owner may see to the caller's own jobs.
    async fn add_private(&self, records: &mut [Record]) -> Result<(), Self::Error>;
    /// Adds when and where each finished task of the caller's own arrays ran.
    async fn add_task_times(&self, records: &mut [Record]) -> Result<(), Self::Error>;
    /// The script of a job in the queue, if it has one and the caller may read it.
    async fn script(&self, _job: &Job) -> Result<Option<Vec<u8>>, Self::Error> {
        Ok(None)
    }
    /// Tells the user of a mistake after which the command goes on, as Slurm's does.
    fn complain(&self, _mistake: Error) {}
}
