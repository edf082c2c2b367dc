//! What the node's kubelet says of itself and of its pods.

mod resources;
mod settings;

use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Node;
pub use resources::{Devices, Holding, Resources};
pub use settings::Settings;

use crate::grpc::Connection;
use crate::options::Options;

/// How long the kubelet may be silent before that is reported. One that restarts is silent for a moment.
const TIMEOUT: Duration = Duration::from_secs(20);
const RETRY_AFTER: Duration = Duration::from_secs(60);
const USUAL_PORT: u16 = 10250;

/// What the kubelet last answered. It is kept while the kubelet is silent.
#[derive(Clone, Debug, Default)]
pub struct View {
    pub answers: bool,
    pub has_answered: bool,
    pub resources: Resources,
    pub settings: Option<Settings>,
    pub resources_warning: Option<String>,
    pub settings_warning: Option<String>,
}

pub struct Kubelet<'a> {
    options: &'a Options,
    config: kube::Config,
    connection: Option<Connection>,
    view: View,
    last_answer: Instant,
    /// When the running kubelet made its socket. Its settings cannot change until it makes another.
    socket_created: Option<(i64, i64)>,
    settings_request: SettingsRequest,
}

/// How far the request for the running kubelet's settings has got.
enum SettingsRequest {
    OpenSince(Instant),
    RefusedAt(Instant),
    Answered,
}

impl<'a> Kubelet<'a> {
    pub fn new(options: &'a Options, config: kube::Config) -> Self {
        Self {
            options,
            config,
            connection: None,
            view: View::default(),
            last_answer: Instant::now(),
            socket_created: None,
            settings_request: SettingsRequest::OpenSince(Instant::now()),
        }
    }

    /// Asks the kubelet. `None` while one that has just started, or just been found, may yet tell its settings.
    pub async fn look(&mut self, node: &Node) -> Option<&View> {
        let name = self.options.kubelet_directory.join("pod-resources/kubelet.sock");
        let socket = self.options.host().path(&name);
        let resources = self.read_resources(&socket).await;
        self.view.answers = resources.is_ok();
        self.view.has_answered |= self.view.answers;
        match resources {
            Ok(resources) => {
                (self.view.resources, self.view.resources_warning) = (resources, None);
                self.last_answer = Instant::now();
                let created = std::fs::metadata(&socket).ok().map(|socket| (socket.ctime(), socket.ctime_nsec()));
                if std::mem::replace(&mut self.socket_created, created) != created {
                    self.settings_request = SettingsRequest::OpenSince(Instant::now());
                }
                self.read_settings(node).await;
                (!matches!(self.settings_request, SettingsRequest::OpenSince(_))).then_some(&self.view)
            }
            Err(error) if self.last_answer.elapsed() > TIMEOUT => {
                let problem = format!("the kubelet does not answer at {}", name.display());
                self.view
                    .resources_warning
                    .get_or_insert(format!("{problem}; check agent.kubeletDirectory: {error:#}"));
                Some(&self.view)
            }
            Err(_) => None,
        }
    }

    async fn read_resources(&mut self, socket: &Path) -> anyhow::Result<Resources> {
        let connection = self.connection.take().map_or_else(|| Connection::to(socket), Ok)?;
        let resources = Resources::read(&connection).await?;
        self.connection = Some(connection);
        Ok(resources)
    }

    async fn read_settings(&mut self, node: &Node) {
        match self.settings_request {
            SettingsRequest::Answered => return,
            SettingsRequest::RefusedAt(then) if then.elapsed() < RETRY_AFTER => return,
            _ => {}
        }
        let endpoint =
            node.status.as_ref().and_then(|status| status.daemon_endpoints.as_ref()?.kubelet_endpoint.as_ref());
        let port = endpoint.and_then(|endpoint| endpoint.port.try_into().ok()).filter(|port| *port != 0);
        let address = SocketAddr::new(self.options.node_address, port.unwrap_or(USUAL_PORT));
        let error = match Settings::ask(self.config.clone(), address).await {
            Ok(settings) => {
                (self.view.settings, self.view.settings_warning) = (Some(settings), None);
                self.settings_request = SettingsRequest::Answered;
                return;
            }
            Err(_) if matches!(self.settings_request, SettingsRequest::OpenSince(then) if then.elapsed() < TIMEOUT) => {
                return;
            }
            Err(error) => error,
        };
        let from_files = Settings::from_files(&self.options.host(), &self.options.kubelet_directory);
        let consequence = match &from_files {
            Ok(_) => "they come from its config.yaml, which flags may override".to_owned(),
            Err(error) => format!("jobs are not pinned ({error:#})"),
        };
        self.view.settings = from_files.ok();
        self.view.settings_warning =
            Some(format!("the kubelet does not tell its settings at /configz ({error}), so {consequence}"));
        self.settings_request = SettingsRequest::RefusedAt(Instant::now());
    }
}
