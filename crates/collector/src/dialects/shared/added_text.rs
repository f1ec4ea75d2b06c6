//! Text that a coding agent puts into the conversation as if the user had said it.

use spanledger_model::SegmentKind::{self, History, Memory, Skills};

/// A message with `{"kind", "label"}` under this key is such a text.
pub(crate) const SEGMENT_KEY: &str = "spanledger_segment";
/// Elements that only the agents write.
const TAGS: &[&str] = &[
    "system-reminder",
    "local-command-caveat",
    "local-command-stdout",
    "local-command-stderr",
    "task-notification",
    "ide_opened_file",
    "ide_selection",
    "environment_context",
    "turn_aborted",
    "subagent_notification",
    "user_shell_command",
    "session_context",
    "state_snapshot",
];
/// What a reminder is about shows within so many bytes.
const HEAD_BYTES: usize = 600;

/// The segment and its label, if the whole text is the agent's.
pub(crate) fn added_by_agent(text: &str) -> Option<(SegmentKind, &str)> {
    let text = text.trim_ascii();
    if let Some(rest) = text.strip_prefix("Base directory for this skill: ") {
        return Some((Skills, rest.lines().next()?.rsplit(['/', '\\']).find(|name| !name.is_empty())?));
    }
    for (start, kind, label) in [
        ("# AGENTS.md instructions", Memory, "AGENTS.md"),
        ("<skills_instructions>", Skills, "list of skills"),
        ("This session is being continued from a previous conversation", History, "summary"),
        ("[Request interrupted by user", History, "interruption"),
    ] {
        if text.starts_with(start) {
            return Some((kind, label));
        }
    }
    let name = text.strip_prefix('<')?;
    let tag = TAGS.iter().find(|tag| name.strip_prefix(**tag).is_some_and(|rest| rest.starts_with('>')))?;
    let closing = format!("</{tag}>");
    if text.find(&closing)? + closing.len() < text.len() {
        return None;
    }
    let head = &text[..text.floor_char_boundary(HEAD_BYTES)];
    Some(match *tag {
        "system-reminder" if head.contains("# claudeMd") => (Memory, "CLAUDE.md"),
        "system-reminder" if head.contains("skills are available") => (Skills, "list of skills"),
        tag => (History, tag),
    })
}
