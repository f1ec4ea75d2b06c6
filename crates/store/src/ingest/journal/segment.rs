//! One file of the journal, and the requests in it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashSet;

use super::Record;
use crate::ingest::prepare::Prepared;
use crate::ingest::writer::Group;
use crate::{Result, StoreError, compute};

/// Two segments are in memory at a time. The weight is half of a pass of settling.
const MAX_WEIGHT: u64 = 8000;
const MAX_BYTES: usize = 16 << 20;
/// Each is a part to write and sync.
const MAX_DAYS: usize = 16;

#[derive(Default)]
pub(super) struct Segment {
    pub number: u64,
    path: PathBuf,
    file: Option<Arc<File>>,
    requests: Vec<Prepared>,
    weight: u64,
    bytes: usize,
    days: HashSet<u16>,
    /// Its file may end in half a record, after which none could be read.
    has_failed: bool,
}

fn failed(path: &Path) -> impl Fn(io::Error) -> StoreError {
    move |error| {
        StoreError::Unavailable(format!(
            "cannot use the journal at {} (check its disk for free space, quotas and errors): {error}",
            path.display()
        ))
    }
}

/// A file that is made or removed is durable only once its folder is.
fn sync_folder_of(path: &Path) -> io::Result<()> {
    File::open(path.parent().unwrap_or(path))?.sync_all()
}

/// The number and path of each segment in a journal's folder, in order.
pub fn segment_files(folder: &Path) -> Result<Vec<(u64, PathBuf)>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).map_err(failed(folder))? {
        let entry = entry.map_err(failed(folder))?;
        let number = entry.file_name().to_str().and_then(|name| name.parse().ok());
        files.extend(number.map(|number| (number, entry.path())));
    }
    files.sort_unstable();
    Ok(files)
}

impl Segment {
    /// Its file is made by the first sync.
    pub fn new(folder: &Path, number: u64) -> Self {
        Self { number, path: folder.join(number.to_string()), ..Self::default() }
    }

    /// Blocks. Makes the folder if there is none.
    pub fn read_all(folder: &Path) -> Result<Vec<Self>> {
        if !folder.is_dir() {
            let made = fs::DirBuilder::new().mode(0o700).create(folder);
            made.and_then(|()| sync_folder_of(folder)).map_err(failed(folder))?;
        }
        let mut segments = Vec::new();
        for (number, path) in segment_files(folder)? {
            let bytes = fs::read(&path).map_err(failed(&path))?;
            let (requests, unread_bytes) = Record::read_all(&bytes)?;
            if unread_bytes > 0 {
                tracing::warn!(
                    unread_bytes,
                    "the journal ends in a write that was cut short, and so never acknowledged"
                );
            }
            segments.push(Self { number, path, requests, ..Self::default() });
        }
        Ok(segments)
    }

    pub fn is_begun(&self) -> bool {
        self.file.is_some() || self.has_failed
    }

    pub fn is_full(&self) -> bool {
        self.has_failed || self.weight >= MAX_WEIGHT || self.bytes >= MAX_BYTES || self.days.len() >= MAX_DAYS
    }

    /// Its record must be among those of the next sync.
    pub fn add(&mut self, prepared: Prepared) {
        self.weight += prepared.weight;
        self.bytes += prepared.bytes();
        self.days.extend(&prepared.days);
        self.requests.push(prepared);
    }

    /// After an error, the requests of these records are dropped.
    pub async fn sync(&mut self, records: Vec<Record>) -> Result<()> {
        let (path, file, count) = (self.path.clone(), self.file.clone(), records.len());
        let append = move |path: &Path| {
            let is_new = file.is_none();
            let file = file.map_or_else(|| File::create_new(path).map(Arc::new), Ok)?;
            for record in &records {
                (&*file).write_all(record.bytes())?;
            }
            file.sync_data()?;
            if is_new {
                sync_folder_of(path)?;
            }
            Ok(file)
        };
        match compute(move || append(&path).map_err(failed(&path))).await {
            Ok(file) => self.file = Some(file),
            Err(error) => {
                self.has_failed = true;
                self.requests.truncate(self.requests.len() - count);
                return Err(error);
            }
        }
        Ok(())
    }

    pub fn take_group(&mut self) -> Group {
        let (requests, was_read) = (std::mem::take(&mut self.requests), self.file.is_none());
        if was_read { Group::without_spans_at_hand(requests) } else { Group::new(requests) }
    }

    pub async fn remove(&self) -> Result<()> {
        let path = self.path.clone();
        compute(move || match fs::remove_file(&path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(failed(&path)(error)),
            _ => sync_folder_of(&path).map_err(failed(&path)),
        })
        .await
    }
}
