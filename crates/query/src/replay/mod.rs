//! What the replay, trace and compare pages show.
//!
//! A session's prompts grow with the square of its length. So a [`Session`] holds none, each answer loads only the
//! prompts and texts that it shows, and a [`Passage`] always tells how much of its text it holds.

mod call;
mod changes;
mod compare;
mod context_cost;
mod evidence;
mod first_match;
mod media;
mod passage;
mod raw;
mod request;
mod request_settings;
mod scores;
mod search;
mod session;
mod text_diff;
mod texts;
mod tools;
mod transcript;
mod tree;
mod turns;

pub use call::{CallContent, NoticeDetail, call_content, load_call, prompt_parts, reply_parts};
pub use changes::{PartChange, PromptChanges, call_changes, prompt_changes};
pub use compare::{ComparedSession, ComparedTurn, Comparison, compare_sessions};
pub use context_cost::{ContextCost, ContextItem, context_cost};
pub use first_match::{FirstMatch, first_match};
pub use media::{Medium, load_medium};
pub use passage::{Passage, PromptPart, fill_passages};
pub use raw::{RecordAttribute, RecordEvent, RecordLink, SpanRecord, span_record, span_records};
pub use request::{Draft, RequestFormat, load_draft, request_body};
pub use scores::{score_target, session_scores};
pub use search::{CallRun, SearchAnswer, SearchDoubt, SessionSearch, Sighting, search_session};
pub use session::{Gaps, SegmentTotal, Session, Step, segment_totals};
pub use text_diff::{DiffPiece, Edit, diff_texts};
pub use texts::{image_type, is_image, load_image, load_text, passage_around};
pub use tools::{TOOL_USES_PER_PAGE, ToolUse, ToolUses, tool_uses};
pub use transcript::{STEPS_PER_PAGE, SubAgent, Transcript, TranscriptEntry, TranscriptItem, transcript};
pub use tree::{SpanTree, TreeQuery, TreeRow, span_tree};
pub use turns::Turn;

/// One page of a list. A page beyond the end is the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, utoipa::ToSchema)]
pub struct Paging {
    /// Counted from one.
    pub page: usize,
    pub pages: usize,
    pub page_size: usize,
    /// The length of the whole list.
    pub total: usize,
}

impl Paging {
    pub fn new(total: usize, page_size: usize, page: Option<usize>) -> Self {
        let pages = total.div_ceil(page_size).max(1);
        Self { page: page.unwrap_or(1).clamp(1, pages), pages, page_size, total }
    }

    pub fn range(self) -> std::ops::Range<usize> {
        (self.page - 1) * self.page_size..(self.page * self.page_size).min(self.total)
    }
}
