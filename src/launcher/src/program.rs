//! What this node is to run, checked before any node starts.

use std::ffi::OsString;
use std::io::{self, PipeReader};
use std::net::IpAddr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use rustix::fs::{Access, Mode};
use rustix::process::{Pid, umask};

use crate::environment::{self, Surroundings, VISIBLE_GPUS};
use crate::error::Error;
use crate::job::Job;
use crate::places::Places;
use crate::{exec, script};

pub struct Program {
    command_line: Vec<OsString>,
    surroundings: Surroundings,
}

impl Program {
    pub fn prepare(job: &Job, places: &Places, head_address: IpAddr) -> Result<Self, Error> {
        let command_line = if job.has_script() {
            script::prepare(places)?
        } else {
            job.launch.command.iter().map(OsString::from).collect()
        };
        let surroundings = Surroundings {
            working_directory: working_directory(job)?,
            temporary_directory: temporary_directory(places)?,
            head_address,
            plugin_gpus: env::var(VISIBLE_GPUS).unwrap_or_default(),
            umask: current_umask(),
        };
        Ok(Self { command_line, surroundings })
    }

    /// Starts the task of that rank, or the script. Both its streams share one pipe, which keeps their order.
    pub fn spawn(&self, job: &Job, task: Option<u32>) -> io::Result<(Pid, PipeReader)> {
        let (reader, writer) = io::pipe()?;
        let child = Command::new(env::current_exe()?)
            .arg(exec::SUBCOMMAND)
            .args(&self.command_line)
            .envs(environment::variables(job, &self.surroundings, task))
            .current_dir(&self.surroundings.working_directory)
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            // Otherwise a script's `kill 0` would reach the launcher and pass for a cancellation.
            .process_group(0)
            .spawn()?;
        Ok((Pid::from_child(&child), reader))
    }
}

fn working_directory(job: &Job) -> Result<PathBuf, Error> {
    let of_image = env::current_dir().ok().filter(|directory| directory != Path::new("/"));
    let mut directory = of_image.unwrap_or_else(|| job.launch.user.home.clone().into());
    directory.extend(&job.launch.working_directory);
    // Looking up `.` inside it proves both that it is a directory and that the user may enter it.
    fs::metadata(directory.join(".")).map_err(Error::file("enter the working directory", &directory))?;
    Ok(directory.components().collect())
}

fn temporary_directory(places: &Places) -> Result<PathBuf, Error> {
    let usual = places.path("/tmp");
    if rustix::fs::access(&usual, Access::WRITE_OK | Access::EXEC_OK).is_ok() {
        return Ok(usual);
    }
    let spare = places.shared("tmp");
    fs::create_dir_all(&spare).map_err(Error::file("create", &spare))?;
    Ok(spare)
}

/// The only call that reads the mask also sets it.
fn current_umask() -> u32 {
    let mask = umask(Mode::empty());
    umask(mask);
    mask.bits()
}
