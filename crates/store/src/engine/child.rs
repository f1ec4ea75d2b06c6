//! The child's side: loads chDB and runs it as `clickhouse local`.

use std::error::Error;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use libloading::os::unix::Library;

use super::EngineError;
use super::write_guard::guard_writes;

/// The binary passes this subcommand's three paths to [`run_engine_child`].
pub const ENGINE_SUBCOMMAND: &str = "run-engine";

type Run = unsafe extern "C" fn(c_int, *mut *mut c_char) -> *mut c_void;
type ReadText = unsafe extern "C" fn(*mut c_void) -> *const c_char;
type ReadLength = unsafe extern "C" fn(*mut c_void) -> usize;

/// Serves until standard input closes.
pub fn run_engine_child(library: &Path, data: &Path, config: &Path) -> Result<(), EngineError> {
    // The engine's threads inherit it.
    spanledger_cpu::lower_priority();
    let arguments: [&[u8]; 17] = [
        b"clickhouse",
        b"--path",
        data.as_os_str().as_bytes(),
        b"--config-file",
        config.as_os_str().as_bytes(),
        b"--log-level",
        b"warning",
        // Compiling takes longer than our short queries and merges run. Merges ignore the settings of a statement.
        b"--compile_expressions=0",
        b"--compile_aggregate_expressions=0",
        b"--compile_regular_expressions=0",
        b"--compile_sort_description=0",
        b"--structure",
        b"line String",
        b"--input-format",
        b"LineAsString",
        b"--query",
        // The second statement waits for the end of standard input.
        b"SYSTEM START LISTEN HTTP; SELECT count() FROM table FORMAT Null",
    ];
    let arguments = arguments.into_iter().map(CString::new).collect::<Result<Vec<_>, _>>();
    let arguments = arguments.map_err(|error| EngineError::Start(error.to_string()))?;
    match call_chdb(library, &arguments) {
        Ok(output) if output.trim().is_empty() => Ok(()),
        Ok(output) => Err(EngineError::Start(output)),
        Err(error) => {
            let cause = error.source().map_or_else(|| error.to_string(), ToString::to_string);
            Err(EngineError::Start(format!("{} is not a usable chDB library: {cause}", library.display())))
        }
    }
}

/// Returns what chDB printed, which is how it reports a failed start.
#[expect(unsafe_code, reason = "chDB has only a C interface")]
fn call_chdb(library: &Path, arguments: &[CString]) -> Result<String, Box<dyn Error>> {
    let mut pointers: Vec<*mut c_char> =
        arguments.iter().map(|argument| argument.as_ptr().cast_mut()).collect();
    // SAFETY: the signatures are those of chdb.h. The arguments outlive the call and chDB only reads them. The result
    // and the library are never freed, so the pointers into them stay valid, and each is checked for null.
    // The guard is installed before chDB runs anything.
    unsafe {
        // By handle and not by path, which the loader may spell differently than we do.
        let handle = Library::new(library)?.into_raw();
        guard_writes(handle)?;
        let chdb = ManuallyDrop::new(Library::from_raw(handle));
        let result = chdb.get::<Run>("chdb_query_cmdline")?(pointers.len() as c_int, pointers.as_mut_ptr());
        if result.is_null() {
            return Ok(String::new());
        }
        let error = chdb.get::<ReadText>("chdb_result_error")?(result);
        if !error.is_null() {
            return Ok(CStr::from_ptr(error).to_string_lossy().into_owned());
        }
        let buffer = chdb.get::<ReadText>("chdb_result_buffer")?(result);
        if buffer.is_null() {
            return Ok(String::new());
        }
        let length = chdb.get::<ReadLength>("chdb_result_length")?(result);
        Ok(String::from_utf8_lossy(std::slice::from_raw_parts(buffer.cast(), length)).into_owned())
    }
}
