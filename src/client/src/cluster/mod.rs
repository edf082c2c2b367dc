//! Reaching the cluster, and finding a job in it.

mod kubeconfig;

use anyhow::{Context, anyhow};
use hpcq_api::HpcJob;
use kube::api::ListParams;
use kube::{Api, Client, Config};
use tokio::sync::OnceCell;

/// Made only once, since the kubeconfig may have a login program that asks for a password.
pub async fn connect() -> anyhow::Result<Client> {
    static CLIENT: OnceCell<Client> = OnceCell::const_new();
    CLIENT.get_or_try_init(|| new_client(true)).await.cloned()
}

/// A client that gives an answer of 429 or 503 at once, where the usual one tries again for minutes.
pub async fn connect_without_retries() -> anyhow::Result<Client> {
    static CLIENT: OnceCell<Client> = OnceCell::const_new();
    CLIENT.get_or_try_init(|| new_client(false)).await.cloned()
}

async fn new_client(default_retry: bool) -> anyhow::Result<Client> {
    // The kubeconfig may be a pipe, which can be read only once.
    static CONFIG: OnceCell<Config> = OnceCell::const_new();
    let mut config = CONFIG.get_or_try_init(read_config).await?.clone();
    config.default_retry = default_retry;
    Client::try_from(config).context("cannot use the kubeconfig")
}

async fn read_config() -> anyhow::Result<Config> {
    // A shared home may hold a kubeconfig, whose login program or address is of no use in a pod.
    if crate::inside::is_in_a_job() && std::env::var_os("KUBECONFIG").is_none() {
        return Config::incluster().context("cannot use the job's service account");
    }
    kubeconfig::read().await
}

/// The API server's own words, without the client library's dump of its answer.
pub fn plain(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!("{}", status.message.trim()),
        other => anyhow!("cannot reach the cluster: {other}"),
    }
}

/// Every object that a label selector matches, read in pages. An empty selector matches all.
pub async fn list<Kind>(api: &Api<Kind>, selector: &str) -> anyhow::Result<Vec<Kind>>
where
    Kind: Clone + serde::de::DeserializeOwned + std::fmt::Debug,
{
    let (mut parameters, mut all) = (ListParams::default().labels(selector).limit(500), Vec::new());
    loop {
        let page = api.list(&parameters).await.map_err(plain)?;
        all.extend(page.items);
        parameters.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if parameters.continue_token.is_none() {
            return Ok(all);
        }
    }
}

#[derive(clap::Args)]
pub struct JobArgument {
    /// The job's id, or the name of its HpcJob
    pub job: String,
    /// The job's namespace; by default the current context's
    #[arg(short, long)]
    namespace: Option<String>,
}

impl JobArgument {
    /// `41_3`, a task of an array, stands for its array.
    pub fn id(&self) -> Option<u64> {
        self.job.split('_').next()?.parse().ok()
    }

    pub fn index(&self) -> Option<u32> {
        self.job.split_once('_')?.1.parse().ok()
    }

    /// Looks in one namespace only.
    pub async fn find(&self, client: &Client) -> anyhow::Result<Option<HpcJob>> {
        let jobs = Api::namespaced(client.clone(), self.namespace(client));
        if let Some(job) = self.find_by_id(&jobs).await? {
            return Ok(Some(job));
        }
        // A selector, unlike a path, takes any text safely.
        let name = self.job.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        first(&jobs, &format!("metadata.name={name}")).await
    }

    /// Also looks for an id in all namespaces, unless one was named.
    pub async fn find_anywhere(&self, client: &Client) -> anyhow::Result<HpcJob> {
        let mut found = self.find(client).await?;
        if found.is_none() && self.namespace.is_none() {
            found = self.find_by_id(&Api::all(client.clone())).await?;
        }
        found.with_context(|| self.not_found(client))
    }

    async fn find_by_id(&self, jobs: &Api<HpcJob>) -> anyhow::Result<Option<HpcJob>> {
        let Some(id) = self.id() else { return Ok(None) };
        first(jobs, &format!("status.jobId={id}")).await
    }

    pub fn not_found(&self, client: &Client) -> String {
        match self.id() {
            Some(id) => format!("there is no job {id}, or none that you may see"),
            None => {
                format!("there is no job {:?} in namespace {}; name another with -n", self.job, self.namespace(client))
            }
        }
    }

    pub fn namespace<'a>(&'a self, client: &'a Client) -> &'a str {
        self.namespace.as_deref().unwrap_or(client.default_namespace())
    }
}

async fn first(jobs: &Api<HpcJob>, selector: &str) -> anyhow::Result<Option<HpcJob>> {
    Ok(jobs.list(&ListParams::default().fields(selector)).await.map_err(plain)?.items.into_iter().next())
}
