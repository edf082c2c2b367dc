//! Every write that scheduling causes, as data, and the one function that carries it out.

use std::sync::Arc;
use std::time::Duration;

use axum::http;
use hpcq_api::provision::Manifests;
use hpcq_api::status::HpcJobStatus;
use hpcq_api::{HpcJob, history, payload};
use hpcq_protocol::history::pack;
use hpcq_types::Name;
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolume, PersistentVolumeClaim, Pod, Secret};
use kube::api::{DeleteParams, ObjectMeta, Patch, PatchParams, PostParams};
use kube::core::Request;
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};

use crate::observe::Unread;
use crate::text::shorten;
use crate::volume::prepare_volume;

const TIMEOUT: Duration = Duration::from_secs(30);

/// What a write is for. Its name is a label of the metrics.
#[derive(Clone, Copy, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Operation {
    UpdateJobStatus,
    DeleteJob,
    CreatePod,
    PatchPod,
    DeletePod,
    FreezePod,
    DrainNode,
    BindClaim,
    CreateClaim,
    DeletePayload,
    UpdateUser,
    Store,
    UpdatePolicyStatus,
    StoreHistory,
}

pub const OPERATIONS: &[&str] = <Operation as strum::VariantNames>::VARIANTS;

pub enum Write {
    /// Conditional on the uid and version in `job`.
    JobStatus {
        job: Box<ObjectMeta>,
        status: Box<HpcJobStatus>,
    },
    /// As JSON, since a burst queues hundreds and a `Pod` takes several times the memory.
    CreatePod {
        namespace: String,
        body: String,
    },
    /// A claim in this namespace, after its volume if it has one.
    CreateClaim(String, Manifests),
    /// An object that exists already is left as it is.
    Create(Operation, Object, Value),
    /// A merge patch.
    Patch(Operation, Object, Value),
    /// A strategic merge patch, which can remove our finalizer and leave the others.
    PatchPod(Object, Value),
    Delete(Operation, Object, DeleteParams),
    /// A ledger or the counter of job ids. It is conditional on the ConfigMap's version.
    Store(Box<ConfigMap>),
    PolicyStatus(Object, Value),
    /// Items for the history server, as lines of JSON. They are packed off the scheduler's task.
    Batch {
        name: String,
        lines: Arc<[u8]>,
    },
    /// Copies a piece of a script to where the history server may read it.
    CopyScript {
        namespace: Name,
        name: String,
    },
}

/// Where an object is in the API server.
#[derive(Clone)]
pub struct Object {
    /// The URL of its kind, within its namespace.
    pub collection: Request,
    pub name: String,
}

impl Object {
    pub fn of<Kind: Resource<DynamicType = ()>>(namespace: Option<&str>, name: &str) -> Self {
        Self { collection: collection::<Kind>(namespace), name: name.into() }
    }
}

fn collection<Kind: Resource<DynamicType = ()>>(namespace: Option<&str>) -> Request {
    Request::new(Kind::url_path(&(), namespace))
}

pub enum Reply {
    Done,
    /// The job's new resource version.
    Version(String),
    /// What is stored now: the object written, or the one that it lost to, or nothing.
    Stored(Option<Box<ConfigMap>>),
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("it does not exist")]
    NotFound,
    #[error("it exists already")]
    Exists,
    #[error("it has changed meanwhile")]
    Conflict,
    /// No retry can help.
    #[error("{0}")]
    Invalid(String),
    /// It certainly did not happen.
    #[error("{0}")]
    Refused(String),
    /// It may have happened.
    #[error("{0}")]
    Unknown(String),
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if status.is_already_exists() => Self::Exists,
            kube::Error::Api(status) => match status.code {
                404 => Self::NotFound,
                409 => Self::Conflict,
                413 | 422 => Self::Invalid(status.message),
                400 | 403 => Self::Refused(status.message),
                _ => Self::Unknown(status.message),
            },
            other => Self::Unknown(other.to_string()),
        }
    }
}

