//! The script of a job that is still in the queue.

use anyhow::{Context, Result};
use hpcq_api::{HpcJob, payload};
use hpcq_protocol::packing;
use hpcq_protocol::payload::MAX_SCRIPT_BYTES;
use hpcq_protocol::records::Job;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};

use crate::cluster;

/// `None` if the job has none, has gone, or is not the caller's to read.
pub async fn read(client: &Client, job: &Job) -> Result<Option<Vec<u8>>> {
    // An imported job never had an object.
    if job.object_name.is_empty() {
        return Ok(None);
    }
    let namespace = &job.user.namespace;
    let object = if_readable(Api::<HpcJob>::namespaced(client.clone(), namespace).get(&job.object_name).await)?;
    let Some(HpcJob { spec, .. }) = object.filter(|it| it.metadata.uid.as_ref() == Some(&job.object_uid)) else {
        return Ok(None);
    };
    let Some(names) = spec.payload.and_then(|payload| payload.script) else {
        return Ok(spec.script.map(String::into_bytes));
    };
    let (secrets, mut packed) = (Api::<Secret>::namespaced(client.clone(), namespace), Vec::new());
    for name in names {
        let secret = if_readable(secrets.get(&name).await)?;
        let Some(piece) = secret.and_then(|secret| secret.data?.remove(payload::KEY)) else { return Ok(None) };
        packed.extend(piece.0);
    }
    let script = packing::decompress(&packed, MAX_SCRIPT_BYTES);
    script.map(Some).with_context(|| format!("the Secrets that hold the script of job {} are damaged", job.id))
}

fn if_readable<Object>(answer: kube::Result<Object>) -> Result<Option<Object>> {
    match answer {
        Err(kube::Error::Api(status)) if [403, 404].contains(&status.code) => Ok(None),
        answer => answer.map(Some).map_err(cluster::plain),
    }
}
