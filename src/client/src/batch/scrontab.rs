//! `hpcq scrontab`

use std::io::{IsTerminal, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::{env, fs, io};

use anyhow::{Context, bail, ensure};
use hpcq_slurm::options::{Error, Origin};
use hpcq_slurm::scrontab::{self, MOST_BYTES};
use hpcq_types::bytes;

use super::crontab::{Crontab, NAME, check};
use super::payload::random_text;
use crate::cluster;
use crate::console::{print, read_text, say};
use crate::runtime::block_on;

const EXAMPLE: &str = "\
# Each entry is a job that is queued again after every run. #SCRON lines give sbatch's options to the next entry.
#
# minute (0-59)  hour (0-23)  day (1-31)  month (1-12 or jan)  weekday (0-7 or sun)  command
#
# #SCRON --time=10 --output=backup.out --open-mode=append
# 30 2 * * mon-fri ./backup.sh
";

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("action").args(["file", "edit", "list", "remove"]))]
pub struct Arguments {
    /// Install this crontab; - is standard input, which is also read if it is no terminal
    file: Option<PathBuf>,
    /// Edit the crontab with VISUAL or EDITOR, as is done by default on a terminal
    #[arg(short)]
    edit: bool,
    /// Print the crontab
    #[arg(short)]
    list: bool,
    /// Remove the crontab; a run that is under way goes on
    #[arg(short)]
    remove: bool,
    /// For an administrator, the namespace of the user whose crontab it is
    #[arg(short)]
    user: Option<String>,
    /// Print each new job's id
    #[arg(short, action = clap::ArgAction::Count)]
    verbose: u8,
}

pub fn run(arguments: Arguments) -> ExitCode {
    block_on(act(arguments)).unwrap_or_else(|error| {
        match error.downcast::<Error>() {
            Ok(error) => say(NAME, error),
            Err(error) => say(NAME, format_args!("fatal: {error:#}")),
        }
        ExitCode::FAILURE
    })
}

async fn act(Arguments { file, edit, list, remove, user, verbose }: Arguments) -> anyhow::Result<ExitCode> {
    let is_terminal = io::stdin().is_terminal();
    ensure!(is_terminal || !edit, "Standard input is not a TTY\nto install a file, write scrontab FILE");
    // A mistake in the file is reported even with no cluster.
    let file = file.or_else(|| (!is_terminal && !list && !remove).then(|| "-".into()));
    let installed = file.map(|path| {
        let text =
            read_text(&path, 1 << 20).map_err(|cause| anyhow::anyhow!("failed to open {}\n{cause}", path.display()))?;
        let name = if path.as_os_str() == "-" { "standard input".into() } else { bytes::os_to_text(path) };
        anyhow::Ok(check(&name, &text)?)
    });
    let installed = installed.transpose()?;
    let client = cluster::connect().await?;
    let other = user.filter(|user| env::var("USER").ok().as_ref() != Some(user));
    let namespace = other.unwrap_or_else(|| client.default_namespace().into());
    let crontab = Crontab::load(client, &namespace).await?;
    match (installed, crontab.listing()) {
        (Some(checked), _) => crontab.replace(checked, verbose > 0).await?,
        _ if remove => crontab.remove().await?,
        (_, Some(text)) if list => print(&bytes::from_text(&text))?,
        (_, None) if list => {
            print(&format!("no crontab for {namespace}\n"))?;
            return Ok(ExitCode::FAILURE);
        }
        (_, text) => return edit_until_installed(&crontab, text.unwrap_or_else(|| EXAMPLE.into()), verbose > 0).await,
    }
    Ok(ExitCode::SUCCESS)
}

async fn edit_until_installed(crontab: &Crontab, mut text: String, is_verbose: bool) -> anyhow::Result<ExitCode> {
    loop {
        text = edited(&text)?;
        let outcome = async { crontab.replace(check("crontab", &text)?, is_verbose).await }.await;
        let Err(error) = outcome else { return Ok(ExitCode::SUCCESS) };
        say(NAME, format_args!("{error:#}"));
        if let Some(Error { origin: Origin::Line(_, line), .. }) = error.downcast_ref() {
            text = scrontab::comment_out(&text, &[*line..=*line], "#BAD: ");
            print("The failed line is commented out with #BAD:\n")?;
        }
        print("Do you want to retry the edit? (y/n) ").and_then(|()| io::stdout().flush())?;
        if !io::stdin().lines().next().transpose()?.is_some_and(|answer| answer.trim().starts_with(['y', 'Y'])) {
            return Ok(ExitCode::FAILURE);
        }
    }
}

/// The text after the user's editor has had it, in a file that only they can read.
fn edited(text: &str) -> anyhow::Result<String> {
    let path = env::temp_dir().join(format!("scrontab-{}", random_text()));
    let file = fs::File::options().write(true).create_new(true).mode(0o600).open(&path);
    let written = file.and_then(|mut file| file.write_all(&bytes::from_text(text)));
    written.with_context(|| format!("error creating temp crontab file '{}'", path.display()))?;
    let mut editor =
        ["VISUAL", "EDITOR"].into_iter().filter_map(env::var_os).find(|it| !it.is_empty()).unwrap_or("vi".into());
    // The variable may have options in it, as in `code --wait`.
    editor.push(" \"$1\"");
    let status = Command::new("/bin/sh").arg("-c").arg(editor).arg(NAME).arg(&path).status();
    let text = read_text(&path, MOST_BYTES * 4);
    let _ = fs::remove_file(&path);
    if !status?.success() {
        bail!("editor returned non-zero exit code");
    }
    text.map_err(anyhow::Error::msg)
}
