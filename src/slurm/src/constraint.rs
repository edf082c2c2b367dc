//! Expressions over node features, such as `ib&(intel|amd)`.

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Constraint {
    Feature(String),
    All(Vec<Constraint>),
    Any(Vec<Constraint>),
}

impl Constraint {
    pub fn matches(&self, has_feature: &impl Fn(&str) -> bool) -> bool {
        match self {
            Self::Feature(name) => has_feature(name),
            Self::All(parts) => parts.iter().all(|part| part.matches(has_feature)),
            Self::Any(parts) => parts.iter().any(|part| part.matches(has_feature)),
        }
    }
}
