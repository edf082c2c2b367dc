//! An HpcJob in the planner's terms.

use std::sync::Arc;

use hpcq_types::signal::Warning;
use hpcq_types::{self as types, IndexSet, Instant};
use kube::ResourceExt;

use super::actions::Actions;
use super::admin::Admin;
use super::container::JobContainer;
use super::files::{MOST_MOUNTS, NO_NUL, Submitter, check_variable};
use super::spec::HpcJobSpec;
use super::task_changes::TaskChanges;
use super::{HpcJob, rules};
use crate::cron::Schedule;
use crate::invalid::{require, section};
use crate::mail::{self, MailTypes};
use crate::payload::Payload;
use crate::validation::number::{LIMIT, RANK, SERIAL};
use crate::validation::{at_most, text, time};
use crate::{Invalid, Validate};

#[derive(Clone, Debug, PartialEq)]
pub struct ValidJob {
    /// The job as it arrives: with no id, not accepted, and every task pending.
    pub job: types::Job,
    pub warning: Option<Warning>,
    pub deadline: Option<Instant>,
    pub schedule: Option<Schedule>,
    pub task_changes: TaskChanges,
}

impl Validate for HpcJob {
    type Output = ValidJob;

    fn read_spec(&self) -> Result<ValidJob, Invalid> {
        let spec = &self.spec;
        spec.check_program()?;
        spec.check_files()?;
        let name: types::Name = self.name_any().into();
        let submitted = Instant(self.metadata.creation_timestamp.as_ref().map_or(0, |created| created.0.as_second()));
        let throttle = LIMIT.read("arrayThrottle", spec.array_throttle)?.map(|most| (most > 0).then_some(most));
        require(throttle.is_none() || spec.array.is_some(), "arrayThrottle", rules::SOME_ARRAY)?;
        let (array, indexes) = match text::ARRAY.read("array", &spec.array, hpcq_types::array::parse)? {
            Some(array) => (Some(types::Array { throttle: throttle.unwrap_or(array.throttle) }), array.indexes),
            None => (None, IndexSet::from_iter([0_u32])),
        };
        section("admin", &spec.admin, Admin::check)?;
        let (admin, own_nice) = (spec.admin.as_ref(), RANK.read("nice", spec.nice)?);
        let adjustment = types::QueueAdjustment {
            held_by_administrator: spec.is_held_by_administrator(),
            priority: admin.and_then(|admin| admin.priority),
            top: SERIAL.read("top", spec.top)?,
            held_tasks: IndexSet::new(),
        };
        let job = types::Job {
            user: self.namespace().unwrap_or_default().into(),
            job_name: text::JOB_NAME.name("jobName", &spec.job_name)?.unwrap_or_else(|| name.clone()),
            name,
            submitted,
            request: Arc::new(spec.request()?),
            held: spec.is_held(),
            nice: admin.and_then(|admin| admin.nice).or(own_nice.map(u32::cast_signed)).unwrap_or_default(),
            adjustment: (adjustment != types::QueueAdjustment::default()).then(|| Box::new(adjustment)),
            begin: time::begin("begin", &spec.begin, submitted)?,
            array,
            tasks: types::Tasks { all: indexes.clone(), pending: indexes, ..Default::default() },
            dependency: text::DEPENDENCY.read("dependency", &spec.dependency, str::parse)?,
            ..Default::default()
        };
        let zone = spec.cron_time_zone.as_deref();
        let schedule = spec.cron.as_ref().map(|times| Schedule::new(times, zone)).transpose()?;
        let warning = text::SIGNAL.read("signal", &spec.signal, str::parse)?;
        let deadline = time::begin("deadline", &spec.deadline, submitted)?;
        Ok(ValidJob { job, warning, schedule, deadline, task_changes: TaskChanges::of(spec)? })
    }
}

impl HpcJobSpec {
    fn check_program(&self) -> Result<(), Invalid> {
        let is_stored = self.payload.as_ref().is_some_and(|payload| payload.script.is_some());
        let programs = [self.script.is_some(), self.command.is_some(), is_stored];
        require(programs.into_iter().filter(|set| *set).count() == 1, "script", rules::ONE_PROGRAM)?;
        section("payload", &self.payload, Payload::check)?;
        if let Some(script) = &self.script {
            require(script.len() <= rules::SCRIPT_BYTES, "script", rules::SMALL_SCRIPT)?;
            require(!script.trim_ascii().is_empty(), "script", rules::SOME_SCRIPT)?;
        }
        if let Some(command) = &self.command {
            require(command.first().is_some_and(|program| !program.is_empty()), "command", rules::SOME_COMMAND)?;
            at_most(rules::MOST_WORDS, "command", command.len())?;
        }
        require(self.arguments.is_none() || self.has_script(), "arguments", rules::SCRIPT_ARGUMENTS)?;
        at_most(rules::MOST_WORDS, "arguments", self.arguments.iter().flatten().count())?;
        let (words, variables) = (self.command.iter().chain(&self.arguments).flatten(), self.env.iter().flatten());
        at_most(rules::MOST_VARIABLES, "env", variables.clone().count())?;
        let word_bytes: usize = words.clone().map(String::len).sum();
        let variable_bytes: usize = variables.clone().map(|(name, value)| name.len() + value.len()).sum();
        let words_field = if self.command.is_some() { "command" } else { "arguments" };
        let larger = if word_bytes > variable_bytes { words_field } else { "env" };
        require(word_bytes + variable_bytes <= rules::WORDS_AND_VARIABLES_BYTES, larger, rules::SMALL_ENV)?;
        require(!words.clone().any(|word| word.contains('\0')), "command", NO_NUL)?;
        variables.into_iter().try_for_each(|(name, value)| check_variable(name, value))?;
        text::DIRECTORY.name("workingDir", &self.working_dir).map(drop)
    }

    fn check_files(&self) -> Result<(), Invalid> {
        let mounts = self.mounts.as_deref().unwrap_or_default();
        at_most(MOST_MOUNTS, "mounts", mounts.len())?;
        for (index, mount) in mounts.iter().enumerate() {
            mount.check().map_err(|error| error.within(&format!("mounts[{index}]")))?;
        }
        section("container", &self.container, JobContainer::check)?;
        text::REFERENCES.read("imagePullSecrets", &self.image_pull_secrets)?;
        for (field, pattern) in [("output", &self.output), ("error", &self.error), ("input", &self.input)] {
            text::FILE_PATTERN.name(field, pattern)?;
        }
        for (field, note) in [("comment", &self.comment), ("wckey", &self.wckey), ("extra", &self.extra)] {
            text::LINE.name(field, note)?;
        }
        text::LINE.read("mailType", &self.mail_type, str::parse::<MailTypes>)?;
        text::LINE.read("mailUser", &self.mail_user, |list| mail::recipients(list).map(drop))?;
        section("submitter", &self.submitter, Submitter::check)
    }
}

impl TaskChanges {
    pub fn of(spec: &HpcJobSpec) -> Result<Self, Invalid> {
        Self::read(spec.task_times.as_deref().unwrap_or_default(), &spec.held_tasks, spec.admin.as_ref())
    }
}

impl Actions {
    pub fn of(spec: &HpcJobSpec) -> Self {
        let mut actions = Self::default();
        for (name, action) in spec.actions.iter().flatten() {
            if let Err(fault) = actions.add(name, action) {
                actions.faults.push(fault.within(&format!("spec.actions.{name:.63}")));
            }
        }
        actions
    }
}
