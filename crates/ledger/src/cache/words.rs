//! A cache miss in words: on the call, and as a finding whose subject is the same in every session.

use spanledger_model::{
    CacheDiagnosis, CacheOutcome, Call, Culprit, Finding, FindingKind, PrefixChange, SegmentKind,
};

use crate::models::Family;
use crate::wording::grouped;

/// In a subject, it separates the cause from the prompt, agent or service.
const BEFORE_OWNER: &str = ", in ";

const ONE_HOUR_CACHE: &str = "the 1-hour cache, with `\"ttl\": \"1h\"`";

/// One reason for a cache miss.
struct Cause {
    /// Starts a finding's subject. Subjects are stored, grouped by and used in filters, so a key must never change.
    key: &'static str,
    /// What the user reads instead of the key.
    phrase: &'static str,
    /// Whether the key and the phrase are followed by the part of the prompt that changed.
    names_place: bool,
    fix: &'static str,
}

const TIMESTAMP: Cause = Cause {
    key: "A clock in",
    phrase: "A timestamp in",
    names_place: true,
    fix: "Move the timestamp to the end of the latest user message, or give only the date.",
};
const IDENTIFIER: Cause = Cause {
    key: "An id in",
    phrase: "A changing id in",
    names_place: true,
    fix: "Move the id after the static part of the prompt, or leave it out.",
};
const TOOLS_REORDERED: Cause = Cause {
    key: "Reordered tools",
    phrase: "Reordering tools",
    names_place: false,
    fix: "Send the tools in a fixed order, for example sorted by name.",
};
const TOOLS_CHANGED: Cause = Cause {
    key: "Changed tool definitions",
    phrase: "Changing the tool definitions",
    names_place: false,
    fix: "Send the same tools in every call, and say in a message which ones apply.",
};
const HISTORY_EDITED: Cause = Cause {
    key: "Edited history",
    phrase: "Editing earlier messages",
    names_place: false,
    fix: "Keep the history append-only, and serialise past messages the same way each time.",
};
const HISTORY_DROPPED: Cause = Cause {
    key: "Dropped history",
    phrase: "Dropping old messages",
    names_place: false,
    fix: "Drop old messages in occasional large batches, not one on every turn.",
};
const TOOL_RESULTS_CLEARED: Cause = Cause {
    key: "Cleared tool results",
    phrase: "Clearing tool results",
    names_place: false,
    fix: "Clear tool results in occasional large batches, so that the tokens saved outweigh the cost of rewriting the cache.",
};
const COMPACTION: Cause = Cause {
    key: "Compaction",
    phrase: "Compacting the history",
    names_place: false,
    fix: "Compact less often, and keep a cache breakpoint after the system prompt so that it stays cached.",
};
const TEXT_CHANGED: Cause = Cause {
    key: "Changing text in",
    phrase: "Changing text in",
    names_place: true,
    fix: "Put dynamic content after the static content, in a separate block.",
};
const NO_BREAKPOINT: Cause = Cause {
    key: "No cache breakpoint",
    phrase: "A missing cache breakpoint",
    names_place: false,
    fix: "Put a cache breakpoint on the system prompt and on the last message.",
};
const NO_SHARED_BREAKPOINT: Cause = Cause {
    key: "No breakpoint after the shared part",
    phrase: "A missing cache breakpoint after the shared part",
    names_place: false,
    fix: "Put a cache breakpoint on the last block that the prompts share, such as the system prompt.",
};
const MODEL_CHANGED: Cause = Cause {
    key: "A switch of model",
    phrase: "Switching models",
    names_place: false,
    fix: "Keep a conversation on one model, and hand side tasks to a sub-agent with its own prompt.",
};
const EXPIRED: Cause = Cause {
    key: "An expired cache",
    phrase: "A pause longer than the TTL",
    names_place: false,
    fix: "No cache TTL that the provider offers is this long. Expect the first call after such a pause to cost more.",
};
const CAUSES: [Cause; 13] = [
    TIMESTAMP,
    IDENTIFIER,
    TOOLS_REORDERED,
    TOOLS_CHANGED,
    HISTORY_EDITED,
    HISTORY_DROPPED,
    TOOL_RESULTS_CLEARED,
    COMPACTION,
    TEXT_CHANGED,
    NO_BREAKPOINT,
    NO_SHARED_BREAKPOINT,
    MODEL_CHANGED,
    EXPIRED,
];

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

