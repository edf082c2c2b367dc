//! What the library asks of its host. Each request goes to the launcher, and waits here for the answer.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::{ptr, slice};

use hpcq_protocol::pmix::{Data, FromServer};

use crate::ffi::{self, Info, Module, OnData, OnDone, Opaque, Process, Status};
use crate::launcher;

/// The step's. No other has ranks that this server can reach.
pub static NAMESPACE: OnceLock<String> = OnceLock::new();
static WAITING: Mutex<BTreeMap<u64, Waiter>> = Mutex::new(BTreeMap::new());

pub static MODULE: Module = Module {
    client_connected,
    client_finalized,
    abort,
    fence,
    direct_modex,
    publish_to_spawn: [0; _],
    connect: fence_without_data,
    disconnect: fence_without_data,
    register_events_to_tool_connected: [0; _],
    log,
    allocate: 0,
    job_control,
    later: [0; _],
};

/// A function of the library's, with its argument.
enum Waiter {
    Done(OnDone, Opaque),
    Data(OnData, Opaque),
}

// SAFETY: the library lets its host answer from any thread.
unsafe impl Send for Waiter {}

fn ask(waiter: Waiter, request: impl FnOnce(u64) -> FromServer) -> Status {
    static NEXT_ID: AtomicU64 = AtomicU64::new(0);
    let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
    WAITING.lock().unwrap_or_else(PoisonError::into_inner).insert(id, waiter);
    launcher::tell(&request(id));
    ffi::SUCCESS
}

/// Only a request's first answer counts.
pub fn answer(id: u64, data: Option<Data>) {
    let waiter = WAITING.lock().unwrap_or_else(PoisonError::into_inner).remove(&id);
    let status = if data.is_some() { ffi::SUCCESS } else { ffi::NOT_FOUND };
    match waiter {
        // SAFETY: the library gave both, for one call.
        Some(Waiter::Done(Some(on_done), context)) => unsafe { on_done(status, context) },
        Some(Waiter::Data(Some(on_data), context)) => {
            let bytes = Box::new(data.unwrap_or_default().0);
            let (start, length) = (if bytes.is_empty() { ptr::null() } else { bytes.as_ptr() }, bytes.len());
            // SAFETY: as above, and the bytes stay until the library calls `release`.
            unsafe { on_data(status, start, length, context, release, Box::into_raw(bytes).cast()) }
        }
        _ => {}
    }
}

unsafe extern "C" fn release(bytes: Opaque) {
    // SAFETY: `answer` made it from such a box.
    drop(unsafe { Box::from_raw(bytes.cast::<Vec<u8>>()) });
}

/// The argument is the id of the launcher's request.
pub unsafe extern "C" fn supplied(status: Status, bytes: *const u8, length: usize, id: Opaque) {
    // SAFETY: the library lends that many bytes.
    let data = (status == ffi::SUCCESS).then(|| Data(unsafe { items(bytes, length) }.to_vec()));
    launcher::tell(&FromServer::Supplied { id: id.addr() as u64, data });
}

extern "C" fn client_connected(process: &Process, _: Opaque, _: OnDone, _: Opaque) -> Status {
    launcher::tell(&FromServer::Connected { rank: process.rank });
    ffi::OPERATION_SUCCEEDED
}

/// The task waits for the launcher's answer, so that the launcher knows of this before it sees the task exit.
extern "C" fn client_finalized(process: &Process, _: Opaque, on_done: OnDone, context: Opaque) -> Status {
    ask(Waiter::Done(on_done, context), |id| FromServer::Finalized { id, rank: process.rank })
}

/// The task gets no answer, so that it waits quietly to be killed.
extern "C" fn abort(
    process: &Process,
    _: Opaque,
    exit_code: c_int,
    _: *const c_char,
    _: *const Process,
    _: usize,
    _: OnDone,
    _: Opaque,
) -> Status {
    launcher::tell(&FromServer::Aborted { rank: process.rank, exit_code });
    ffi::SUCCESS
}

unsafe extern "C" fn fence(
    processes: *const Process,
    count: usize,
    _: Opaque,
    _: usize,
    bytes: *const u8,
    length: usize,
    on_data: OnData,
    context: Opaque,
) -> Status {
    // SAFETY: the library lends that many of each.
    let (processes, bytes) = unsafe { (items(processes, count), items(bytes, length)) };
    enter_fence(processes, Data(bytes.to_vec()), Waiter::Data(on_data, context))
}

unsafe extern "C" fn fence_without_data(
    processes: *const Process,
    count: usize,
    _: Opaque,
    _: usize,
    on_done: OnDone,
    context: Opaque,
) -> Status {
    // SAFETY: the library lends that many.
    enter_fence(unsafe { items(processes, count) }, Data::default(), Waiter::Done(on_done, context))
}

fn enter_fence(processes: &[Process], data: Data, waiter: Waiter) -> Status {
    if !processes.iter().all(is_of_step) {
        return ffi::NOT_SUPPORTED;
    }
    let mut ranks = Vec::from_iter(processes.iter().map(|process| process.rank));
    if ranks.contains(&ffi::RANK_WILDCARD) {
        ranks.clear();
    }
    ranks.sort_unstable();
    ranks.dedup();
    ask(waiter, |id| FromServer::Fence { id, ranks, data })
}

extern "C" fn direct_modex(process: &Process, _: Opaque, _: usize, on_data: OnData, context: Opaque) -> Status {
    if !is_of_step(process) {
        return ffi::NOT_FOUND;
    }
    ask(Waiter::Data(on_data, context), |id| FromServer::Fetch { id, rank: process.rank })
}

/// Without this the library would tell the task that its text was shown, and drop it.
unsafe extern "C" fn log(
    _: Opaque,
    entries: *const Info,
    count: usize,
    _: Opaque,
    _: usize,
    on_done: OnDone,
    context: Opaque,
) {
    // SAFETY: the library lends that many.
    let entries = unsafe { items(entries, count) };
    let text = entries.iter().filter_map(|entry| entry.text(&[c"pmix.log.stderr", c"pmix.log.stdout"])).collect();
    ask(Waiter::Done(on_done, context), |id| FromServer::Log { id, text });
}

/// The library removes the files that tasks leave to it, such as Open MPI's in `/dev/shm`, only if its host has this.
extern "C" fn job_control(_: Opaque, _: Opaque, _: usize, _: Opaque, _: usize, _: Opaque, _: Opaque) -> Status {
    ffi::NOT_SUPPORTED
}

fn is_of_step(process: &Process) -> bool {
    NAMESPACE.get().is_some_and(|name| process.is_in(name))
}

/// `start` is null, or points to `count` items that outlive the result.
unsafe fn items<'a, Item>(start: *const Item, count: usize) -> &'a [Item] {
    // SAFETY: the caller promises it.
    if start.is_null() { &[] } else { unsafe { slice::from_raw_parts(start, count) } }
}
