//! Slurm's options in clap's terms, for the help and for shells' completions.

use clap::{Arg, ArgAction, Command, ValueHint};
use hpcq_slurm::interactive::Program;
use hpcq_slurm::options::commands::SBATCH;
use hpcq_slurm::options::{Argument, Definition, Effect, Syntax};
use hpcq_slurm::variables::IMAGE_VARIABLE;
use itertools::Itertools;

/// For sbatch, or a command that takes its options.
pub fn describe(name: &'static str) -> Command {
    let script = Arg::new("script").value_name("SCRIPT [ARGUMENT]").num_args(0..).value_hint(ValueHint::FilePath);
    let notes = format!("{IMAGE_VARIABLE} names the image of jobs that name none.\n\n{}", not_honoured(&SBATCH));
    describe_tool(&SBATCH).name(name).arg(script.help("Left out, it is read from standard input")).after_help(notes)
}

/// A command's options, without its operands.
pub fn describe_tool(syntax: &Syntax) -> Command {
    let honoured = syntax.options().filter(|option| matches!(option.effect, Effect::Field | Effect::Indirect));
    Command::new(syntax.command).disable_help_flag(true).args(honoured.map(argument)).after_help(not_honoured(syntax))
}

pub fn describe_interactive(program: Program) -> Command {
    let words = Arg::new("program").value_name("PROGRAM [ARGUMENT]").num_args(0..).value_hint(ValueHint::CommandName);
    describe_tool(program.syntax()).arg(words.help(match program {
        Program::Srun => "What each task runs",
        Program::Salloc => "What to run on this machine; by default your shell",
    }))
}

/// What `--usage` prints: each option that is honoured, and no more. `operands` follow them.
pub fn usage(syntax: &Syntax, operands: &str) -> String {
    const WIDTH: usize = 80;
    let honoured = syntax.options().filter(|option| matches!(option.effect, Effect::Field | Effect::Indirect));
    let words = honoured.map(|option| match option.argument {
        Argument::None | Argument::Optional("") => format!("[--{}]", option.long),
        Argument::Required(value) => format!("[--{}={value}]", option.long),
        Argument::Optional(value) => format!("[--{}[={value}]]", option.long),
    });
    let mut line = format!("Usage: {}", syntax.command);
    let (mut text, indent) = (String::new(), " ".repeat(line.len()));
    for word in words.chain([operands.to_owned()]) {
        if line.len() + word.len() >= WIDTH {
            text += &(std::mem::replace(&mut line, indent.clone()) + "\n");
        }
        line += &format!(" {word}");
    }
    text + &line + "\n"
}

fn argument(option: &Definition) -> Arg {
    let argument = Arg::new(option.long).long(option.long).short(option.short).help(option.help);
    match option.argument {
        Argument::None | Argument::Optional("") => argument.action(ArgAction::SetTrue),
        Argument::Required(value) => argument.value_name(value),
        Argument::Optional(value) => argument.value_name(value).num_args(0..=1).require_equals(true),
    }
}

fn not_honoured(syntax: &Syntax) -> String {
    let section = |(title, effect)| {
        let options = syntax.options().filter(|option| option.effect == effect);
        let list: String = options.map(|option| format!("  --{:<21}{}\n", option.long, option.help)).collect();
        (!list.is_empty()).then(|| format!("{title}:\n{list}"))
    };
    let sections = [("Ignored, with a warning", Effect::Ignored), ("Refused", Effect::Refused)];
    sections.into_iter().filter_map(section).join("\n")
}
