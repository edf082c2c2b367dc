//! One delivery over SMTP.

use std::time::{Duration, SystemTime};

use hpcq_api::mail::{self, MailSettings};
use lettre::message::header::{ContentType, HeaderName, HeaderValue, MIME_VERSION_1_0};
use lettre::transport::smtp::authentication::Credentials;
use lettre::transport::smtp::client::{Certificate, Tls, TlsParameters};
use lettre::transport::smtp::extension::ClientId;
use lettre::{AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};

use super::Notice;
use crate::text::random_token;

/// lettre's own timeout covers only the connecting.
const TIMEOUT: Duration = Duration::from_secs(60);
/// Replies that are about the server or our login, whatever the mail.
const NOT_THE_MAILS_FAULT: [u16; 6] = [421, 454, 530, 534, 535, 538];

type Transport = AsyncSmtpTransport<Tokio1Executor>;

/// One recipient each, so that a bad address costs nobody else their copy.
pub struct Mail {
    pub to: String,
    pub notice: Notice,
    pub written: SystemTime,
}

#[derive(Clone)]
pub struct Login(Credentials);

impl Login {
    pub fn new(username: &str, password: &str) -> Self {
        // A Secret that was made from a file, or with echo, ends in a line break.
        let clean = |text: &str| text.trim_end_matches(['\r', '\n']).to_owned();
        Self(Credentials::new(clean(username), clean(password)))
    }

    pub fn from_environment() -> Option<Self> {
        let username = std::env::var("HPCQ_SMTP_USERNAME").ok().filter(|name| !name.is_empty())?;
        Some(Self::new(&username, &std::env::var("HPCQ_SMTP_PASSWORD").unwrap_or_default()))
    }
}

#[derive(Debug, derive_more::Display)]
pub enum Failure {
    /// This mail will never be taken.
    Refused(String),
    /// This mail may be taken later, and others now.
    Deferred(String),
    /// No mail can be sent for now.
    Unavailable(String),
}

impl From<lettre::transport::smtp::Error> for Failure {
    fn from(error: lettre::transport::smtp::Error) -> Self {
        match error.status().map(u16::from).filter(|code| !NOT_THE_MAILS_FAULT.contains(code)) {
            Some(500..) => Self::Refused(error.to_string()),
            Some(_) => Self::Deferred(error.to_string()),
            None => Self::Unavailable(error.to_string()),
        }
    }
}

pub struct Server {
    pub settings: MailSettings,
    login: Option<Login>,
    /// Made on first use, since that reads every root certificate.
    transport: Option<Transport>,
}

impl Server {
    pub fn new(settings: MailSettings, login: Option<Login>) -> Self {
        Self { settings, login, transport: None }
    }

    pub async fn deliver(&mut self, mail: &Mail) -> Result<(), Failure> {
        let message = self.message(mail).map_err(|error| Failure::Refused(error.to_string()))?;
        let transport = match &self.transport {
            Some(transport) => transport,
            None => self.transport.insert(self.transport()?),
        };
        let answer = tokio::time::timeout(TIMEOUT, transport.send(message)).await;
        answer.map_err(|_| Failure::Unavailable("it did not answer in time".into()))??;
        Ok(())
    }

    fn own_domain(&self) -> String {
        self.settings.sender().rsplit('@').next().unwrap_or_default().into()
    }

    fn transport(&self) -> Result<Transport, Failure> {
        let settings = &self.settings;
        let parameters = || {
            let own = Certificate::from_pem(settings.ca_certificate.as_bytes())?;
            TlsParameters::builder(settings.host.clone()).add_root_certificate(own).build()
        };
        let tls = match settings.tls {
            mail::Tls::StartTls => Tls::Required(parameters()?),
            mail::Tls::Implicit => Tls::Wrapper(parameters()?),
            mail::Tls::None if self.login.is_some() => {
                let cause = "a password is never sent in the clear; turn settings.mail.tls on, or remove the login";
                return Err(Failure::Unavailable(cause.into()));
            }
            mail::Tls::None => Tls::None,
        };
        let builder = Transport::builder_dangerous(&settings.host).port(settings.port()).tls(tls);
        let builder = builder.hello_name(ClientId::Domain(self.own_domain()));
        Ok(match self.login.clone() {
            Some(Login(credentials)) => builder.credentials(credentials).build(),
            None => builder.build(),
        })
    }

    fn message(&self, mail: &Mail) -> Result<Message, Box<dyn std::error::Error>> {
        // Keeps absence notes from being sent back.
        let automatic = HeaderValue::new(HeaderName::new_from_ascii_str("Auto-Submitted"), "auto-generated".into());
        let builder = Message::builder()
            .from(self.settings.sender().parse::<lettre::Address>()?.into())
            .to(mail.to.parse::<lettre::Address>()?.into())
            .date(mail.written)
            .message_id(Some(format!("<{}@{}>", random_token(), self.own_domain())))
            .subject(&mail.notice.subject)
            .raw_header(automatic)
            .header(MIME_VERSION_1_0)
            .header(ContentType::TEXT_PLAIN);
        Ok(builder.body(mail.notice.body.clone())?)
    }
}
