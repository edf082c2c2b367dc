//! A server that runs beside the cluster for the length of a test.

use std::fs::File;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use hpcq_e2e::{eventually, try_run};

pub struct Daemon {
    child: Child,
    folder: PathBuf,
    pub address: SocketAddr,
}

/// A folder that goes with the daemon that is started in it.
pub fn folder(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    std::fs::create_dir_all(&folder).unwrap();
    folder
}

impl Daemon {
    /// `listen` is the option that is given a free port of `host`.
    pub fn start(folder: &Path, command: &[&str], listen: &str, host: &str) -> Self {
        let address = TcpListener::bind((host, 0)).unwrap().local_addr().unwrap();
        let log = File::create(folder.join("log")).unwrap();
        let mut program = Command::new(command[0]);
        program.arg(format!("{listen}={address}")).args(&command[1..]).current_dir(folder);
        let child = program.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        let mut daemon = Self { child, folder: folder.into(), address };
        eventually(&format!("{} to listen", command[0]), || {
            assert!(daemon.child.try_wait().unwrap().is_none(), "{} has ended", command[0]);
            TcpStream::connect(address).map_err(|error| error.to_string())
        });
        daemon
    }

    pub fn signal(&self, name: &str) {
        try_run("sh", &["-c", &format!("kill -{name} {}", self.child.id())], "").unwrap();
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if let Ok(Some(status)) = self.child.try_wait() {
            eprintln!("--- the server had ended by itself, with {status}");
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- the server's log\n{}", std::fs::read_to_string(self.folder.join("log")).unwrap_or_default());
        }
        let _ = std::fs::remove_dir_all(&self.folder);
    }
}
