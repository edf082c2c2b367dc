//! The pod's side of `srun` and `salloc` outside a job. Pipes stand where the exec connection would.

use std::process::Stdio;
use std::time::Duration;

use hpcq_launcher::channel::{Channel, Chunks, Stream};
use hpcq_protocol::history::StepId;
use hpcq_protocol::interactive::Window;
use hpcq_protocol::interactive::*;
use hpcq_protocol::launch::Launch;
use rustix::process::{Pid, Signal, kill_process};
use serde::de::DeserializeOwned;
use tokio::process::{Child, Command};

use crate::pod::*;
use crate::receiver::{Answer, Receiver};
use crate::steps::four_tasks;

const LAUNCHER: &str = env!("CARGO_BIN_EXE_hpcq-launcher");
const LONG: Duration = Duration::from_secs(120);

fn held(arguments: &[&str]) -> [Pod; 2] {
    let arguments = arguments.iter().map(|word| word.to_string()).collect();
    start(&Launch { arguments, ..four_tasks() }, &format!("#!{LAUNCHER} {HOLD}\n"))
}

struct Client<Incoming> {
    channel: Channel<Incoming>,
    chunks: Chunks,
    process: Child,
    /// Standard output and standard error so far.
    seen: [String; 2],
}

fn call<Incoming: DeserializeOwned + Send + 'static>(pod: &Pod, arguments: &[&str]) -> Client<Incoming> {
    let mut command = Command::new(LAUNCHER);
    command.args(arguments).env_clear().envs(pod.command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.env("HPCQ_LAUNCHER_ROOT", pod.path("/")).current_dir("/").stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut process = command.spawn().unwrap();
    let (channel, chunks) = Channel::open(process.stdout.take().unwrap(), process.stdin.take().unwrap(), LONG);
    Client { channel, chunks, process, seen: Default::default() }
}

async fn attend(pod: &Pod) -> Client<FromKeepalive> {
    let mut client = call(pod, &[REACH_KEEPALIVE]);
    let Ok(FromKeepalive::Granted(variables)) = client.channel.receive().await else { panic!("{}", pod.log()) };
    assert_eq!((&*variables["SLURM_JOB_ID"], &*variables["SLURM_JOB_NODELIST"]), ("7", "n[1-2]"));
    assert!(!variables.contains_key("SLURM_PROCID") && !variables.contains_key("PATH"));
    client
}

async fn order(pod: &Pod, order: ToKeepalive) {
    let mut client = attend(pod).await;
    client.channel.sender.tell(&order);
    assert_eq!(client.channel.receive().await, Ok(FromKeepalive::Done));
}

fn step(pod: &Pod, options: &str, code: &str, request: Request) -> Client<FromStep> {
    let client = call(pod, &[SERVE_STEP, "120"]);
    let arguments = options.split(' ').map(String::from).chain(shell(code)).collect();
    client.channel.sender.tell(&ToStep::Start(Request { arguments, ..request }));
    client
}

fn at_home(pod: &Pod) -> Request {
    Request { directory: pod.path("/home").display().to_string(), ..Request::default() }
}

