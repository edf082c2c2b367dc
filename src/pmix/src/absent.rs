//! Debian's archives refer to MUNGE and udev, which are never used here, and udev has no static library.
//!
//! These take their place. Each fails in the way that its caller expects of a machine without the service.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int, c_void};
use std::ptr;

/// The callers' arguments are ignored, which C's calling conventions allow.
macro_rules! always {
    ($result:expr, $kind:ty, $($name:ident),+) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> $kind {
            $result
        }
    )+};
}

always!(1, c_int, munge_encode, munge_decode);
always!(c"MUNGE is not linked in".as_ptr(), *const c_char, munge_strerror);
always!(ptr::null(), *const c_void, udev_new, udev_unref, udev_device_unref);
always!(ptr::null(), *const c_void, udev_device_new_from_subsystem_sysname, udev_device_get_property_value);
