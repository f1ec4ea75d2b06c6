//! Prompts that are close to the model's window, or that hold a secret.

use std::sync::LazyLock;

use foldhash::HashMap;
use regex::Regex;
use spanledger_model::{Block, BlockKind, ContentHash, Finding, FindingKind, Role, TextSource};

use super::replies::model_name;
use super::report::TraceFindings;
use crate::find_secrets;
use crate::models::Family;
use crate::stable_hash::StableHash;
use crate::timeline::TimelineEntry;
use crate::wording::grouped;

/// Claude's models have this window on request, whatever the price list says.
const EXTENDED_CLAUDE_WINDOW: u64 = 1_000_000;
/// No secret or mark of one is shorter.
const MIN_SECRET_BYTES: u32 = 20;
/// What redaction also removes, and is no secret.
const PERSONAL_DATA: [&str; 4] = ["email", "phone", "card", "custom_"];

static REDACTED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\[REDACTED:([a-z0-9_]+):[0-9a-f]{6}\]").expect("the pattern is a constant")
});

pub(super) fn near_limit(entry: &TimelineEntry, percent: u8) -> Option<Finding> {
    let input = entry.input();
    let mut window = entry.model.context_window.filter(|window| *window > 0 && !entry.call.is_embedding)?;
    if input > window && matches!(entry.model.family, Family::Claude(..)) {
        window = EXTENDED_CLAUDE_WINDOW;
    }
    // A prompt beyond the window was answered, so the window is not what we think.
    let filled = input * 100 / window;
    (filled >= percent.into() && input <= window).then(|| Finding {
        kind: FindingKind::ContextNearLimit,
        subject: model_name(entry.call),
        message: format!(
            "A prompt of {} tokens filled {filled}% of the model's context window of {} tokens.",
            grouped(input),
            grouped(window)
        ),
        fix: "Compact the history or clear old tool results before the context window is full.".to_owned(),
        ..Finding::default()
    })
}

pub(super) struct SecretScanner<'x> {
    texts: &'x dyn TextSource,
    /// The kind of each secret in a text, and a hash that tells it from others.
    found: HashMap<ContentHash, Vec<(String, u64)>>,
}

impl<'x> SecretScanner<'x> {
    pub(super) fn new(texts: &'x dyn TextSource) -> Self {
        Self { texts, found: HashMap::default() }
    }

    /// Reads only the blocks that the session's previous call did not hold.
    pub(super) fn scan(
        &mut self,
        entry: &TimelineEntry,
        previous: Option<&TimelineEntry>,
        report: &mut TraceFindings,
    ) {
        let (call, shape) = (entry.call, entry.shape());
        let first_new = previous.map_or(0, |previous| shape.common_prefix(previous.shape()));
        for (index, block) in call.prompt.iter().enumerate().skip(first_new) {
            let is_known =
                || previous.is_some_and(|previous| previous.shape().find(shape.keys[index]).next().is_some());
            if block.kind == BlockKind::Media || block.text.bytes < MIN_SECRET_BYTES || is_known() {
                continue;
            }
            let scan = || self.texts.text(block.text.hash).map(|text| secrets_in(&text)).unwrap_or_default();
            for (kind, instance) in self.found.entry(block.text.hash).or_insert_with(scan).iter() {
                let asked = || {
                    call.prompt[..index]
                        .iter()
                        .rfind(|asked| asked.kind == BlockKind::ToolCall && asked.call_id == block.call_id)
                };
                let tool = block
                    .name
                    .clone()
                    .or_else(|| asked().filter(|_| block.kind == BlockKind::ToolResult)?.name.clone());
                let finding = Finding {
                    kind: FindingKind::SecretInContext,
                    subject: kind.clone(),
                    instance: *instance,
                    message: format!(
                        "A secret ({kind}) was sent to the model in {}.",
                        place(block, tool.as_deref())
                    ),
                    fix: "Revoke the secret, and filter secrets out before they reach the prompt.".to_owned(),
                    tool,
                    ..Finding::default()
                };
                report.add_on(call, finding);
            }
        }
    }
}

fn secrets_in(text: &str) -> Vec<(String, u64)> {
    let plain = find_secrets(text).into_iter().map(|secret| (secret.kind, &text[secret.range]));
    let redacted =
        REDACTED.captures_iter(text).map(|captures| captures.extract()).map(|(mark, [kind])| (kind, mark));
    let redacted =
        redacted.filter(|(kind, _)| !PERSONAL_DATA.iter().any(|personal| kind.starts_with(personal)));
    // Few bits are kept, so that the hash says nothing of the secret.
    let mut secrets: Vec<(String, u64)> = plain
        .chain(redacted)
        .map(|(kind, secret)| (kind.to_owned(), StableHash::of(secret).finish() >> 40 | 1))
        .collect();
    secrets.sort_unstable();
    // A file of a thousand keys is one finding for each kind.
    secrets.dedup_by(|later, first| later.0 == first.0);
    secrets
}

fn place(block: &Block, tool: Option<&str>) -> String {
    let tool = tool.unwrap_or("a tool");
    match (block.kind, block.role) {
        (BlockKind::ToolDefinition, _) => format!("the definition of {tool}"),
        (BlockKind::ToolCall, _) => format!("the arguments of {tool}"),
        (BlockKind::ToolResult, _) | (_, Role::Tool) => format!("the result of {tool}"),
        (_, Role::System) => "the system prompt".to_owned(),
        (_, Role::User) => "a user message".to_owned(),
        (_, Role::Assistant) => "an earlier assistant message".to_owned(),
    }
}
