//! The options that ask for more than a user has: another user, another group, or a higher priority.

use std::fs;

use hpcq_slurm::options::{Error, Setting, Settings};
use rustix::process::{getgid, getuid};

/// A job runs as the user of its namespace, so `--uid` and `--gid` can only name the caller.
pub fn check_identity(settings: &Settings) -> Result<(), Error> {
    for (key, file, own) in [("uid", "/etc/passwd", getuid().as_raw()), ("gid", "/etc/group", getgid().as_raw())] {
        let Some(setting) = settings.get(key) else { continue };
        let (name, own) = (setting.text(), own.to_string());
        let is_own_line = |line: &str| line.split(':').step_by(2).take(2).eq([name, &own]);
        let is_own = name == own
            || std::env::var("USER").is_ok_and(|user| user == name)
            || fs::read_to_string(file).is_ok_and(|text| text.lines().any(is_own_line));
        if !is_own {
            let advice = "a job has the user and groups of its namespace; to run one as another, submit it in theirs";
            let error = setting.error(format!("error: --{key} only permitted by root user"), advice);
            return Err(Error { exit_code: 255, ..error });
        }
    }
    Ok(())
}

/// Moves a negative `nice` to where only an administrator may set it, and adds `--priority` there.
pub fn set_administrators_part(spec: &mut serde_json::Value, settings: &Settings) -> Result<(), Error> {
    if spec["nice"].as_i64().is_some_and(i64::is_negative) {
        spec["admin"]["nice"] = spec["nice"].take();
    }
    let Some(setting) = settings.get("priority") else { return Ok(()) };
    // srun and salloc keep a value as it was typed.
    let parse = |option| Setting::read(option, setting.text(), &setting.origin).map(|read| read.value.as_u64());
    let option = hpcq_slurm::options::commands::SBATCH.named("priority").filter(|_| !setting.text().is_empty());
    if let Some(priority) = option.map_or(Ok(setting.value.as_u64()), parse)? {
        spec["admin"]["priority"] = priority.into();
    }
    Ok(())
}