impl Client<FromStep> {
    /// Takes output until it has `text`, or else until the step exits.
    async fn follow(&mut self, text: Option<&str>) -> Option<i32> {
        while !text.is_some_and(|text| self.seen[0].contains(text)) {
            tokio::select! {
                Some((stream, chunk)) = self.chunks.take() => {
                    self.seen[usize::from(stream == Stream::Error)] += &String::from_utf8_lossy(&chunk);
                }
                answer = self.channel.receive() => match answer {
                    Ok(FromStep::Exited { exit_code, .. }) if text.is_none() => return Some(exit_code),
                    other => panic!("{other:?} after {:?}", self.seen),
                },
            }
        }
        None
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_step_has_its_clients_input_and_variables_and_the_job_ends_with_the_code_it_is_given() {
    let mut pods = held(&["120", RETURNS]);
    drop(attend(&pods[0]).await);
    let variables = [("MINE", "a b"), ("SLURM_JOB_ID", "99"), ("PATH", "/elsewhere")];
    let variables = variables.map(|(name, value)| (name.into(), value.into())).into();
    let request = Request { variables, directory: "/no/such".into(), umask: 0o027, ..Request::default() };
    let code = "echo $MINE $SLURM_JOB_ID $SLURMD_NODENAME $(umask) $(wc -c); echo aside >&2; exit 3";
    let mut client = step(&pods[0], "-r1 -n1", code, request);
    for chunk in [&[0; 30_000][..]; 100].into_iter().chain([&[][..]]) {
        client.channel.sender.send_chunk(Stream::Input, chunk).await;
    }
    assert_eq!(client.follow(None).await, Some(3));
    assert_eq!(client.seen[0], "a b 7 n2 0027 3000000\n");
    assert!(client.seen[1].starts_with("srun: warning: the job's pods lack /no/such"), "{:?}", client.seen);
    assert!(client.seen[1].ends_with("\naside\nsrun: error: n2: task 0: Exited with exit code 3\n"));
    order(&pods[0], ToKeepalive::Release(3)).await;
    assert_eq!(finish(&mut pods).exit_code, 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_signal_gets_past_input_and_output_that_nobody_reads() {
    let pods = held(&["120"]);
    let _keepalive = attend(&pods[0]).await;
    let code = "trap 'touch got; exit 5' USR1; echo up; yes & while :; do sleep 0.05; done";
    let mut client = step(&pods[0], "-n1", code, at_home(&pods[0]));
    client.follow(Some("up")).await;
    let sender = client.channel.sender.clone();
    let chunk = [0; 32 << 10];
    while tokio::time::timeout(Duration::from_millis(500), sender.send_chunk(Stream::Input, &chunk)).await.is_ok() {}
    sender.tell(&ToStep::Signal(Signal::USR1.as_raw()));
    eventually(|| "the trap".into(), || pods[0].path("/home/got").exists().then_some(()));
    assert_eq!(client.follow(None).await, Some(5));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_terminal_resizes_and_takes_control_keys() {
    let pods = held(&["120"]);
    let _keepalive = attend(&pods[0]).await;
    let code = "trap 'stty size' WINCH; trap 'exit 6' INT; stty size; while :; do sleep 0.05; done";
    let request = Request { terminal: Some(Window { rows: 30, columns: 90 }), ..at_home(&pods[0]) };
    let mut client = step(&pods[0], "-n1 --pty", code, request);
    client.follow(Some("30 90\r\n")).await;
    client.channel.sender.tell(&ToStep::Resize(Window { rows: 40, columns: 100 }));
    client.follow(Some("40 100\r\n")).await;
    client.channel.sender.send_chunk(Stream::Input, b"\x03").await;
    assert_eq!(client.follow(None).await, Some(6));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_step_ends_with_its_connection_or_with_the_process_that_serves_it() {
    let pods = held(&["120"]);
    let _keepalive = attend(&pods[0]).await;
    for is_killed in [false, true] {
        let mut client = step(&pods[0], "-n1", "echo $$; exec sleep 300", at_home(&pods[0]));
        client.follow(Some("\n")).await;
        let task = format!("/proc/{}", client.seen[0].trim());
        match is_killed {
            true => kill_process(Pid::from_raw(client.process.id().unwrap() as i32).unwrap(), Signal::KILL).unwrap(),
            false => drop(client),
        }
        eventually(|| "the task's end".into(), || (!std::fs::exists(&task).unwrap()).then_some(()));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_ends_when_its_client_never_comes_falls_silent_or_hangs_up() {
    // The silent one comes last, since it waits only so long for its client.
    let (never, hung_up, silent) = (held(&["1"]), held(&["3600"]), held(&["10", RETURNS]));
    let socket = silent[0].path("/.hpcq/shared/holder");
    let _mute = eventually(|| silent[0].log(), || std::os::unix::net::UnixStream::connect(&socket).ok());
    drop(attend(&hung_up[0]).await);
    for mut pods in [never, silent, hung_up] {
        assert_eq!(finish(&mut pods).exit_code, 129);
        assert!(pods[0].log().contains("the job's srun or salloc is gone"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_detached_job_outlives_its_client_until_it_is_stopped() {
    let mut pods = held(&["3600"]);
    order(&pods[0], ToKeepalive::Detach).await;
    let mut client = step(&pods[0], "-n2", "echo in", at_home(&pods[0]));
    assert_eq!((client.follow(None).await, client.seen[0].as_str()), (Some(0), "in\nin\n"));
    pods[0].signal(Signal::TERM);
    assert_eq!(finish(&mut pods).exit_code, 143);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_history_gets_the_clients_command_line_and_no_batch_step() {
    let receiver = Receiver::new(Answer::Accept);
    let launch = Launch { arguments: vec!["120".into(), RETURNS.into()], ..four_tasks() };
    let mut pods: [Pod; 2] = receiver.pods(launch, &format!("#!{LAUNCHER} {HOLD}\n"));
    pods.iter_mut().for_each(Pod::start);
    let request = Request { submit_line: Some("srun -p gpu sh".into()), ..at_home(&pods[0]) };
    assert_eq!(step(&pods[0], "-n1", "srun --overlap -n1 true", request).follow(None).await, Some(0));
    order(&pods[0], ToKeepalive::Release(0)).await;
    finish(&mut pods);

    let lines = [0, 1].map(|number| receiver.ended_step(StepId::Number(number)).submit_line.unwrap());
    assert_eq!(lines, ["srun -p gpu sh", "srun --overlap -n1 true"]);
    assert!(receiver.record().reports.iter().flat_map(|(_, report)| &report.steps).all(|it| it.id != StepId::Batch));
}
