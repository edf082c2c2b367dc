//! The init container. It fills the shared volume with the launcher, its order, its PMIx server, `hpcq`
//! and the files for `/etc`.

use std::{env, fs};

use anyhow::anyhow;
use hpcq_protocol::launch::{self, LAUNCH_FILE, Launch, SCRIPT_FILE, User};
use hpcq_protocol::{container, packing, pmix};

use crate::error::{self, Result, invalid_order};
use crate::job::Job;
use crate::paths::{Paths, write_file};
use crate::pod::etc;

pub fn install(paths: &Paths) -> Result<i32> {
    let order = unpack_order().map_err(invalid_order)?;
    write_file(&paths.shared(LAUNCH_FILE), serde_json::to_vec(&order)?, 0o600)?;
    write_file(&paths.shared(SCRIPT_FILE), unpack(launch::SCRIPT_VARIABLE).map_err(invalid_order)?, 0o600)?;
    let Launch { user, groups, slurm_commands, node, .. } = Job::read(paths)?.launch;
    let User { name, home, .. } = &user;
    if name.is_empty() || [name, home].iter().any(|field| field.contains([':', '\n', '\0'])) {
        return Err(invalid_order(format!("the user {name:?} with the home {home:?} cannot be put in /etc/passwd")));
    }
    let binary = paths.path(launch::INSTALLED_BINARY);
    fs::copy("/proc/self/exe", &binary).map_err(error::file("write", &binary))?;
    let server = paths.path(launch::IMAGE_BINARY).with_file_name(pmix::PROGRAM);
    // An administrator may name an image that holds only the launcher.
    if server.exists() {
        fs::copy(&server, binary.with_file_name(pmix::PROGRAM)).map_err(error::file("copy", &server))?;
    }
    let command = paths.path(launch::IMAGE_COMMAND);
    if slurm_commands && command.exists() {
        fs::copy(&command, paths.path(launch::INSTALLED_COMMAND)).map_err(error::file("copy", &command))?;
    }
    let program = paths.path(container::IMAGE_PROGRAM);
    if node.user_namespaces && program.exists() {
        fs::copy(&program, paths.path(container::INSTALLED_PROGRAM)).map_err(error::file("copy", &program))?;
    }
    etc::create(paths, &user, &groups).map(|()| 0)
}

fn unpack_order() -> Result<Launch> {
    let node = serde_json::from_slice(&unpack(launch::NODE_VARIABLE)?)?;
    Ok(serde_json::from_slice::<Launch>(&unpack(launch::LAUNCH_VARIABLE)?)?.on(node))
}

fn unpack(prefix: &str) -> Result<Vec<u8>> {
    packing::from_variables(prefix, |name| env::var(name).ok()).map_err(|error| anyhow!("{prefix}: {error}"))
}
