//! Passes calls on to the job that submitted this one, if that runs on the same node.
//!
//! Both then have one host name, which here means this pod. So a worker that is given its manager's name and port would
//! find nothing. As on a node that Slurm shares, those ports are then not free for this job.

use std::net::{IpAddr, SocketAddr, TcpListener};
use std::time::Duration;

use tokio::net::TcpStream;

use crate::job::Job;

const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(200);

pub fn to_submitter(job: &Job, own: IpAddr) {
    let Some(submitter) = &job.launch.submitter else { return };
    // The controller lists it only while it runs.
    let is_it = |address: &String| Some(address) == submitter.address.as_ref();
    let beside = job.launch.neighbours.iter().find(|pod| is_it(&pod.address) && pod.host == job.own_node);
    let Some(address) = beside.and_then(|pod| pod.address.parse::<IpAddr>().ok()) else { return };
    for port in submitter.ports.iter().copied().filter(|port| *port != job.paths.port) {
        let listener = TcpListener::bind((own, port)).and_then(|listener| {
            listener.set_nonblocking(true)?;
            tokio::net::TcpListener::from_std(listener)
        });
        listener.into_iter().for_each(|listener| drop(tokio::spawn(pass_on(listener, SocketAddr::new(address, port)))));
    }
}

async fn pass_on(listener: tokio::net::TcpListener, target: SocketAddr) {
    loop {
        let Ok((mut caller, _)) = listener.accept().await else {
            tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            continue;
        };
        tokio::spawn(async move {
            let mut server = TcpStream::connect(target).await?;
            caller.set_nodelay(true).and(server.set_nodelay(true))?;
            tokio::io::copy_bidirectional(&mut caller, &mut server).await
        });
    }
}
