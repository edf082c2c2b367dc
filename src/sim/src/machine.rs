//! What a trace is replayed on, and how its users and processors become accounts and tasks there.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use hpcq_sched::{Snapshot, accounts_above, partition_size};
use hpcq_types::{Account, Adjustment, Instant, Job, JobId, Memory, Name, Partition, Request, Seconds, Settings};
use itertools::Itertools;

use crate::arrival::SubmissionRules;
use crate::processors;
use crate::replay::{Submission, one_task};
use crate::swf::{TRACE_ACCOUNT, Trace, TraceJob};

/// The site's objects that every job asks for, by either of their names. `None` is the default.
pub struct JobOptions {
    pub partition: Option<String>,
    pub qos: Option<String>,
    pub account: Option<String>,
}

/// The nodes and the policy that jobs are replayed on.
pub struct Machine {
    pub(crate) site: Snapshot,
    pub(crate) description: String,
    /// The policy in words.
    pub(crate) policy: String,
    /// The cores that the trace's jobs can use.
    pub(crate) cores: u64,
    /// The trace's second 0.
    pub(crate) origin: Instant,
    /// What all jobs ask for, apart from their size and time.
    pub(crate) request: Request,
    pub(crate) is_site: bool,
    pub(crate) rules: Option<SubmissionRules>,
    adjustments: Vec<(Name, Adjustment, bool)>,
    account: Name,
}

impl Machine {
    /// Equal processors, with no limits.
    pub fn of_processors(count: u32) -> Self {
        Self {
            site: processors::site(count),
            description: format!("{count} processors"),
            policy: "default".into(),
            cores: count.into(),
            origin: Instant(0),
            request: Request { memory: Some(Memory::PerNode(1)), ..Request::default() },
            is_site: false,
            rules: None,
            adjustments: Vec::new(),
            account: TRACE_ACCOUNT.into(),
        }
    }

    /// `site` is what the manifests in `directory` declare.
    pub fn of_site(site: Snapshot, directory: &Path, options: &JobOptions) -> Result<Self> {
        let path = directory.display();
        let partition = match find("partition", &site.partitions, &options.partition, |it| &it.slurm_name)? {
            Some(partition) => partition,
            None => site.partitions.values().find(|partition| partition.default).with_context(|| {
                format!("{path} has no default partition; give --partition. It has: {}", names(&site.partitions))
            })?,
        };
        Self::of_nodes(site.clone(), directory, options, Some(partition))
    }

    /// For jobs that name their own partitions, unless `options` name one for all.
    pub fn of_whole_site(site: Snapshot, directory: &Path, options: &JobOptions) -> Result<Self> {
        let partition = find("partition", &site.partitions, &options.partition, |it| &it.slurm_name)?;
        Self::of_nodes(site.clone(), directory, options, partition)
    }

    fn of_nodes(site: Snapshot, directory: &Path, options: &JobOptions, partition: Option<&Partition>) -> Result<Self> {
        let path = directory.display();
        let qos = find("QOS", &site.qoses, &options.qos, |qos| &qos.slurm_name)?;
        let account = find("account", &site.accounts, &options.account, |account| &account.slurm_name)?;
        let size = partition_size(&site, partition.unwrap_or(&Partition::default()));
        let scope = partition.map_or("the site".into(), |partition| format!("partition {}", partition.name));
        ensure!(size.cores > 0, "{scope} has no nodes among the manifests in {path}");

        let nodes = if size.nodes == 1 { "1 node".into() } else { format!("{} nodes", size.nodes) };
        let today = || Instant(jiff::Timestamp::now().as_second());
        Ok(Self {
            description: format!("{path}, {scope}: {nodes}, {} cores", size.cores),
            policy: "the site's".into(),
            cores: size.cores,
            origin: account.and_then(|account| account.budget?.start).unwrap_or_else(today),
            request: Request {
                partitions: partition.map(|partition| partition.name.clone()).into_iter().collect(),
                qos: qos.map(|qos| qos.name.clone()),
                account: account.map(|account| account.name.clone()),
                ..Request::default()
            },
            is_site: true,
            rules: None,
            adjustments: Vec::new(),
            account: account.map_or(TRACE_ACCOUNT.into(), |account| account.name.clone()),
            site,
        })
    }

