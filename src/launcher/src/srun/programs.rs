//! What a step's tasks run: one program, one for each rank, or a copy that is sent to each node.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use hpcq_launcher::broadcast::{self, NODE_NAME, Wanted};
use hpcq_slurm::in_job::multi_prog::{MOST_BYTES, Programs};
use hpcq_slurm::options::{Error, Settings};
use hpcq_types::bytes;

use crate::in_job::delivery::{self, USUAL_WIDTH};
use crate::job::Job;
use crate::peers::Peers;

/// The file of `--multi-prog`.
pub fn read_list(path: &OsStr) -> Result<Programs, Error> {
    let (name, mut content) = (bytes::os_to_text(path), Vec::new());
    let refuse = |advice: String| Error::new(format!("error: Could not open multi_prog config file {name}"), advice);
    File::open(path)
        .and_then(|file| file.take(MOST_BYTES as u64 + 1).read_to_end(&mut content))
        .map_err(|error| refuse(error.to_string()))?;
    if content.len() > MOST_BYTES || content.contains(&0) {
        return Err(refuse("it must be plain text of at most 1 MiB, with ranks and a program on each line".into()));
    }
    Programs::parse(&name, &bytes::os_to_text(OsStr::from_bytes(&content)))
}

fn on_path(program: &OsStr) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|directory| directory.join(program)).find(|path| path.is_file())
}

/// As in Slurm, a program that is not on PATH may be in the current directory.
pub fn find(mut command: Vec<OsString>) -> Vec<OsString> {
    if let Some(program) = command.first_mut()
        && Path::new(program).is_file()
        && !program.as_encoded_bytes().contains(&b'/')
        && on_path(program).is_none()
    {
        *program = Path::new(".").join(&*program).into();
    }
    command
}

/// A program that `--bcast` has copied.
pub struct Copy {
    destination: String,
    has_libraries: bool,
}

impl Copy {
    /// `directory` is the tasks'.
    pub async fn send(
        settings: &Settings,
        program: &OsStr,
        (job, step): (&Job, u32),
        directory: &Path,
        (peers, nodes): (&Peers, Vec<usize>),
    ) -> Result<Self, Error> {
        let asked = settings.text("bcast").unwrap_or_default();
        let own_name = format!("slurm_bcast_{}.{step}_{NODE_NAME}", job.launch.job_id);
        let name =
            if asked.is_empty() || asked.ends_with('/') { format!("{asked}{own_name}") } else { asked.to_owned() };
        let destination = bytes::os_to_text(directory.join(bytes::to_path(name)));
        let is_bare = !program.as_encoded_bytes().contains(&b'/');
        let wanted = Wanted {
            source: &on_path(program).filter(|_| is_bare).unwrap_or(program.into()),
            destination: &destination,
            replaces: true,
            keeps_times: true,
            sends_libraries: settings.text("send-libs") == Some("yes"),
            excluded: settings.text("bcast-exclude"),
        };
        let refuse = |cause: String| Error::new("fatal: Failed to broadcast the program. Step launch aborted.", cause);
        let files = broadcast::open(&wanted).map_err(|error| refuse(error.to_string()))?;
        let has_libraries = files.len() > 1;
        for (source, file) in files {
            if let Some(failure) =
                delivery::send(peers.clone(), Box::new(source), file, nodes.clone(), USUAL_WIDTH).await.pop()
            {
                let node = &job.nodes[failure.node];
                return Err(refuse(format!(
                    "on {node}, cannot write {}: {}",
                    destination.replace(NODE_NAME, node),
                    failure.cause
                )));
            }
        }
        Ok(Self { destination, has_libraries })
    }

    pub fn program(&self, node: &str) -> OsString {
        bytes::to_os(self.destination.replace(NODE_NAME, node))
    }

    /// The value of `LD_LIBRARY_PATH`, if libraries were sent.
    pub fn library_path(&self, node: &str) -> Option<String> {
        let own = broadcast::library_directory(&self.destination.replace(NODE_NAME, node));
        let others = env::var_os("LD_LIBRARY_PATH").filter(|path| !path.is_empty()).map(bytes::os_to_text);
        self.has_libraries.then(|| own + &others.map(|path| format!(":{path}")).unwrap_or_default())
    }
}
