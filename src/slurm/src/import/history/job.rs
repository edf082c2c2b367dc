//! A job's line.

use hpcq_protocol::history::{Actor, Entry, FromSlurm, Used};
use hpcq_protocol::records::{Job, Part, Per, Priority, Private, Size, State, User};
use hpcq_types::array::{self, Array, format_indexes};
use hpcq_types::text::{excerpt, number};
use jiff::tz::TimeZone;

use super::header::Fields;
use super::values::{Fallible, megabytes};
use crate::keys::names::object_name;

/// For a file without the field Cluster.
const CLUSTER: &str = "slurm";
/// For a file without the fields UID and GID: nobody's.
pub const NO_ID: u32 = 65_534;

/// Reads `41`, `41_3`, `41_[3-9%2]` or `41+1`.
fn job_id(text: &str) -> Option<(u64, Option<Array>, Option<u32>)> {
    let (id, array, component) = match (text.split_once('_'), text.split_once('+')) {
        (Some((id, tasks)), _) => {
            // sacct cuts a long list short. These tasks never ran, so nothing that was used is lost with the rest.
            let whole = tasks.split_once("...").and_then(|(start, _)| start.rsplit_once(','));
            let tasks = whole.map_or(tasks, |(whole, _)| whole.trim_start_matches('['));
            (id, Some(array::parse(tasks).ok()?), None)
        }
        (None, Some((id, component))) => (id, None, Some(component.parse().ok()?)),
        (None, None) => (text, None, None),
    };
    Some((number(id).filter(|id| (1..=u32::MAX.into()).contains(id))?, array, component))
}

/// `None` if it has not ended.
pub fn read(fields: &Fields, zone: &TimeZone) -> Fallible<Option<Entry>> {
    let (state, other_state) = fields.state()?;
    let (start, end) = fields.run(zone)?;
    let Some(end) = end.filter(|_| state.is_finished()) else { return Ok(None) };
    let (id, array, component) = fields.read("JobID", "41, 41_3 or 41_[3-9]", job_id)?.ok_or("JobID is empty")?;
    let submitted = fields.moment("Submit", zone)?.ok_or("Submit is no time")?;
    let node_list = fields.owned("NodeList").filter(|nodes| nodes != "None assigned");
    // Before 23.02, a job that was cancelled while it waited starts at its end.
    let has_no_nodes = fields.text("NodeList").is_some() && node_list.is_none();
    let start = start.filter(|_| !has_no_nodes);
    let (allocated, billing) = fields.allocated()?;
    let (requested, memory, requested_billing) = requested(fields, allocated)?;
    let cluster = fields.owned("Cluster").unwrap_or_else(|| CLUSTER.into());
    let own_id = id + u64::from(component.unwrap_or(0));
    let indexes = array.as_ref().map(|array| format_indexes(&array.indexes));
    let exit_code = fields.ending("ExitCode")?;
    let restarts = fields.small("Restarts")?.unwrap_or(0);
    let job = Job {
        id,
        name: fields.owned("JobName").unwrap_or_default(),
        user: user(fields)?,
        object_uid: format!("slurm-{}-{own_id}-{}", object_name(&cluster), submitted.as_second()),
        cluster,
        submitted,
        array: indexes.clone(),
        throttle: array.and_then(|array| array.throttle),
        features: fields.owned("Constraints"),
        licenses: fields.owned("Licenses"),
        reservation: fields.owned("Reservation"),
        exclusive: fields.text("Exclusive") == Some("NODE"),
        // sacct tells neither of these two.
        tasks: requested.cpus.max(1),
        cpus_per_task: 1,
        requested,
        memory_megabytes: memory,
        private: Some(Private {
            submit_line: fields.submit_line(),
            directory: fields.owned("WorkDir"),
            comment: fields.owned("Comment"),
            input: fields.owned("StdIn"),
            output: fields.owned("StdOut"),
            error: fields.owned("StdErr"),
            ..Private::default()
        }),
        ..Job::default()
    };
    let total = fields.small("Priority")?.map(i64::from);
    let part = Part {
        indexes,
        state,
        reason: fields.owned("Reason").filter(|reason| reason != "None"),
        partition: fields.owned("Partition"),
        qos: fields.owned("QOS"),
        account: fields.owned("Account"),
        time_limit_seconds: fields.time_limit()?,
        node_list,
        allocated: start.map(|_| allocated),
        billing: billing.or(requested_billing).map(|billing| billing as f64),
        start,
        end: Some(end),
        never_ran: start.is_none(),
        exit_code: exit_code
            .map(|(code, signal)| if signal > 0 && state != State::OutOfMemory { 128 + signal } else { code }),
        restarts,
        priority: total.map(|total| Priority { total, ..Priority::default() }),
        ..Part::default()
    };
    let canceller = fields.text("State").and_then(|state| state.strip_prefix("CANCELLED by ")?.parse().ok());
    let used = fields.cpu_milliseconds()?.filter(|_| start.is_some());
    let mut entry = Entry {
        task_id: fields.read("JobIDRaw", "41", number)?.unwrap_or(own_id),
        attempt: restarts.saturating_add(1),
        summary: start.is_none(),
        imported: true,
        requeued: other_state == Some("REQUEUED"),
        eligible: if fields.text("Eligible").is_some() { fields.moment("Eligible", zone)? } else { Some(submitted) },
        cancelled_by: canceller.map(|uid| Actor { username: canceller_name(uid, &job.user), uid: Some(uid) }),
        used: used.map(|(user_milliseconds, system_milliseconds)| Used {
            user_milliseconds,
            system_milliseconds,
            ..Used::default()
        }),
        from_slurm: Some(FromSlurm {
            component,
            state: other_state.map(String::from),
            exit_code,
            derived_exit_code: fields.ending("DerivedExitCode")?,
            failed_node: fields.owned("FailedNode"),
            suspended_seconds: fields.seconds("Suspended")?.unwrap_or(0),
        }),
        job,
        part,
        ..Entry::default()
    };
    let seconds = fields.elapsed()?.unwrap_or(u64::MAX).min(entry.elapsed());
    entry.charge = billing.unwrap_or(allocated.cpus).saturating_mul(seconds).saturating_mul(1000);
    Ok(Some(entry))
}

