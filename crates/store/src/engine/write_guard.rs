//! Ends the engine at a failed write to a file.
//!
//! chDB, unlike ClickHouse, ignores such a failure. It would acknowledge an insert whose files are empty, or put an empty
//! merged part in place of good ones. To end before that is as safe as a kill, and the supervisor starts it again.

#![expect(unsafe_code, reason = "it replaces a function of the C library")]

use std::error::Error;
use std::ffi::{CStr, c_int, c_void};
use std::io;
use std::path::PathBuf;

/// `EX_IOERR`
pub(super) const FAILED_WRITE_EXIT_CODE: i32 = 74;

const FILE_ERRORS: [c_int; 6] =
    [libc::ENOSPC, libc::EDQUOT, libc::EFBIG, libc::EIO, libc::EROFS, libc::ESTALE];

/// Mach-O puts an underscore before every C name.
const WRITE_SYMBOL: &CStr = if cfg!(target_os = "macos") { c"_write" } else { c"write" };

/// Points the library's imports of `write` at [`write_or_exit`].
///
/// # Safety
///
/// `handle` must come from `dlopen`, and no thread of that library may be running.
pub(super) unsafe fn guard_writes(handle: *mut c_void) -> Result<(), Box<dyn Error>> {
    // SAFETY: the caller vouches for the handle.
    let imports = unsafe { plthook::ObjectFile::open_by_handle(handle) }?;
    // chDB imports `write` more than once, since it also takes its address. `ObjectFile::replace` changes only the
    // first slot, and Mach-O lists the one that calls go through last.
    let slots: Vec<_> = imports.symbols().filter(|symbol| symbol.name.as_c_str() == WRITE_SYMBOL).collect();
    if slots.is_empty() {
        return Err("it does not import `write`, so a failed write could not be detected".into());
    }
    for slot in &slots {
        // SAFETY: `write_or_exit` has the signature of `write`, and no thread reads the slot.
        unsafe { overwrite_import(slot, write_or_exit as *const c_void) }?;
    }
    Ok(())
}

/// # Safety
///
/// `function` must have the import's signature, and no other thread may be using the import.
unsafe fn overwrite_import(import: &plthook::Symbol, function: *const c_void) -> io::Result<()> {
    // Despite its name, this is the address of the slot that holds the function's address.
    let slot = import.func_address.cast::<*const c_void>().cast_mut();
    // SAFETY: it has no precondition.
    let page_size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let page = slot.map_addr(|address| address - address % page_size).cast::<c_void>();
    // SAFETY: the page holds the slot, so it is mapped, and it stays readable.
    let protect = |protection| match unsafe { libc::mprotect(page, page_size, protection | libc::PROT_READ) }
    {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    };
    // The loader makes some slots read-only once it has filled them.
    protect(import.protection | libc::PROT_WRITE)?;
    // SAFETY: the slot holds a pointer, and is now writable.
    unsafe { slot.write(function) };
    // plthook reports 0 when it does not know the protection. The page may then hold data that the library writes.
    if import.protection != 0 {
        protect(import.protection)?;
    }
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
    let path = path_of(descriptor).unwrap_or_default();
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name == "status" || name.starts_with("engine.log")
}

#[cfg(not(target_os = "macos"))]
fn path_of(descriptor: c_int) -> Option<PathBuf> {
    std::fs::read_link(format!("/proc/self/fd/{descriptor}")).ok()
}

#[cfg(target_os = "macos")]
fn path_of(descriptor: c_int) -> Option<PathBuf> {
    use std::os::unix::ffi::OsStrExt;

    let mut buffer = [0_u8; libc::PATH_MAX as usize];
    // SAFETY: `F_GETPATH` writes at most `MAXPATHLEN` bytes, which equals `PATH_MAX`.
    if unsafe { libc::fcntl(descriptor, libc::F_GETPATH, buffer.as_mut_ptr()) } == -1 {
        return None;
    }
    let path = CStr::from_bytes_until_nul(&buffer).ok()?;
    Some(std::ffi::OsStr::from_bytes(path.to_bytes()).into())
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsRawFd;

    use super::*;

    #[test]
    fn only_the_status_file_and_the_logs_are_dispensable() {
        let folder = tempfile::tempdir().unwrap();
        let expectations =
            [("status", true), ("engine.log", true), ("engine.log.0", true), ("data.bin", false)];
        for (name, expected) in expectations {
            let file = std::fs::File::create(folder.path().join(name)).unwrap();
            assert_eq!(is_dispensable(file.as_raw_fd()), expected, "{name}");
        }
        assert!(!is_dispensable(-1), "a file that we cannot name may hold data");
    }
}
