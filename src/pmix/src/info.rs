//! What the library is told of itself and of the step. Each list is made once, and never freed.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::ptr;

use hpcq_protocol::pmix::{SERVER_NAMESPACE, Setup};

use crate::ffi::{self, DataArray, DataType, check};

enum Value<'a> {
    Flag(bool),
    Number(usize),
    Rank(u32),
    Text(&'a [u8]),
    /// Names, with commas between them.
    NodeMap(&'a str),
    /// Each node's ranks, with semicolons between the nodes.
    RankMap(&'a str),
}

pub fn of_server(setup: &Setup) -> Result<DataArray, String> {
    let directory = setup.directory.as_os_str().as_bytes();
    list([
        (c"pmix.srv.nspace", Value::Text(SERVER_NAMESPACE.as_bytes())),
        (c"pmix.srv.rank", Value::Rank(0)),
        (c"pmix.srvr.tmpdir", Value::Text(directory)),
        (c"pmix.sys.tmpdir", Value::Text(directory)),
        (c"pmix.hname", Value::Text(setup.nodes[setup.own_node].0.as_bytes())),
        (c"pmix.nodeid", Value::Number(setup.own_node)),
    ])
}

/// The library works out each rank's node and its place there from the two maps.
pub fn of_step(setup: &Setup) -> Result<DataArray, String> {
    let with_commas = |ranks: &[u32]| Vec::from_iter(ranks.iter().map(u32::to_string)).join(",");
    let names = Vec::from_iter(setup.nodes.iter().map(|(name, _)| name.as_str())).join(",");
    let ranks = Vec::from_iter(setup.nodes.iter().map(|(_, ranks)| with_commas(ranks))).join(";");
    let size = setup.nodes.iter().map(|(_, ranks)| ranks.len()).sum();
    let directory = setup.directory.as_os_str().as_bytes();
    let entries = [
        (c"pmix.jobid", Value::Text(setup.step_id.as_bytes())),
        (c"pmix.univ.size", Value::Number(size)),
        (c"pmix.job.size", Value::Number(size)),
        (c"pmix.max.size", Value::Number(size)),
        (c"pmix.job.napps", Value::Number(1)),
        (c"pmix.appnum", Value::Number(0)),
        (c"pmix.spawned", Value::Flag(false)),
        (c"pmix.nmap", Value::NodeMap(&names)),
        (c"pmix.pmap", Value::RankMap(&ranks)),
        // Otherwise Open MPI's steps share one directory, which each removes when it ends.
        (c"pmix.tmpdir", Value::Text(directory)),
        (c"pmix.nsdir", Value::Text(directory)),
        (c"pmix.tdir.rmclean", Value::Flag(true)),
    ];
    let mapping = setup.process_mapping.as_ref().map(|mapping| (c"pmix.anlmap", Value::Text(mapping.as_bytes())));
    list(entries.into_iter().chain(mapping))
}

fn list<'a>(entries: impl IntoIterator<Item = (&'a CStr, Value<'a>)>) -> Result<DataArray, String> {
    let list = ffi::PMIx_Info_list_start();
    for (key, value) in entries {
        // SAFETY: each value below has the type that is named with it, and the library copies it.
        let add =
            |value: *const c_void, kind: DataType| unsafe { ffi::PMIx_Info_list_add(list, key.as_ptr(), value, kind) };
        let status = match value {
            Value::Flag(flag) => add(ptr::from_ref(&flag).cast(), ffi::BOOL),
            Value::Number(number) => add(ptr::from_ref(&(number as u32)).cast(), ffi::UINT32),
            Value::Rank(rank) => add(ptr::from_ref(&rank).cast(), ffi::PROC_RANK),
            Value::Text(text) => add(c_text(text)?.as_ptr().cast(), ffi::STRING),
            Value::NodeMap(text) | Value::RankMap(text) => {
                let is_of_nodes = matches!(value, Value::NodeMap(_));
                let generate = if is_of_nodes { ffi::PMIx_generate_regex } else { ffi::PMIx_generate_ppn };
                let mut regex = ptr::null_mut();
                // SAFETY: the text ends with a zero and outlives the call.
                check("describe the step's nodes", unsafe { generate(c_text(text.as_bytes())?.as_ptr(), &mut regex) })?;
                add(regex.cast(), ffi::REGEX)
            }
        };
        check(&format!("store {key:?}"), status)?;
    }
    let mut array = DataArray { kind: 0, size: 0, array: ptr::null_mut() };
    // SAFETY: the list is the library's own.
    check("store a list", unsafe { ffi::PMIx_Info_list_convert(list, &mut array) })?;
    Ok(array)
}

fn c_text(text: &[u8]) -> Result<CString, String> {
    CString::new(text).map_err(|_| format!("{:?} holds a zero byte", String::from_utf8_lossy(text)))
}