impl Write {
    /// One of [`OPERATIONS`].
    pub fn operation(&self) -> &'static str {
        <&str>::from(match self {
            Self::JobStatus { .. } => Operation::UpdateJobStatus,
            Self::CreatePod { .. } => Operation::CreatePod,
            Self::CreateClaim(..) => Operation::CreateClaim,
            Self::PatchPod(..) => Operation::PatchPod,
            Self::Store(_) => Operation::Store,
            Self::PolicyStatus(..) => Operation::UpdatePolicyStatus,
            Self::Batch { .. } | Self::CopyScript { .. } => Operation::StoreHistory,
            Self::Create(operation, ..) | Self::Patch(operation, ..) | Self::Delete(operation, ..) => *operation,
        })
    }

    pub async fn send(self, client: Client) -> Result<Reply, Failure> {
        let answer = tokio::time::timeout(TIMEOUT, self.request(client)).await;
        answer.unwrap_or_else(|_| Err(Failure::Unknown("the API server did not answer in time".into())))
    }

    async fn request(self, client: Client) -> Result<Reply, Failure> {
        let (post, options) = (PostParams::default(), PatchParams::default());
        let request = match self {
            Self::JobStatus { job, status } => {
                let jobs = Api::<Unread<HpcJob>>::namespaced(client, job.namespace.as_deref().unwrap_or_default());
                let (version, kind) = (HpcJob::api_version(&()), HpcJob::kind(&()));
                let body = json!({"apiVersion": version, "kind": kind, "metadata": job, "status": status});
                let name = job.name.as_deref().unwrap_or_default();
                let written = jobs.replace_subresource("status", name, &post, &body).await?;
                return Ok(Reply::Version(written.resource_version().unwrap_or_default()));
            }
            Self::Store(object) => return store(Api::default_namespaced(client), &object).await,
            Self::Batch { name, lines } => {
                return hand_over(&client, history::secret(name, history::BATCH, pack(&lines))).await;
            }
            Self::CopyScript { namespace, name } => return copy_script(&client, &namespace, &name).await,
            Self::CreateClaim(namespace, Manifests { volume, claim }) => {
                if let Some(volume) = volume {
                    create(&client, collection::<PersistentVolume>(None), &volume).await?;
                    prepare_volume(&client, volume["metadata"]["name"].as_str().unwrap_or_default()).await?;
                }
                return create(&client, collection::<PersistentVolumeClaim>(Some(&namespace)), &claim).await;
            }
            Self::Create(_, object, body) => return create(&client, object.collection, &body).await,
            Self::CreatePod { namespace, body } => {
                collection::<Pod>(Some(&namespace)).create(&post, body.into()).map(with_short_answer)
            }
            Self::Patch(_, it, patch) => it.collection.patch_metadata(&it.name, &options, &Patch::Merge(patch)),
            Self::PatchPod(it, patch) => it.collection.patch_metadata(&it.name, &options, &Patch::Strategic(patch)),
            Self::Delete(_, it, conditions) => it.collection.delete(&it.name, &conditions),
            Self::PolicyStatus(it, status) => {
                it.collection.patch_subresource("status", &it.name, &options, &Patch::Merge(json!({"status": status})))
            }
        };
        // A watch brings the result, so the answer is not worth parsing.
        client.request_text(request.map_err(kube::Error::BuildRequest)?).await?;
        Ok(Reply::Done)
    }
}

/// Asks for the object's metadata alone, which spares the API server encoding the rest.
fn with_short_answer(mut request: http::Request<Vec<u8>>) -> http::Request<Vec<u8>> {
    let metadata = http::HeaderValue::from_static("application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1");
    request.headers_mut().insert(http::header::ACCEPT, metadata);
    request
}

/// It is no failure that the object exists already.
async fn create(client: &Client, collection: Request, body: &Value) -> Result<Reply, Failure> {
    let request = collection.create(&PostParams::default(), body.to_string().into());
    match client.request_text(request.map_err(kube::Error::BuildRequest)?).await.map_err(Failure::from) {
        Ok(_) | Err(Failure::Exists) => Ok(Reply::Done),
        Err(failure) => Err(failure),
    }
}

async fn hand_over(client: &Client, secret: Secret) -> Result<Reply, Failure> {
    create(client, collection::<Secret>(Some(client.default_namespace())), &json!(secret)).await
}

/// Whatever a job names, only a Secret that `sbatch` made of a script is copied, and so never one of variables.
async fn copy_script(client: &Client, namespace: &str, name: &str) -> Result<Reply, Failure> {
    if !name.starts_with("hpcq-script-") {
        return Ok(Reply::Done);
    }
    let piece = Api::<Secret>::namespaced(client.clone(), namespace).get(name).await?;
    let data = piece.data.as_ref().and_then(|data| data.get(payload::KEY));
    let Some(data) = data.filter(|_| piece.labels().contains_key(payload::LABEL)) else { return Ok(Reply::Done) };
    let copy_name = shorten(&format!("hpcq-history-{namespace}-{name}"), 253);
    let mut copy = history::secret(copy_name, history::SCRIPT, data.0.clone());
    copy.annotations_mut().insert(history::PIECE_ANNOTATION.into(), format!("{namespace}/{name}"));
    hand_over(client, copy).await
}

async fn store(objects: Api<ConfigMap>, object: &ConfigMap) -> Result<Reply, Failure> {
    let (name, parameters) = (object.name_any(), PostParams::default());
    let written = match object.metadata.resource_version {
        Some(_) => objects.replace(&name, &parameters, object).await,
        None => objects.create(&parameters, object).await,
    };
    let stored = match written.map_err(Failure::from) {
        Ok(written) => Some(written),
        Err(Failure::Conflict | Failure::Exists) => objects.get_opt(&name).await?,
        Err(Failure::NotFound) if object.metadata.resource_version.is_some() => None,
        Err(other) => return Err(other),
    };
    Ok(Reply::Stored(stored.map(Box::new)))
}
