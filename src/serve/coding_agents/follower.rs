//! Reads what is new in the agents' folders. It blocks, and has a thread of its own.
//!
//! A line makes sense only after those before it. So the reader of a file that is in use stays in memory, and any other
//! file that has grown is read from its start, with only the new spans sent.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use foldhash::{HashMap, HashSet};
use indicatif::ProgressBar;
use serde::{Deserialize, Serialize};
use spanledger_model::{ContentHash, Project};

use super::homes::{AgentFolder, is_json_lines};
use crate::import::files::{Piece, for_each_piece};
use crate::import::folders::FoundFile;
use crate::import::parcel::Packer;
use crate::import::transcripts::{TranscriptFile, Transcripts};

/// A file that has not changed for so long gives up its reader.
const IN_USE: Duration = Duration::from_secs(900);
const MAX_OPEN_FILES: usize = 64;
const FINGERPRINT_BYTES: u64 = 256;

/// How far a file has been read.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bookmark {
    bytes: u64,
    modified: SystemTime,
    /// Where the next line begins. A half-written one waits.
    resume_at: u64,
    /// Of the bytes before that, to tell a file that has grown from one that was written anew.
    fingerprint: ContentHash,
}

/// By the hash of the path, which names the user's folders.
pub type Bookmarks = BTreeMap<ContentHash, Bookmark>;

pub struct Follower {
    pub folders: Vec<AgentFolder>,
    pub bookmarks: Bookmarks,
    pub packer: Packer<'static>,
    pub transcripts: Transcripts,
    open: HashMap<PathBuf, (TranscriptFile, SystemTime)>,
    warnings: HashSet<String>,
}

fn hash(bytes: &[u8]) -> ContentHash {
    ContentHash::of(&Project::default(), bytes)
}

fn key(path: &Path) -> ContentHash {
    hash(path.as_os_str().as_encoded_bytes())
}

fn is_in_use(modified: SystemTime) -> bool {
    !modified.elapsed().is_ok_and(|age| age > IN_USE)
}

impl Follower {
    pub fn new(folders: Vec<AgentFolder>, bookmarks: Bookmarks, packer: Packer<'static>) -> Self {
        Self {
            folders,
            bookmarks,
            packer,
            transcripts: Transcripts::default(),
            open: HashMap::default(),
            warnings: HashSet::default(),
        }
    }

    pub fn changed_files(&mut self) -> Vec<FoundFile> {
        self.open.retain(|_, (_, modified)| is_in_use(*modified));
        let mut errors = Vec::new();
        let mut files: Vec<FoundFile> = self
            .folders
            .iter()
            .flat_map(|folder| folder.transcripts(|error| errors.push(error.to_string())))
            .collect();
        for error in errors {
            self.warn_once(error);
        }
        files.retain(|file| {
            self.bookmarks
                .get(&key(&file.path))
                .is_none_or(|read| (read.bytes, read.modified) != (file.bytes, file.modified))
        });
        files
    }

    /// Fails only if nobody takes the parcels any more. A file that can't be read is tried again at the next look.
    pub fn read(&mut self, found: &FoundFile, progress: &ProgressBar) -> io::Result<()> {
        match self.read_new_lines(found, progress) {
            Ok(bookmark) => drop(self.bookmarks.insert(key(&found.path), bookmark)),
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Err(error),
            Err(error) => self.warn_once(format!("{}: {error}", found.path.display())),
        }
        Ok(())
    }

    fn read_new_lines(&mut self, found: &FoundFile, progress: &ProgressBar) -> io::Result<Bookmark> {
        let mut file = File::open(&found.path)?;
        let has_only_grown = |read: &&Bookmark| {
            is_json_lines(&found.path)
                && fingerprint(&file, read.resume_at).is_ok_and(|now| now == read.fingerprint)
        };
        let from =
            self.bookmarks.get(&key(&found.path)).filter(has_only_grown).map_or(0, |read| read.resume_at);
        let mut transcript =
            self.open.remove(&found.path).filter(|_| from > 0).map(|(transcript, _)| transcript);
        if transcript.is_none() {
            self.read_lines(&mut (&file).take(from), &found.path, &mut transcript, false)?;
        }
        file.seek(SeekFrom::Start(from))?;
        progress.inc(from);
        let mut new_lines = progress.wrap_read((&file).take(found.bytes.saturating_sub(from)));
        let is_whole = self.read_lines(&mut new_lines, &found.path, &mut transcript, true)?;
        if let Some(mut transcript) = transcript {
            self.transcripts.pack_the_rest(&mut transcript, &mut self.packer)?;
            if is_in_use(found.modified) && self.open.len() < MAX_OPEN_FILES {
                self.open.insert(found.path.clone(), (transcript, found.modified));
            }
        }
        let resume_at = if is_whole { found.bytes } else { start_of_last_line(&file, found.bytes)? };
        Ok(Bookmark {
            bytes: found.bytes,
            modified: found.modified,
            resume_at,
            fingerprint: fingerprint(&file, resume_at)?,
        })
    }

    /// Returns whether the last line was whole.
    fn read_lines(
        &mut self,
        input: &mut dyn Read,
        path: &Path,
        transcript: &mut Option<TranscriptFile>,
        is_new: bool,
    ) -> io::Result<bool> {
        let (mut is_whole, mut has_bad_lines) = (true, false);
        for_each_piece(input, &mut |piece| {
            let Piece::Json { bytes, .. } = piece else {
                is_whole = !matches!(piece, Piece::CutShort { is_last: true, .. });
                has_bad_lines |= is_whole;
                return Ok(());
            };
            if transcript.is_none() {
                *transcript = TranscriptFile::beginning_with(bytes, path);
            }
            let Some(transcript) = transcript else { return Ok(()) };
            has_bad_lines |= !transcript.read(bytes);
            if is_new {
                return self.transcripts.pack(transcript, &mut self.packer);
            }
            self.transcripts.pass_over(transcript);
            Ok(())
        })?;
        if has_bad_lines && is_new {
            self.warn_once(format!(
                "{}: some lines are not JSON, and were skipped. `spanledger import` names them",
                path.display()
            ));
        }
        Ok(is_whole)
    }

    pub fn warn_once(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            tracing::warn!("{warning}");
            self.warnings.insert(warning);
        }
    }
}

fn fingerprint(file: &File, end: u64) -> io::Result<ContentHash> {
    let mut bytes = vec![0; end.min(FINGERPRINT_BYTES) as usize];
    let start = end - bytes.len() as u64;
    file.read_exact_at(&mut bytes, start)?;
    Ok(hash(&bytes))
}

fn start_of_last_line(file: &File, mut end: u64) -> io::Result<u64> {
    while end > 0 {
        let mut bytes = vec![0; end.min(1 << 16) as usize];
        end -= bytes.len() as u64;
        file.read_exact_at(&mut bytes, end)?;
        if let Some(line_break) = bytes.iter().rposition(|byte| *byte == b'\n') {
            return Ok(end + line_break as u64 + 1);
        }
    }
    Ok(0)
}
