//! A command line of OpenSSH's `ssh`, as far as it bears on a call between a job's nodes.

/// The options that take a value.
const WITH_VALUE: &str = "BDEFIJLOPQRSWbceilmopw";

#[derive(Debug, Default, PartialEq)]
pub struct SshLine {
    pub user: Option<String>,
    pub host: String,
    /// Each option's letter and value.
    pub options: Vec<(char, String)>,
    pub command: Vec<String>,
}

impl SshLine {
    /// None if it names no host. Options may come before and after the host.
    pub fn parse(words: &[String]) -> Option<Self> {
        let (mut line, mut host, mut words, mut takes_options) = (Self::default(), None, words.iter(), true);
        while let Some(word) = words.next() {
            match word.strip_prefix('-').filter(|letters| takes_options && !letters.is_empty()) {
                Some("-") => takes_options = false,
                Some(letters) => {
                    let (flags, rest) =
                        letters.split_at(letters.find(|letter| WITH_VALUE.contains(letter)).unwrap_or(letters.len()));
                    line.options.extend(flags.chars().map(|letter| (letter, String::new())));
                    if let Some(letter) = rest.chars().next() {
                        let value = if rest.len() > 1 { &rest[1..] } else { words.next()? };
                        line.options.push((letter, value.to_owned()));
                    }
                }
                None if host.is_none() => host = Some(word.strip_prefix("ssh://").unwrap_or(word)),
                None => line.command = [word].into_iter().chain(&mut words).cloned().collect(),
            }
        }
        let (user, host) = host?.rsplit_once('@').map_or((None, host?), |(user, host)| (Some(user), host));
        Some(Self { user: user.or(line.value('l')).map(String::from), host: host.to_owned(), ..line })
    }

    pub fn count(&self, wanted: char) -> usize {
        self.options.iter().filter(|(letter, _)| *letter == wanted).count()
    }

    pub fn value(&self, wanted: char) -> Option<&str> {
        self.options.iter().find(|(letter, _)| *letter == wanted).map(|(_, value)| value.as_str())
    }

    /// Whether it is for a server of the user's own, or asks for no connection at all.
    pub fn is_for_openssh(&self) -> bool {
        let sets = |name: &str| {
            let key = |text: &String| text.split(['=', ' ']).next().unwrap_or_default().eq_ignore_ascii_case(name);
            self.options.iter().any(|(letter, value)| *letter == 'o' && key(value) && !value.ends_with("22"))
        };
        self.value('p').is_some_and(|port| port != "22")
            || sets("port")
            || "GJOQV".chars().any(|letter| self.count(letter) > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Option<SshLine> {
        SshLine::parse(&Vec::from_iter(text.split(' ').map(String::from)))
    }

    #[test]
    fn options_end_at_the_command_and_not_at_the_host() {
        let line = parse("-xo BatchMode=yes -lme n1 -ttp22 ls -l -- a").unwrap();
        assert_eq!((line.user.as_deref(), line.host.as_str(), line.count('t')), (Some("me"), "n1", 2));
        assert_eq!((line.command.join(" ").as_str(), line.is_for_openssh()), ("ls -l -- a", false));
        assert_eq!(parse("-- a@b@n1 -l").unwrap().command, ["-l"]);
        assert!(parse("-V").is_none() && parse("n1 -o").is_none());
        assert!(["-p 2222 n1", "-oPort=2200 n1", "-G n1"].iter().all(|text| parse(text).unwrap().is_for_openssh()));
    }
}
