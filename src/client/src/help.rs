//! Slurm's options in clap's terms, for the help and for shells' completions.

use clap::{Arg, ArgAction, Command, ValueHint};
use hpcq_slurm::interactive::Program;
use hpcq_slurm::options::commands::SBATCH;
use hpcq_slurm::options::{Argument, Definition, Effect, Syntax};
use hpcq_slurm::variables::IMAGE_VARIABLE;

pub fn describe(name: &'static str) -> Command {
    let honoured = SBATCH.options().filter(|option| matches!(option.effect, Effect::Field | Effect::Indirect));
    let script = Arg::new("script").value_name("SCRIPT [ARGUMENT]").num_args(0..).value_hint(ValueHint::FilePath);
    let notes = format!(
        "{IMAGE_VARIABLE} names the image of jobs that name none.\n\nIgnored, with a warning:\n{}\nRefused:\n{}",
        list(&SBATCH, Effect::Ignored),
        list(&SBATCH, Effect::Refused)
    );
    Command::new(name)
        .disable_help_flag(true)
        .args(honoured.map(argument))
        .arg(script.help("Left out, it is read from standard input"))
        .after_help(notes)
}

/// For one of the commands that show and change the queue.
pub fn describe_tool(syntax: &Syntax) -> Command {
    let honoured = syntax.options().filter(|option| matches!(option.effect, Effect::Field | Effect::Indirect));
    let sections = [("Ignored, with a warning", Effect::Ignored), ("Refused", Effect::Refused)];
    let sections = sections.map(|(title, effect)| (title, list(syntax, effect)));
    let notes = sections.iter().filter(|(_, list)| !list.is_empty()).map(|(title, list)| format!("{title}:\n{list}"));
    let notes = notes.collect::<Vec<_>>().join("\n");
    Command::new(syntax.command).disable_help_flag(true).args(honoured.map(argument)).after_help(notes)
}

pub fn describe_interactive(program: Program) -> Command {
    let words = Arg::new("program").value_name("PROGRAM [ARGUMENT]").num_args(0..).value_hint(ValueHint::CommandName);
    describe_tool(program.syntax()).arg(words.help(match program {
        Program::Srun => "What each task runs",
        Program::Salloc => "What to run on this machine; by default your shell",
    }))
}

fn argument(option: &Definition) -> Arg {
    let argument = Arg::new(option.long).long(option.long).short(option.short).help(option.help);
    match option.argument {
        Argument::None | Argument::Optional("") => argument.action(ArgAction::SetTrue),
        Argument::Required(value) => argument.value_name(value),
        Argument::Optional(value) => argument.value_name(value).num_args(0..=1).require_equals(true),
    }
}

fn list(syntax: &Syntax, effect: Effect) -> String {
    let options = syntax.options().filter(|option| option.effect == effect);
    options.map(|option| format!("  --{:<21}{}\n", option.long, option.help)).collect()
}
