//! Which object a name means. This repeats the planner's rules on purpose.

use hpcq_types::{Account, Name, Partition, Qos, Reservation};

use crate::model::Snapshot;

/// An object that a job or another object can refer to by name.
pub(super) trait Referent {
    fn is_meant_by(&self, reference: &Name, snapshot: &Snapshot) -> bool;
}

macro_rules! referent {
    ($($kind:ident in $all:ident, any_case: $any_case:literal);*) => {$(
        impl Referent for $kind {
            fn is_meant_by(&self, reference: &Name, snapshot: &Snapshot) -> bool {
                let is_exact = |it: &Self| it.name == *reference || it.slurm_name.as_ref() == Some(reference);
                if is_exact(self) {
                    return true;
                }
                let hyphenated = reference.replace('_', "-");
                let in_any_case = hyphenated.eq_ignore_ascii_case(&self.name)
                    || self.slurm_name.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(reference));
                (hyphenated == *self.name || $any_case && in_any_case) && !snapshot.$all.values().any(is_exact)
            }
        }
    )*};
}
referent!(
    Partition in partitions, any_case: false; Qos in qoses, any_case: true;
    Account in accounts, any_case: true; Reservation in reservations, any_case: false
);
