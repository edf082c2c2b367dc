//! Starts the library for one step, and passes it the launcher's messages.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int};
use std::{env, io, mem, ptr};

use hpcq_protocol::pmix::{FromServer, Setup, ToServer};

pub use crate::ffi::version as library;
use crate::ffi::{self, Process, check};
use crate::{callbacks, info, launcher};

/// The library takes these only as variables.
const SETTINGS: [(&str, &str); 8] = [
    // The launcher tells tasks the same. `hash` shares no files, so it suits every version and a task in a container.
    ("PMIX_MCA_gds", "hash"),
    ("PMIX_MCA_psec", "native"),
    // The files around this process are the job's image's, which may have another OpenPMIx.
    ("PMIX_MCA_mca_base_component_disable_dlopen", "1"),
    ("PMIX_PARAM_FILE_PASSED", "1"),
    ("HWLOC_PLUGINS_PATH", "/dev/null"),
    // Without it the library looks up the user, for which a static program would load the image's libraries.
    ("HOME", "/"),
    // Tasks find the machine's topology by themselves, so the server need not spend time on it.
    ("HWLOC_SYNTHETIC", "pu:1"),
    ("PMIX_MCA_pmdl", "^ompi,ompi4,ompi5,oshmem"),
];

/// Returns when the launcher hangs up.
pub fn run() -> Result<(), String> {
    block_signals();
    let mut lines = io::stdin().lines().map_while(Result::ok);
    let Some(first) = lines.next() else { return Ok(()) };
    let setup: Setup = serde_json::from_str(&first).map_err(|error| format!("the step's description: {error}"))?;
    for (name, value) in SETTINGS {
        // SAFETY: no other thread runs yet.
        unsafe { env::set_var(name, value) };
    }
    launcher::tell(&FromServer::Ready { port: start(&setup)? });
    for line in lines {
        match serde_json::from_str(&line).map_err(|error| format!("the launcher's message: {error}"))? {
            ToServer::Answer { id, data } => callbacks::answer(id, data),
            ToServer::Supply { id, rank } => supply(id, &Process::new(&setup.namespace, rank)),
        }
    }
    // SAFETY: the library was started. This also removes the files that tasks have left to it.
    check("stop", unsafe { ffi::PMIx_server_finalize() })
}

/// A signal to the step reaches this process too, and tasks that catch it still need it to finalize.
fn block_signals() {
    // SAFETY: a set of signals holds only integers, and the calls write to nothing else.
    unsafe {
        let mut all = mem::zeroed();
        libc::sigfillset(&raw mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const all, ptr::null_mut());
    }
}

/// Returns the port on which the library listens.
fn start(setup: &Setup) -> Result<u16, String> {
    let Some((_, ranks @ [first, ..])) = setup.nodes.get(setup.own_node).map(|(name, ranks)| (name, &ranks[..])) else {
        return Err("the step has no task on this node".into());
    };
    let process = |rank: &u32| Process::new(callbacks::NAMESPACE.get_or_init(|| setup.namespace.clone()), *rank);
    let (first, nothing) = (process(first), ptr::null_mut());
    // SAFETY: each list has the length that is given with it, and every call blocks until it is done with its arguments.
    unsafe {
        let list = info::of_server(setup)?;
        check("start", ffi::PMIx_server_init(&callbacks::MODULE, list.array, list.size))?;
        let (list, name, count) = (info::of_step(setup)?, first.namespace.as_ptr(), ranks.len() as c_int);
        check(
            "register the step",
            ffi::PMIx_server_register_nspace(name, count, list.array, list.size, None, nothing),
        )?;
        let (user, group) = (libc::geteuid(), libc::getegid());
        for task in ranks.iter().map(process) {
            check("register a task", ffi::PMIx_server_register_client(&task, user, group, nothing, None, nothing))?;
        }
    }
    let variables = variables_of(&first)?;
    let address = variables.iter().find(|variable| variable.starts_with("PMIX_SERVER_URI"));
    let port = address.and_then(|address| address.rsplit_once("//127.0.0.1:")?.1.parse().ok());
    port.ok_or_else(|| format!("OpenPMIx does not listen on 127.0.0.1, but has {address:?}"))
}

/// What the library would have a task start with.
fn variables_of(process: &Process) -> Result<Vec<String>, String> {
    let mut list = ptr::null_mut();
    // SAFETY: on success the library has made a list of texts that ends with null.
    unsafe {
        check("give its address", ffi::PMIx_server_setup_fork(process, &mut list))?;
        let texts = (0..).map(|index| *list.add(index)).take_while(|text| !text.is_null());
        Ok(texts.map(|text| CStr::from_ptr(text).to_string_lossy().into()).collect())
    }
}

/// The library answers once the task has committed its data.
fn supply(id: u64, process: &Process) {
    let context = ptr::without_provenance_mut(id as usize);
    // SAFETY: the library copies the process, and only hands the context back.
    if unsafe { ffi::PMIx_server_dmodex_request(process, callbacks::supplied, context) } != ffi::SUCCESS {
        launcher::tell(&FromServer::Supplied { id, data: None });
    }
}
