//! `srun --prolog` and `--epilog`: programs that run where `srun` does, with the step's command as their arguments.

use std::collections::BTreeMap;
use std::process::Command;

use hpcq_slurm::options::Settings;
use hpcq_types::bytes;

pub struct Hooks<'a> {
    pub settings: &'a Settings,
    pub command: &'a [String],
    /// Those that describe the job and the step, as far as this process lacks them.
    pub variables: BTreeMap<String, String>,
}

impl Hooks<'_> {
    /// If it fails, the step must not start.
    pub fn prolog(&self) -> Result<(), String> {
        self.run("prolog").map_err(|code| format!("srun prolog failed rc = {code}. Aborting step."))
    }

    pub fn epilog(&self) -> Result<(), String> {
        self.run("epilog").map_err(|code| format!("srun epilog failed status={code}"))
    }

    fn run(&self, key: &str) -> Result<(), String> {
        let Some(program) = self.settings.text(key).filter(|program| !program.eq_ignore_ascii_case("none")) else {
            return Ok(());
        };
        let mut command = Command::new(bytes::to_os(program));
        command.args(self.command.iter().map(bytes::to_os)).env("SLURM_SCRIPT_CONTEXT", format!("{key}_srun"));
        match command.envs(self.variables.iter().map(|(name, value)| (name, bytes::to_os(value)))).status() {
            Ok(status) if status.success() => Ok(()),
            Ok(status) => Err(status.code().map_or_else(|| status.to_string(), |code| code.to_string())),
            Err(error) => Err(format!("127 ({program}: {error})")),
        }
    }
}
