//! What `--help` prints for the launcher's commands, which do without clap.

use crate::options::{Argument, InJob, Syntax};

pub fn usage(syntax: &Syntax, operands: &str, purpose: &str) -> String {
    let mut text = format!("Usage: {} [OPTION]... {operands}\n\n{purpose}\n\nOptions:\n", syntax.command);
    for option in syntax.options().filter(|option| !matches!(option.in_job, InJob::Ignored(_))) {
        let letter = option.short.map_or_else(|| "   ".into(), |letter| format!("-{letter},"));
        let name = match option.argument {
            Argument::None | Argument::Optional("") => option.long.to_owned(),
            Argument::Required(value) => format!("{}={value}", option.long),
            Argument::Optional(value) => format!("{}[={value}]", option.long),
        };
        text += &format!("  {letter} --{name:<30} {}\n", option.help);
    }
    text
}
