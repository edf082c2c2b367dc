//! The QOSes that an Account grants or withholds, for itself or for one of its users.

use std::collections::BTreeMap;

use hpcq_types as types;

use crate::invalid::Invalid;
use crate::validation::{at_most, text};

pub(crate) const MOST_GRANTS: usize = 256;

/// Reads the field `qoses`.
pub(crate) fn read(qoses: &Option<BTreeMap<String, bool>>) -> Result<types::Grants, Invalid> {
    at_most(MOST_GRANTS, "qoses", qoses.iter().flatten().count())?;
    let read = |(name, is_granted): (&String, &bool)| {
        text::NAME.check("qoses", name)?;
        Ok((name.as_str().into(), *is_granted))
    };
    qoses.iter().flatten().map(read).collect()
}
