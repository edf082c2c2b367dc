//! Faults of the history server's. Jobs must start and end all the same.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use hpcq_e2e::{Server, cluster, eventually, finally, repository, until};

/// Holds the lock until so many seconds have passed, or its standard input closes.
const LOCKER: &str = "
import select, sqlite3, sys
database = sqlite3.connect(f'file:{sys.argv[1]}/history.sqlite?mode=rw', uri=True, timeout=120, isolation_level=None)
database.execute('BEGIN EXCLUSIVE')
print('locked', flush=True)
select.select([sys.stdin], [], [], float(sys.argv[2]))
";

/// SQLite reuses the room in its log, so with a long one it could store for minutes on a full disk.
const EMPTY_THE_LOG: &str = r#"python3 -c "
import sqlite3
assert sqlite3.connect('$0/history.sqlite').execute('PRAGMA wal_checkpoint(TRUNCATE)').fetchone()[0] == 0
""#;

pub fn kill() {
    eventually("a running server", || {
        let container = Server::pods().remove(0)["status"]["containerStatuses"][0].take();
        if container["ready"] == true { Ok(()) } else { Err(container.to_string()) }
    });
    cluster(&["kill-server"]);
}

/// Runs `work` while the server's file system is full. That is a small one in memory, which only its node sees.
pub fn with_full_disk(work: impl FnOnce()) {
    Server::stop();
    Server::on_its_node(EMPTY_THE_LOG);
    Server::on_its_node(
        "mv $0 $0.disk; mkdir $0; mount -t tmpfs -o size=$(($(du -sm $0.disk | cut -f1) + 64))m none $0; cp -a $0.disk/. $0",
    );
    let fill_and_free = || {
        Server::start();
        Server::on_its_node("! cat /dev/zero >$0/ballast");
        work();
        Server::on_its_node("rm $0/ballast");
        until("the same server to catch up", Server::is_behind, |is_behind| !is_behind);
    };
    finally(fill_and_free, || {
        Server::stop();
        Server::on_its_node("rm -rf $0.disk $0/ballast; cp -a $0 $0.disk; umount $0; rmdir $0; mv $0.disk $0");
        Server::start();
    });
}

/// Another process has the database's lock for writing, until this is dropped.
pub struct Lock(Child);

impl Lock {
    pub fn take(most_seconds: u32) -> Self {
        let mut command = Command::new(repository("tools/cluster"));
        command.args(["on", Server::NODE, "python3", "-c", LOCKER, Server::FOLDER, &most_seconds.to_string()]);
        let mut lock = Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        let said = BufReader::new(lock.0.stdout.take().unwrap()).lines().next();
        assert_eq!(said.transpose().unwrap().as_deref(), Some("locked"));
        lock
    }

    pub fn is_held(&mut self) -> bool {
        self.0.try_wait().unwrap().is_none()
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // This closes its standard input first.
        let _ = self.0.wait();
    }
}
