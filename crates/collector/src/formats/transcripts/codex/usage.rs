//! Codex's two records of usage.

use spanledger_model::Timestamp;

use super::super::TranscriptSpan;
use super::Codex;
use crate::dialects::{Json, Object};

/// Its key, and ours. Input includes the cache, and output the reasoning.
const COUNTS: [(&str, &str); 5] = [
    ("input_tokens", "gen_ai.usage.input_tokens"),
    ("output_tokens", "gen_ai.usage.output_tokens"),
    ("cached_input_tokens", "gen_ai.usage.cache_read.input_tokens"),
    ("cache_write_input_tokens", "gen_ai.usage.cache_write.input_tokens"),
    ("reasoning_output_tokens", "gen_ai.usage.reasoning.output_tokens"),
];

/// In the order of [`COUNTS`].
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Tokens([Option<f64>; 5]);

impl Tokens {
    fn of(usage: Json) -> Self {
        let usage = usage.object();
        Self(COUNTS.map(|(key, _)| usage.get(key).and_then(Json::number)))
    }

    fn since(self, earlier: Self) -> Self {
        Self(std::array::from_fn(|index| Some((self.0[index]? - earlier.0[index].unwrap_or(0.0)).max(0.0))))
    }

    fn is_empty(self) -> bool {
        self.0.iter().flatten().all(|count| *count == 0.0)
    }
}

impl Codex {
    pub(super) fn read_usage_record(
        &mut self,
        record: &Object,
        written: Option<Timestamp>,
        spans: &mut Vec<TranscriptSpan>,
    ) {
        self.has_usage_records = true;
        let response_id = record.string(&["response_id"]);
        let is_repeat = response_id.as_deref().is_some_and(|id| !self.responses.insert(id.to_owned()));
        let Some(tokens) = record.get("usage").map(Tokens::of).filter(|_| !self.is_inherited && !is_repeat)
        else {
            return;
        };
        self.note_usage(tokens, written, spans);
        if let Some(request) = &mut self.request {
            request.end = written.unwrap_or(request.end);
            request.note("gen_ai.response.id", response_id);
            request.note("gen_ai.request.model", record.string(&["model"]));
        }
        self.finish_request(spans);
    }

    /// It is written again whenever the rate limits change, so only a new total is a call.
    pub(super) fn read_token_count(
        &mut self,
        event: &Object,
        written: Option<Timestamp>,
        spans: &mut Vec<TranscriptSpan>,
    ) {
        let (total, last) = (
            event.get("info.total_token_usage").map(Tokens::of),
            event.get("info.last_token_usage").map(Tokens::of),
        );
        let earlier = self.running_total;
        self.running_total = total.unwrap_or(earlier);
        let tokens = last.or(total.map(|total| total.since(earlier))).unwrap_or_default();
        if self.has_usage_records || self.is_inherited || total == Some(earlier) || tokens.is_empty() {
            return;
        }
        let has_reply = self.request.is_some() && !self.has_usage;
        self.note_usage(tokens, written, spans);
        if has_reply {
            self.finish_request(spans);
        }
    }

    fn note_usage(&mut self, tokens: Tokens, written: Option<Timestamp>, spans: &mut Vec<TranscriptSpan>) {
        if self.has_usage {
            self.finish_request(spans);
        }
        let is_first_sign = self.request.is_none();
        let request = self.open_request(spans);
        for ((_, key), count) in COUNTS.into_iter().zip(tokens.0) {
            request.note_count(key, count);
        }
        if is_first_sign {
            request.end = written.unwrap_or(request.end);
        }
        self.has_usage = true;
    }
}
