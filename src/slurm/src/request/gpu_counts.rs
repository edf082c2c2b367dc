//! The counts of GPUs that a job's options give, and the checks that Slurm makes on them together.

use itertools::Itertools;

use super::spec::JobSpec;
use crate::options::gres::{Entry, INVALID, parse_gpus, parse_gres};
use crate::options::{Error, Setting, Settings, Warning};

pub(super) const BAD_SPEC: &str = "Failed to validate job spec";
const KEEP_ONE: &str = "keep one count of GPUs";
/// An HpcJob's limit.
const MOST_TYPES: usize = 4;

/// A count of GPUs, and the option that gave it.
#[derive(Clone)]
pub(super) struct Asked<'a> {
    pub count: u64,
    /// How many are of each type. Empty if they may be of any.
    pub types: Vec<(&'a str, u64)>,
    pub setting: &'a Setting,
}

/// Slurm's refusal of generic resources.
pub(super) fn invalid(setting: &Setting, cause: impl AsRef<str>, advice: impl Into<String>) -> Error {
    setting.error(format!("error: {}\n{INVALID}", cause.as_ref()), advice)
}

fn with_and_without_type(setting: &Setting) -> Error {
    let cause = "Invalid GRES specification (with and without type identification)";
    invalid(setting, cause, "name the type in every count of GPUs, or in none")
}

impl<'a> Asked<'a> {
    /// Of two counts for one type, the last holds.
    fn of(entries: Vec<Entry<'a>>, setting: &'a Setting) -> Result<Option<Self>, Error> {
        let last = entries.into_iter().rev().unique_by(|entry| entry.model.map(str::to_ascii_lowercase));
        let kept = last.filter(|entry| entry.count > 0).collect_vec();
        let types = kept.iter().rev().filter_map(|entry| Some((entry.model?, entry.count))).collect_vec();
        if kept.len() > 1 && types.len() < kept.len() {
            return Err(with_and_without_type(setting));
        } else if types.len() > MOST_TYPES {
            return Err(setting.unsupported(format!("a job may have {MOST_TYPES} types of GPU; name fewer")));
        }
        let count = kept.iter().map(|entry| entry.count).sum();
        Ok((count > 0).then_some(Self { count, types, setting }))
    }

    fn read(settings: &'a Settings, key: &str) -> Result<Option<Self>, Error> {
        let Some(setting) = settings.get(key) else { return Ok(None) };
        Self::of(parse_gpus(setting.text()).unwrap_or_default(), setting)
    }
}

pub(super) struct Counts<'a> {
    pub total: Option<Asked<'a>>,
    pub per_node: Option<Asked<'a>>,
    pub per_socket: Option<Asked<'a>>,
    pub per_task: Option<Asked<'a>>,
}

impl<'a> Counts<'a> {
    /// Also sets `gres`, to what `--gres` has beside GPUs.
    pub fn read(settings: &'a Settings, part: &mut JobSpec, warnings: &mut Vec<Warning>) -> Result<Self, Error> {
        let mut per_node = Asked::read(settings, "gpus-per-node")?;
        if let Some(setting) = settings.get("gres") {
            let (gpus, others): (Vec<_>, Vec<_>) =
                parse_gres(setting.text()).unwrap_or_default().into_iter().partition(Entry::is_gpu);
            let others = others.iter().filter(|entry| entry.count > 0).map(|entry| entry.text).join(",");
            if !others.is_empty() {
                part.set("gres", others, setting);
            }
            if let Some(entry) = gpus.iter().find(|entry| entry.name != "gpu") {
                warnings.push(setting.warning(format!("names {}, which was read as gpu", entry.name)));
            }
            // Slurm 26.05 refuses the two together, but scripts for 22.05 have them.
            if let Some(mut gpus) = Asked::of(gpus, setting)? {
                if let Some(other) = per_node.take() {
                    warnings.push(other.setting.warning("is ignored: --gres gives the GPUs on each node"));
                    if gpus.types.is_empty()
                        && let [(model, _)] = other.types[..]
                    {
                        gpus.types.push((model, gpus.count));
                    }
                }
                per_node = Some(gpus);
            }
        }
        Ok(Self {
            total: Asked::read(settings, "gpus")?,
            per_node,
            per_socket: Asked::read(settings, "gpus-per-socket")?,
            per_task: Asked::read(settings, "gpus-per-task")?,
        })
    }

