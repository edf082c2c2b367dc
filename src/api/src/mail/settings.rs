//! The `mail` section of the settings.

use std::net::IpAddr;

use serde::Deserialize;
use smart_default::SmartDefault;

use super::{DOMAIN, is_address};
use crate::Invalid;
use crate::invalid::require;

/// An empty text is the same as one left out, so that the chart's values can show every key.
#[derive(Clone, Debug, PartialEq, SmartDefault, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[serde(expecting = "a map such as {host: smtp.example.org, domain: example.org}")]
pub struct MailSettings {
    /// The SMTP server. Without one no mail is sent.
    pub host: String,
    /// 0 is the usual one for `tls`.
    port: u16,
    pub tls: Tls,
    /// Certificates in PEM that are trusted beside the system's.
    pub ca_certificate: String,
    from: String,
    /// Completes a login name.
    pub domain: String,
    /// Further domains that a job's `mailUser` may be in; `*` is any.
    allowed_domains: Vec<String>,
    /// The most job mails that one user causes in an hour.
    #[default(200)]
    pub per_user_per_hour: u32,
    pub budget: BudgetMail,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Tls {
    /// Required, not merely tried.
    #[default]
    StartTls,
    Implicit,
    None,
}

#[derive(Clone, Debug, PartialEq, SmartDefault, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields, expecting = "a map such as {thresholds: [80, 100]}")]
pub struct BudgetMail {
    /// Percentages of a budget that have been consumed.
    #[default(vec![80, 95, 100])]
    pub thresholds: Vec<u32>,
    /// Whether the account's own users are told.
    #[default(true)]
    pub to_users: bool,
    /// Who is told about every account.
    pub to: Vec<String>,
}

impl MailSettings {
    pub fn is_on(&self) -> bool {
        !self.host.is_empty()
    }

    pub fn port(&self) -> u16 {
        match (self.port, self.tls) {
            (0, Tls::StartTls) => 587,
            (0, Tls::Implicit) => 465,
            (0, Tls::None) => 25,
            (port, _) => port,
        }
    }

    pub fn sender(&self) -> String {
        if self.from.is_empty() { format!("hpcq@{}", self.domain) } else { self.from.clone() }
    }

    /// Whether any user may have mail sent there.
    pub fn allows(&self, address: &str) -> bool {
        let Some((_, domain)) = address.split_once('@') else { return false };
        let mut allowed = self.allowed_domains.iter().chain([&self.domain]);
        allowed.any(|allowed| allowed == "*" || allowed.eq_ignore_ascii_case(domain))
    }

    pub(crate) fn check(&self) -> Result<(), Invalid> {
        const A_HOST: &str = "must be a name or an address without a port, such as smtp.example.org";
        const AN_ADDRESS: &str = "must be a bare address, such as hpc@example.org";
        const A_DOMAIN: &str = "must be a domain without the @, such as example.org";
        let each = |field, values: &[String], good: fn(&str) -> bool, problem| {
            values.iter().find(|value| !good(value)).map_or(Ok(()), |bad| Err(Invalid::value(field, bad, problem)))
        };
        let one = std::slice::from_ref;
        let is_host = |host: &str| host.is_empty() || DOMAIN.accepts(host) || host.parse::<IpAddr>().is_ok();
        each("host", one(&self.host), is_host, A_HOST)?;
        each("from", one(&self.from), |from| from.is_empty() || is_address(from), AN_ADDRESS)?;
        each("domain", one(&self.domain), |domain| domain.is_empty() || DOMAIN.accepts(domain), A_DOMAIN)?;
        each("allowedDomains", &self.allowed_domains, |domain| domain == "*" || DOMAIN.accepts(domain), A_DOMAIN)?;
        each("budget.to", &self.budget.to, is_address, AN_ADDRESS)?;
        let has_sender = !self.from.is_empty() || !self.domain.is_empty();
        require(has_sender || !self.is_on(), "from", "is needed where there is no domain, such as hpc@example.org")?;
        let is_pem = self.ca_certificate.is_empty() || self.ca_certificate.contains("-----BEGIN CERTIFICATE-----");
        require(is_pem, "caCertificate", "must be the certificate itself, from its line -----BEGIN CERTIFICATE-----")?;
        require(self.per_user_per_hour > 0, "perUserPerHour", "must be at least 1, such as 200")?;
        let in_range = self.budget.thresholds.iter().all(|percent| (1..=100).contains(percent));
        require(in_range, "budget.thresholds", "must be percentages from 1 to 100, such as [80, 100]")
    }
}

#[cfg(test)]
mod tests {
    use crate::Settings;

    fn read(mail: &str) -> Result<super::MailSettings, String> {
        Settings::from_yaml(&format!("mail: {mail}")).map(|settings| settings.mail).map_err(|error| error.to_string())
    }

    #[test]
    fn a_host_and_a_domain_are_enough() {
        let mail = read("{host: smtp.example.org, domain: example.org}").unwrap();

        assert_eq!((mail.is_on(), mail.port(), &*mail.sender()), (true, 587, "hpcq@example.org"));
        assert!(mail.allows("a@Example.ORG") && !mail.allows("a@example.org.example.net"));
        assert!(!read("{host: '', from: '', port: 0}").unwrap().is_on());
    }

    #[test]
    fn a_mistake_is_refused_by_its_key() {
        for (mail, key) in [
            ("{host: 'smtp.example.org:25', domain: example.org}", "host"),
            ("{host: smtp.example.org}", "from"),
            ("{domain: '@example.org'}", "domain"),
            ("{caCertificate: /etc/ca.pem}", "caCertificate"),
            ("{budget: {thresholds: [120]}}", "budget.thresholds"),
            ("{password: x}", "password"),
        ] {
            let error = read(mail).unwrap_err();
            assert!(error.starts_with("settings.mail") && error.contains(key), "{error}");
        }
    }
}
