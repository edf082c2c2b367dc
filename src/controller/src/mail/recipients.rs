//! Who may be sent a user's mail, and how much of it. Users must not be able to make the site's server write to strangers.

use std::collections::HashMap;

use hpcq_api::mail::{self, MailSettings};
use hpcq_types::{Instant, Name, Seconds};

const HOUR: Seconds = Seconds(3600);

/// `annotated` is the address that an administrator gave the user.
pub fn own_address(settings: &MailSettings, login: &str, annotated: Option<&str>) -> Option<String> {
    let usual = format!("{login}@{}", settings.domain);
    [annotated.unwrap_or_default(), &usual].into_iter().find(|address| mail::is_address(address)).map(String::from)
}

#[derive(Debug, Default, PartialEq)]
pub struct Recipients {
    pub to: Vec<String>,
    /// Why they are not those that the job asked for.
    pub problem: Option<String>,
}

impl Recipients {
    /// `asked` is the job's `mailUser`. The owner gets what may not go there.
    pub fn choose(settings: &MailSettings, login: &str, own: Option<&str>, asked: Option<&str>) -> Self {
        let asked = asked.map_or(Ok(vec![login]), mail::recipients).unwrap_or_else(|_| vec![login]);
        let mut chosen = Self::default();
        for wish in asked {
            let address = if wish.contains('@') { wish.to_owned() } else { format!("{wish}@{}", settings.domain) };
            let address = if wish == login || own.is_some_and(|own| own.eq_ignore_ascii_case(&address)) {
                own
            } else if mail::is_address(&address) && settings.allows(&address) {
                Some(&*address)
            } else {
                chosen.problem = Some(format!("this cluster sends no mail to {wish}; an administrator can allow it"));
                own
            };
            let is_new = |address: &&str| !chosen.to.iter().any(|known| known.eq_ignore_ascii_case(address));
            let address = address.filter(is_new).map(String::from);
            chosen.to.extend(address);
        }
        if chosen.to.is_empty() {
            let lack =
                "no address is known for this user; an administrator can annotate the namespace with hpcq.io/mail";
            chosen.problem.get_or_insert(lack.into());
        }
        chosen
    }
}

/// How many mails each user has caused, in the hour since their first.
#[derive(Default)]
pub struct Allowances(HashMap<Name, (Instant, u32)>);

impl Allowances {
    /// Uses up one mail, and returns how many are then left. `None` if there was none.
    pub fn take(&mut self, user: &Name, per_hour: u32, now: Instant) -> Option<u32> {
        let (since, used) = self.0.entry(user.clone()).or_insert((now, 0));
        if now - *since >= HOUR {
            (*since, *used) = (now, 0);
        }
        let left = per_hour.checked_sub(*used)?.checked_sub(1)?;
        *used += 1;
        Some(left)
    }
}