    /// Replaces the settings with those read from a file, if there is one, and then with EASY backfill, if `easy`.
    pub fn set_policy(&mut self, file: Option<(&Path, Settings)>, easy: bool) {
        let (settings, mut words) = (&mut self.site.settings, Vec::new());
        if let Some((path, read)) = file {
            *settings = read;
            words.push(path.display().to_string());
        }
        if easy {
            *settings = settings.clone().easy();
            words.push("easy".into());
        }
        // A trace's run times already include any cleaning up.
        settings.kill_grace = Seconds(0);
        settings.estimates = false;
        if !words.is_empty() {
            self.policy = words.join(", ");
        }
    }

    /// What else a site declares. Each Adjustment comes with its account, and whether it has a date of its own.
    pub fn with(self, adjustments: Vec<(Name, Adjustment, bool)>, rules: SubmissionRules) -> Self {
        Self { adjustments, rules: Some(rules), ..self }
    }

    /// Call once the origin and the accounts are known.
    pub(crate) fn apply_adjustments(&mut self) -> Result<()> {
        for (account, mut adjustment, is_dated) in std::mem::take(&mut self.adjustments) {
            ensure!(
                self.site.accounts.contains_key(&account),
                "an Adjustment is for the Account {account}, which the site lacks"
            );
            if !is_dated {
                (adjustment.start, adjustment.end) = (self.origin, self.origin + (adjustment.end - adjustment.start));
            }
            let present = || accounts_above(&self.site, &account).iter().map(|above| above.name.clone()).collect();
            adjustment.above.get_or_insert_with(present);
            self.site.usage.entry(account).or_default().adjust(&adjustment, self.origin, self.site.settings.half_life);
        }
        Ok(())
    }

    /// The partition that every job asks for. `None` on equal processors.
    pub(crate) fn partition(&self) -> Option<&Partition> {
        self.site.partitions.get(self.request.partitions.first()?)
    }

    /// Lets the trace's users charge the account, and numbers their jobs in the trace's order.
    pub(crate) fn admit(&mut self, trace: &Trace) -> BTreeMap<JobId, Submission> {
        // The planner is faster with one copy of each name and request.
        let users: BTreeMap<_, Name> =
            trace.jobs.iter().map(|job| (&job.user, format!("user-{}", job.user).into())).collect();
        let mut requests = BTreeMap::new();
        let submissions = trace.jobs.iter().map(|job| {
            let request = requests.entry((job.processors, job.limit)).or_insert_with(|| self.request_of(job));
            let submitted = self.origin + Seconds(job.submitted.unsigned_abs());
            let arrival = Job { submitted, ..one_task(users[&job.user].clone(), request.clone()) };
            Submission { job: arrival, run_time: job.run_time, fails: false }
        });
        let workload = (1..).map(JobId).zip(submissions).collect();
        let new = || Account { name: self.account.clone(), shares: 1, ..Account::default() };
        self.site.accounts.entry(self.account.clone()).or_insert_with(new).users.extend(users.into_values());
        workload
    }

    fn request_of(&self, job: &TraceJob) -> Arc<Request> {
        Arc::new(Request {
            account: Some(self.account.clone()),
            tasks: Some(job.processors),
            time: Some(job.limit),
            has_image: true,
            ..self.request.clone()
        })
    }
}

/// The object that a flag names in either spelling, if the flag was given.
pub(crate) fn find<'a, T>(
    kind: &str,
    objects: &'a BTreeMap<Name, T>,
    flag: &Option<String>,
    slurm_name: fn(&T) -> &Option<Name>,
) -> Result<Option<&'a T>> {
    let Some(wanted) = flag.as_deref() else { return Ok(None) };
    let found = objects.get(wanted).or_else(|| objects.values().find(|it| slurm_name(it).as_deref() == Some(wanted)));
    let found = found.or_else(|| objects.get(&*wanted.replace('_', "-")));
    found.map(Some).ok_or_else(|| anyhow!("the site has no {kind} {wanted}. It has: {}", names(objects)))
}

fn names<T>(objects: &BTreeMap<Name, T>) -> String {
    if objects.is_empty() { "none".into() } else { objects.keys().join(", ") }
}
