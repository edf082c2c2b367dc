//! An HpcJob, with the room that it takes in etcd.

use hpcq_api::HpcJob;

pub struct JobView {
    pub object: HpcJob,
    pub bytes: u64,
}

#[cfg(test)]
impl From<HpcJob> for JobView {
    fn from(object: HpcJob) -> Self {
        Self { bytes: serde_json::to_vec(&object).unwrap().len() as u64, object }
    }
}
