//! `--tres-per-task` and `--tres-bind`, which are newer spellings of other options.

use hpcq_types::text::excerpt;

/// The options that one of the two stands for, each with its value. None for any other option.
pub fn options(long: &str, text: &str) -> Option<Result<Vec<(&'static str, String)>, String>> {
    match long {
        "tres-per-task" => Some(text.split(',').filter(|item| !item.is_empty()).map(per_task).collect()),
        "tres-bind" => Some(match text.strip_prefix("gres/gpu:").filter(|binding| !binding.contains('+')) {
            Some(binding) => Ok(vec![("gpu-bind", binding.to_owned())]),
            None => Err(format!("{:?} does not bind GPUs alone; write one such as gres/gpu:closest", excerpt(text))),
        }),
        _ => None,
    }
}

fn per_task(item: &str) -> Result<(&'static str, String), String> {
    let after = |name: &str| Some(item.strip_prefix(name)?.strip_prefix(['=', ':'])?.replace('=', ":"));
    match (after("cpu"), after("gres/gpu")) {
        (Some(cpus), _) => Ok(("cpus-per-task", cpus)),
        (_, Some(gpus)) => Ok(("gpus-per-task", gpus)),
        _ => Err(format!("{:?} is not a count of CPUs or GPUs; write one such as cpu=4,gres/gpu=1", excerpt(item))),
    }
}