fn cause_of(culprit: Culprit) -> Cause {
    match culprit {
        Culprit::Timestamp => TIMESTAMP,
        Culprit::Identifier => IDENTIFIER,
        Culprit::ToolsReordered => TOOLS_REORDERED,
        Culprit::ToolsChanged => TOOLS_CHANGED,
        Culprit::HistoryEdited => HISTORY_EDITED,
        Culprit::HistoryDropped => HISTORY_DROPPED,
        Culprit::ToolResultsCleared => TOOL_RESULTS_CLEARED,
        Culprit::Compaction => COMPACTION,
        Culprit::TextChanged => TEXT_CHANGED,
    }
}

pub(super) fn explain_change(change: &PrefixChange) -> String {
    let (cause, place) = (cause_of(change.culprit), place(change));
    let what = if cause.names_place { format!("{} {place}", cause.phrase) } else { cause.phrase.to_owned() };
    match change.character.filter(|character| *character > 0) {
        Some(character) => {
            let character = grouped(character.into());
            format!("{what} broke the cache. The first difference is at character {character} of {place}.")
        }
        None => format!("{what} broke the cache. The first difference is in {place}."),
    }
}

/// Its cost is left to the caller.
pub(super) fn finding(
    call: &Call,
    family: Family,
    diagnosis: &CacheDiagnosis,
    needs_long_lifetime: bool,
) -> Finding {
    let cached = call.usage.cache_read_tokens.max(call.usage.cache_write_tokens);
    let asked_for_caching = cached > Some(0) || !family.cache_policy().is_explicit;
    let cause = match (&diagnosis.change, diagnosis.outcome) {
        (Some(change), _) => cause_of(change.culprit),
        (_, CacheOutcome::NotRequested) if asked_for_caching => NO_SHARED_BREAKPOINT,
        (_, CacheOutcome::NotRequested) => NO_BREAKPOINT,
        (_, CacheOutcome::ModelChanged) => MODEL_CHANGED,
        _ => EXPIRED,
    };
    let mut subject = cause.key.to_owned();
    if let Some(change) = diagnosis.change.as_ref().filter(|_| cause.names_place) {
        subject += &format!(" {}", place(change));
    }
    let context = &call.context;
    if let Some(owner) = context.prompt_name.as_ref().or(context.agent.as_ref()).or(context.service.as_ref())
    {
        subject += &format!("{BEFORE_OWNER}{owner}");
    }
    let mut fix = cause.fix.to_owned();
    if diagnosis.outcome == CacheOutcome::NotRequested {
        fix += match family {
            Family::Gpt(_) => " The setting is `prompt_cache_breakpoint`.",
            _ if call.provider.as_deref() == Some("aws") => {
                " The setting is `cachePoint`, or `cache_control` in the Messages API."
            }
            _ => " The setting is `cache_control`.",
        };
    }
    if needs_long_lifetime {
        let longer = if matches!(family, Family::Gpt(_)) { "the 12-hour cache TTL" } else { ONE_HOUR_CACHE };
        let before = if diagnosis.outcome == CacheOutcome::Expired { String::new() } else { fix + " " };
        fix = format!(
            "{before}Request {longer}. The saving shown allows for its more expensive writes in sessions that pause, but those that never pause would cost more."
        );
    } else if diagnosis.outcome == CacheOutcome::Expired && family.cache_policy().long_lifetime.is_none() {
        fix =
            "Request the provider's extended cache retention, if it has one and pauses like this are common."
                .to_owned();
    }
    let lost = grouped(diagnosis.lost_tokens.unwrap_or(0) - diagnosis.unexplained_tokens.unwrap_or(0));
    Finding {
        kind: FindingKind::CacheMiss,
        subject,
        message: format!(
            "{} The first affected call paid for {lost} tokens that could have been read from the cache.",
            diagnosis.explanation.as_deref().unwrap_or(cause.phrase)
        ),
        fix,
        ..Finding::default()
    }
}

/// A sentence for a cache miss finding, such as "Reordering tools breaks the cache in the agent `support`".
///
/// It is made from the stored subject, so findings of any age read the same. `service` is the service of the
/// finding's trace.
pub fn cache_miss_title(finding: &Finding, service: Option<&str>) -> String {
    for cause in CAUSES {
        let Some(rest) = finding.subject.strip_prefix(cause.key) else { continue };
        let (place, owner) = split_owner(rest);
        let title = format!("{}{place} breaks the cache", cause.phrase);
        return match owner {
            None => title,
            Some(name) if owner == finding.agent.as_deref() => format!("{title} in the agent `{name}`"),
            Some(name) if owner == service => format!("{title} in the service `{name}`"),
            Some(name) => format!("{title} in the prompt `{name}`"),
        };
    }
    finding.subject.clone()
}

