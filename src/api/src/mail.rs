//! Mail: the site's settings, and what a job asks for.

mod settings;
mod types;

pub use settings::{BudgetMail, MailSettings, Tls};
pub use types::{MailType, MailTypes, UnknownMailType};

use crate::validation::Pattern;

const MOST_RECIPIENTS: usize = 8;
const LONGEST_ADDRESS: usize = 254;
/// The part of an address before the `@`. It is narrower than the standard, since a server may read `%`, `!` or quotes
/// as a route.
static NAME: Pattern = Pattern::new(r"^\w[\w'+=-]*(\.[\w'+=-]+)*$", 64, "a login name");
static DOMAIN: Pattern = Pattern::new(r"^[A-Za-z0-9]+((-+|\.)[A-Za-z0-9]+)*$", LONGEST_ADDRESS, "a domain");

/// Whether it is one bare address, such as `user-a@example.org`.
pub fn is_address(text: &str) -> bool {
    text.len() <= LONGEST_ADDRESS
        && text.split_once('@').is_some_and(|(name, domain)| NAME.accepts(name) && DOMAIN.accepts(domain))
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("must be an address or a login name, or up to {MOST_RECIPIENTS} joined by commas, such as user-a@example.org")]
pub struct BadRecipients;

/// Reads a job's `mailUser`. A name without a domain is in the site's.
pub fn recipients(text: &str) -> Result<Vec<&str>, BadRecipients> {
    let all: Vec<_> = text.split(',').map(str::trim).take(MOST_RECIPIENTS + 1).collect();
    let good = all.len() <= MOST_RECIPIENTS && all.iter().all(|one| is_address(one) || NAME.accepts(one));
    if good { Ok(all) } else { Err(BadRecipients) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recipients_are_plain_addresses_or_login_names() {
        assert_eq!(recipients("user-a, b.c+hpc@mail.example.org"), Ok(vec!["user-a", "b.c+hpc@mail.example.org"]));
        for bad in [
            "",
            "a@",
            "a@example.org\nBcc: b@example.net",
            "A <a@example.org>",
            "a%example.net@example.org",
            "example.net!a@example.org",
            "a@example.net@example.org",
            "a,b,c,d,e,f,g,h,i",
        ] {
            assert_eq!(recipients(bad), Err(BadRecipients), "{bad:?}");
        }
    }
}
