//! `hpcq history import`

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use encoding_rs_io::DecodeReaderBytes;
use hpcq_api::Identity;
use hpcq_client::cluster::list;
use hpcq_client::console::print;
use hpcq_client::queue::client::Queue;
use hpcq_client::queue::history;
use hpcq_protocol::history::{Entry, Item, pack};
use hpcq_slurm::import::history::{MOST_RECORD_BYTES, NO_ID, Reader, Skipped};
use itertools::Itertools;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, ResourceExt};

use super::backup::Stored;

/// Before packing. An entry that is larger loses its last steps, so a batch stays well within what the server unpacks.
const BATCH_BYTES: usize = 4 << 20;
const MOST_NAMES_SHOWN: usize = 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// The output of: sacct --allusers --duplicates --parsable2 --noconvert --format ALL --starttime DATE; or - for
    /// standard input
    file: PathBuf,
    /// The time zone in which sacct ran, such as Europe/Rome; by default this machine's
    #[arg(long, value_name = "ZONE")]
    time_zone: Option<String>,
    /// Check the file and say what it holds, with no cluster
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(Arguments { file, time_zone, dry_run }: Arguments) -> Result<()> {
    let zone = match time_zone {
        Some(name) => {
            TimeZone::get(&name).with_context(|| format!("{name:?} is no time zone; write one such as Europe/Rome"))?
        }
        None => crate::time_zone::local()?,
    };
    let open = || File::open(&file).with_context(|| format!("cannot open {}", file.display()));
    let source: Box<dyn Read> = if file.as_os_str() == "-" { Box::new(io::stdin()) } else { Box::new(open()?) };
    let mut import = Import::default();
    if !dry_run {
        let queue = Queue::connect().await?;
        import.users = Some(Users::read(&queue).await.context("cannot list the users, as an administrator can")?);
        import.queue = Some(queue);
    }
    let outcome = import.all(BufReader::new(DecodeReaderBytes::new(source)), Reader::new(zone.clone())).await;
    let skipped = outcome.with_context(|| match import.stored {
        0 => format!("nothing was imported from {}", file.display()),
        count => {
            format!("only {count} attempts were imported from {}; importing it again stores none twice", file.display())
        }
    })?;
    Ok(print(&import.report(skipped, &zone))?)
}

/// The cluster's users.
#[derive(Default)]
struct Users {
    /// Each with their namespace.
    by_login: BTreeMap<String, (String, Identity)>,
    /// Every namespace that there is.
    namespaces: BTreeSet<String>,
}

impl Users {
    async fn read(queue: &Queue) -> Result<Self> {
        let mut users = Self::default();
        for namespace in list(&Api::<Namespace>::all(queue.client.clone()), "").await? {
            let name = namespace.name_any();
            let is_user = namespace.labels().contains_key("hpcq.io/user")
                || namespace.annotations().contains_key(hpcq_api::identity::LOGIN);
            if let Some(identity) = Identity::read(&name, namespace.annotations()).ok().filter(|_| is_user) {
                users.by_login.entry(identity.login.clone()).or_insert((name.clone(), identity));
            }
            users.namespaces.insert(name);
        }
        Ok(users)
    }

    /// Gives the entry to the user who has its login. Returns whether there is one.
    fn assign(&self, entry: &mut Entry) -> bool {
        let user = &mut entry.job.user;
        let Some((namespace, identity)) = self.by_login.get(&user.login) else {
            // Whoever has a namespace may read its jobs' command lines. No namespace can have this name.
            if self.namespaces.contains(&user.namespace) {
                user.namespace = format!("slurm:{}", user.login);
            }
            return false;
        };
        user.namespace.clone_from(namespace);
        if user.uid == NO_ID {
            user.uid = identity.uid;
        }
        if user.gid == NO_ID {
            user.gid = identity.gid;
        }
        true
    }
}

#[derive(Default)]
struct Import {
    /// Neither is there in a dry run.
    queue: Option<Queue>,
    users: Option<Users>,
    /// Items as lines of JSON.
    batch: Vec<u8>,
    attempts: u64,
    stored: u64,
    /// Of those stored, the ones that the history did not have.
    new: u64,
    steps: u64,
    steps_dropped: u64,
    charge: u64,
    ends: Option<(Timestamp, Timestamp)>,
    logins: BTreeSet<String>,
    unknown_logins: BTreeSet<String>,
}

