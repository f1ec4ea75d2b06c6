//! The files of a folder, in the order in which to read them.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub struct FoundFile {
    pub path: PathBuf,
    pub bytes: u64,
    pub modified: SystemTime,
}

/// Links within the folder are not followed.
pub fn files_in(folder: &Path, mut on_error: impl FnMut(walkdir::Error)) -> Vec<FoundFile> {
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(folder) {
        match entry.and_then(|entry| Ok((entry.metadata()?, entry.into_path()))) {
            Ok((about, path)) if about.is_file() => {
                files.push(FoundFile {
                    path,
                    bytes: about.len(),
                    modified: about.modified().unwrap_or(SystemTime::UNIX_EPOCH),
                });
            }
            Ok(_) => {}
            Err(error) => on_error(error),
        }
    }
    // Of the copies of a request, the first is kept. A resumed session and a sub-agent may each copy their parent.
    files.sort_by_cached_key(|file| {
        let is_sub_agents =
            file.path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"agent-"));
        (is_sub_agents, file.modified, file.path.clone())
    });
    files
}