fn canceller_name(uid: u32, owner: &User) -> String {
    match uid {
        _ if uid == owner.uid => owner.login.clone(),
        0 => "root".into(),
        _ => uid.to_string(),
    }
}

fn user(fields: &Fields) -> Fallible<User> {
    // A login that the old cluster no longer knows is left blank, or given as its uid.
    let login = fields.owned("User").or(fields.owned("UID")).ok_or("User is empty")?;
    Ok(User {
        namespace: login.to_lowercase().replace(['_', '.', '@'], "-"),
        uid: fields.small("UID")?.unwrap_or(NO_ID),
        gid: fields.small("GID")?.unwrap_or(NO_ID),
        group: fields.owned("Group").filter(|group| *group != login),
        login,
    })
}

/// A size, its memory as it was asked for, and its billing.
type Request = (Size, Option<(u64, Per)>, Option<u64>);

fn requested(fields: &Fields, allocated: Size) -> Fallible<Request> {
    let cpus = fields.count("ReqCPUS")?.unwrap_or(allocated.cpus);
    let nodes = fields.count("ReqNodes")?.or(fields.count("NNodes")?).unwrap_or(allocated.nodes);
    let (mut size, billing) = fields.resources("ReqTRES")?.unwrap_or((Size { cpus, nodes, ..allocated }, None));
    let mut memory = None;
    if let Some(text) = fields.text("ReqMem").map(|text| text.trim_end_matches('?')) {
        // Before 21.08 it ends with c or n, for each CPU or node.
        let amount = megabytes(text.trim_end_matches(['c', 'n']));
        let amount = amount.ok_or_else(|| format!("ReqMem cannot be {:?}; sacct writes it as in 8G", excerpt(text)))?;
        let (each, count) = match text.chars().last() {
            Some('c') => (Some(Per::Cpu), size.cpus),
            Some('n') => (Some(Per::Node), size.nodes),
            _ => (None, 1),
        };
        memory = each.map(|per| (amount, per));
        if fields.text("ReqTRES").is_none() {
            size.memory_megabytes = Some(amount.saturating_mul(count));
        }
    }
    let on_each_node = size.memory_megabytes.map(|amount| (amount / size.nodes.max(1), Per::Node));
    Ok((size, memory.or(on_each_node), billing))
}
