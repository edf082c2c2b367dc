//! Slurm's options in clap's terms, for the help and for shells' completions.

use clap::{Arg, ArgAction, Command, ValueHint};
use hpcq_slurm::interactive::Program;
use hpcq_slurm::options::{Argument, Dialect, Effect, Spec};
use hpcq_slurm::sbatch::{DIALECT, IMAGE_VARIABLE};

/// Tools read the second word to learn which options they may use.
pub const VERSION: &str = concat!("slurm 22.05.8 (hpcq ", env!("CARGO_PKG_VERSION"), ")\n");

pub fn describe(name: &'static str) -> Command {
    let honoured = DIALECT.options().filter(|option| matches!(option.effect, Effect::Field | Effect::Indirect));
    let script = Arg::new("script").value_name("SCRIPT [ARGUMENT]").num_args(0..).value_hint(ValueHint::FilePath);
    let notes = format!(
        "{IMAGE_VARIABLE} names the image of jobs that name none.\n\nIgnored, with a warning:\n{}\nRefused:\n{}",
        list(&DIALECT, Effect::Ignored),
        list(&DIALECT, Effect::Refused)
    );
    Command::new(name)
        .disable_help_flag(true)
        .args(honoured.map(argument))
        .arg(script.help("Left out, it is read from standard input"))
        .after_help(notes)
}

/// For one of the commands that show and change the queue.
pub fn describe_tool(dialect: &Dialect) -> Command {
    let honoured = dialect.options().filter(|option| matches!(option.effect, Effect::Field | Effect::Indirect));
    let sections = [("Ignored, with a warning", Effect::Ignored), ("Refused", Effect::Refused)];
    let sections = sections.map(|(title, effect)| (title, list(dialect, effect)));
    let notes = sections.iter().filter(|(_, list)| !list.is_empty()).map(|(title, list)| format!("{title}:\n{list}"));
    let notes = notes.collect::<Vec<_>>().join("\n");
    Command::new(dialect.command).disable_help_flag(true).args(honoured.map(argument)).after_help(notes)
}

pub fn describe_interactive(program: Program) -> Command {
    let words = Arg::new("program").value_name("PROGRAM [ARGUMENT]").num_args(0..).value_hint(ValueHint::CommandName);
    describe_tool(&program.dialect()).arg(words.help(match program {
        Program::Srun => "What each task runs",
        Program::Salloc => "What to run on this machine; by default your shell",
    }))
}

fn argument(option: &Spec) -> Arg {
    let argument = Arg::new(option.long).long(option.long).short(option.short).help(option.help);
    match option.argument {
        Argument::None | Argument::Optional("") => argument.action(ArgAction::SetTrue),
        Argument::Required(value) => argument.value_name(value),
        Argument::Optional(value) => argument.value_name(value).num_args(0..=1).require_equals(true),
    }
}

fn list(dialect: &Dialect, effect: Effect) -> String {
    let options = dialect.options().filter(|option| option.effect == effect);
    options.map(|option| format!("  --{:<21}{}\n", option.long, option.help)).collect()
}
