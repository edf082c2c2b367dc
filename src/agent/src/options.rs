//! The command line.

use std::net::{IpAddr, Ipv6Addr};
use std::path::PathBuf;
use std::time::Duration;

use crate::host::Host;

/// hpcq's node agent.
#[derive(clap::Parser)]
#[command(name = "hpcq-agent", version)]
pub enum Command {
    /// Report this node, confine its jobs and offer its GPUs
    Run(Box<Options>),
    /// Run a program with the node's root directory as its own
    #[command(hide = true)]
    OnHost { root: PathBuf, program: String, arguments: Vec<String> },
}

#[derive(Clone, clap::Args)]
pub struct Options {
    /// The name of this Node
    #[arg(long, env = "NODE_NAME", value_name = "NAME")]
    pub node_name: String,
    /// Where its kubelet listens
    #[arg(long, env = "NODE_ADDRESS", value_name = "IP")]
    pub node_address: IpAddr,
    /// Where the node's root directory is mounted
    #[arg(long, default_value = "/host", value_name = "DIR")]
    pub host_root: PathBuf,
    /// The kubelet's root directory, as the node names it
    #[arg(long, default_value = "/var/lib/kubelet", value_name = "DIR")]
    pub kubelet_directory: PathBuf,
    /// The container runtime's socket, as the node names it; by default the one that the kubelet uses
    #[arg(long, value_name = "FILE")]
    pub runtime_socket: Option<String>,
    /// Where the agent offers the GPUs itself
    #[arg(long, value_enum, ignore_case = true, default_value_t = PluginMode::Auto)]
    pub device_plugin: PluginMode,
    /// How many shares of each GPU it offers
    #[arg(long, default_value_t = 0, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(..=1000))]
    pub shares_per_gpu: u32,
    /// Where the kubelet's directory of device plugins is mounted
    #[arg(long, default_value = "/device-plugins", value_name = "DIR")]
    pub plugin_directory: PathBuf,
    /// Where the runtime's directory of CDI files is mounted
    #[arg(long, default_value = "/cdi", value_name = "DIR")]
    pub cdi_directory: PathBuf,
    /// Where the node's /sys/fs/cgroup is mounted, for writing
    #[arg(long, default_value = "/cgroups", value_name = "DIR")]
    pub cgroup_directory: PathBuf,
    /// Where the kubelet's directory of seccomp profiles is mounted; without this, jobs get the runtime's profile
    #[arg(long, value_name = "DIR")]
    pub seccomp_directory: Option<PathBuf>,
    /// Also install a profile that allows user namespaces, and offer /dev/fuse
    #[arg(long, requires = "seccomp_directory")]
    pub user_namespaces: bool,
    /// Where the history server takes reports; without this, jobs' use of GPUs is not measured
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    pub report_address: Option<String>,
    /// The time between health checks
    #[arg(long, default_value = "5m", value_name = "SPAN", value_parser = span)]
    pub health_interval: Duration,
    /// A health check that takes longer has failed
    #[arg(long, default_value = "1m", value_name = "SPAN", value_parser = span)]
    pub health_timeout: Duration,
    /// The health check: a program on the node, and its arguments
    #[arg(last = true, value_name = "COMMAND")]
    pub health_check: Vec<String>,
}

impl Options {
    pub fn host(&self) -> Host {
        Host { root: self.host_root.clone() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum PluginMode {
    /// On ppc64le, and where the node's label hpcq.io/device-plugin is true
    Auto,
    /// Wherever that label is not false
    Always,
    Never,
}

fn span(text: &str) -> Result<Duration, String> {
    match hpcq_types::time::parse_span(text) {
        Ok(0) => Err("must be longer than zero, such as 30s".into()),
        Ok(seconds) => Ok(Duration::from_secs(seconds)),
        Err(error) => Err(error.to_string()),
    }
}

/// An IPv6 address may lack its brackets, as when the kubelet fills in a Service's variable.
fn address(text: &str) -> Result<String, String> {
    let (host, port) = text.rsplit_once(':').unwrap_or_default();
    if host.is_empty() || port.parse::<u16>().is_err() {
        return Err("must be a host and a port, such as 10.96.0.7:8082".into());
    }
    Ok(if host.parse::<Ipv6Addr>().is_ok() { format!("[{host}]:{port}") } else { text.to_owned() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_address_is_a_name_or_an_address_of_either_family_with_a_port() {
        let read = ["history:8082", "10.0.0.1:1", "fd00::7:8082", "[fd00::7]:8082"].map(|it| address(it).unwrap());
        assert_eq!(read, ["history:8082", "10.0.0.1:1", "[fd00::7]:8082", "[fd00::7]:8082"]);
        assert!(["history", ":8082", "history:http"].iter().all(|text| address(text).is_err()));
    }
}
