//! The init container. It fills the shared volume with the launcher, its order, `hpcq` and the files for `/etc`.

use std::{env, fs};

use hpcq_protocol::launch::{
    IMAGE_COMMAND, INSTALLED_BINARY, INSTALLED_COMMAND, LAUNCH_FILE, LAUNCH_VARIABLE, Launch, NODE_VARIABLE, OnNode,
    SCRIPT_FILE, SCRIPT_VARIABLE, User,
};
use hpcq_protocol::packing;

use crate::error::Error;
use crate::job::Job;
use crate::paths::{Paths, write_file};
use crate::pod::etc;

pub fn install(paths: &Paths) -> Result<(), Error> {
    unpack_order(paths)?;
    let Launch { user, groups, slurm_commands, .. } = Job::read(paths)?.launch;
    if user.name.is_empty() || [&user.name, &user.home].iter().any(|field| field.contains([':', '\n', '\0'])) {
        let User { name, home, .. } = user;
        return Err(Error::Launch(format!("the user {name:?} with the home {home:?} cannot be put in /etc/passwd")));
    }
    let binary = paths.path(INSTALLED_BINARY);
    fs::copy("/proc/self/exe", &binary).map_err(Error::file("write", &binary))?;
    let command = paths.path(IMAGE_COMMAND);
    // An administrator may name an image that holds only the launcher.
    if slurm_commands && command.exists() {
        fs::copy(&command, paths.path(INSTALLED_COMMAND)).map_err(Error::file("copy", &command))?;
    }
    etc::create(paths, &user, &groups)
}

fn unpack_order(paths: &Paths) -> Result<(), Error> {
    let unpack = |prefix: &str| {
        let unpacked = packing::from_variables(prefix, |name| env::var(name).ok());
        unpacked.map_err(|error| Error::Launch(format!("{prefix}: {error}")))
    };
    let invalid = |error: serde_json::Error| Error::Launch(error.to_string());
    let on_node: OnNode = serde_json::from_slice(&unpack(NODE_VARIABLE)?).map_err(invalid)?;
    let launch = on_node.laid_over(serde_json::from_slice(&unpack(LAUNCH_VARIABLE)?).map_err(invalid)?);
    write_file(&paths.shared(LAUNCH_FILE), serde_json::to_vec(&launch).map_err(invalid)?, 0o600)?;
    write_file(&paths.shared(SCRIPT_FILE), unpack(SCRIPT_VARIABLE)?, 0o600)
}
