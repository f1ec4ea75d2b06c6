//! A cache miss in words: on the call, and as a finding whose subject is the same in every session.

use spanledger_model::{
    CacheDiagnosis, CacheOutcome, Call, Culprit, Finding, FindingKind, PrefixChange, SegmentKind,
};

use crate::wording::grouped;

fn place(change: &PrefixChange) -> String {
    let kind = match change.segment {
        SegmentKind::System => "the system prompt",
        SegmentKind::ToolDefinitions => "the tool definitions",
        SegmentKind::History => "the history",
        SegmentKind::UserInput => "the user's message",
        SegmentKind::Retrieved => "the retrieved passages",
        SegmentKind::ToolResults => "a tool result",
        SegmentKind::Memory => "the memory",
        SegmentKind::Examples => "the examples",
        SegmentKind::Skills => "the skills",
        SegmentKind::Media => "the media",
        SegmentKind::Unattributed => "the prompt",
    };
    // Other labels, such as a document's id, would split one cause into many.
    match change.label.as_ref().filter(|_| change.segment == SegmentKind::System) {
        Some(section) => format!("{kind} ({section})"),
        None => kind.to_owned(),
    }
}

fn cause_and_fix(change: &PrefixChange) -> (String, &'static str) {
    let place = place(change);
    match change.culprit {
        Culprit::Timestamp => (
            format!("A clock in {place}"),
            "Move the time to the end of the latest user message, or give only the date.",
        ),
        Culprit::Identifier => (
            format!("An id in {place}"),
            "Move the id after the part that is the same in every call, or leave it out.",
        ),
        Culprit::ToolsReordered => {
            ("Reordered tools".to_owned(), "Send the tools in a fixed order, for example sorted by name.")
        }
        Culprit::ToolsChanged => (
            "Changed tool definitions".to_owned(),
            "Send the same tools in every call, and say in a message which ones apply.",
        ),
        Culprit::HistoryEdited => (
            "Edited history".to_owned(),
            "Only add to the history, and serialise past messages the same way each time.",
        ),
        Culprit::HistoryDropped => (
            "Dropped history".to_owned(),
            "Drop old messages seldom and many at a time, not one with every turn.",
        ),
        Culprit::ToolResultsCleared => (
            "Cleared tool results".to_owned(),
            "Clear seldom and much at a time, so that each clearing saves more than the rewrite costs.",
        ),
        Culprit::Compaction => (
            "Compaction".to_owned(),
            "Compact seldom, and keep a cache breakpoint after the system prompt so that it survives.",
        ),
        Culprit::TextChanged => (
            format!("Changing text in {place}"),
            "Put what varies after what stays the same, in a block of its own.",
        ),
    }
}

pub(super) fn explain_change(change: &PrefixChange) -> String {
    let (cause, _) = cause_and_fix(change);
    match change.character.filter(|character| *character > 0) {
        Some(character) => {
            format!(
                "{cause} broke the cache: {} changed at character {}.",
                place(change),
                grouped(character.into())
            )
        }
        None => format!("{cause} broke the cache: the prompt differs from {} on.", place(change)),
    }
}

pub(super) fn finding(call: &Call, diagnosis: &CacheDiagnosis) -> Finding {
    let (cause, fix) = match (&diagnosis.change, diagnosis.outcome) {
        (Some(change), _) => cause_and_fix(change),
        (_, CacheOutcome::NotRequested) => (
            "No cache breakpoint".to_owned(),
            "Set `cache_control` on the system prompt and on the last message.",
        ),
        (_, CacheOutcome::ModelChanged) => (
            "A switch of model".to_owned(),
            "Keep a conversation on one model, and hand side tasks to a sub-agent with a prompt of its own.",
        ),
        _ => (
            "An expired cache".to_owned(),
            "Ask for the provider's long cache lifetime where pauses like this are common.",
        ),
    };
    let context = &call.context;
    let owner = [&context.prompt_name, &context.agent, &context.service].into_iter().find_map(Option::as_ref);
    let lost = grouped(diagnosis.lost_tokens.unwrap_or(0));
    Finding {
        kind: FindingKind::CacheMiss,
        subject: owner.map_or_else(|| cause.clone(), |owner| format!("{cause}, in {owner}")),
        message: format!(
            "{} The first such call paid again for {lost} tokens.",
            diagnosis.explanation.as_deref().unwrap_or(&cause)
        ),
        fix: fix.to_owned(),
        wasted: diagnosis.lost,
        ..Finding::default()
    }
}
