//! One span while the dialects read it. Each fills only what is still unknown, so the more specific ones go first.

use std::borrow::Cow;

use spanledger_model::{
    BlockKind, Failure, GuardrailCheck, ModelFacts, Money, RawSpan, Span, SpanKind, Timestamp, ToolFacts,
    Value,
};

use super::shared::{
    AttributeIndex, BlockList, Counts, Json, PromptParts, ProviderUsage, Settings, TextReader, finish_reason,
    is_hit, label, provider_name, scalar_text, shorten, verdict_in,
};
use super::{control_flow, endpoints, openrouter, unread};

/// The span's attributes and events keep the whole text.
const MAX_MESSAGE_BYTES: usize = 2000;
/// A larger reported cost is a bad value.
const MAX_COST_USD: f64 = 1e6;

pub(crate) struct Reading<'a, 't> {
    pub raw: &'a RawSpan,
    pub attributes: AttributeIndex<'a>,
    pub texts: &'a mut TextReader<'t>,
    pub span: Span,
    pub facts: ModelFacts,
    pub counts: Counts,
    pub provider_usage: Vec<ProviderUsage>,
    pub settings: Settings,
    pub prompt: PromptParts,
    pub tool: ToolFacts,
    /// The check that a guardrail span stands for.
    pub guardrail: GuardrailCheck,
    /// The app's own keys and values, in which it may name its session and user.
    pub metadata: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    /// Its usage is known to repeat that of other requests.
    pub has_no_bill: bool,
    /// A dialect knows what kind of span it is.
    pub is_kind_known: bool,
    /// The library says that it shortened the messages.
    pub content_is_cut: bool,
}

/// Sets a value that is still unknown.
pub(crate) fn fill<T>(slot: &mut Option<T>, value: Option<T>) {
    if slot.is_none() {
        *slot = value;
    }
}

pub(crate) fn message(text: &str) -> String {
    shorten(text, MAX_MESSAGE_BYTES).to_owned()
}

impl<'a, 't> Reading<'a, 't> {
    pub fn new(raw: &'a RawSpan, texts: &'a mut TextReader<'t>) -> Self {
        let span = Span {
            trace_id: raw.trace_id,
            span_id: raw.span_id,
            start: raw.start,
            end: raw.end.max(raw.start),
            parent_span_id: raw.parent_span_id,
            name: message(&raw.name),
            scope: message(&raw.source.scope_name),
            dropped_attributes: raw.dropped_attributes,
            ..Span::default()
        };
        Self {
            raw,
            attributes: AttributeIndex::new(&raw.attributes),
            texts,
            span,
            facts: ModelFacts::default(),
            counts: Counts::default(),
            provider_usage: Vec::new(),
            settings: Settings::default(),
            prompt: PromptParts::default(),
            tool: ToolFacts::default(),
            guardrail: GuardrailCheck::default(),
            metadata: Vec::new(),
            has_no_bill: false,
            is_kind_known: false,
            content_is_cut: false,
        }
    }

