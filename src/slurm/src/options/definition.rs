//! A table of options: its rows, the words in which they are written, and the rows of one command.

use super::values::{self, Parser};

/// The warning follows the option's name.
type Caveat = fn(&str) -> Option<String>;

#[derive(Clone, Copy, Debug)]
pub struct Definition {
    pub long: &'static str,
    pub short: Option<char>,
    pub argument: Argument,
    pub parse: Parser,
    /// For an option that is honoured with some values only: what to warn of, given the text.
    pub caveat: Option<Caveat>,
    /// Its variable's name, after the command's prefix.
    pub variable: Option<&'static str>,
    /// The full names of the variables that stand for it in any step of srun. Of two, the later wins.
    pub step_variables: &'static [&'static str],
    /// The variable in which a job gets its value, as it was typed.
    pub repeated_in: Option<&'static str>,
    /// The name under which its setting is kept. Options with the same key replace one another.
    pub key: &'static str,
    pub effect: Effect,
    pub in_job: InJob,
    /// What it does or, if hpcq does not honour it, why not.
    pub help: &'static str,
    /// It cannot be abbreviated. That keeps an option that Slurm lacks from making Slurm's abbreviations ambiguous.
    pub exact: bool,
}

/// Whether an option takes a value, and what the help calls that value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    None,
    Required(&'static str),
    /// Given only after `=`, or straight after the letter.
    Optional(&'static str),
}

/// What a command does with an option. For srun inside a job, [`InJob`] says so instead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Its value is that of the HpcJob's field named by its key.
    Field,
    /// It bears on other fields, or on the command itself.
    Indirect,
    /// The job does the same work without it, so it only draws a warning.
    Ignored,
    Refused,
}

/// What srun inside a job does with an option.
#[derive(Clone, Copy, Debug)]
pub enum InJob {
    /// It is no option there.
    Unknown,
    /// The launcher's srun applies it to the step. Its value has this grammar there.
    Applied(Parser),
    /// It draws a warning, which gives this reason.
    Ignored(&'static str),
}

/// An option with no value, which the command itself acts on.
pub const fn option(long: &'static str, help: &'static str) -> Definition {
    Definition {
        long,
        short: None,
        argument: Argument::None,
        parse: values::yes,
        caveat: None,
        variable: None,
        step_variables: &[],
        repeated_in: None,
        key: long,
        effect: Effect::Indirect,
        in_job: InJob::Unknown,
        help,
        exact: false,
    }
}

pub const fn ignored(long: &'static str, why: &'static str) -> Definition {
    Definition { effect: Effect::Ignored, ..option(long, why) }
}

pub const fn refused(long: &'static str, advice: &'static str) -> Definition {
    Definition { effect: Effect::Refused, ..option(long, advice) }
}

impl Definition {
    pub const fn short(self, letter: char) -> Self {
        Self { short: Some(letter), ..self }
    }

    pub const fn takes(self, name: &'static str, parse: Parser) -> Self {
        Self { argument: Argument::Required(name), parse, ..self }
    }

    pub const fn may_take(self, name: &'static str, parse: Parser) -> Self {
        Self { argument: Argument::Optional(name), parse, ..self }
    }

    pub const fn takes_text(self) -> Self {
        self.takes("VALUE", values::text)
    }

    pub const fn takes_count(self) -> Self {
        self.takes("N", values::count)
    }

    /// For an option such as `--no-requeue`, whose value is false.
    pub const fn negates(self) -> Self {
        Self { parse: |_| Ok(false.into()), ..self }
    }

    /// For an option with no value.
    pub const fn read_by(self, parse: Parser) -> Self {
        Self { parse, ..self }
    }

    pub const fn caveat(self, caveat: Caveat) -> Self {
        Self { caveat: Some(caveat), ..self }
    }

    pub const fn variable(self, suffix: &'static str) -> Self {
        Self { variable: Some(suffix), ..self }
    }

    pub const fn step_variables(self, names: &'static [&'static str]) -> Self {
        Self { step_variables: names, ..self }
    }

    pub const fn repeated_in(self, variable: &'static str) -> Self {
        Self { repeated_in: Some(variable), ..self }
    }

    /// Its value goes to this field of the HpcJob's spec.
    pub const fn field(self, key: &'static str) -> Self {
        Self { key, effect: Effect::Field, ..self }
    }

    pub const fn key(self, key: &'static str) -> Self {
        Self { key, ..self }
    }

    pub const fn exact(self) -> Self {
        Self { exact: true, ..self }
    }

    /// srun takes it inside a job too, by the grammar given so far.
    pub const fn in_job(self) -> Self {
        self.in_job_as(self.parse)
    }

    pub const fn in_job_as(self, parse: Parser) -> Self {
        Self { in_job: InJob::Applied(parse), ..self }
    }

    pub const fn ignored_in_job(self, why: &'static str) -> Self {
        Self { in_job: InJob::Ignored(why), ..self }
    }
}

/// The options that one command takes.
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
