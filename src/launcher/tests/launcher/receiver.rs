//! A listener on loopback that records what launchers post to the history server.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::{fs, thread};

use hpcq_protocol::history::{NodeReport, OUTPUT_CHUNK_BYTES, Step, StepId, TOKEN_HEADER, TOKEN_PATH, paths};
use hpcq_protocol::launch::{Control, Launch};

use crate::pod::*;

#[derive(Clone, Copy, Default)]
pub enum Answer {
    #[default]
    Accept,
    Status(u16),
    HangUp,
    Never,
}

#[derive(Default)]
pub struct Record {
    pub answer: Answer,
    /// The token of each request, accepted or not.
    pub tokens: Vec<String>,
    /// With their tokens.
    pub reports: Vec<(String, NodeReport)>,
    /// Each offset, whether there is a file, and the bytes.
    pub chunks: Vec<(usize, bool, Vec<u8>)>,
}

pub struct Receiver {
    pub address: String,
    record: Arc<Mutex<Record>>,
}

impl Receiver {
    pub fn new(answer: Answer) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let record = Arc::new(Mutex::new(Record { answer, ..Record::default() }));
        let receiver = Self { address: listener.local_addr().unwrap().to_string(), record: record.clone() };
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (mut stream, record) = (BufReader::new(stream), record.clone());
                thread::spawn(move || while serve(&mut stream, &record).is_some() {});
            }
        });
        receiver
    }

    /// Pods that report here, not yet started. Each one's token is its rank.
    pub fn pods<const N: usize>(&self, launch: Launch, script: &str) -> [Pod; N] {
        let kept_output_bytes = Some(launch.kept_output_bytes).filter(|bytes| *bytes > 0).unwrap_or(128 << 20);
        let pods = pods(&Launch { report_address: Some(self.address.clone()), kept_output_bytes, ..launch }, script);
        for (rank, pod) in pods.iter().enumerate() {
            fs::create_dir_all(pod.path(TOKEN_PATH).parent().unwrap()).unwrap();
            pod.write(TOKEN_PATH, &format!("{rank}\n"));
            pod.control(Control::default());
        }
        pods
    }

    pub fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap()
    }

    pub fn await_requests(&self, count: usize) {
        eventually(|| format!("{count} requests"), || (self.record().tokens.len() >= count).then_some(()));
    }

    /// Waits until the nodes' latest reports of a step, merged, pass the check.
    pub fn await_step(&self, id: StepId, check: impl Fn(&Step) -> bool) -> Step {
        let merged = || {
            let record = self.record();
            let all = record.reports.iter().flat_map(|(token, it)| it.steps.iter().map(move |step| (token, step)));
            let latest: BTreeMap<_, _> = all.filter(|(_, step)| step.id == id).collect();
            latest.into_values().cloned().reduce(Step::merge)
        };
        eventually(|| format!("more than {:#?}", merged()), || merged().filter(&check))
    }

    pub fn ended_step(&self, id: StepId) -> Step {
        self.await_step(id, |step| step.end.is_some())
    }

    /// Waits for the end of the output, and returns all of it. A gap is zeros.
    pub fn whole_output(&self) -> Vec<u8> {
        let end = || self.record().reports.iter().find_map(|(_, report)| report.output_end);
        let mut output = vec![0; eventually(|| "the output's end".into(), end).bytes as usize];
        for (offset, _, bytes) in &self.record().chunks {
            output[*offset..][..bytes.len()].copy_from_slice(bytes);
        }
        output
    }
}

/// Answers one request. None once the connection is over.
fn serve(stream: &mut BufReader<TcpStream>, record: &Mutex<Record>) -> Option<()> {
    let head = Vec::from_iter(stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()));
    let header = |name: &str| {
        let mut headers = head.iter().filter_map(|line| line.split_once(": "));
        headers.find(|(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| value.to_owned())
    };
    let (token, mut body) = (header(TOKEN_HEADER)?, vec![0; header("content-length")?.parse().unwrap()]);
    assert!(body.len() <= OUTPUT_CHUNK_BYTES);
    stream.read_exact(&mut body).ok()?;
    let mut record = record.lock().unwrap();
    record.tokens.push(token.clone());
    let status = match record.answer {
        Answer::Accept => 200,
        Answer::Status(status) => status,
        Answer::HangUp => return None,
        Answer::Never => return Some(()),
    };
    match Vec::from_iter(head[0].split([' ', '?', '=', '&']))[..] {
        _ if status != 200 => {}
        ["POST", paths::REPORT, _] => record.reports.push((token, serde_json::from_slice(&body).unwrap())),
        ["POST", paths::OUTPUT, "offset", offset, "hasFile", has_file, _] => {
            record.chunks.push((offset.parse().unwrap(), has_file.parse().unwrap(), body));
        }
        _ => panic!("{head:?}"),
    }
    stream.get_mut().write_all(format!("HTTP/1.1 {status} -\r\nContent-Length: 0\r\n\r\n").as_bytes()).ok()
}