    pub fn scope(&self) -> &'a str {
        &self.raw.source.scope_name
    }

    pub fn is_from_service(&self, name: &str) -> bool {
        self.raw
            .source
            .resource
            .iter()
            .any(|(key, value)| key == "service.name" && value.as_str() == Some(name))
    }

    pub fn is_model(&self) -> bool {
        matches!(self.span.kind, SpanKind::Model | SpanKind::Embedding)
    }

    pub fn fail(&mut self, text: &str) {
        let failure: &mut Failure = self.span.failure.get_or_insert_default();
        if failure.message.is_empty() {
            failure.message = message(text);
        }
    }

    pub fn name_tool(&mut self, keys: &[&str]) {
        if self.tool.name.is_empty() {
            self.tool.name = self.attributes.label(keys).unwrap_or_default();
        }
    }

    pub fn read_provider(&mut self, keys: &[&str]) {
        let provider = keys.iter().find_map(|key| provider_name(self.attributes.str(key)?));
        fill(&mut self.facts.provider, provider);
    }

    pub fn read_finish_reason(&mut self, keys: &[&str]) {
        let reason = keys.iter().find_map(|key| finish_reason(&self.attributes.first_of_list(key)?));
        fill(&mut self.facts.finish_reason, reason);
    }

    pub fn read_counts(&mut self, prefix: &str) {
        self.counts.fill(Counts::of_attributes(self.attributes.under(prefix)));
    }

    pub fn read_raw_usage(&mut self, key: &str) {
        self.read_usage_object(self.attributes.text(&[key]).as_deref().and_then(Json::container));
    }

    /// Libraries write zero when they have no price.
    pub fn read_cost(&mut self, usd: Option<f64>) {
        let cost = usd.filter(|usd| *usd > 0.0 && *usd <= MAX_COST_USD).map(Money::from_usd);
        fill(&mut self.facts.billing.reported_cost, cost);
    }

    /// A cost that comes from whoever sends the invoice.
    pub fn read_billed_cost(&mut self, usd: Option<f64>) {
        let estimate = self.facts.billing.reported_cost.take();
        self.read_cost(usd);
        let billing = &mut self.facts.billing;
        billing.cost_is_billed |= billing.reported_cost.is_some();
        fill(&mut billing.reported_cost, estimate);
    }

    pub fn first_token_after(&mut self, milliseconds: Option<f64>) {
        let plausible = milliseconds.filter(|milliseconds| milliseconds.is_finite() && *milliseconds >= 0.0);
        fill(&mut self.facts.time_to_first_token_ms, plausible);
    }

    pub fn first_token_at(&mut self, time: Option<Timestamp>) {
        let time = time.filter(|time| *time >= self.span.start);
        self.first_token_after(time.map(|time| time.since(self.span.start).as_secs_f64() * 1000.0));
    }

    /// The first event with one of these names marks the first token of a stream.
    pub fn first_token_event(&mut self, names: &[&str]) {
        if let Some(event) = self.raw.events.iter().find(|event| names.contains(&event.name.as_str())) {
            self.first_token_at(Some(event.time));
            self.facts.streamed = Some(true);
        }
    }

    pub fn reply_with(&mut self, read: impl FnOnce(&mut TextReader) -> BlockList) {
        if self.span.reply.is_empty() {
            self.span.reply = read(self.texts).blocks;
        }
    }

    pub fn read_instructions(&mut self, keys: &[&str]) {
        if let Some(text) = self.attributes.text(keys).filter(|_| self.prompt.system.is_empty()) {
            self.prompt.system = self.texts.instructions(&text);
        }
    }

    pub fn read_tool_definitions(&mut self, keys: &[&str]) {
        if self.prompt.tools.is_empty()
            && let Some(text) = self.attributes.text(keys)
        {
            self.prompt.tools = self.texts.tool_definitions(&text);
        }
    }

    pub fn read_metadata(&mut self, prefix: &str) {
        let text = |value: &'a Value| value.as_str().map(Json::unquoted).or_else(|| scalar_text(value));
        let entries = self.attributes.under(prefix);
        self.metadata.extend(entries.filter_map(|(key, value)| Some((key.into(), text(value)?))));
    }

    /// Metadata as one JSON object.
    pub fn read_metadata_object(&mut self, key: &str) {
        for (key, value) in
            self.attributes.str(key).and_then(Json::container).into_iter().flat_map(Json::members)
        {
            if key == "tags" || key == "langfuse_tags" {
                self.span.tags.extend(value.items().filter_map(|tag| label(&tag.string()?)));
            } else if !value.is_array() && !value.is_object() {
                self.metadata.push((key, value.string().unwrap_or(value.raw().into())));
            }
        }
    }

    pub fn read_guardrail_result(&mut self, result: &str) {
        fill(&mut self.guardrail.verdict, verdict_in(result));
        let reason = Json::container(result)
            .and_then(|json| json.object().string(&["reason", "explanation", "message"]));
        fill(&mut self.guardrail.reason, reason.as_deref().map(message));
    }

    pub fn add_guardrail(&mut self, name: Option<String>, verdict: Option<String>, reason: Option<&str>) {
        let hit = verdict.as_deref().and_then(is_hit).unwrap_or(false);
        let name = name.unwrap_or_else(|| "guardrail".to_owned());
        self.span.guardrails.push(GuardrailCheck { name, verdict, hit, reason: reason.map(message) });
    }

    pub fn finish(mut self) -> Span {
        self.span.failure.take_if(|failure| control_flow::is_control_flow(failure));
        match self.span.kind {
            SpanKind::Tool => self.finish_tool(),
            SpanKind::Guardrail => self.finish_guardrail(),
            _ => {}
        }
        let prompt = self.finish_prompt();
        if !self.has_no_bill {
            self.finish_usage(&prompt);
        }
        self.span.prompt = prompt.blocks;
        self.span.unread = unread::find(&self).map(Box::new);
        if self.is_model() {
            self.finish_request();
        } else if !self.facts.usage.is_known() {
            // An HTTP span beneath a model span may hold the count of resends.
            let resend_count = self.facts.resend_count;
            self.span.model =
                resend_count.map(|_| Box::new(ModelFacts { resend_count, ..ModelFacts::default() }));
            return self.span;
        }
        self.span.model = Some(Box::new(self.facts));
        self.span
    }

    fn finish_prompt(&mut self) -> BlockList {
        let mut prompt = std::mem::take(&mut self.prompt).assemble();
        if let Some(control) = &self.settings.automatic_cache {
            prompt.mark_breakpoint(control);
        }
        if self.content_is_cut {
            prompt.mark_cut();
        }
        // With content capture off, libraries still list the messages, without their text.
        let mut messages = prompt.blocks.iter().filter(|block| block.kind != BlockKind::ToolDefinition);
        if messages.all(|block| block.text.bytes == 0 && block.kind != BlockKind::Media) {
            prompt.blocks.retain(|block| block.kind == BlockKind::ToolDefinition);
            self.facts.shows_cache_breakpoints = false;
        }
        prompt
    }

    fn finish_usage(&mut self, prompt: &BlockList) {
        self.read_billed_cost(self.provider_usage.iter().find_map(|usage| usage.billed_cost));
        let billing = &mut self.facts.billing;
        // A list of passes replaces the counts, so it has the last word.
        self.provider_usage.sort_by_key(ProviderUsage::has_side_passes);
        for usage in &self.provider_usage {
            usage.inform(&mut self.counts, billing);
        }
        if self.span.kind == SpanKind::Embedding {
            fill(&mut self.counts.input, self.counts.total);
        }
        let model = self.facts.response_model.as_ref().or(self.facts.request_model.as_ref());
        if self.span.kind == SpanKind::Model && model.is_some_and(|model| model.contains("gemini")) {
            self.counts.take_gap_as_reasoning();
        }
        (self.facts.usage, billing.unexplained_tokens) = self.counts.convert();
        (billing.modalities, billing.audio_seconds) = (self.counts.modalities(), self.counts.audio_seconds);
        fill(&mut billing.service_tier, self.counts.tier.map(str::to_owned));
        billing.web_searches = self.counts.web_searches.filter(|searches| *searches > 0);
        let writes = self.facts.usage.cache_write_tokens;
        let as_asked = match (prompt.asks_short_cache, prompt.asks_long_cache) {
            (false, true) => writes,
            (true, false) if self.facts.shows_cache_breakpoints => Some(0),
            _ => None,
        };
        billing.long_cache_write_tokens = self.counts.long_writes().or(as_asked).filter(|_| writes > Some(0));
    }

    fn finish_request(&mut self) {
        self.facts.endpoint = endpoints::of(self);
        openrouter::read_returned_cost(self);
        let facts = &mut self.facts;
        facts.settings = self.settings.to_json();
        fill(&mut facts.max_output_tokens, self.settings.max_output_tokens);
        fill(&mut facts.streamed, self.settings.streamed);
        // LangChain's run ids stand where a streamed response has no id.
        facts.response_id.take_if(|id| id.starts_with("lc_run") || id.starts_with("run-"));
        if let Some(previous) = self.settings.previous_response_id.take() {
            facts.context_edit.get_or_insert_default().previous_response_id = Some(previous);
        }
        if facts.billing.compaction.is_some() {
            facts.context_edit.get_or_insert_default().compacted = true;
        }
    }

    fn finish_tool(&mut self) {
        let mut tool = std::mem::take(&mut self.tool);
        if tool.name.is_empty() {
            let name = ["execute_tool ", "tools/call "]
                .iter()
                .find_map(|verb| Some(self.span.name.split_once(verb)?.1));
            // Python's libraries name a span after the method that ran.
            let name =
                name.unwrap_or(&self.span.name).trim_end_matches(".__call__").trim_end_matches(".acall");
            tool.name = label(name).unwrap_or_else(|| "tool".to_owned());
        }
        let named_server = tool.name.strip_prefix("mcp__").and_then(|rest| label(rest.split_once("__")?.0));
        fill(&mut tool.mcp_server, named_server);
        self.span.tool = Some(tool);
    }

    /// A guardrail with no verdict that ends in an error has raised it on purpose, unless it could not be reached.
    fn finish_guardrail(&mut self) {
        let GuardrailCheck { name, mut verdict, mut reason, .. } = std::mem::take(&mut self.guardrail);
        if let Some(failure) = self.span.failure.as_ref().filter(|failure| !is_outage(failure)) {
            fill(&mut verdict, Some("deny".to_owned()));
            fill(&mut reason, label(&failure.message));
        }
        if verdict.is_some() || self.span.guardrails.is_empty() {
            let unprefixed =
                self.span.name.split_once("_guardrail ").map_or(&*self.span.name, |(_, name)| name);
            let name = label(&name).or_else(|| label(unprefixed));
            // An event on the span may give the same verdict again.
            let is_hit = verdict.as_deref().and_then(is_hit) == Some(true);
            self.span.guardrails.retain(|check| check.hit && !is_hit);
            self.add_guardrail(name, verdict, reason.as_deref());
        }
    }
}

fn is_outage(failure: &Failure) -> bool {
    let words =
        format!("{} {}", failure.error_type.as_deref().unwrap_or_default(), failure.message).to_lowercase();
    failure.http_status.is_some_and(|status| status == 429 || status >= 500)
        || ["timeout", "timed out", "connection", "unavailable"].iter().any(|word| words.contains(word))
}
