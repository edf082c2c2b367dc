//! Puts a job's script and variables in Secrets, which are stored before the job that names them.

use hpcq_api::HpcJobSpec;
use hpcq_api::payload::{self, LABEL, LABEL_VALUE, SALT_ANNOTATION, USED_ANNOTATION};
use hpcq_protocol::payload::{Kind, Piece, write_variables};
use hpcq_slurm::export::Exported;
use hpcq_types::bytes;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ListParams, PartialObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use ring::rand::{SystemRandom, generate};
use serde_json::json;

const RANDOM_DIGITS: usize = 32;

/// What of a job travels in Secrets.
pub struct Contents {
    /// The script, unless the spec holds it.
    pub script: Option<String>,
    pub variables: Exported,
}

impl Contents {
    /// Packs the contents into Secrets, and names those in the spec.
    pub fn secrets(&self, spec: &mut HpcJobSpec, salt: &str) -> Vec<Secret> {
        let mut secrets = Vec::new();
        let mut pack = |kind: Kind, content: Vec<u8>| {
            let pieces = (!content.is_empty()).then(|| kind.pack(&content, salt))?;
            let names = pieces.iter().map(|piece| piece.name.clone()).collect();
            secrets.extend(pieces.into_iter().map(|Piece { name, data }| payload::secret(name, data, salt)));
            Some(names)
        };
        // Assigned variables are apart, so that a sweep over one value shares all the others.
        let named = payload::Payload {
            script: pack(Kind::Script, bytes::from_text(self.script.as_deref().unwrap_or_default())),
            exported: pack(Kind::Variables, write_variables(&self.variables.inherited)),
            assigned: pack(Kind::Variables, write_variables(&self.variables.assigned)),
        };
        spec.payload = (!secrets.is_empty()).then_some(named);
        secrets
    }

    /// Stores the Secrets in the job's namespace. If the job is then refused, the controller deletes them as unused.
    pub async fn store(&self, spec: &mut HpcJobSpec, client: &Client, namespace: &str) -> kube::Result<()> {
        let secrets = self.secrets(spec, &shared_salt(client, namespace).await?);
        futures::future::try_join_all(secrets.iter().map(|secret| store(secret, client, namespace))).await.map(drop)
    }
}

pub fn random_text() -> String {
    let bytes: [u8; RANDOM_DIGITS / 2] =
        generate(&SystemRandom::new()).expect("the kernel always has random bytes").expose();
    format!("{:0RANDOM_DIGITS$x}", u128::from_be_bytes(bytes))
}

fn metadata(client: &Client, namespace: &str) -> Api<PartialObjectMeta<Secret>> {
    Api::namespaced(client.clone(), namespace)
}

/// Equal contents have equal names only under one salt, so this takes the salt of a Secret that exists.
async fn shared_salt(client: &Client, namespace: &str) -> kube::Result<String> {
    let parameters = ListParams::default().labels(&format!("{LABEL}={LABEL_VALUE}")).limit(1);
    let first = metadata(client, namespace).list(&parameters).await?.items.pop();
    let salt = first.and_then(|secret| secret.annotations().get(SALT_ANNOTATION).cloned());
    Ok(salt.filter(|salt| salt.len() == RANDOM_DIGITS).unwrap_or_else(random_text))
}

/// The patch comes first: it spares the upload, and a full quota refuses to create even what exists.
async fn store(secret: &Secret, client: &Client, namespace: &str) -> kube::Result<()> {
    let is = |code, error: &kube::Error| matches!(error, kube::Error::Api(status) if status.code == code);
    let used = Patch::Merge(json!({"metadata": {"annotations": {USED_ANNOTATION: random_text()}}}));
    let (secrets, name) = (Api::<Secret>::namespaced(client.clone(), namespace), secret.name_any());
    loop {
        match metadata(client, namespace).patch(&name, &PatchParams::default(), &used).await {
            Err(error) if is(404, &error) => {}
            outcome => return outcome.map(drop),
        }
        // Another submission has just made it, or has changed the quota's count.
        match secrets.create(&PostParams::default(), secret).await {
            Err(error) if is(409, &error) => {}
            outcome => return outcome.map(drop),
        }
    }
}
