//! Our own attributes, for what no convention covers.

use spanledger_model::{RawLink, RawSpan, SegmentKind, SegmentLabel};

use super::Dialect;
use super::reading::Reading;
use super::shared::{Counts, Json, label};

const MAX_SEGMENT_LABELS: usize = 1000;
pub(crate) const STARTS_TURN: &str = "spanledger.starts_turn";
/// Marks a link to an earlier span of the same request, whose whole prompt comes before this span's messages.
pub(crate) const PROMPT_BASE_LINK: &str = "spanledger.prompt_base";

pub(crate) fn prompt_base(raw: &RawSpan) -> Option<&RawLink> {
    raw.links.iter().find(|link| link.attributes.iter().any(|(key, _)| key == PROMPT_BASE_LINK))
}

pub(super) const DIALECT: Dialect =
    Dialect { recognises: |reading| reading.attributes.has_family("spanledger"), kind: |_| None, read };

fn read(reading: &mut Reading) {
    reading.read_raw_usage("spanledger.usage.raw");
    reading.span.starts_turn = reading.attributes.flag(&[STARTS_TURN]) == Some(true);
    reading.tool.mcp_server = reading.attributes.label(&["spanledger.mcp.server"]);
    // Our SDK sends every breakpoint that the request had.
    reading.facts.shows_cache_breakpoints |= reading.scope() == "spanledger-sdk";
    let settings = reading.attributes.text(&["spanledger.request.settings"]);
    if let Some(settings) = settings.as_deref().and_then(Json::container) {
        reading.settings.note_members(settings.members());
    }
    let edits = reading.attributes.text(&["spanledger.context_edits"]);
    reading.read_context_edits(edits.as_deref().and_then(Json::container));
    let segments = reading.attributes.text(&["spanledger.segments"]);
    let segments = segments.as_deref().and_then(Json::container).into_iter().flat_map(Json::items);
    for segment in segments.take(MAX_SEGMENT_LABELS).filter(|segment| !segment.is_cut) {
        let fields = segment.object();
        let count = |key| Counts::valid(fields.get(key)?.number()?);
        let Some(kind) = fields.string(&["kind"]).and_then(|kind| kind.parse::<SegmentKind>().ok()) else {
            continue;
        };
        let segment = SegmentLabel {
            kind,
            label: fields.string(&["label"]).and_then(|text| label(&text)),
            text: fields.string(&["text"]).map(|text| reading.texts.add(&text)),
            message: count("message").and_then(|index| u32::try_from(index).ok()),
            tokens: count("tokens"),
        };
        if segment.text.is_some() || segment.message.is_some() || segment.tokens.is_some() {
            reading.span.segment_labels.push(segment);
        }
    }
}
