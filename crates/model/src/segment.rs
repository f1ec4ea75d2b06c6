use serde::{Deserialize, Serialize};

use crate::names::named_enum;
use crate::{Money, TextRef, is_default};

named_enum! {
    pub enum SegmentKind {
        System,
        ToolDefinitions,
        History,
        UserInput,
        Retrieved,
        ToolResults,
        Memory,
        Examples,
        Skills,
        Media,
        #[default]
        Unattributed,
    }
}

/// All of a call's input that has one kind and one label. A call's segments add up to its billed input.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Segment {
    pub kind: SegmentKind,
    /// For tool definitions and results, the tool's name.
    pub label: Option<String>,
    pub mcp_server: Option<String>,
    pub tokens: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub cache_read_tokens: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub cache_write_tokens: u64,
    pub cost: Option<Money>,
    /// Where its text stands in the prompt.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<SegmentPart>,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SegmentPart {
    /// An index into the call's prompt.
    #[serde(rename = "b")]
    pub block: u32,
    /// Start and end within the block's text, on character boundaries. `None` is the whole text.
    #[serde(rename = "r")]
    pub bytes: Option<(u32, u32)>,
}

/// An app's own name for a part of its prompt, which it points at in one of three ways.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SegmentLabel {
    pub kind: SegmentKind,
    pub label: Option<String>,
    /// This exact text, wherever it stands.
    pub text: Option<TextRef>,
    /// A whole message, counted from zero, system messages included.
    pub message: Option<u32>,
    /// Only its size, from an app that sends no content.
    pub tokens: Option<u64>,
}