    pub fn given(&self) -> impl Iterator<Item = &Asked<'a>> {
        [&self.total, &self.per_node, &self.per_socket, &self.per_task].into_iter().flatten()
    }

    /// Whether the counts agree with one another, and with the job's fewest nodes.
    pub fn check(&self, part: &JobSpec, least_nodes: u64) -> Result<(), Error> {
        let Self { total, per_node, per_socket, per_task } = self;
        let sockets = part.number("socketsPerNode");
        if let Some(Asked { setting, .. }) = per_socket.as_ref().filter(|_| sockets.is_none()) {
            let cause = "--gpus-per-socket option requires --sockets-per-node specification";
            return Err(invalid(setting, cause, "add --sockets-per-node, or use --gpus-per-node"));
        }
        let names =
            |asked: &Asked| asked.types.iter().map(|(model, _)| model.to_ascii_lowercase()).sorted().collect_vec();
        if let Some((one, other)) = self.given().tuple_windows().find(|(one, other)| names(one) != names(other)) {
            return Err(match one.types.is_empty() || other.types.is_empty() {
                true => with_and_without_type(other.setting),
                false => other.setting.unsupported("another option names other types of GPU; name the same in each"),
            });
        }
        let nested = "Failed to ensure --gpus >= --gres=gpu/--gpus-per-node >= --gpus-per-socket";
        for (wide, cause) in [(total, nested), (per_node, "Failed to ensure --gpus >= --gpus-per-task")] {
            let mut narrower = [per_node, per_socket, per_task].into_iter().flatten();
            if let Some(narrow) = narrower.find(|narrow| wide.as_ref().is_some_and(|wide| wide.count < narrow.count)) {
                return Err(invalid(narrow.setting, cause, KEEP_ONE));
            }
        }
        if let Some(total) = total.as_ref().filter(|total| total.count < least_nodes) {
            let advice = "--gpus counts over all nodes, and each needs one; use --gpus-per-node";
            return Err(invalid(total.setting, format!("{BAD_SPEC}, --gpus < -N"), advice));
        }
        for (wide, narrow, cause) in [
            (total, per_node, "--gpus is not multiple of --gres=gpu/--gpus-per-node"),
            (per_node, per_socket, "--gres=gpu/--gpus-per-node not multiple of --gpus-per-socket."),
            (total, per_task, "--gpus not multiple of --gpus-per-task"),
            (per_node, per_task, "--gres=gpu/--gpus-per-node not multiple of --gpus-per-task."),
            (per_socket, per_task, "--gpus-per-socket not multiple of --gpus-per-task."),
        ] {
            if let Some((wide, narrow)) = wide.as_ref().zip(narrow.as_ref())
                && !wide.count.is_multiple_of(narrow.count)
            {
                return Err(invalid(narrow.setting, format!("{BAD_SPEC}, {cause}"), KEEP_ONE));
            }
        }
        match ratio(per_node, per_socket) {
            Some((setting, needed)) if Some(needed) != sockets => {
                let cause = "Based on --gres=gpu/--gpus-per-node and --gpus-per-socket required number of sockets \
                    differ from --sockets-per-node.";
                Err(invalid(setting, format!("{BAD_SPEC}. {cause}"), KEEP_ONE))
            }
            _ => Ok(()),
        }
    }
}

/// How many times the narrow count goes into the wide one, with the narrow one's option.
pub(super) fn ratio<'a>(wide: &Option<Asked>, narrow: &Option<Asked<'a>>) -> Option<(&'a Setting, u64)> {
    wide.as_ref().zip(narrow.as_ref()).map(|(wide, narrow)| (narrow.setting, wide.count / narrow.count))
}
