//! The part of `pmix_server.h` that is used here. The PMIx standard fixes these layouts and numbers.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};

pub type Status = c_int;
pub const SUCCESS: Status = 0;
pub const NOT_FOUND: Status = -46;
pub const NOT_SUPPORTED: Status = -47;
/// Done already, so no callback follows.
pub const OPERATION_SUCCEEDED: Status = -157;

pub type DataType = u16;
pub const BOOL: DataType = 1;
pub const STRING: DataType = 3;
pub const UINT32: DataType = 14;
pub const PROC_RANK: DataType = 40;
pub const REGEX: DataType = 49;

pub const RANK_WILDCARD: u32 = u32::MAX - 1;
const MAX_NAMESPACE_BYTES: usize = 255;

/// `pmix_proc_t`.
#[repr(C)]
pub struct Process {
    pub namespace: [u8; MAX_NAMESPACE_BYTES + 1],
    pub rank: u32,
}

impl Process {
    pub fn new(name: &str, rank: u32) -> Self {
        let mut namespace = [0; MAX_NAMESPACE_BYTES + 1];
        namespace.iter_mut().zip(name.bytes().take(MAX_NAMESPACE_BYTES)).for_each(|(place, byte)| *place = byte);
        Self { namespace, rank }
    }

    pub fn is_in(&self, name: &str) -> bool {
        self.namespace.split(|byte| *byte == 0).next() == Some(name.as_bytes())
    }
}

/// `pmix_info_t`, a key with a value.
#[repr(C)]
pub struct Info {
    key: [u8; 512],
    flags: u32,
    value: Value,
}

#[repr(C)]
struct Value {
    kind: DataType,
    /// A union, of which only the text is read here.
    data: [*const c_char; 3],
}

impl Info {
    /// The value, if it is a text and has one of these keys.
    pub fn text(&self, keys: &[&CStr]) -> Option<String> {
        let is_wanted = CStr::from_bytes_until_nul(&self.key).is_ok_and(|key| keys.contains(&key));
        let text =
            (is_wanted && self.value.kind == STRING).then(|| self.value.data[0]).filter(|text| !text.is_null())?;
        // SAFETY: only the library makes these, and its texts end with a zero.
        Some(unsafe { CStr::from_ptr(text) }.to_string_lossy().into())
    }
}

/// `pmix_data_array_t`.
#[repr(C)]
pub struct DataArray {
    pub kind: DataType,
    pub size: usize,
    pub array: Opaque,
}

/// Only the library looks behind it.
pub type Opaque = *mut c_void;
/// `pmix_op_cbfunc_t`.
pub type OnDone = Option<unsafe extern "C" fn(Status, Opaque)>;
/// `pmix_modex_cbfunc_t`. Its last two arguments release the data.
pub type OnData = Option<unsafe extern "C" fn(Status, *const u8, usize, Opaque, unsafe extern "C" fn(Opaque), Opaque)>;
/// `pmix_dmodex_response_fn_t`.
pub type OnSupplied = unsafe extern "C" fn(Status, *const u8, usize, Opaque);
type Collective = unsafe extern "C" fn(*const Process, usize, Opaque, usize, OnDone, Opaque) -> Status;
/// A place for a function that is not offered, and so must be zero.
type Unused = usize;

/// `pmix_server_module_t`.
#[repr(C)]
pub struct Module {
    pub client_connected: extern "C" fn(&Process, Opaque, OnDone, Opaque) -> Status,
    pub client_finalized: extern "C" fn(&Process, Opaque, OnDone, Opaque) -> Status,
    pub abort: extern "C" fn(&Process, Opaque, c_int, *const c_char, *const Process, usize, OnDone, Opaque) -> Status,
    pub fence: unsafe extern "C" fn(*const Process, usize, Opaque, usize, *const u8, usize, OnData, Opaque) -> Status,
    pub direct_modex: extern "C" fn(&Process, Opaque, usize, OnData, Opaque) -> Status,
    pub publish_to_spawn: [Unused; 4],
    pub connect: Collective,
    pub disconnect: Collective,
    pub register_events_to_tool_connected: [Unused; 6],
    pub log: unsafe extern "C" fn(Opaque, *const Info, usize, Opaque, usize, OnDone, Opaque),
    pub allocate: Unused,
    pub job_control: extern "C" fn(Opaque, Opaque, usize, Opaque, usize, Opaque, Opaque) -> Status,
    /// Version 4 has 8 more, and each later one adds a few.
    pub later: [Unused; 32],
}

// A call that takes an `OnDone` blocks when it is given none.
unsafe extern "C" {
    pub safe fn PMIx_Get_version() -> *const c_char;
    pub safe fn PMIx_Error_string(status: Status) -> *const c_char;

    pub safe fn PMIx_Info_list_start() -> Opaque;
    pub fn PMIx_Info_list_add(list: Opaque, key: *const c_char, value: *const c_void, kind: DataType) -> Status;
    pub fn PMIx_Info_list_convert(list: Opaque, array: &mut DataArray) -> Status;
    pub fn PMIx_generate_regex(nodes: *const c_char, regex: &mut *mut c_char) -> Status;
    pub fn PMIx_generate_ppn(ranks: *const c_char, regex: &mut *mut c_char) -> Status;

    pub fn PMIx_server_init(module: &'static Module, info: Opaque, count: usize) -> Status;
    pub fn PMIx_server_register_nspace(
        namespace: *const u8,
        local_count: c_int,
        info: Opaque,
        count: usize,
        on_done: OnDone,
        context: Opaque,
    ) -> Status;
    pub fn PMIx_server_register_client(
        process: &Process,
        user: libc::uid_t,
        group: libc::gid_t,
        object: Opaque,
        on_done: OnDone,
        context: Opaque,
    ) -> Status;
    pub fn PMIx_server_setup_fork(process: &Process, variables: &mut *mut *mut c_char) -> Status;
    pub fn PMIx_server_dmodex_request(process: &Process, on_supplied: OnSupplied, context: Opaque) -> Status;
    pub fn PMIx_server_finalize() -> Status;
}

pub fn version() -> String {
    // SAFETY: the library returns a constant text.
    unsafe { CStr::from_ptr(PMIx_Get_version()) }.to_string_lossy().into()
}

/// `action` completes "OpenPMIx cannot".
pub fn check(action: &str, status: Status) -> Result<(), String> {
    if matches!(status, SUCCESS | OPERATION_SUCCEEDED) {
        return Ok(());
    }
    // SAFETY: the library returns a constant text for any number.
    let cause = unsafe { CStr::from_ptr(PMIx_Error_string(status)) };
    Err(format!("OpenPMIx cannot {action}: {}", cause.to_string_lossy()))
}
