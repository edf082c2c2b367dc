//! Real databases in temporary folders.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use hpcq_server::Database;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;
/// Its input closes when the tests end, however they end. So the server is always stopped, and its folder removed.
const KEEPER: &str = r#"
    trap '' INT TERM HUP PIPE
    initdb --no-sync --auth trust --username hpcq --encoding UTF8 --locale C >&2 &&
        printf '%s\n' "listen_addresses = ''" "unix_socket_directories = '$PWD'" "fsync = off" "shared_buffers = 16MB" \
            "max_connections = 300" "dynamic_shared_memory_type = mmap" >>data/postgresql.conf &&
        pg_ctl start --silent --log log && echo started
    exec >&-
    read -r _
    pg_ctl stop --silent --mode immediate
    rm -rf "$PWD""#;

static SHARED: Mutex<Weak<Postgresql>> = Mutex::new(Weak::new());

pub async fn sqlite(folder: &Path) -> Database {
    let database = Database::sqlite(folder).unwrap();
    database.migrate().await.unwrap();
    database
}

/// A server that listens only on a socket in its folder.
pub struct Postgresql {
    folder: PathBuf,
    keeper: Child,
    databases: AtomicU32,
}

fn command(folder: &Path, program: &str) -> Command {
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let newest =
        versions.max_by_key(|it| it.file_name().to_string_lossy().parse::<u32>().ok()).map(|it| it.path().join("bin"));
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("PATH", std::env::join_paths(newest.into_iter().chain(std::env::split_paths(&path))).unwrap());
    command.current_dir(folder).env("PGDATA", folder.join("data")).env("PGHOST", folder).env("PGUSER", "hpcq");
    if is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

pub fn is_root() -> bool {
    std::fs::metadata("/proc/self").unwrap().uid() == 0
}

impl Postgresql {
    /// The tests that run at one time share a server, and the last of them stops it.
    pub fn shared() -> Arc<Self> {
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        let server = shared.upgrade().unwrap_or_else(|| Arc::new(Self::start(&std::env::temp_dir())));
        *shared = Arc::downgrade(&server);
        server
    }

    /// Keeps the shared server up for later tests, if it is up.
    pub fn keep_shared() -> Option<Arc<Self>> {
        SHARED.lock().unwrap_or_else(PoisonError::into_inner).upgrade()
    }

    pub fn start(within: &Path) -> Self {
        let folder = tempfile::Builder::new().prefix("hpcq-postgresql-").tempdir_in(within).unwrap().keep();
        std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o700)).unwrap();
        if is_root() {
            std::os::unix::fs::chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let mut keeper = command(&folder, "sh");
        keeper.args(["-c", KEEPER]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut server = Self { keeper: keeper.spawn().unwrap(), folder, databases: AtomicU32::new(0) };
        let mut answer = String::new();
        BufReader::new(server.keeper.stdout.take().unwrap()).read_line(&mut answer).unwrap();
        let log = std::fs::read_to_string(server.folder.join("log")).unwrap_or_default();
        assert_eq!(answer, "started\n", "PostgreSQL did not start; install Debian's package postgresql. {log}");
        server
    }

    pub fn run(&self, program: &str, arguments: &[&str]) {
        let status = command(&self.folder, program).args(arguments).stdout(Stdio::null()).status().unwrap();
        assert!(status.success(), "{program} {arguments:?}");
    }

    /// The URL of a new, empty database.
    pub fn new_url(&self) -> String {
        let name = format!("test{}", self.databases.fetch_add(1, Ordering::Relaxed));
        self.run("createdb", &[&name]);
        format!("postgresql:///{name}?host={}&user=hpcq&port=5432", self.folder.display())
    }

    pub async fn new_database(&self) -> Database {
        let database = Database::postgresql(&self.new_url()).unwrap();
        database.migrate().await.unwrap();
        database
    }
}

impl Drop for Postgresql {
    fn drop(&mut self) {
        // Waiting closes its input first.
        self.keeper.wait().unwrap();
    }
}
