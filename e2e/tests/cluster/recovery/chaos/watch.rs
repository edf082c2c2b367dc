//! Follows a collection of objects through kubectl, across restarts of the API server.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hpcq_e2e::try_kubectl;
use serde_json::Value;

pub enum Change {
    Seen(Value),
    /// With the object's last state.
    Gone(Value),
    /// All that exist. Changes since the last report may have been missed.
    Listed(Vec<Value>),
}

/// Ends when dropped.
pub struct Watch(Arc<Mutex<Reader>>);

#[derive(Default)]
struct Reader {
    kubectl: Option<Child>,
    ended: bool,
}

impl Watch {
    /// `query` is a collection's path, with a question mark and any parameters.
    pub fn start(query: String, mut report: impl FnMut(Change) + Send + 'static) -> Self {
        let reader = Arc::new(Mutex::new(Reader::default()));
        let watch = Self(reader.clone());
        std::thread::spawn(move || {
            while !reader.lock().unwrap().ended {
                list_and_follow(&query, &reader, &mut report);
                reader.lock().unwrap().close();
                std::thread::sleep(Duration::from_millis(500));
            }
        });
        watch
    }
}

fn list_and_follow(query: &str, reader: &Mutex<Reader>, report: &mut impl FnMut(Change)) -> Option<()> {
    let mut list: Value = serde_json::from_str(&try_kubectl(&["get", "--raw", query]).ok()?).ok()?;
    let changes = format!("{query}&watch=1&resourceVersion={}", list["metadata"]["resourceVersion"].as_str()?);
    report(Change::Listed(std::mem::take(list["items"].as_array_mut()?)));
    let output = {
        let mut reader = reader.lock().ok().filter(|reader| !reader.ended)?;
        let mut command = Command::new("kubectl");
        command.args(["get", "--raw", &changes]).stdout(Stdio::piped()).stderr(Stdio::null());
        reader.kubectl.insert(command.spawn().ok()?).stdout.take()?
    };
    for line in BufReader::new(output).lines() {
        let mut event: Value = serde_json::from_str(&line.ok()?).ok()?;
        let object = event["object"].take();
        match event["type"].as_str()? {
            "ADDED" | "MODIFIED" => report(Change::Seen(object)),
            "DELETED" => report(Change::Gone(object)),
            _ => break,
        }
    }
    Some(())
}

impl Reader {
    fn close(&mut self) {
        if let Some(mut kubectl) = self.kubectl.take() {
            let _ = kubectl.kill();
            let _ = kubectl.wait();
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut reader = self.0.lock().unwrap();
        reader.ended = true;
        reader.close();
    }
}
