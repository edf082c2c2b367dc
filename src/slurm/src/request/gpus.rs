//! Generic resources and GPUs. Slurm takes several counts of GPUs at once, and an HpcJob takes one.

use super::spec::{GpuCount, Gpus, JobSpec};
use crate::options::gres::{Entry, INVALID, parse_gpus, parse_gres};
use crate::options::{Error, Setting, Settings, Value, Warning};

/// A count of GPUs, and the option that gave it.
#[derive(Clone, Copy)]
struct Asked<'a> {
    count: u64,
    model: Option<&'a str>,
    setting: &'a Setting,
}

impl Asked<'_> {
    fn invalid(&self, cause: &str, advice: impl Into<String>) -> Error {
        self.setting.error(format!("error: {cause}\n{INVALID}"), advice)
    }
}

fn asked<'a>(settings: &'a Settings, key: &str) -> Option<Asked<'a>> {
    let setting = settings.get(key)?;
    let Entry { count, model, .. } = parse_gpus(setting.text()).ok()?;
    (count > 0).then_some(Asked { count, model, setting })
}

/// Sets `gres`, and returns the GPUs on each node.
fn apply_gres<'a>(settings: &'a Settings, part: &mut JobSpec, warnings: &mut Vec<Warning>) -> Option<Asked<'a>> {
    let per_node = asked(settings, "gpus-per-node");
    let Some(setting) = settings.get("gres") else { return per_node };
    let entries = parse_gres(setting.text()).unwrap_or_default();
    let others: Vec<_> =
        entries.iter().filter(|entry| !entry.is_gpu() && entry.count > 0).map(|entry| entry.text).collect();
    if !others.is_empty() {
        part.set("gres", others.join(","), setting);
    }
    let Some(gpus) = entries.iter().find(|entry| entry.is_gpu() && entry.count > 0) else { return per_node };
    if gpus.name != "gpu" {
        warnings.push(setting.warning(format!("names {}, which was read as gpu", gpus.name)));
    }
    if let Some(other) = per_node.filter(|other| other.count != gpus.count) {
        warnings.push(other.setting.warning("is ignored: --gres gives the GPUs on each node"));
    }
    Some(Asked { count: gpus.count, model: gpus.model.or(per_node.and_then(|other| other.model)), setting })
}

