//! The built-in dashboards and the user's. The folder is read on every request, so an edit shows on reload, and a
//! broken file costs only its own dashboard.

use std::path::{Path, PathBuf};

use super::file::{self, Definition};

const MAX_FILE_BYTES: u64 = 1 << 20;

macro_rules! embed {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../../../dashboards/", $name, ".toml")))),*] };
}

const BUILT_IN: [(&str, &str); 8] =
    embed!["overview", "cost", "cache", "tools", "errors", "waste", "users", "coding-agents"];

pub(super) struct Entry {
    pub name: String,
    pub is_built_in: bool,
    /// The error names the file and the line.
    pub definition: Result<Definition, String>,
}

impl Entry {
    pub fn title(&self) -> String {
        let stated = self.definition.as_ref().ok().and_then(|definition| definition.title.clone());
        stated.filter(|title| !title.trim().is_empty()).unwrap_or_else(|| self.name.clone())
    }
}

/// The built-in ones, then the user's in order of name. A file with the name of a built-in one takes its place.
pub(super) fn load(folder: Option<&Path>) -> Vec<Entry> {
    let built_in = |(name, text): (&str, &str)| Entry {
        name: name.to_owned(),
        is_built_in: true,
        definition: parse(name, text),
    };
    let mut entries: Vec<Entry> = BUILT_IN.into_iter().map(built_in).collect();
    for path in folder.map(files).unwrap_or_default() {
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let file_name = path.file_name().unwrap_or_default().to_string_lossy();
        let text = read(&path).map_err(|cause| format!("{file_name}: {cause}"));
        let entry =
            Entry { name, is_built_in: false, definition: text.and_then(|text| parse(&file_name, &text)) };
        match entries.iter_mut().find(|known| known.name == entry.name) {
            Some(known) => *known = entry,
            None => entries.push(entry),
        }
    }
    entries
}

fn parse(file_name: &str, text: &str) -> Result<Definition, String> {
    file::parse(text).map_err(|mistake| format!("{file_name}, line {}: {}", mistake.line, mistake.message))
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let listing = std::fs::read_dir(folder).inspect_err(
        |error| tracing::warn!(%error, folder = %folder.display(), "`dashboards_dir` cannot be read"),
    );
    let is_dashboard = |path: &PathBuf| {
        // Editors and macOS leave hidden files beside the real ones.
        let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
            && !is_hidden
            && path.is_file()
    };
    let mut paths: Vec<PathBuf> =
        listing.into_iter().flatten().flatten().map(|entry| entry.path()).filter(is_dashboard).collect();
    paths.sort();
    paths
}

fn read(path: &Path) -> Result<String, String> {
    let unreadable = |error: std::io::Error| format!("it cannot be read ({error}).");
    if path.metadata().map_err(unreadable)?.len() > MAX_FILE_BYTES {
        return Err("it is larger than 1 MiB. Split it in two.".into());
    }
    let text = decode(&std::fs::read(path).map_err(unreadable)?);
    let text = text.ok_or("it is not UTF-8. Save it as UTF-8.")?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

/// Windows PowerShell writes UTF-16, with a byte order mark.
fn decode(bytes: &[u8]) -> Option<String> {
    let unit: fn([u8; 2]) -> u16 = match bytes {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        _ => return String::from_utf8(bytes.to_vec()).ok(),
    };
    String::from_utf16(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_built_in_dashboards_are_valid() {
        let errors: Vec<String> = load(None).into_iter().filter_map(|entry| entry.definition.err()).collect();
        assert_eq!(errors, [""; 0]);
    }
}
