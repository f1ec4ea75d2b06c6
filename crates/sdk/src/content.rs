//! Every text of the app's users passes through a [`Content`] policy before it is put on a span.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock, PoisonError, RwLock};
use std::{env, fmt};

use opentelemetry::Context;
use serde_json::Value;

type Hook = dyn Fn(&str) -> String + Send + Sync;

static DEFAULT: RwLock<Content> = RwLock::new(Content::full());
static FORBIDDEN: LazyLock<bool> = LazyLock::new(|| {
    env::var("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT").is_ok_and(|value| forbids(&value))
});

/// The fields of a message part that give its structure, which a hook must not change.
const STRUCTURE: [&str; 7] =
    ["type", "id", "name", "mime_type", "modality", "cache_control", "prompt_cache_breakpoint"];

/// The policy for recording messages, tool definitions, arguments and results, queries, documents, error messages,
/// guardrail reasons and score explanations. Names, ids, usage and your own attributes are always sent.
///
/// `OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=false` turns content capture off, overriding this policy.
///
/// ```
/// use spanledger_sdk::Content;
///
/// Content::redacted(|text| text.replace("hunter2", "[password]")).set_default();
/// ```
#[derive(Clone)]
pub struct Content {
    captured: bool,
    hook: Option<Arc<Hook>>,
}

impl Content {
    /// Sends content unchanged. This is the default.
    pub const fn full() -> Self {
        Self { captured: true, hook: None }
    }

    /// Sends no content.
    pub const fn off() -> Self {
        Self { captured: false, hook: None }
    }

    /// Redacts each text with `hook`. For JSON, the hook receives each string value, but no keys or numbers.
    /// It runs in the thread that records the span. If it panics, the text is withheld.
    pub fn redacted(hook: impl Fn(&str) -> String + Send + Sync + 'static) -> Self {
        Self { captured: true, hook: Some(Arc::new(hook)) }
    }

    /// Makes this the process-wide default. [`Scope::content`](crate::Scope::content) overrides it.
    pub fn set_default(self) {
        *DEFAULT.write().unwrap_or_else(PoisonError::into_inner) = self;
    }

    pub(crate) fn of(context: &Context) -> Self {
        if *FORBIDDEN {
            return Self::off();
        }
        let default = || DEFAULT.read().unwrap_or_else(PoisonError::into_inner).clone();
        context.get::<Self>().cloned().unwrap_or_else(default)
    }

    pub(crate) fn is_captured(&self) -> bool {
        self.captured
    }

    pub(crate) fn text(&self, text: &str) -> Option<String> {
        self.captured.then(|| self.hook.as_deref().map_or_else(|| text.to_owned(), |hook| apply(hook, text)))
    }

    pub(crate) fn redact_value(&self, value: &mut Value) {
        let Some(hook) = self.hook.as_deref() else { return };
        let mut pending = vec![value];
        while let Some(value) = pending.pop() {
            match value {
                Value::String(text) => *text = apply(hook, text),
                Value::Array(items) => pending.extend(items),
                Value::Object(fields) => pending.extend(fields.values_mut()),
                _ => {}
            }
        }
    }

    /// Redacts message parts or tool definitions.
    pub(crate) fn redact_parts(&self, parts: &mut [Value]) {
        let fields = parts.iter_mut().filter_map(Value::as_object_mut).flatten();
        for (_, value) in fields.filter(|(key, _)| !STRUCTURE.contains(&key.as_str())) {
            self.redact_value(value);
        }
    }
}

impl fmt::Debug for Content {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match (self.captured, &self.hook) {
            (false, _) => "Content::off",
            (true, None) => "Content::full",
            (true, Some(_)) => "Content::redacted",
        })
    }
}

fn apply(hook: &Hook, text: &str) -> String {
    catch_unwind(AssertUnwindSafe(|| hook(text)))
        .unwrap_or_else(|_| "[withheld: the redaction hook panicked]".into())
}

fn forbids(setting: &str) -> bool {
    ["false", "no_content", "0", "off", "no"].iter().any(|word| setting.trim().eq_ignore_ascii_case(word))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_hook_sees_nested_strings_and_leaves_the_structure() {
        let mut parts =
            [json!({"type": "tool_call", "id": "a", "name": "f", "arguments": {"name": ["x", 1]}})];
        Content::redacted(str::to_uppercase).redact_parts(&mut parts);
        assert_eq!(
            parts[0],
            json!({"type": "tool_call", "id": "a", "name": "f", "arguments": {"name": ["X", 1]}})
        );
    }

    #[test]
    fn a_hook_that_panics_withholds_the_text() {
        let text = Content::redacted(|_| panic!("broken hook")).text("secret").unwrap();
        assert!(text.starts_with("[withheld"));
    }

    #[test]
    fn both_spellings_of_the_standard_switch_turn_content_off() {
        assert!(forbids("False") && forbids("NO_CONTENT"));
        assert!(!forbids("true") && !forbids("SPAN_ONLY") && !forbids(""));
    }
}
