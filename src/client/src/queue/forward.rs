//! `hpcq forward`

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, bail};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use tokio::net::{TcpListener, TcpStream};

use super::pods::{Place, container_state};
use crate::cluster;

const PAUSE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    place: Place,
    /// A port of the job, such as 8888; or LOCAL:REMOTE, where a LOCAL of 0 is any free port
    #[arg(required = true, value_parser = ports, value_name = "PORT")]
    ports: Vec<(u16, u16)>,
}

fn ports(text: &str) -> Result<(u16, u16), String> {
    let (local, remote) = text.split_once(':').unwrap_or((text, text));
    let pair = local.parse::<u16>().ok().zip(remote.parse::<u16>().ok()).filter(|(_, remote)| *remote > 0);
    pair.ok_or_else(|| "write a port from 1 to 65535, such as 8888 or 9000:8888".into())
}

pub async fn run(Arguments { place, ports }: Arguments) -> anyhow::Result<()> {
    let task = place.find().await?;
    let pod = task.running_pod().await?;
    let mut servers = Vec::new();
    for (local, remote) in ports {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, local)).await;
        let listener = listener.with_context(|| format!("cannot listen on port {local}; try 0:{remote}"))?;
        crate::console::print(&format!("{} leads to port {remote} of {}\n", listener.local_addr()?, task.title))?;
        servers.push(serve(listener, &task.api, &pod, remote));
    }
    tokio::select! {
        failed = futures::future::try_join_all(servers) => drop(failed?),
        () = ended(&task.api, &pod) => eprintln!("hpcq: {} has stopped", task.title),
    }
    Ok(())
}

/// Waits until the pod has ended, and keeps waiting while the API server is unreachable.
async fn ended(pods: &Api<Pod>, name: &str) {
    while pods.get_opt(name).await.map_or(true, |pod| pod.is_some_and(|pod| container_state(&pod).running.is_some())) {
        tokio::time::sleep(PAUSE).await;
    }
}

async fn serve(listener: TcpListener, pods: &Api<Pod>, pod: &str, port: u16) -> std::io::Result<()> {
    loop {
        let ((connection, _), pods, pod) = (listener.accept().await?, pods.clone(), pod.to_owned());
        tokio::spawn(async move {
            if let Err(error) = forward(connection, pods, pod, port).await {
                eprintln!("hpcq: port {port}: {error:#}");
            }
        });
    }
}

async fn forward(mut connection: TcpStream, pods: Api<Pod>, pod: String, port: u16) -> anyhow::Result<()> {
    let mut tunnel = pods.portforward(&pod, &[port]).await.map_err(cluster::plain)?;
    let mut stream = tunnel.take_stream(port).context("the cluster opened no stream")?;
    let refusal = tunnel.take_error(port).context("the cluster opened no stream")?;
    tokio::select! {
        // Either end may reset its connection, as browsers do.
        _ = tokio::io::copy_bidirectional(&mut connection, &mut stream) => Ok(()),
        Some(cause) = refusal => match cause.contains("connection refused") {
            true => bail!("nothing in the job listens on it"),
            false => bail!("{cause}"),
        },
    }
}
