//! Prompts and replies as lists of references to texts, each of which is stored once.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::ids::hex_id;
use crate::names::named_enum;
use crate::{Project, SegmentKind, is_default};

hex_id!(
    /// The hash of a stored text. The same text has a different hash in each project.
    ContentHash,
    16
);

impl ContentHash {
    pub fn of(project: &Project, bytes: &[u8]) -> Self {
        let mut hash = [0; 16];
        // A project name holds no NUL, so no name and text can pass for another pair.
        let mut hasher = blake3::Hasher::new();
        hasher.update(project.as_str().as_bytes()).update(&[0]).update(bytes);
        hash.copy_from_slice(&hasher.finalize().as_bytes()[..16]);
        Self(hash)
    }
}

/// A stored text, with the measures that accounting needs even where the text is not kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TextRef {
    #[serde(rename = "h")]
    pub hash: ContentHash,
    #[serde(rename = "b")]
    pub bytes: u32,
    /// By `o200k_base`, leaving out base64.
    #[serde(rename = "t")]
    pub tokens: u32,
}

/// A stored text, or a stretch of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Excerpt {
    pub text: TextRef,
    /// `None` is the whole text.
    pub bytes: Option<(u32, u32)>,
}

impl Excerpt {
    pub fn range(self) -> std::ops::Range<usize> {
        let (start, end) = self.bytes.unwrap_or((0, self.text.bytes));
        start as usize..end as usize
    }

    /// As much of it as `source` holds, which may be only the beginning of the text.
    pub fn within(self, source: &str) -> &str {
        let range = self.range();
        &source[source.floor_char_boundary(range.start)..source.floor_char_boundary(range.end)]
    }
}

/// Gives pure code the texts behind hashes. A text may be gone: erased, expired or never kept.
pub trait TextSource {
    fn text(&self, hash: ContentHash) -> Option<Arc<str>>;
}

impl<S: BuildHasher> TextSource for HashMap<ContentHash, Arc<str>, S> {
    fn text(&self, hash: ContentHash) -> Option<Arc<str>> {
        self.get(&hash).cloned()
    }
}

named_enum! {
    pub enum Role {
        System,
        #[default]
        User,
        Assistant,
        Tool,
    }
}

named_enum! {
    pub enum BlockKind {
        #[default]
        Text,
        Reasoning,
        /// The text is the definition as compact JSON: `name`, `description` and `parameters`.
        ToolDefinition,
        /// The text is the arguments.
        ToolCall,
        ToolResult,
        /// The text is a `data:` URL or the URL of an image, audio or a file.
        Media,
        /// A summary that the provider put in place of everything before it.
        Compaction,
    }
}

/// One part of a message, or one tool definition. A prompt lists tool definitions, then system text, then messages.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Block {
    #[serde(rename = "r")]
    pub role: Role,
    #[serde(rename = "k", skip_serializing_if = "is_default")]
    pub kind: BlockKind,
    #[serde(rename = "x")]
    pub text: TextRef,
    /// The tool's name, a medium's MIME type, or the label that goes with `segment`.
    #[serde(rename = "n")]
    pub name: Option<String>,
    /// Pairs a tool result with its call.
    #[serde(rename = "i")]
    pub call_id: Option<String>,
    /// Part of the same message as the block before.
    #[serde(rename = "c", skip_serializing_if = "is_default")]
    pub continues_message: bool,
    /// The request asked for a cache breakpoint here.
    #[serde(rename = "p", skip_serializing_if = "is_default")]
    pub cache_breakpoint: bool,
    /// The library cut the text short or put a placeholder for it.
    #[serde(rename = "u", skip_serializing_if = "is_default")]
    pub cut: bool,
    /// Set on text that an agent put into the conversation, such as a reminder, a skill or a memory file.
    #[serde(rename = "s")]
    pub segment: Option<SegmentKind>,
}

impl Block {
    /// Whether it is something that the user typed or attached.
    pub fn is_from_user(&self) -> bool {
        self.role == Role::User
            && matches!(self.kind, BlockKind::Text | BlockKind::Media)
            && self.text.bytes > 0
            && self.segment.is_none()
    }
}
