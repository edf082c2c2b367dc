//! What a site's submission rules make of a workload.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use hpcq_types::{Job, JobId, Request};

use crate::replay::Submission;
use crate::swf::TRACE_ACCOUNT;

/// Gives a job as the rules leave it, or their refusal.
pub type SubmissionRules = Box<dyn Fn(Job) -> Result<Job, String>>;

/// Changes the workload as the rules say, and gives their refusals in its order.
pub fn judge(workload: &mut BTreeMap<JobId, Submission>, rules: &SubmissionRules) -> Vec<String> {
    // The planner is faster with one copy of each request.
    let (mut refusals, mut requests) = (Vec::new(), HashSet::<Arc<Request>>::new());
    workload.retain(|_, submission| {
        let asked = &submission.job.request;
        // The rules see a job of the trace's own account as one that names none.
        let named = asked.account.clone().filter(|name| &**name != TRACE_ACCOUNT);
        let request = Arc::new(Request { account: named, ..(**asked).clone() });
        match rules(Job { request, ..submission.job.clone() }) {
            Ok(job) => {
                let account = job.request.account.clone().or(asked.account.clone());
                let request = Arc::new(Request { account, ..(*job.request).clone() });
                let request = requests.get(&request).cloned().unwrap_or(request);
                requests.insert(request.clone());
                submission.job = Job { request, ..job };
                true
            }
            Err(refusal) => {
                refusals.push(refusal);
                false
            }
        }
    });
    refusals
}
