//! The variables in which Slurm repeats options as they were typed.
//!
//! An HpcJob's fields no longer tell these apart: `--gres=gpu:2` and `--gpus-per-node=2` are the same job, but only the
//! second sets a variable. So they go in the job's `env`.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::options::Settings;

const REPEATED: [(&str, &str); 5] = [
    ("gpus", "SLURM_GPUS"),
    ("gpus-per-node", "SLURM_GPUS_PER_NODE"),
    ("gpus-per-socket", "SLURM_GPUS_PER_SOCKET"),
    ("cpus-per-gpu", "SLURM_CPUS_PER_GPU"),
    ("ntasks-per-gpu", "SLURM_NTASKS_PER_GPU"),
];

/// From the settings of each component. Names without `_HET_GROUP_` describe the first.
pub fn variables(parts: &[Settings]) -> BTreeMap<String, String> {
    let mut variables = BTreeMap::new();
    for (index, settings) in parts.iter().enumerate() {
        for (key, name) in REPEATED {
            let text = match settings.get(key).map(|setting| &setting.value) {
                Some(Value::String(text)) => text.clone(),
                Some(number) => number.to_string(),
                None => continue,
            };
            variables.extend((parts.len() > 1).then(|| (format!("{name}_HET_GROUP_{index}"), text.clone())));
            variables.extend((index == 0).then(|| (name.to_owned(), text)));
        }
    }
    variables
}
