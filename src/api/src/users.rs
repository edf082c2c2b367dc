//! The names that hpcq gives to what is in, or on, a user's namespace.

/// The ClusterRole, and its binding in a user's namespace.
pub const USER_ROLE: &str = "hpcq-user";
pub const QUOTA: &str = "hpcq-user";
/// The label of the pods that the namespace's disruption budget keeps from being evicted.
pub const PROTECTED_LABEL: &str = "hpcq.io/protected";
/// An annotation of the Namespace, with the reason for which admission refuses new jobs and their Secrets.
/// A label of the same name goes with it, so that the policy costs other namespaces nothing.
pub const QUEUE_FULL: &str = "hpcq.io/queue-full";
/// The same for Secrets of the user's own.
pub const SECRETS_FULL: &str = "hpcq.io/secrets-full";
/// The most Secrets of a user's own. A quota cannot limit them, since it would count jobs' Secrets too.
pub const MOST_OWN_SECRETS: u64 = 100;
