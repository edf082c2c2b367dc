//! The options that one command takes.

use super::Definition;

pub struct Syntax {
    pub command: &'static str,
    /// What the names of its variables begin with, such as `SBATCH_`.
    pub prefix: &'static str,
    pub tables: &'static [&'static [Definition]],
}

impl Syntax {
    /// In the order of the command's help.
    pub fn options(&self) -> impl Iterator<Item = &'static Definition> + use<> {
        self.tables.iter().copied().flatten()
    }

    /// The option with exactly this long name.
    pub fn named(&self, long: &str) -> Option<&'static Definition> {
        self.options().find(|option| option.long == long)
    }

    /// The variable that stands for an option, such as `SBATCH_PARTITION`.
    pub fn variable(&self, option: &Definition) -> Option<String> {
        option.variable.map(|suffix| format!("{}{suffix}", self.prefix))
    }

    pub(crate) fn begins_a_long_option(&self, name: &str) -> bool {
        self.options().any(|option| option.long.starts_with(name))
    }
}