/// Splits what follows a subject's key into the place and the name of the prompt, agent or service.
fn split_owner(text: &str) -> (&str, Option<&str>) {
    for (index, _) in text.match_indices(BEFORE_OWNER) {
        let place = &text[..index];
        // A section's heading, in brackets, may itself contain the separator.
        if !place.contains('(') || place.ends_with(')') {
            return (place, Some(&text[index + BEFORE_OWNER.len()..]));
        }
    }
    (text, None)
}

/// Whether breakpoints, a system prompt without clocks and ids, or a steady order of tools answer this finding.
pub(crate) fn is_fixed_by_steady_prefix(subject: &str) -> bool {
    let in_system_prompt = [TIMESTAMP, IDENTIFIER].map(|cause| format!("{} the system prompt", cause.key));
    let others = [TOOLS_REORDERED.key, NO_BREAKPOINT.key, NO_SHARED_BREAKPOINT.key];
    in_system_prompt.iter().map(String::as_str).chain(others).any(|key| subject.starts_with(key))
}

pub(crate) fn is_fixed_by_long_lifetime(fix: &str) -> bool {
    fix.contains(ONE_HOUR_CACHE)
}

#[cfg(test)]
mod tests {
    use spanledger_model::Context;

    use super::*;

    fn changed(culprit: Culprit, section: Option<&str>) -> CacheDiagnosis {
        let label = section.map(str::to_owned);
        let change = PrefixChange { culprit, segment: SegmentKind::System, label, ..PrefixChange::default() };
        CacheDiagnosis { change: Some(change), ..CacheDiagnosis::default() }
    }

    #[test]
    fn subjects_stay_as_they_are_stored_and_each_has_a_title() {
        use Culprit::*;
        let culprits = [
            Timestamp,
            Identifier,
            ToolsReordered,
            ToolsChanged,
            HistoryEdited,
            HistoryDropped,
            ToolResultsCleared,
            Compaction,
            TextChanged,
        ];
        let mut diagnoses = culprits.map(|culprit| changed(culprit, None)).to_vec();
        for outcome in [CacheOutcome::NotRequested, CacheOutcome::ModelChanged, CacheOutcome::Expired] {
            diagnoses.push(CacheDiagnosis { outcome, ..CacheDiagnosis::default() });
        }
        let mut subjects = Vec::new();
        for diagnosis in &diagnoses {
            let finding = finding(&Call::default(), Family::Nova, diagnosis, false);
            assert!(cache_miss_title(&finding, None).ends_with(" breaks the cache"), "{}", finding.subject);
            subjects.push(finding.subject);
        }
        let stored = [
            "A clock in the system prompt",
            "An id in the system prompt",
            "Reordered tools",
            "Changed tool definitions",
            "Edited history",
            "Dropped history",
            "Cleared tool results",
            "Compaction",
            "Changing text in the system prompt",
            "No cache breakpoint",
            "A switch of model",
            "An expired cache",
        ];
        assert_eq!(subjects, stored);
    }

    #[test]
    fn a_title_names_the_prompt_the_agent_or_the_service() {
        let mut call = Call {
            context: Context { service: Some("shop".into()), ..Context::default() },
            ..Call::default()
        };
        let title = |call: &Call, diagnosis: &CacheDiagnosis| {
            let finding = Finding {
                agent: call.context.agent.clone(),
                ..finding(call, Family::Other, diagnosis, false)
            };
            cache_miss_title(&finding, Some("shop"))
        };
        let reordered = changed(Culprit::ToolsReordered, None);
        assert_eq!(finding(&call, Family::Other, &reordered, false).subject, "Reordered tools, in shop");
        assert_eq!(title(&call, &reordered), "Reordering tools breaks the cache in the service `shop`");
        call.context.agent = Some("support".into());
        assert_eq!(title(&call, &reordered), "Reordering tools breaks the cache in the agent `support`");
        call.context.prompt_name = Some("triage".into());
        assert_eq!(
            title(&call, &changed(Culprit::Timestamp, Some("Time, in UTC"))),
            "A timestamp in the system prompt (Time, in UTC) breaks the cache in the prompt `triage`"
        );
    }
}