impl Import {
    async fn all(&mut self, mut source: impl BufRead, mut reader: Reader) -> Result<Skipped> {
        let mut line = Vec::new();
        while source.by_ref().take(MOST_RECORD_BYTES as u64 + 1).read_until(b'\n', &mut line)? > 0 {
            if let Some(entry) = reader.read(&String::from_utf8_lossy(&line))? {
                self.add(entry).await?;
            }
            line.clear();
        }
        let (last, skipped) = reader.finish()?;
        for entry in last {
            self.add(entry).await?;
        }
        self.send().await?;
        Ok(skipped)
    }

    async fn add(&mut self, mut entry: Entry) -> Result<()> {
        if self.users.as_ref().is_some_and(|users| !users.assign(&mut entry)) {
            self.unknown_logins.insert(entry.job.user.login.clone());
        }
        self.logins.insert(entry.job.user.login.clone());
        let end = entry.part.end.unwrap_or_default();
        self.ends = Some(self.ends.map_or((end, end), |(first, last)| (first.min(end), last.max(end))));
        (self.attempts, self.charge) = (self.attempts + 1, self.charge.saturating_add(entry.charge));
        let steps = entry.steps.len();
        let mut item = serde_json::to_vec(&Item::Entry(entry.clone().into()))?;
        while item.len() > BATCH_BYTES && !entry.steps.is_empty() {
            entry.steps.truncate(entry.steps.len() * BATCH_BYTES / item.len());
            item = serde_json::to_vec(&Item::Entry(entry.clone().into()))?;
        }
        self.steps += entry.steps.len() as u64;
        self.steps_dropped += (steps - entry.steps.len()) as u64;
        self.batch.extend(item);
        self.batch.push(b'\n');
        if self.batch.len() >= BATCH_BYTES { self.send().await } else { Ok(()) }
    }

    async fn send(&mut self) -> Result<()> {
        let batch = std::mem::take(&mut self.batch);
        if let Some(queue) = self.queue.as_ref().filter(|_| !batch.is_empty()) {
            let answer = history::post(queue, "items", &pack(&batch)).await.map_err(|cause| anyhow!("{cause}"))?;
            self.new += serde_json::from_slice::<Stored>(&answer).context("cannot read the server's answer")?.entries;
            self.stored = self.attempts;
        }
        Ok(())
    }

    fn report(&self, skipped: Skipped, zone: &TimeZone) -> String {
        let (verb, hours) =
            (if self.queue.is_some() { "Imported" } else { "Would import" }, self.charge as f64 / 3.6e6);
        let (attempts, steps, users) = (self.attempts, self.steps, self.logins.len());
        let mut lines =
            vec![format!("{verb} {attempts} attempts and {steps} steps of {users} users: {hours:.2} core-hours.")];
        if let count @ 1.. = self.stored.saturating_sub(self.new) {
            lines.push(format!("{count} of these attempts were in the history already."));
        }
        if let Some((first, last)) = self.ends {
            let [first, last] = [first, last].map(|end| end.to_zoned(zone.clone()).strftime("%F %T %:z").to_string());
            lines.push(format!("They ended from {first} to {last}."));
        }
        if skipped.unfinished > 0 {
            lines.push(format!(
                "Skipped {} jobs that had not ended. Import a later file to add them.",
                skipped.unfinished
            ));
        }
        if let count @ 1.. = skipped.steps + self.steps_dropped {
            lines.push(format!(
                "Skipped {count} steps that do not follow their job's line, never started, or are too many."
            ));
        }
        if let count @ 1.. = self.unknown_logins.len() {
            let names = self.unknown_logins.iter().take(MOST_NAMES_SHOWN).map(|login| login.escape_debug()).join(", ");
            let more = if count > MOST_NAMES_SHOWN { ", ..." } else { "" };
            lines.push(format!("{count} logins belong to no user here: {names}{more}"));
        }
        lines.join("\n") + "\n"
    }
}
