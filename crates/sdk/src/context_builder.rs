use serde_json::{Value, json};

use crate::Content;

/// What a part of a prompt is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SegmentKind {
    /// The system prompt.
    System,
    /// The definitions of the tools that the model can call.
    ToolDefinitions,
    /// Earlier turns, or a summary of them.
    History,
    /// The latest user message.
    UserInput,
    /// Documents retrieved for this request.
    Retrieved,
    /// The results of tool calls.
    ToolResults,
    /// What the app remembers between sessions.
    Memory,
    /// Few-shot examples.
    Examples,
    /// Instructions loaded for the task at hand.
    Skills,
    /// Images, audio and files.
    Media,
}

impl SegmentKind {
    fn as_str(self) -> &'static str {
        match self {
            Self::System => "system",
            Self::ToolDefinitions => "tool_definitions",
            Self::History => "history",
            Self::UserInput => "user_input",
            Self::Retrieved => "retrieved",
            Self::ToolResults => "tool_results",
            Self::Memory => "memory",
            Self::Examples => "examples",
            Self::Skills => "skills",
            Self::Media => "media",
        }
    }
}

/// Names the parts of a prompt as you assemble it, so that each gets its own tokens and cost.
///
/// Message roles already separate the system prompt, history and tool results. Label the parts that roles don't show,
/// such as documents pasted into a user message. With an empty label, the part has only its kind.
///
/// ```
/// use spanledger_sdk::{Api, ContextBuilder, ModelSpan, SegmentKind};
///
/// let mut context = ContextBuilder::new();
/// let profile = context.text(SegmentKind::Memory, "profile", "Prefers short answers.");
/// let request = serde_json::json!({
///     "model": "gpt-4o-mini",
///     "messages": [{"role": "system", "content": format!("You answer billing questions.\n{profile}")}],
/// });
/// let call = ModelSpan::start(Api::OpenAiChat, &request).context(&context);
/// # call.end();
/// ```
#[derive(Clone, Debug, Default)]
pub struct ContextBuilder {
    segments: Vec<(SegmentKind, String, LabelTarget)>,
}

#[derive(Clone, Debug)]
enum LabelTarget {
    Text(String),
    Message(usize),
    Tokens(u64),
}

impl ContextBuilder {
    /// Starts with no labels.
    pub fn new() -> Self {
        Self::default()
    }

    /// Labels `text` wherever it appears in the prompt, and returns it. Put it in the prompt unchanged.
    /// If content capture is off, an estimate of its token count is sent instead.
    pub fn text<T: AsRef<str>>(&mut self, kind: SegmentKind, label: &str, text: T) -> T {
        if !text.as_ref().is_empty() {
            self.segments.push((kind, label.to_owned(), LabelTarget::Text(text.as_ref().to_owned())));
        }
        text
    }

    /// Labels a whole message by its zero-based index. A system prompt in a separate request field is message 0.
    pub fn message(&mut self, kind: SegmentKind, label: &str, index: usize) {
        self.segments.push((kind, label.to_owned(), LabelTarget::Message(index)));
    }

    /// Records only the token count of a part, for an app that sends no content.
    pub fn tokens(&mut self, kind: SegmentKind, label: &str, tokens: u64) {
        self.segments.push((kind, label.to_owned(), LabelTarget::Tokens(tokens)));
    }

    pub(crate) fn to_json(&self, content: &Content) -> String {
        let segment = |(kind, label, extent): &(SegmentKind, String, LabelTarget)| {
            let mut segment = json!({"kind": kind.as_str()});
            if !label.is_empty() {
                segment["label"] = label.as_str().into();
            }
            match extent {
                // Redacted like the prompt, so that it is still found there.
                LabelTarget::Text(text) => match content.text(text) {
                    Some(text) => segment["text"] = text.into(),
                    None => segment["tokens"] = estimate_tokens(text).into(),
                },
                LabelTarget::Message(index) => segment["message"] = (*index).into(),
                LabelTarget::Tokens(tokens) => segment["tokens"] = (*tokens).into(),
            }
            segment
        };
        self.segments.iter().map(segment).collect::<Value>().to_string()
    }
}

/// Bytes follow tokens across scripts more closely than characters do, and a tokenizer would weigh megabytes.
fn estimate_tokens(text: &str) -> usize {
    text.len().div_ceil(4)
}
