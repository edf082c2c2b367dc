//! Copies one pod's output, from the history or from the pod, and remembers how far it got.

use std::io::{self, Write};

use futures::AsyncBufReadExt;
use hpcq_protocol::history::Output;
use hpcq_slurm::query::NoAnswer;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::LogParams;

use crate::cluster;
use crate::queue::client::Queue;
use crate::queue::history;
use crate::queue::pods::{CONTAINER, Task, container_state};

/// The longest unfinished line that waits for its end.
const MOST_HELD_BYTES: usize = 1 << 20;
/// A log that has a line from so soon after its container's start has lost nothing.
const AT_THE_START: SignedDuration = SignedDuration::from_secs(2);

#[derive(Default)]
pub struct Cursor {
    /// Once set, it stays so: the pod's log does not tell at which offset a line stands.
    pub reads_pod: bool,
    /// How much has been read from the history.
    offset: u64,
    /// The end of that, if it is no whole line. It waits, so that the lines of several pods do not mix.
    held: Vec<u8>,
    /// How much of the pod's log has been passed over, since the history gave it already.
    skipped: u64,
    /// The time of the last line that was read from the pod.
    last_line: Option<Timestamp>,
    has_checked_start: bool,
}

impl Cursor {
    /// The inner error is the server's, and the outer that of standard output.
    pub async fn copy_history(
        &mut self,
        queue: &Queue,
        path: &str,
        output: &Output,
    ) -> io::Result<Result<(), NoAnswer>> {
        if self.offset < output.bytes {
            let mut stream =
                match history::stream(queue, &format!("{path}?from={}&to={}", self.offset, output.bytes)).await {
                    Ok(stream) => stream,
                    Err(cause) => return Ok(Err(cause)),
                };
            loop {
                let count = match stream.fill_buf().await {
                    Ok([]) => break,
                    Ok(bytes) => self.take(bytes, &mut io::stdout()).map(|()| bytes.len())?,
                    Err(cause) => return Ok(Err(NoAnswer::failed(cause))),
                };
                stream.consume_unpin(count);
            }
            // A line stands in for each gap, so what was read may be shorter.
            self.offset = output.bytes;
        }
        if output.complete { self.finish().map(Ok) } else { Ok(Ok(())) }
    }

    fn take(&mut self, bytes: &[u8], out: &mut impl Write) -> io::Result<()> {
        self.offset += bytes.len() as u64;
        let whole = match bytes.iter().rposition(|byte| *byte == b'\n') {
            Some(place) => place + 1,
            None if self.held.len() >= MOST_HELD_BYTES => bytes.len(),
            None => 0,
        };
        if whole > 0 {
            out.write_all(&std::mem::take(&mut self.held))?;
            out.write_all(&bytes[..whole])?;
        }
        self.held.extend(&bytes[whole..]);
        Ok(())
    }

    pub fn finish(&mut self) -> io::Result<()> {
        io::stdout().write_all(&std::mem::take(&mut self.held))?;
        io::stdout().flush()
    }

    /// A kubelet closes an idle stream, so each pass goes on from the time of the last line of the one before.
    pub async fn copy_pod(
        &mut self,
        task: &Task,
        pod: &Pod,
        follow: bool,
        no_answer: Option<&NoAnswer>,
    ) -> anyhow::Result<()> {
        let (after, opened) = (self.last_line, Timestamp::now());
        // The API server reads this in whole seconds, and it must not be rounded up.
        let since_time = after.and_then(|after| Timestamp::from_second(after.as_second()).ok());
        let parameters = LogParams { follow, timestamps: true, since_time, ..of_the_job() };
        let mut stream = Box::pin(task.api.log_stream(&pod.name_any(), &parameters).await.map_err(cluster::plain)?);
        let mut line = Vec::new();
        while stream.read_until(b'\n', &mut line).await? > 0 {
            let mut parts = line.splitn(2, |byte| *byte == b' ');
            let time = parts.next().and_then(|time| str::from_utf8(time).ok()?.parse::<Timestamp>().ok());
            if time.is_none() || time > after {
                self.check_start(pod, time.unwrap_or(opened).min(opened), no_answer);
                self.take_line(parts.next().filter(|_| time.is_some()).unwrap_or(&line), &mut io::stdout())?;
                self.last_line = self.last_line.max(time);
            }
            line.clear();
        }
        // A log is empty just after it was rotated. With the history at hand, its job has more likely printed nothing.
        if no_answer.is_some() {
            self.check_start(pod, opened, no_answer);
        }
        Ok(io::stdout().flush()?)
    }

    fn take_line(&mut self, line: &[u8], out: &mut impl Write) -> io::Result<()> {
        let skip = (self.offset - self.skipped).min(line.len() as u64);
        self.skipped += skip;
        match &line[skip as usize..] {
            [] => Ok(()),
            rest => out.write_all(&std::mem::take(&mut self.held)).and_then(|()| out.write_all(rest)),
        }
    }

    /// Warns, once, unless the pod's log is known to reach back to its start. It does reach back to `known`.
    fn check_start(&mut self, pod: &Pod, known: Timestamp, no_answer: Option<&NoAnswer>) {
        if std::mem::replace(&mut self.has_checked_start, true) {
            return;
        }
        let container = container_state(pod);
        let started =
            container.running.and_then(|it| it.started_at).or(container.terminated.and_then(|it| it.started_at));
        if started.is_none_or(|started| known.duration_since(started.0) > AT_THE_START) {
            let cause = no_answer.map_or("the history lacks some of this output".into(), NoAnswer::to_string);
            let pod = pod.name_any();
            eprintln!("hpcq: reading the log of pod {pod}, which has lost its start if it is long, because {cause}");
        }
    }
}

pub async fn has_printed(task: &Task, pod: &Pod) -> bool {
    let parameters = LogParams { limit_bytes: Some(1), ..of_the_job() };
    let Ok(stream) = task.api.log_stream(&pod.name_any(), &parameters).await else { return false };
    Box::pin(stream).fill_buf().await.is_ok_and(|bytes| !bytes.is_empty())
}

fn of_the_job() -> LogParams {
    LogParams { container: Some(CONTAINER.into()), ..LogParams::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wherever_the_history_breaks_off_the_pods_log_completes_it_without_a_repeat() {
        let log = b"one\none\n\nthree \xff\nlast";
        for cut in 0..log.len() {
            let (mut cursor, mut printed) = (Cursor::default(), Vec::new());
            log[..cut].chunks(3).try_for_each(|bytes| cursor.take(bytes, &mut printed)).unwrap();
            assert!(printed.is_empty() || printed.ends_with(b"\n"), "half a line was printed at {cut}");

            log.split_inclusive(|byte| *byte == b'\n').try_for_each(|it| cursor.take_line(it, &mut printed)).unwrap();
            assert_eq!(printed, log, "cut at {cut}");
        }
    }
}
