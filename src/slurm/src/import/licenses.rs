//! Licences: those of slurm.conf, and those that `scontrol show licenses` adds from the accounting database.

use std::path::Path;

use serde_json::Value;

use super::conf::{self, Reader};
use crate::keys::notes::Error;
use crate::keys::record::Pair;

pub(super) fn read(
    local: Option<Pair>,
    listing: Option<&Path>,
    read: Reader,
    settings: &mut Value,
) -> Result<(), Error> {
    if let Some(list) = local {
        for item in list.items().flat_map(|item| item.split(';')) {
            let (name, count) = item.split_once([':', '*']).unwrap_or((item, "1"));
            let count: u32 = count.parse().map_err(|_| list.error("write a list such as matlab:10,ansys"))?;
            let earlier = settings["licenses"][name].as_u64().unwrap_or(0);
            settings["licenses"][name] = (earlier + u64::from(count)).into();
        }
    }
    let Some(path) = listing else { return Ok(()) };
    for (name, mut record) in conf::listing(path, "LicenseName", "No licenses configured", read)? {
        let total = record.number("Total")?.ok_or_else(|| name.error("it has no Total; export the file again"))?;
        settings["licenses"][name.value] = total.into();
    }
    Ok(())
}
