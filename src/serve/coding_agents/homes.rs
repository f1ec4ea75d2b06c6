//! Where each agent keeps its transcripts.

use std::path::{Path, PathBuf};

use crate::import::folders::{FoundFile, files_in};

pub struct AgentFolder {
    pub path: PathBuf,
    is_transcript: fn(&Path) -> bool,
}

/// They need not exist yet. Each agent's own variable moves its folder.
pub fn agent_folders() -> Vec<AgentFolder> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let in_home = |folder| dirs::home_dir().map(|home| home.join(folder));
    let claude: Vec<PathBuf> = match variable("CLAUDE_CONFIG_DIR") {
        Some(folders) => folders.split(',').map(|folder| folder.trim().into()).collect(),
        None => [".claude", ".config/claude"].into_iter().filter_map(in_home).collect(),
    };
    let codex = variable("CODEX_HOME").map(PathBuf::from).or_else(|| in_home(".codex"));
    let gemini = variable("GEMINI_CLI_HOME")
        .map(|home| Path::new(&home).join(".gemini"))
        .or_else(|| in_home(".gemini"));

    let mut folders = Vec::new();
    for home in claude {
        folders.push(AgentFolder { path: home.join("projects"), is_transcript: is_json_lines });
    }
    for name in ["sessions", "archived_sessions"] {
        folders.extend(
            codex.as_ref().map(|home| AgentFolder { path: home.join(name), is_transcript: is_rollout }),
        );
    }
    folders.extend(gemini.map(|home| AgentFolder { path: home.join("tmp"), is_transcript: is_chat }));
    folders
}

impl AgentFolder {
    pub fn transcripts(&self, on_error: impl FnMut(walkdir::Error)) -> Vec<FoundFile> {
        let mut files = if self.path.is_dir() { files_in(&self.path, on_error) } else { Vec::new() };
        files.retain(|file| (self.is_transcript)(&file.path));
        files
    }
}

pub fn is_json_lines(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "jsonl")
}

fn is_rollout(path: &Path) -> bool {
    is_json_lines(path) || is_json_lines(&path.with_extension(""))
}

fn is_chat(path: &Path) -> bool {
    path.ancestors().take(3).any(|folder| folder.ends_with("chats"))
}
