//! Every write that scheduling causes, as data, and the one function that carries it out.

use std::time::Duration;

use hpcq_api::HpcJob;
use hpcq_api::provision::Manifests;
use hpcq_api::status::HpcJobStatus;
use k8s_openapi::api::core::v1::{ConfigMap, Node, PersistentVolume, PersistentVolumeClaim, Pod, Secret};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{ApiResource, DeleteParams, DynamicObject, ObjectMeta, Patch, PatchParams, PostParams, Preconditions};
use kube::core::Request;
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};

use crate::observe::{SecretView, Unread};
use crate::volume::prepare_volume;

const TIMEOUT: Duration = Duration::from_secs(30);
/// Every value of [`Write::operation`].
pub const OPERATIONS: &[&str] = &[
    "update_job_status",
    "delete_job",
    "create_pod",
    "patch_pod",
    "delete_pod",
    "drain_node",
    "bind_claim",
    "create_claim",
    "delete_payload",
    "update_user",
    "store",
    "update_policy_status",
];

pub enum Write {
    /// Conditional on the uid and version in `job`.
    JobStatus {
        job: ObjectMeta,
        status: Box<HpcJobStatus>,
    },
    DeleteJob(ObjectMeta),
    /// As JSON, since a burst queues hundreds and a `Pod` takes several times the memory.
    CreatePod {
        namespace: String,
        body: String,
    },
    PatchPod {
        namespace: String,
        name: String,
        patch: Value,
    },
    DeletePod {
        namespace: String,
        name: String,
    },
    PatchNode {
        name: String,
        patch: Value,
    },
    PatchClaim {
        namespace: String,
        name: String,
        patch: Value,
    },
    PatchVolume {
        name: String,
        patch: Value,
    },
    CreateClaim {
        namespace: String,
        manifests: Manifests,
    },
    /// Conditional on its uid and version, since a client changes a Secret just before it names it.
    DeleteSecret(SecretView),
    /// One that exists already is left as it is.
    CreateDisruptionBudget {
        namespace: String,
        body: Value,
    },
    PatchForUsers {
        object: ObjectName,
        patch: Value,
    },
    Store(Box<ConfigMap>),
    PolicyStatus {
        resource: ApiResource,
        name: String,
        status: Value,
    },
}

pub struct ObjectName {
    pub resource: ApiResource,
    pub namespace: Option<String>,
    pub name: String,
}

impl ObjectName {
    pub fn of<Kind: Resource<DynamicType = ()>>(namespace: Option<&str>, name: &str) -> Self {
        Self { resource: ApiResource::erase::<Kind>(&()), namespace: namespace.map(String::from), name: name.into() }
    }

