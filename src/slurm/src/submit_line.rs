//! A command line as `sacct` shows it under `SubmitLine`.

use crate::export::without_values;
use crate::pasted;

/// The most that an HpcJob holds.
const MOST_BYTES: usize = 4096;

/// The words with spaces between, as in Slurm, but without the values that `--export` gives, which may be secrets.
pub fn submit_line(command: &str, words: &[String]) -> String {
    let (mut line, mut is_list_next) = (command.to_owned(), false);
    for word in words.iter().flat_map(|word| split_if_pasted(word)) {
        let (name, list) = word.split_once('=').map_or((word, None), |(name, list)| (name, Some(list)));
        line.push(' ');
        line += &match list {
            _ if is_list_next => without_values(word),
            Some(list) if is_export(name) => format!("{name}={}", without_values(list)),
            _ => word.to_owned(),
        };
        is_list_next = is_export(word);
    }
    line.truncate(line.floor_char_boundary(MOST_BYTES));
    line
}

/// Options that no-break spaces join are read as several.
fn split_if_pasted(word: &str) -> Vec<&str> {
    match word.starts_with(pasted::is_dash) && !word.contains(' ') && !word.starts_with("--wrap=") {
        true => word.split(pasted::is_odd_space).filter(|part| !part.is_empty()).collect(),
        false => vec![word],
    }
}

/// Whether it may be `--export`, abbreviated or with the dashes of a word processor.
fn is_export(option: &str) -> bool {
    let name = option.trim_start_matches(pasted::is_dash);
    name.len() < option.len() && name.starts_with("exp") && "export".starts_with(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(words: &[&str]) -> String {
        submit_line("sbatch", &Vec::from_iter(words.iter().map(|word| word.to_string())))
    }

    #[test]
    fn exported_values_are_left_out_in_every_spelling() {
        for (words, expected) in [
            (&["--export=ALL,KEY=secret,HOME", "job.sh", "a=b"][..], "--export=ALL,KEY=...,HOME job.sh a=b"),
            (&["--export", "A='secret,too',B=x=y", "-N", "2"], "--export A=...,B=... -N 2"),
            (&["--expo=KEY=secret", "--exp", "KEY=two words"], "--expo=KEY=... --exp KEY=..."),
            (&["\u{2013}export=KEY=secret"], "\u{2013}export=KEY=..."),
            (&["-N2\u{a0}--export\u{a0}KEY=secret"], "-N2 --export KEY=..."),
            (&["-N1", ":", "--export=\"KEY=secret,too\""], "-N1 : --export=KEY=..."),
            (&["--export-file=a=b", "--wrap", "echo a=b"], "--export-file=a=b --wrap echo a=b"),
        ] {
            assert_eq!(line(words), format!("sbatch {expected}"));
        }
    }

    #[test]
    fn a_long_line_is_cut_between_characters() {
        assert_eq!(line(&[&"\u{e9}".repeat(5000)]).len(), 4095);
    }
}
