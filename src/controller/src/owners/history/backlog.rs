//! What is on its way to the history server. It waits in Secrets of hpcq's namespace, which the server deletes.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use hpcq_protocol::history::Item;
use hpcq_types::{Instant, Name, Seconds};
use tracing::error;

use crate::observe::{Change, SecretView};
use crate::outbox::{Effect, Target};
use crate::owners::Context;
use crate::text::random_token;
use crate::writes::{Failure, Write};

/// So much fits in a Secret however badly it compresses.
const BATCH_BYTES: usize = 768 << 10;
/// Between batches, so that a burst of endings is few writes.
const PAUSE: Duration = Duration::from_millis(250);
/// The same once so many Secrets wait that the server must be away. Larger batches take less room.
const LONG_PAUSE: Duration = Duration::from_secs(3);
const MANY_WAITING: usize = 50;
const COPIES_AT_ONCE: usize = 4;
/// A script is copied again after this long, since the server may not keep it for ever.
const COPY_TRUSTED_FOR: Seconds = Seconds(3600);
/// Ended pods wait for their batch. So refusals that last, as by a quota on Secrets, count as a full backlog.
const REFUSED_AT_MOST: Seconds = Seconds(600);

/// An item's place among all that this leader has added, from 1.
pub type Ticket = u64;
/// The namespace and name of a Secret that holds a piece of a script.
type Piece = (Name, String);

#[derive(Default)]
pub struct Backlog {
    /// Items as lines of JSON, that are in no batch yet.
    lines: VecDeque<Vec<u8>>,
    /// It is sent again as it is until it is stored.
    batch: Option<Batch>,
    /// Every item up to this one has been stored, or dropped.
    settled: Ticket,
    /// The first refusal since a batch was last stored.
    refused_since: Option<Instant>,
    pieces_to_copy: VecDeque<Piece>,
    pieces_copied: HashMap<Piece, Instant>,
    /// The size and the time of creation of each Secret that waits, by uid.
    waiting: HashMap<String, (u64, Instant)>,
    waiting_bytes: u64,
}

struct Batch {
    name: String,
    lines: Arc<[u8]>,
    items: u64,
}

impl Backlog {
    pub fn add(&mut self, item: &Item) -> Ticket {
        let mut line = serde_json::to_vec(item).unwrap_or_default();
        line.push(b'\n');
        self.lines.push_back(line);
        self.settled + self.batch.as_ref().map_or(0, |batch| batch.items) + self.lines.len() as u64
    }

    pub fn is_settled(&self, ticket: Ticket) -> bool {
        ticket <= self.settled
    }

    /// Whether there is no room for more. Then items are dropped, since nothing may wait for the server or fill etcd.
    pub fn is_full(&self, context: &Context) -> bool {
        self.waiting_bytes >= context.settings.history.backlog_bytes
    }

    pub fn copy_script(&mut self, piece: Piece, now: Instant) {
        if self.pieces_copied.insert(piece.clone(), now).is_none() {
            self.pieces_to_copy.push_back(piece);
        }
    }

    pub fn see(&mut self, change: &Change<SecretView>, own_namespace: &str) {
        let (added, replaced) = match change {
            Change::Gone(uid) => (0, self.waiting.remove(uid)),
            Change::Seen(secret) => match secret.history_bytes.filter(|_| *secret.namespace == *own_namespace) {
                Some(bytes) => (bytes, self.waiting.insert(secret.uid.clone(), (bytes, secret.created))),
                None => return,
            },
        };
        self.waiting_bytes = self.waiting_bytes + added - replaced.map_or(0, |(bytes, _)| bytes);
    }

    pub fn post(&mut self, context: &mut Context) {
        if context.outbox.is_free(&Target::History) {
            self.post_batch(context);
        }
        // Scripts give way first, so that what is billed has room for longest.
        if self.waiting_bytes >= context.settings.history.backlog_bytes / 2 {
            for piece in self.pieces_to_copy.drain(..) {
                self.pieces_copied.remove(&piece);
                context.metrics.history.dropped.inc();
            }
        }
        for (namespace, name) in self.pieces_to_copy.iter().take(COPIES_AT_ONCE) {
            let write = Write::CopyScript { namespace: namespace.clone(), name: name.clone() };
            context.outbox.post_if_free(Target::Script((namespace.clone(), name.clone())), write);
        }
    }

    /// For a leader that is stopping, and will hear no answer.
    pub fn post_all(&mut self, context: &mut Context) {
        while self.batch.is_some() || !self.lines.is_empty() {
            self.post_batch(context);
            self.batch = None;
        }
    }

    fn post_batch(&mut self, context: &mut Context) {
        if self.batch.is_none() && self.is_full(context) {
            let dropped = std::mem::take(&mut self.lines).len() as u64;
            context.metrics.history.dropped.inc_by(dropped);
            self.settled += dropped;
        }
        if self.batch.is_none() && !self.lines.is_empty() {
            let (mut lines, mut items) = (Vec::new(), 0);
            while let Some(line) = self.lines.pop_front_if(|line| items == 0 || lines.len() + line.len() <= BATCH_BYTES)
            {
                lines.extend(line);
                items += 1;
            }
            self.batch = Some(Batch { name: format!("hpcq-history-{}", random_token()), lines: lines.into(), items });
        }
        if let Some(Batch { name, lines, .. }) = &self.batch {
            let write = Write::Batch { name: name.clone(), lines: lines.clone() };
            context.outbox.post(Target::History, Effect::Stored, write);
        }
    }

    /// Takes in how a batch's write went. Returns false if it is to be sent again.
    pub fn batch_written(&mut self, failure: Option<Failure>, context: &Context) -> bool {
        let is_final = match failure {
            None => {
                self.refused_since = None;
                true
            }
            Some(Failure::Invalid(_)) => true,
            Some(Failure::Refused(_)) => {
                context.now() >= *self.refused_since.get_or_insert(context.now()) + REFUSED_AT_MOST
            }
            Some(_) => false,
        };
        let items = self.batch.take_if(|_| is_final).map_or(0, |batch| batch.items);
        self.settled += items;
        if let Some(cause) = failure.filter(|_| is_final) {
            error!(items, %cause, "the API server does not take a batch of the history, so it is dropped");
            context.metrics.history.dropped.inc_by(items);
        }
        is_final
    }

    /// The same for the copy of a script.
    pub fn script_written(&mut self, piece: &Piece, failure: Option<Failure>) -> bool {
        let is_final = matches!(failure, None | Some(Failure::Invalid(_) | Failure::NotFound));
        self.pieces_to_copy.retain(|other| !is_final || other != piece);
        is_final
    }

    /// How long the next batch waits after one that was stored.
    pub fn pause(&self) -> Duration {
        match self.lines.iter().map(Vec::len).sum() {
            BATCH_BYTES.. => Duration::ZERO,
            _ if self.waiting.len() >= MANY_WAITING => LONG_PAUSE,
            _ => PAUSE,
        }
    }

    pub fn each_second(&mut self, context: &Context, now: Instant) {
        self.pieces_copied.retain(|_, copied| now < *copied + COPY_TRUSTED_FOR);
        let (metrics, oldest) = (&context.metrics.history, self.waiting.values().map(|(_, created)| *created).min());
        metrics.backlog_bytes.set(self.waiting_bytes.cast_signed());
        metrics.backlog_oldest.set(oldest.map_or(0, |created| (now - created).0.cast_signed()));
    }
}