pub(super) fn apply(settings: &Settings, part: &mut JobSpec, warnings: &mut Vec<Warning>) -> Result<(), Error> {
    let per_node = apply_gres(settings, part, warnings);
    let [mut total, per_socket, per_task] =
        ["gpus", "gpus-per-socket", "gpus-per-task"].map(|key| asked(settings, key));
    let tasks_per_gpu = settings.with_number("ntasks-per-gpu");
    if let (Some((setting, each)), Some(tasks), None) =
        (tasks_per_gpu, part.size.least_tasks(), total.or(per_node).or(per_task))
    {
        total = Some(Asked { count: tasks.div_ceil(each), model: None, setting });
    }
    check(part, [total, per_node, per_socket], per_task)?;
    let counts = [per_node, total, per_socket, per_task];
    let forms = [GpuCount::PerNode, GpuCount::Total, GpuCount::PerSocket, GpuCount::PerTask];
    let Some((kept, count)) = counts.iter().zip(forms).find_map(|(asked, form)| asked.map(|it| (it, form(it.count))))
    else {
        let idle = ["cpus-per-gpu", "ntasks-per-gpu"].iter().filter_map(|key| settings.get(key));
        warnings.extend(idle.map(|setting| setting.warning("is ignored: the job asks for no GPU")));
        return Ok(());
    };

    let mut typed = counts.iter().flatten().filter(|asked| asked.model.is_some());
    let model = typed.next().and_then(|asked| asked.model);
    if let Some(other) = typed.find(|other| other.model != model) {
        return Err(other.setting.unsupported("another option names another type of GPU; name one type"));
    }
    part.size.gpus = Some(Gpus { count, model: model.map(str::to_owned) });
    part.sources.insert("gpus", kept.setting.clone());

    if let (Some(total), Some(per_node)) = (total, per_node) {
        fix_nodes(part, total, per_node.count)?;
    }
    let is_per_socket = matches!(count, GpuCount::PerSocket(_));
    if let Some(Asked { setting, .. }) = per_socket.filter(|_| !is_per_socket) {
        warnings.push(setting.warning(format!("is ignored: --{} counts the GPUs", kept.setting.option.long)));
    }
    // Tasks that follow from the GPUs, and which GPUs each of them sees.
    let (tasks_field, asked_tasks) = match count {
        GpuCount::Total(_) => ("tasks", part.size.tasks),
        _ => ("tasksPerNode", part.size.tasks_per_node),
    };
    let sockets = part.shared.get("socketsPerNode").and_then(Value::as_u64).filter(|_| is_per_socket);
    let gpus = kept.count * sockets.unwrap_or(1);
    let derived = match (per_task, tasks_per_gpu) {
        (Some(_), Some((setting, _))) => {
            let headline = "error: --gpus-per-task is mutually exclusive with --ntasks-per-gpu";
            return Err(setting.error(headline, "keep one of them"));
        }
        (Some(each), _) if !matches!(count, GpuCount::PerTask(_)) => {
            Some((gpus / each.count, format!("per_task:{}", each.count), each.setting))
        }
        (_, Some((setting, each))) => Some((gpus.saturating_mul(each), format!("single:{each}"), setting)),
        _ => None,
    };
    if let Some((tasks, binding, setting)) = derived {
        if tasks == 0 || per_task.is_some() && asked_tasks.is_some_and(|asked| asked > tasks) {
            return Err(setting.error(INVALID, "the tasks need more GPUs than the job asks for"));
        }
        if part.size.least_tasks().is_none() {
            part.set(tasks_field, tasks, setting);
        }
        part.set_default("gpuBind", binding, setting);
    }
    if let Some((setting, each)) = settings.with_number("cpus-per-gpu") {
        if part.size.cpus_per_task.is_some() {
            let cause = "--cpus-per-gpu is mutually exclusive with --cpus-per-task";
            return Err(Asked { setting, ..kept }.invalid(cause, "keep one of them"));
        }
        let sharers = match count {
            GpuCount::PerTask(_) => 1,
            GpuCount::Total(_) => part.size.least_tasks().unwrap_or(part.size.least_nodes()),
            _ => part.size.least_tasks_per_node(),
        };
        part.set("cpusPerTask", gpus.saturating_mul(each).div_ceil(sharers), setting);
    }
    Ok(())
}

/// The checks that Slurm makes. `nested` goes from the widest count to the narrowest.
fn check(part: &JobSpec, nested: [Option<Asked>; 3], per_task: Option<Asked>) -> Result<(), Error> {
    let [total, per_node, per_socket] = nested;
    let given: Vec<_> = nested.into_iter().flatten().collect();
    if let Some([_, narrow]) = given.windows(2).find(|pair| pair[0].count < pair[1].count) {
        let cause = "Failed to ensure --gpus >= --gres=gpu/--gpus-per-node >= --gpus-per-socket";
        return Err(narrow.invalid(cause, "keep one count of GPUs"));
    }
    if let Some(total) = total.filter(|total| total.count < part.size.least_nodes()) {
        let advice = "--gpus counts over all nodes, and each needs one; use --gpus-per-node";
        return Err(total.invalid("Failed to validate job spec, --gpus < -N", advice));
    }
    if let Some(per_socket) = per_socket.filter(|_| !part.shared.contains_key("socketsPerNode")) {
        let cause = "--gpus-per-socket option requires --sockets-per-node specification";
        return Err(per_socket.invalid(cause, "add --sockets-per-node, or use --gpus-per-node"));
    }
    if let Some(per_task) = per_task.filter(|_| total.or(per_node).is_none() && part.size.least_tasks().is_none()) {
        let cause =
            "Failed to validate job spec. --gpus-per-task used without either --gpus or -n/--ntasks is not allowed.";
        return Err(per_task.invalid(cause, "add --ntasks"));
    }
    Ok(())
}

fn fix_nodes(part: &mut JobSpec, total: Asked, per_node: u64) -> Result<(), Error> {
    let nodes = total.count / per_node;
    let allowed = part.size.nodes.is_none_or(|asked| (asked.least..=asked.most).contains(&nodes));
    if !total.count.is_multiple_of(per_node) || !allowed {
        let cause =
            "Failed to validate job spec. Based on --gpus and --gres=gpu/--gpus-per-node required nodes mismatch";
        return Err(total.invalid(cause, "--gpus must be the nodes times the GPUs on each; keep one count of GPUs"));
    }
    part.set_node_count(nodes, total.setting);
    Ok(())
}
