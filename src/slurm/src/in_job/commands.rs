//! The command lines of sattach, sbcast and swait. The launcher carries them out, and a client passes them on to it.

use std::collections::{BTreeMap, VecDeque};

use super::usage::usage;
use crate::options::definition::{ignored, option};
use crate::options::{BadValue, Definition, Error, Origin, Setting, Settings, Syntax, Warning, Word, scan, values};
use crate::variables::text_for;

/// The id by which a client names the job whose pod it has reached. No job has it.
pub const OWN_JOB: &str = "0";

const HELP: Definition = option("help", "Print this help").short('h');
const VERSION: Definition = option("version", "Print the version").short('V');
const VERBOSE: Definition = option("verbose", "Say what is done").short('v');
const QUIET: Definition = option("quiet", "Print only errors").short('Q');
const USAGE: Definition = option("usage", "The same as --help").key("help");

#[rustfmt::skip]
static SATTACH: Syntax = Syntax { command: "sattach", prefix: "SATTACH_", tables: &[&[
    option("label", "Begin each line with its task's rank").short('l'),
    option("layout", "Print each node's ranks, and do not attach"),
    option("input-filter", "Send input to this rank alone").takes("RANK", number),
    option("output-filter", "Show this rank's output alone").takes("RANK", number),
    option("error-filter", "Show this rank's errors alone").takes("RANK", number),
    option("pty", "Join the terminal of a step that has one"),
    QUIET, VERBOSE, HELP, USAGE.short('u'), VERSION,
]]};

#[rustfmt::skip]
static SBCAST: Syntax = Syntax { command: "sbcast", prefix: "SBCAST_", tables: &[&[
    option("force", "Replace a file that exists").short('f').variable("FORCE"),
    option("preserve", "Keep the file's times").short('p').variable("PRESERVE"),
    option("jobid", "The job, or the nodes of one component or step").short('j').takes("ID[+COMPONENT][.STEP]", values::text),
    option("nodelist", "Only these of its nodes").short('w').takes("NODES", values::text),
    option("send-libs", "Copy a program's libraries too, into DESTINATION_libs")
        .may_take("yes|no", values::bare_switch).variable("SEND_LIBS"),
    option("exclude", "Directories whose libraries are not copied").takes("NONE|PATH,...", values::text).variable("EXCLUDE"),
    option("treewidth", "How many nodes each passes the file on to").short('F').takes("N|off", values::text)
        .variable("FANOUT"),
    option("fanout", "The same as --treewidth").takes("N|off", values::text).key("treewidth"),
    ignored("compress", "the file travels as it is").short('C').may_take("LIBRARY", values::anything),
    ignored("size", "the file travels as one stream").short('s').takes_text(),
    ignored("timeout", "a copy lasts as long as it needs, and fails if a node is lost").short('t').takes_text(),
    VERBOSE, HELP, USAGE, VERSION,
]]};

#[rustfmt::skip]
static SWAIT: Syntax = Syntax { command: "swait", prefix: "SWAIT_", tables: &[&[
    option("timeout", "Exit with 1 after this long; 0 for never").takes("SECONDS", number),
    QUIET, VERBOSE, HELP, USAGE, VERSION,
]]};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Program {
    Sattach,
    Sbcast,
    Swait,
}

impl Program {
    pub fn syntax(self) -> &'static Syntax {
        match self {
            Self::Sattach => &SATTACH,
            Self::Sbcast => &SBCAST,
            Self::Swait => &SWAIT,
        }
    }

    fn usage(self) -> String {
        let (operands, purpose) = match self {
            Self::Sattach => ("JOB.STEP", "Shows a running step's output, and gives it input."),
            Self::Sbcast => ("SOURCE DESTINATION", "Copies a file to each of a job's nodes."),
            Self::Swait => ("[JOB]", "Waits until none of a job's steps runs or waits."),
        };
        usage(self.syntax(), operands, purpose)
    }

    /// For a failure of the command itself. swait keeps 1 for its timeout.
    pub fn failure(self) -> u8 {
        if self == Self::Swait { 2 } else { 1 }
    }
}

