//! Ends the engine at a failed write to a file.
//!
//! chDB, unlike ClickHouse, ignores such a failure. It would acknowledge an insert whose files are empty, or put an empty
//! merged part in place of good ones. To end before that is as safe as a kill, and the supervisor starts it again.

#![expect(unsafe_code, reason = "it stands in for a function of the C library")]

use std::ffi::{c_int, c_void};
use std::io;
use std::path::Path;

/// `EX_IOERR`
pub(super) const FAILED_WRITE_EXIT_CODE: i32 = 74;

const FILE_ERRORS: [c_int; 6] =
    [libc::ENOSPC, libc::EDQUOT, libc::EFBIG, libc::EIO, libc::EROFS, libc::ESTALE];

/// The library must be loaded, and not yet running.
pub(super) fn guard_writes(library: &Path) -> plthook::Result<()> {
    let imports = plthook::ObjectFile::open_file(library)?;
    // SAFETY: `write_or_exit` has the signature of `write`, and no thread of the library is running.
    unsafe { imports.replace("write", write_or_exit as *const c_void) }?.discard();
    Ok(())
}

unsafe extern "C" fn write_or_exit(descriptor: c_int, bytes: *const c_void, length: usize) -> isize {
    // SAFETY: the caller meant these arguments for `write`.
    let written = unsafe { libc::write(descriptor, bytes, length) };
    let is_file_error =
        || io::Error::last_os_error().raw_os_error().is_some_and(|code| FILE_ERRORS.contains(&code));
    if written < 0 && is_file_error() && !is_dispensable(descriptor) {
        // SAFETY: it has no precondition. `exit` would run chDB's destructors while its other threads go on.
        unsafe { libc::_exit(FAILED_WRITE_EXIT_CODE) }
    }
    written
}

/// The status file and the logs hold no data, and the engine must start and answer on a full disk.
fn is_dispensable(descriptor: c_int) -> bool {
    let path = std::fs::read_link(format!("/proc/self/fd/{descriptor}")).unwrap_or_default();
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name == "status" || name.starts_with("engine.log")
}
