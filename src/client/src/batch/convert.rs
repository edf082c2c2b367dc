//! `hpcq convert`

use std::process::ExitCode;

use hpcq_api::Validate;
use hpcq_types::bytes;

use super::payload::random_text;
use super::prepare::{NAME, NewJob, prepare};
use crate::console::{Words, print, say, yaml};

/// `kubectl apply` keeps a copy of each object, as Base64, in an annotation of at most 256 KiB.
const MOST_APPLIED_BYTES: usize = 190 << 10;

pub fn run(words: Words) -> ExitCode {
    match prepare("convert", words).map(|(job, _)| anyhow::Ok(print(&manifest(job)?)?)) {
        Ok(Ok(())) => ExitCode::SUCCESS,
        Ok(Err(error)) => {
            say("hpcq", error);
            ExitCode::FAILURE
        }
        Err(code) => code,
    }
}

/// The Secrets, then the job. A script stays in the job, where it can be read and changed, if the job can hold it.
fn manifest(NewJob { object: mut job, mut contents }: NewJob) -> anyhow::Result<String> {
    job.spec.script = contents.script.take();
    if job.validate().is_err() || !job.spec.script.as_deref().is_some_and(bytes::is_utf8) {
        contents.script = job.spec.script.take();
    }
    let secrets = contents.secrets(&mut job.spec, &random_text());
    let mut data = secrets.iter().flat_map(|secret| secret.data.iter().flatten());
    if data.any(|(_, data)| data.0.len() > MOST_APPLIED_BYTES) {
        say(NAME, "warning: a Secret this large needs kubectl create, or kubectl apply --server-side");
    }
    let documents: Vec<_> = secrets.iter().map(yaml).chain([yaml(&job)]).collect::<Result<_, _>>()?;
    Ok(documents.join("---\n"))
}
