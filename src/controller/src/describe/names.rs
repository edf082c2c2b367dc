//! The names by which Slurm's commands know users and policy objects.

use hpcq_protocol::records::User;
use hpcq_sched::Snapshot;

use crate::tenancy::Tenancy;

pub fn partition(snapshot: &Snapshot, name: &str) -> String {
    snapshot.partitions.get(name).and_then(|it| it.slurm_name.as_deref()).unwrap_or(name).into()
}

pub fn qos(snapshot: &Snapshot, name: &str) -> String {
    snapshot.qoses.get(name).and_then(|it| it.slurm_name.as_deref()).unwrap_or(name).into()
}

pub fn account(snapshot: &Snapshot, name: &str) -> String {
    snapshot.accounts.get(name).and_then(|it| it.slurm_name.as_deref()).unwrap_or(name).into()
}

pub fn reservation(snapshot: &Snapshot, name: &str) -> String {
    snapshot.reservations.get(name).and_then(|it| it.slurm_name.as_deref()).unwrap_or(name).into()
}

pub fn user(tenancy: &Tenancy, namespace: &str) -> User {
    let Some(it) = tenancy.identity(namespace) else { return unknown_user(namespace) };
    let group = it.groups.iter().find(|group| group.id == it.gid).and_then(|group| group.name.clone());
    User { namespace: namespace.into(), login: it.login.clone(), uid: it.uid, gid: it.gid, group }
}

pub fn unknown_user(namespace: &str) -> User {
    User { namespace: namespace.into(), login: namespace.into(), ..User::default() }
}
