//! The objects in a namespace that bear on its jobs' pods, and on who its users are.

use hpcq_api::users::{QUOTA, USER_ROLE};
use hpcq_types::Name;
use k8s_openapi::api::core::v1::{LimitRange, ResourceQuota, ServiceAccount};
use k8s_openapi::api::rbac::v1::{RoleBinding, Subject};
use kube::ResourceExt;

/// What one such object says.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NamespaceRule {
    pub uid: String,
    pub namespace: Name,
    pub effect: RuleEffect,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RuleEffect {
    /// Those of the service account that jobs run as.
    pub pull_secrets: Vec<String>,
    /// A container without a CPU limit would be given one, or be refused.
    pub needs_cpu_limit: bool,
    /// It is the quota that `hpcq user add` made before jobs had Secrets, which allows a hundred of them.
    pub is_outdated_quota: bool,
    /// Who holds the role of a user here.
    pub users: Vec<Subject>,
}

impl NamespaceRule {
    fn new(object: &impl ResourceExt, effect: RuleEffect) -> Self {
        Self { uid: object.uid().unwrap_or_default(), namespace: object.namespace().unwrap_or_default().into(), effect }
    }

    pub fn of_service_account(account: ServiceAccount) -> Self {
        let secrets = account.image_pull_secrets.iter().flatten().filter(|_| account.name_any() == "default");
        let pull_secrets = secrets.map(|secret| secret.name.clone()).collect();
        Self::new(&account, RuleEffect { pull_secrets, ..RuleEffect::default() })
    }

    pub fn of_limit_range(range: LimitRange) -> Self {
        let limits = range.spec.iter().flat_map(|spec| &spec.limits);
        let bounds = limits.flat_map(|limit| [&limit.default, &limit.max, &limit.max_limit_request_ratio]);
        let needs_cpu_limit = bounds.flatten().any(|bound| bound.contains_key("cpu"));
        Self::new(&range, RuleEffect { needs_cpu_limit, ..RuleEffect::default() })
    }

    pub fn of_quota(quota: ResourceQuota) -> Self {
        let hard = |resource: &str| Some(quota.spec.as_ref()?.hard.as_ref()?.get(resource)?.0.as_str());
        let needs_cpu_limit = hard("limits.cpu").is_some();
        let is_outdated_quota = quota.name_any() == QUOTA && hard("secrets") == Some("100");
        Self::new(&quota, RuleEffect { needs_cpu_limit, is_outdated_quota, ..RuleEffect::default() })
    }

    pub fn of_role_binding(binding: RoleBinding) -> Self {
        let role = serde_json::json!(binding.role_ref);
        let subjects =
            binding.subjects.iter().flatten().filter(|_| role["kind"] == "ClusterRole" && role["name"] == USER_ROLE);
        // A RoleBinding may leave out the namespace of its own service accounts, and a ClusterRoleBinding may not.
        let whole = |subject: &Subject| Subject {
            namespace: subject.namespace.clone().or(binding.namespace()).filter(|_| subject.kind == "ServiceAccount"),
            ..subject.clone()
        };
        Self::new(&binding, RuleEffect { users: subjects.map(whole).collect(), ..RuleEffect::default() })
    }
}
