//! Mail, as a real SMTP server receives it.

use std::path::Path;

use hpcq_e2e::{Controller, Tenant, cluster, kubectl, try_run, until};

use crate::monitoring::daemon::{Daemon, folder};

/// This machine's address on the local cluster's own network.
const HOST: &str = "198.18.0.254";

/// A server that takes mail only after STARTTLS, and its certificate.
fn start_server(folder: &Path) -> (Daemon, String) {
    let (key, names) = (folder.join("key.pem"), format!("subjectAltName=IP:{HOST}"));
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=mail \
                   -addext basicConstraints=CA:FALSE -addext";
    let arguments: Vec<_> = request.split(' ').chain([&names, "-keyout", key.to_str().unwrap()]).collect();
    let certificate = try_run("openssl", &arguments, "").unwrap();
    std::fs::write(folder.join("certificate.pem"), &certificate).unwrap();
    let command =
        "aiosmtpd --nosetuid --tlscert=certificate.pem --tlskey=key.pem --class=aiosmtpd.handlers.Mailbox box";
    (Daemon::start(folder, &command.split(' ').collect::<Vec<_>>(), "--listen", HOST), certificate)
}

/// Each mail's real recipients and its subject.
fn received(folder: &Path) -> Vec<String> {
    let summary = |file: std::io::Result<std::fs::DirEntry>| {
        let text = std::fs::read_to_string(file.unwrap().path()).unwrap();
        let headers = text.split("\n\n").next().unwrap().replace("\n ", " ");
        let header = |name| headers.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        assert_eq!((header("From:"), header("Bcc:")), (Some("hpcq@example.org"), None), "{text}");
        format!("{} {}", header("X-RcptTo:").unwrap(), header("Subject:").unwrap())
    };
    std::fs::read_dir(folder.join("box/new")).unwrap().map(summary).collect()
}

#[test]
fn jobs_run_while_the_mail_server_is_frozen_and_their_mail_arrives_once_it_thaws() {
    cluster(&["install", "python3-aiosmtpd", "openssl"]);
    let user = Tenant::alone("mail");
    let (name, folder) = (&user.name, folder(&user.name));
    let (server, certificate) = start_server(&folder);
    kubectl(&["annotate", "namespace", name, "hpcq.io/mail=own@example.net"]);
    user.declare("Account", name, &format!("{{namespaces: [{name}], budget: {{coreHours: 0.1}}}}"));
    let mut controller = Controller::borrowed_by(&user);
    controller.set(&[
        &format!("mail.host={HOST}"),
        &format!("mail.port={}", server.address.port()),
        &format!("mail.caCertificate={certificate}"),
        "mail.domain=example.org",
        "mail.budget.thresholds={1}",
        "mail.budget.to={office@example.org}",
    ]);
    server.signal("STOP");

    let submit = |name, spec: &str| user.submit(name, &format!("{{time: '0:30', {spec}}}"));
    let plain = submit("plain", "mailType: ALL, mailUser: colleague, jobName: 'a Bcc: x@example.com', script: 'true'");
    let array = submit("array", "mailType: FAIL, mailUser: x@example.com, array: 1-2, script: 'false'");
    let doomed = submit("doomed", "mailType: ALL, dependency: 'afterok:array', script: 'true'");
    // 1% of the budget is 4 s, and a start may be noted a second late.
    let slow = user.submit("slow", "{time: '0:06', mailType: TIME_LIMIT, script: 'sleep 60'}");
    plain.reaches("Completed");
    array.reaches("Failed");
    slow.reaches("Timeout");
    doomed.waits_for("DependencyNeverSatisfied");
    assert_eq!(received(&folder), [""; 0]);
    server.signal("CONT");

    let (plain, array, doomed, slow) = (plain.id(), array.id(), doomed.id(), slow.id());
    let expected = [
        format!("colleague@example.org hpcq Job_id={plain} Name=a Bcc: x@example.com Began, Queued time"),
        format!("colleague@example.org hpcq Job_id={plain} Name=a Bcc: x@example.com Ended, Run time"),
        format!("own@example.net hpcq Array Summary Job_id={array}_* ({array}) Name=array Failed, FAILED, ExitCode 1"),
        format!("own@example.net hpcq Job_id={doomed} Name=doomed Invalid dependency"),
        format!("own@example.net hpcq Job_id={slow} Name=slow Reached time limit"),
        format!("own@example.net hpcq Account={name} Used 1% of its budget"),
        format!("office@example.org hpcq Account={name} Used 1% of its budget"),
    ];
    let has_all = |mails: &Vec<String>| expected.iter().all(|start| mails.iter().any(|mail| mail.starts_with(start)));
    let with_errors = || (received(&folder), Controller::metric("hpcq_mail_errors_total"));
    until("every mail", with_errors, |(mails, _)| has_all(mails));
    until("the backlog to empty", || Controller::metric("hpcq_mail_backlog"), |backlog| *backlog == 0.0);
    assert_eq!(received(&folder).len(), expected.len(), "{:#?}", received(&folder));
    let warnings = || user.kubectl(&["get", "events", "--field-selector=reason=MailNotSent"]);
    until("the stranger to be named", warnings, |events| events.contains("sends no mail to x@example.com"));
}