/// A job, or some of its nodes.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    /// Such as `41` or `41_3`.
    pub job: String,
    pub component: Option<usize>,
    pub step: Option<u32>,
}

#[derive(Debug)]
pub struct CommandLine {
    pub settings: Settings,
    pub operands: Vec<String>,
    pub target: Target,
}

#[derive(Debug)]
pub enum Asked {
    /// Only to print this.
    Text(String),
    Work(CommandLine),
}

pub fn parse(
    program: Program,
    arguments: &[String],
    variables: &BTreeMap<String, String>,
    warnings: &mut Vec<Warning>,
) -> Result<Asked, Error> {
    let (syntax, mut settings, mut operands) = (program.syntax(), Vec::new(), Vec::new());
    for (option, name) in syntax.options().filter_map(|option| Some((option, syntax.variable(option)?))) {
        let text = text_for(option, &name, |name| variables.get(name).cloned());
        settings.extend(text.map(|text| Setting::read(option, &text, &Origin::Variable(name))).transpose()?);
    }
    // Options may follow operands.
    let mut words: VecDeque<_> = Word::of_command_line(arguments);
    while !words.is_empty() {
        let scanned = scan(syntax, words, warnings)?;
        settings.extend(scanned.settings);
        words = scanned.rest;
        operands.extend(words.pop_front().map(|word| word.text));
    }
    let settings = Settings(settings);
    if settings.has("help") || settings.has("version") {
        return Ok(Asked::Text(if settings.has("help") { program.usage() } else { crate::VERSION.into() }));
    }
    settings.iter().try_for_each(|setting| setting.check_effect(warnings))?;
    let own_job = variables.get("SLURM_JOB_ID").map(String::as_str).filter(|id| !id.is_empty());
    let refuse = |words: &str, advice: &str| Error {
        exit_code: program.failure(),
        ..Error::new(format!("error: {words}"), advice)
    };
    let named = match (program, operands.as_slice()) {
        (Program::Sattach, [id]) if id.ends_with(".batch") || id.ends_with(".extern") => {
            return Err(refuse("Cannot be used with extern or batch steps", "hpcq logs -f follows a script's output"));
        }
        (Program::Sattach, [id]) if id.contains('.') => Some(id.as_str()),
        (Program::Sattach, _) => {
            return Err(refuse("Failed to parse stepid from command line options", "name one step, such as 41.0"));
        }
        (Program::Sbcast, [_, destination]) if destination.ends_with('/') => {
            return Err(refuse("Target filename cannot be a directory.", "name the file itself"));
        }
        (Program::Sbcast, [_, _]) => settings.text("jobid").or(own_job),
        (Program::Sbcast, others) => {
            return Err(refuse(
                &format!("Need two file names, have {} names", others.len()),
                "write sbcast SOURCE DESTINATION",
            ));
        }
        (Program::Swait, [] | [_]) => operands.first().map(String::as_str).or(own_job),
        (Program::Swait, _) => return Err(refuse("too many arguments", "name one job")),
    };
    let named = named.ok_or_else(|| refuse("Need a job id to run this command.", "run it in a job, or name one"))?;
    let target =
        target(named).ok_or_else(|| refuse("Invalid job id specified", "write an id such as 41, 41_3 or 41.0"))?;
    Ok(Asked::Work(CommandLine { settings, operands, target }))
}

fn target(text: &str) -> Option<Target> {
    let (rest, step) = text.split_once('.').map_or((text, None), |(rest, step)| (rest, Some(step)));
    let (job, component) = rest.split_once('+').map_or((rest, None), |(job, part)| (job, Some(part)));
    values::job_id(job).ok()?;
    let (component, step) = (component.map(str::parse).transpose().ok()?, step.map(str::parse).transpose().ok()?);
    Some(Target { job: job.to_owned(), component, step })
}

fn number(text: &str) -> values::Parsed {
    let number = text.parse::<u32>().map_err(|_| BadValue::Specification("write a whole number".into()))?;
    Ok(u64::from(number).into())
}
