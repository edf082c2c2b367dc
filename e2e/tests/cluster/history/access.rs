//! Who may read the history, and who may add to it.

use hpcq_e2e::{Controller, Job, SYSTEM, Server, Tenant, cluster, get, hpcq, until};
use serde_json::{Value, json};

use super::{delete_jobs, mentions, pods_token, run, shows, status_at};

fn status(port: u16, path: &str, token: &str, body: Option<Value>) -> u16 {
    status_at(
        &format!("http://{}:{port}{path}", Server::address()),
        token,
        body.map(|body| body.to_string()).as_deref(),
    )
}

fn uid(job: &Job) -> String {
    get(&["hpcjob", &job.name, "-n", &job.tenant.name])["metadata"]["uid"].as_str().unwrap().into()
}

#[test]
fn a_job_reports_only_about_itself_and_private_data_hides_jobs_from_all_but_their_owner_and_manager() {
    cluster(&["install", "curl"]);
    let owner = Tenant::alone("owner");
    let (other, manager) = (owner.another("other"), owner.another("head"));
    let private = owner.submit("private", "script: 'echo confidential; sleep 1'");
    let reporter = other.submit("reporter", Job::GATED);
    let (id, private_uid) = (private.id(), uid(&private));
    private.reaches("Completed");
    delete_jobs(&owner);
    Server::stores(&owner, 1);
    reporter.prints("started");

    let refusal = |command: &str| run(&owner, command).unwrap_err();
    let (logs, backup) =
        (format!("logs {}", reporter.id()), format!("history backup {}/{}", env!("CARGO_TARGET_TMPDIR"), owner.name));
    assert!(refusal(&logs).contains("only they and administrators"), "{}", refusal(&logs));
    assert!(refusal(&backup).contains("only an administrator may back up"), "{}", refusal(&backup));
    a_token_speaks_only_for_its_pod(&reporter, id, &private_uid);
    assert!(!json!(Server::entries(&owner)).to_string().contains("made-up"));

    let (listing, listed) = (format!("sacct -aXnP -j {id} -o JobName"), "private\n");
    let usage = format!(
        "sreport -nP cluster UserUtilizationByAccount start=now-1days end=now+1days format=Account accounts={}",
        owner.name
    );
    shows(&other, &listing, listed);
    mentions(&other, &usage, &owner.name);

    let mut controller = Controller::borrowed_by(&owner);
    let subject = format!("rbac.accountManagers.{}[0]", owner.name);
    controller.set_values(&[
        "settings.privateData.jobs=true,settings.privateData.usage=true".into(),
        format!("{subject}.kind=User,{subject}.name={}", manager.name),
    ]);

    shows(&other, &listing, "");
    shows(&other, &usage, "");
    let queued = owner.submit("queued", "{hold: true, script: 'true'}").id();
    let queue = format!("squeue -h -A {} -o %i", owner.name);
    for viewer in [&owner, &manager] {
        shows(viewer, &listing, listed);
        shows(viewer, &queue, &format!("{queued}\n"));
        mentions(viewer, &usage, &owner.name);
    }
    shows(&other, &queue, "");
    assert!(other.try_kubectl(&["get", "account", &owner.name]).unwrap_err().contains("forbidden"));
    mentions(&owner, "saldo -b", &owner.name);
    for command in [format!("logs {id}"), format!("sacct -B -j {id}")] {
        mentions(&owner, &command, "confidential");
        assert!(hpcq(&Vec::from_iter(command.split(' '))).contains("confidential"), "an administrator's {command}");
        for viewer in [&other, &manager] {
            let answer = run(viewer, &command);
            assert!(!format!("{answer:?}").contains("confidential"), "{command}: {answer:?}");
        }
    }
    drop(controller);
    shows(&other, &listing, listed);
}

fn a_token_speaks_only_for_its_pod(job: &Job, others_id: u64, others_uid: &str) {
    let user = job.tenant;
    let pod = job.pods()[0]["metadata"]["name"].as_str().unwrap().to_owned();
    let pods_token = pods_token(job);
    let token = ["create", "token", "default", "--audience=hpcq"];
    let users_token = user.kubectl(&token);
    let bound = user.try_kubectl(&[&token[..], &["--bound-object-kind=Pod", "--bound-object-name", &pod]].concat());
    assert!(bound.unwrap_err().contains("bound to an object"));
    let administrators = ["create", "token", "hpcq-administrator", "--audience=hpcq", "-n", SYSTEM];
    assert!(user.try_kubectl(&administrators).unwrap_err().contains("forbidden"));
    let disguise =
        user.try_kubectl(&["annotate", "hpcjob", &job.name, "hpcq.io/changed-by=2027-01-01T00:00:00Z admin"]);
    assert!(disguise.unwrap_err().contains("your own username"));

    let report = json!({"jobId": others_id, "jobUid": others_uid, "steps": [{"id": {"number": 7}, "name": "made-up"}]});
    let post = |path: &str, token: &str, body: &Value| status(8082, path, token, Some(body.clone()));
    assert_eq!(post("/v1/report", &pods_token, &report) / 100, 2);
    assert_eq!(post("/v1/report", &users_token, &report), 403);
    assert_eq!(post("/v1/report", "made-up", &report), 401);
    assert_eq!(post("/v1/gpus", &pods_token, &json!([])), 403);
    let own = format!("/history/v1/measured/{}/{}/0/1", job.id(), uid(job));
    until("the step in its own job", || hpcq(&["api", &own]), |measured| measured.contains("made-up"));
    for token in [&pods_token, &users_token] {
        for port in [8081, 8082] {
            assert_eq!(status(port, &format!("/v1/outputs/{others_id}/{others_uid}/0/1/0"), token, None), 404);
            assert_eq!(status(port, &format!("/v1/scripts/{others_id}/{others_uid}"), token, None), 404);
        }
        assert_eq!(status(8081, "/v1/backup", token, None), 403);
    }
}
