//! Which object a name means. This repeats the planner's rules on purpose.

use std::collections::BTreeMap;

use hpcq_types::Name;

use crate::catalog::Named;
use crate::reason::Kind;

/// Whether `reference` means `object`, among `all` of its kind.
pub(super) fn means<T: Named>(reference: &Name, object: &T, all: &BTreeMap<Name, T>) -> bool {
    let is_exact = |it: &T| it.names().0 == reference || it.names().1 == Some(reference);
    let is_respelt = || {
        let ((name, slurm_name), hyphenated) = (object.names(), reference.replace('_', "-"));
        let in_any_case =
            hyphenated.eq_ignore_ascii_case(name) || slurm_name.is_some_and(|it| it.eq_ignore_ascii_case(reference));
        hyphenated == **name || in_any_case && matches!(T::KIND, Kind::Qos | Kind::Account)
    };
    is_exact(object) || is_respelt() && !all.values().any(is_exact)
}
