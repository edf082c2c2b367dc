//! Delivery to a server on loopback that misbehaves to order.

use std::time::Duration;

use hpcq_api::Settings;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::mail::server::{Failure, Server};
use crate::mail::{LONGEST_BACKLOG, Login, Mail, Mailer, Notice};
use crate::metrics::{MailMetrics, Metrics};

const PATIENCE: Duration = Duration::from_secs(60);

struct MailServer {
    listener: TcpListener,
    settings: watch::Sender<Settings>,
    mailer: Mailer,
    metrics: MailMetrics,
}

fn settings(listener: &TcpListener, tls: &str) -> Settings {
    let port = listener.local_addr().unwrap().port();
    Settings::from_yaml(&format!("mail: {{host: 127.0.0.1, port: {port}, tls: {tls}, domain: example.org}}")).unwrap()
}

fn notice(subject: &str) -> Notice {
    Notice { subject: subject.into(), body: "text\n.\nmore\n".into() }
}

impl MailServer {
    async fn open() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (settings, metrics) = (watch::Sender::new(settings(&listener, "None")), Metrics::new().unwrap().mail);
        let (mailer, delivery) = Mailer::new(settings.subscribe(), None, metrics.clone());
        tokio::spawn(delivery);
        Self { listener, settings, mailer, metrics }
    }

    /// Serves one connection, with this answer to the recipient. Returns all that the client said.
    async fn serve(&self, answer: &str) -> String {
        let (stream, _) = tokio::time::timeout(PATIENCE, self.listener.accept()).await.unwrap().unwrap();
        let (mut stream, mut heard, mut in_data) = (BufReader::new(stream), String::new(), false);
        stream.write_all(b"220 ready\r\n").await.unwrap();
        loop {
            let mut line = String::new();
            if stream.read_line(&mut line).await.unwrap() == 0 {
                return heard;
            }
            heard += &line;
            in_data &= line != ".\r\n";
            let reply = match &*line {
                _ if in_data => continue,
                "DATA\r\n" => "354 go on",
                _ if line.starts_with("RCPT") => answer,
                _ => "250 fine",
            };
            in_data = line == "DATA\r\n";
            stream.write_all(format!("{reply}\r\n").as_bytes()).await.unwrap();
        }
    }

    /// Sent, refused and dropped, once nothing waits.
    async fn outcomes(&self) -> [u64; 3] {
        let emptied = async {
            while self.metrics.backlog.get() > 0 {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::time::timeout(PATIENCE, emptied).await.unwrap();
        [&self.metrics.sent, &self.metrics.refused, &self.metrics.dropped].map(|counter| counter.get())
    }
}

#[tokio::test]
async fn a_subject_cannot_add_a_header_or_a_recipient() {
    let smtp = MailServer::open().await;

    smtp.mailer.post("a@example.org".into(), notice("x\r\nBcc: b@example.com\r\n\r\nforged"));

    let heard = smtp.serve("250 fine").await;
    assert_eq!(heard.matches("RCPT TO").count(), 1, "{heard}");
    assert!(!heard.contains("\nBcc:") && !heard.contains("\nforged"), "{heard}");
    assert!(heard.contains("\r\n\r\ntext\r\n..\r\nmore\r\n"), "{heard}");
    assert_eq!(smtp.outcomes().await, [1, 0, 0]);
}

#[tokio::test]
async fn a_mail_that_is_put_off_or_refused_holds_up_no_other() {
    let smtp = MailServer::open().await;
    for name in ["later", "never", "now"] {
        smtp.mailer.post(format!("{name}@example.org"), notice("subject"));
    }

    assert!(smtp.serve("450 greylisted").await.contains("<later@"));
    assert!(smtp.serve("550 no such user").await.contains("<never@"));
    assert!(smtp.serve("250 fine").await.contains("<now@"));
    assert!(smtp.serve("250 fine").await.contains("<later@"));
    assert_eq!(smtp.outcomes().await, [2, 1, 0]);
}

#[tokio::test]
async fn mail_outlasts_a_server_that_hangs_up_or_wants_a_login() {
    let smtp = MailServer::open().await;
    smtp.mailer.post("a@example.org".into(), notice("subject"));

    drop(smtp.listener.accept().await.unwrap());
    smtp.serve("530 log in first").await;
    smtp.serve("250 fine").await;

    assert_eq!((smtp.outcomes().await, smtp.metrics.errors.get()), ([1, 0, 0], 2));
}

#[tokio::test]
async fn a_silent_server_fills_the_backlog_and_no_more() {
    let smtp = MailServer::open().await;
    let post = || smtp.mailer.post("a@example.org".into(), notice("subject"));
    post();
    let unanswered = smtp.listener.accept().await.unwrap();

    (0..LONGEST_BACKLOG + 4).for_each(|_| post());

    assert_eq!((smtp.metrics.backlog.get(), smtp.metrics.dropped.get()), (LONGEST_BACKLOG, 5));
    smtp.settings.send_replace(Settings::default());
    drop(unanswered);
    assert_eq!(smtp.outcomes().await, [0, 0, LONGEST_BACKLOG as u64 + 5]);
}

#[tokio::test]
async fn nothing_is_sent_in_the_clear_that_should_not_be() {
    let smtp = MailServer::open().await;
    let mail = Mail { to: "a@example.org".into(), notice: notice("subject"), written: std::time::SystemTime::now() };
    let server = |tls| Server::new(settings(&smtp.listener, tls).mail, Some(Login::new("hpcq", "made-up\n")));

    let failure = server("None").deliver(&mail).await.unwrap_err();
    assert!(failure.to_string().contains("never sent in the clear"), "{failure}");

    let mut strict = server("StartTls");
    let (outcome, heard) = tokio::join!(strict.deliver(&mail), smtp.serve("250 fine"));
    assert!(matches!(outcome, Err(Failure::Unavailable(_))), "{outcome:?}");
    assert!(!heard.contains("AUTH") && !heard.contains("MAIL FROM"), "{heard}");
}
