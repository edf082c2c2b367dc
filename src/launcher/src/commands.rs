//! The commands that the launcher offers inside a job, besides `srun`, and the files that they need.

use std::ffi::OsString;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use hpcq_launcher::inheritance;
use hpcq_protocol::launch::INSTALLED_COMMAND;
use hpcq_types::{bytes, hostlist};
use jiff::Timestamp;

use crate::error::Error;
use crate::job::Job;
use crate::places::Places;
use crate::profile::Profile;
use crate::{directories, environment, pmi};

const NAMES: [&str; 2] = ["srun", "scontrol"];
/// What `hpcq` does under each of these names needs the cluster.
const NAMES_OF_HPCQ: &str = "hpcq sacct sacctmgr saldo salloc sbatch scancel sinfo sprio squeue sshare";
const PEERS_FILE: &str = "peers";
const START_FILE: &str = "start";

/// `peers` says where each node's launcher listens.
pub fn install(places: &Places, peers: &[SocketAddr]) -> Result<(), Error> {
    let directory = places.commands();
    let linked = fs::create_dir_all(&directory)
        .and_then(|()| NAMES.iter().try_for_each(|name| symlink(env::current_exe()?, directory.join(name))));
    linked.map_err(Error::file("fill", &directory))?;
    if let Some(hpcq) = installed_hpcq(places) {
        let linked = NAMES_OF_HPCQ.split(' ').try_for_each(|name| symlink(&hpcq, directory.join(name)));
        linked.map_err(Error::file("fill", &directory))?;
    }
    let (library, list) = (places.shared(pmi::LIBRARY_FILE), places.shared(PEERS_FILE));
    fs::write(&library, pmi::LIBRARY).map_err(Error::file("write", &library))?;
    crate::install::write(&places.shared(START_FILE), Timestamp::now().as_second().to_string(), 0o644)?;
    let json = serde_json::to_vec(peers).map_err(io::Error::from);
    json.and_then(|json| fs::write(&list, json)).map_err(Error::file("write", &list))
}

pub fn read_peers(places: &Places) -> Result<Vec<SocketAddr>, Error> {
    let json = fs::read(places.shared(PEERS_FILE)).ok();
    json.and_then(|json| serde_json::from_slice(&json).ok()).ok_or(Error::NotStarted)
}

/// When the job began on this node, in seconds since 1970.
pub fn read_start(places: &Places) -> Option<u64> {
    fs::read_to_string(places.shared(START_FILE)).ok()?.parse().ok()
}

/// Expands and folds host lists. Whatever needs the cluster goes to `hpcq`.
pub fn scontrol(arguments: &[OsString]) -> Result<(), String> {
    let words: Vec<_> = arguments.iter().map(|word| word.to_string_lossy()).collect();
    let words: Vec<_> = words.iter().map(AsRef::as_ref).collect();
    let (subject, list) = match words.as_slice() {
        ["show", subject, list @ ..] if subject.starts_with("host") && list.len() <= 1 => (*subject, list.first()),
        _ => return Err(hand_over("scontrol", arguments)),
    };
    let list = list.map_or_else(|| env::var("SLURM_JOB_NODELIST").unwrap_or_default(), |list| (*list).to_owned());
    let mut names = hostlist::expand(&list).map_err(|error| error.to_string())?;
    let text = match subject {
        _ if "hostnames".starts_with(subject) => names.iter().map(|name| format!("{name}\n")).collect(),
        "hostlist" => hostlist::compress(&names) + "\n",
        "hostlistsorted" => {
            hostlist::sort(&mut names);
            hostlist::compress(&names) + "\n"
        }
        _ => return Err(format!("cannot show {subject:?}; write hostnames, hostlist or hostlistsorted")),
    };
    // A reader such as `head -1` may stop early.
    let _ = io::stdout().write_all(text.as_bytes());
    Ok(())
}

fn installed_hpcq(places: &Places) -> Option<PathBuf> {
    Some(places.path(INSTALLED_COMMAND)).filter(|path| path.is_file())
}

/// Becomes `hpcq NAME`: the job's own copy, or else one that the image has. Returns only if it fails.
pub fn hand_over(name: &str, arguments: &[OsString]) -> String {
    let Some(hpcq) = installed_hpcq(&Places::inherited()).or_else(|| find_other("hpcq")) else {
        return "this needs hpcq, which the job lacks; set slurmCommands: true in its spec, or else the launcher's image has none".into();
    };
    format!("cannot start {}: {}", hpcq.display(), Command::new(&hpcq).arg(name).args(arguments).exec())
}

/// The first program of that name on PATH that is not this one.
fn find_other(name: &str) -> Option<PathBuf> {
    let own = env::current_exe().ok()?;
    let is_other = |path: &PathBuf| path.is_file() && path.canonicalize().is_ok_and(|target| target != own);
    env::split_paths(&env::var_os("PATH")?).map(|directory| directory.join(name)).find(is_other)
}

/// Becomes a shell, or the command, with the job's variables, directory, umask, limits and profile.
/// Returns only if it fails.
pub fn shell(command: &[OsString], places: &Places) -> Result<(), Error> {
    read_peers(places)?;
    let job = Job::read(places)?;
    let directory = directories::working(&job.launch)?;
    let (mut variables, _) = environment::of_job(&job, places, &directory)?;
    let mut words: Vec<_> = command.iter().map(bytes::os_to_text).collect();
    if words.is_empty() {
        // Only bash can hand the profile's functions on, and only if it has read the profile itself.
        let shell = if find_other("bash").is_some() { "bash" } else { "sh" };
        words = vec![shell.into(), "-c".into(), format!("exec {shell}")];
    }
    let words =
        Vec::from_iter(Profile::prepare(&job, places)?.around_command(words, &mut variables).iter().map(bytes::to_os));
    let submitter = job.launch.submitter.unwrap_or_default();
    submitter.umask.into_iter().for_each(inheritance::set_umask);
    let (limits, _) = inheritance::admit(submitter.limits, submitter.propagate);
    inheritance::set_limits(&limits).map_err(|error| Error::Setup(error.into()))?;
    let error = Command::new(&words[0]).args(&words[1..]).envs(variables.to_os()).current_dir(directory).exec();
    Err(Error::file("start", words[0].as_ref())(error))
}