    fn api(&self, client: Client) -> Api<DynamicObject> {
        match &self.namespace {
            Some(namespace) => Api::namespaced_with(client, namespace, &self.resource),
            None => Api::all_with(client, &self.resource),
        }
    }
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
    /// A metric's label.
    pub fn operation(&self) -> &'static str {
        match self {
            Self::JobStatus { .. } => "update_job_status",
            Self::DeleteJob(_) => "delete_job",
            Self::CreatePod { .. } => "create_pod",
            Self::PatchPod { .. } => "patch_pod",
            Self::DeletePod { .. } => "delete_pod",
            Self::PatchNode { .. } => "drain_node",
            Self::PatchClaim { .. } | Self::PatchVolume { .. } => "bind_claim",
            Self::CreateClaim { .. } => "create_claim",
            Self::DeleteSecret(_) => "delete_payload",
            Self::CreateDisruptionBudget { .. } | Self::PatchForUsers { .. } => "update_user",
            Self::Store(_) => "store",
            Self::PolicyStatus { .. } => "update_policy_status",
        }
    }

    pub async fn send(self, client: Client) -> Result<Reply, Failure> {
        let answer = tokio::time::timeout(TIMEOUT, self.request(client)).await;
        answer.unwrap_or_else(|_| Err(Failure::Unknown("the API server did not answer in time".into())))
    }

    async fn request(self, client: Client) -> Result<Reply, Failure> {
        let jobs = |job: &ObjectMeta| {
            Api::<Unread<HpcJob>>::namespaced(client.clone(), job.namespace.as_deref().unwrap_or_default())
        };
        let pods = |namespace: &str| Api::<Pod>::namespaced(client.clone(), namespace);
        let (post, patch_parameters) = (PostParams::default(), PatchParams::default());
        match self {
            Self::JobStatus { job, status } => {
                let (version, kind) = (HpcJob::api_version(&()), HpcJob::kind(&()));
                let body = json!({"apiVersion": version, "kind": kind, "metadata": job, "status": status});
                let name = job.name.as_deref().unwrap_or_default();
                let written = jobs(&job).replace_subresource("status", name, &post, &body).await?;
                return Ok(Reply::Version(written.resource_version().unwrap_or_default()));
            }
            Self::DeleteJob(job) => {
                let same_job = Preconditions { uid: job.uid.clone(), resource_version: None };
                let parameters = DeleteParams::background().preconditions(same_job);
                jobs(&job).delete(job.name.as_deref().unwrap_or_default(), &parameters).await?;
            }
            Self::CreatePod { namespace, body } => {
                let request = Request::new(Pod::url_path(&(), Some(&namespace))).create(&post, body.into());
                // The watch brings the pod, so the answer is not worth reading.
                client.request_text(request.map_err(kube::Error::BuildRequest)?).await?;
            }
            Self::PatchPod { namespace, name, patch } => {
                pods(&namespace).patch_metadata(&name, &patch_parameters, &Patch::Strategic(patch)).await?;
            }
            Self::DeletePod { namespace, name } => {
                drop(pods(&namespace).delete(&name, &DeleteParams::default()).await?)
            }
            Self::PatchNode { name, patch } => {
                Api::<Node>::all(client).patch_metadata(&name, &patch_parameters, &Patch::Merge(patch)).await?;
            }
            Self::PatchClaim { namespace, name, patch } => {
                let claims = Api::<PersistentVolumeClaim>::namespaced(client, &namespace);
                claims.patch_metadata(&name, &patch_parameters, &Patch::Merge(patch)).await?;
            }
            Self::PatchVolume { name, patch } => {
                Api::<PersistentVolume>::all(client)
                    .patch_metadata(&name, &patch_parameters, &Patch::Merge(patch))
                    .await?;
            }
            Self::CreateClaim { namespace, manifests: Manifests { volume, claim } } => {
                if let Some(volume) = volume {
                    create::<PersistentVolume>(&client, None, &volume).await?;
                    prepare_volume(&client, volume["metadata"]["name"].as_str().unwrap_or_default()).await?;
                }
                create::<PersistentVolumeClaim>(&client, Some(&namespace), &claim).await?;
            }
            Self::DeleteSecret(SecretView { uid, namespace, name, version, .. }) => {
                let unchanged = DeleteParams::default()
                    .preconditions(Preconditions { uid: Some(uid), resource_version: Some(version) });
                Api::<Unread<Secret>>::namespaced(client, &namespace).delete(&name, &unchanged).await?;
            }
            Self::CreateDisruptionBudget { namespace, body } => {
                create::<PodDisruptionBudget>(&client, Some(&namespace), &body).await?;
            }
            Self::PatchForUsers { object, patch } => {
                object.api(client).patch_metadata(&object.name, &patch_parameters, &Patch::Merge(patch)).await?;
            }
            Self::Store(object) => return store(Api::default_namespaced(client), &object).await,
            Self::PolicyStatus { resource, name, status } => {
                let patch = Patch::Merge(json!({"status": status}));
                Api::<DynamicObject>::all_with(client, &resource)
                    .patch_status(&name, &patch_parameters, &patch)
                    .await?;
            }
        }
        Ok(Reply::Done)
    }
}

/// It is no failure that it exists already.
async fn create<Kind: Resource<DynamicType = ()>>(
    client: &Client,
    namespace: Option<&str>,
    body: &Value,
) -> Result<(), Failure> {
    let request = Request::new(Kind::url_path(&(), namespace)).create(&PostParams::default(), body.to_string().into());
    match client.request_text(request.map_err(kube::Error::BuildRequest)?).await.map_err(Failure::from) {
        Err(Failure::Exists) => Ok(()),
        answer => answer.map(drop),
    }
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
