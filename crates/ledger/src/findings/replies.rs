//! Replies that were cut off, that refused, or that called a tool wrongly.

use std::sync::LazyLock;

use foldhash::HashMap;
use jsonschema::Validator;
use regex::Regex;
use serde_json::Value;
use spanledger_model::{
    Block, BlockKind, Call, ContentHash, Finding, FindingKind, Money, Notice, TextSource,
};

use super::report::TraceFindings;
use super::tool_results::ToolSpans;
use crate::wording::{grouped, shortened};

/// A smaller limit is set on purpose, to classify by a reply's first tokens.
const MIN_OUTPUT_LIMIT: u64 = 8;
/// A longer reply says more than no.
const MAX_REFUSAL_TOKENS: u32 = 24;

static PLAIN_REFUSAL: LazyLock<Regex> = LazyLock::new(|| {
    let unable = "i(?: can't| cannot| won't|'m unable to| am unable to|'m not able to)";
    Regex::new(&format!(r"^(?:(?:i'm )?sorry,? (?:but )?)?{unable} (?:help|assist|comply)(?: you)? with (?:that|this)(?: request)?\.?$"))
        .expect("the pattern is a constant")
});

pub(super) struct ReplyJudge<'x> {
    texts: &'x dyn TextSource,
    /// By the hash of the definition. `None` where it has no usable schema.
    validators: HashMap<ContentHash, Option<Validator>>,
}

impl<'x> ReplyJudge<'x> {
    pub(super) fn new(texts: &'x dyn TextSource) -> Self {
        Self { texts, validators: HashMap::default() }
    }

    pub(super) fn judge(&mut self, call: &Call, spans: &ToolSpans, report: &mut TraceFindings) {
        if let Some(finding) = self.refusal(call) {
            report.add_on(call, finding);
        }
        if let Some(finding) = truncation(call) {
            // The arguments of a tool call that was cut off are broken for that reason alone.
            report.add_on(call, finding);
            return;
        }
        let tool_calls: Vec<&Block> =
            call.reply.iter().filter(|block| block.kind == BlockKind::ToolCall).collect();
        let mut invalid = 0;
        for (tool, block) in tool_calls.iter().filter_map(|block| Some((block.name.as_deref()?, *block))) {
            let Some((message, fix)) = self.fault(call, tool, block, spans) else {
                continue;
            };
            let finding = Finding {
                kind: FindingKind::InvalidToolCall,
                subject: tool.to_owned(),
                message,
                fix: fix.to_owned(),
                tool: Some(tool.to_owned()),
                wasted: call.output_cost.map(|cost| Money(cost.0 / tool_calls.len() as i64)),
                ..Finding::default()
            };
            if let Some(waste) = report.add_on(call, finding) {
                invalid += 1;
                waste.is_output_needless = invalid == tool_calls.len();
            }
        }
    }

    fn refusal(&self, call: &Call) -> Option<Finding> {
        let (message, is_guess) = match call.facts.finish_reason.as_deref() {
            Some("refusal") => ("The model refused to answer.", false),
            Some("content_filter") => ("The provider's content filter stopped the answer.", false),
            _ if self.is_plain_refusal(&call.reply) => {
                ("The reply looks like a refusal, based on its wording.", true)
            }
            _ => return None,
        };
        Some(Finding {
            kind: FindingKind::Refusal,
            subject: model_name(call),
            message: message.to_owned(),
            fix: "If the request is in scope, say so in the system prompt. If not, reject it before calling the model.".to_owned(),
            wasted: call.cost,
            is_guess,
            ..Finding::default()
        })
    }

    fn is_plain_refusal(&self, reply: &[Block]) -> bool {
        let [only] = reply else {
            return false;
        };
        only.kind == BlockKind::Text
            && (5..=MAX_REFUSAL_TOKENS).contains(&only.text.tokens)
            && (self.texts.text(only.text.hash))
                .is_some_and(|text| PLAIN_REFUSAL.is_match(&text.trim().to_lowercase().replace('’', "'")))
    }

    /// What is wrong with a tool call, and the fix.
    fn fault(
        &mut self,
        call: &Call,
        tool: &str,
        block: &Block,
        spans: &ToolSpans,
    ) -> Option<(String, &'static str)> {
        let mut definitions = call.prompt.iter().take_while(|block| block.kind == BlockKind::ToolDefinition);
        let is_list_whole = definitions.clone().next().is_some()
            && definitions.clone().all(|definition| definition.name.is_some() && !definition.cut)
            && !call.notices.contains(&Notice::AttributesDropped);
        let Some(definition) = definitions.find(|definition| definition.name.as_deref() == Some(tool)) else {
            // A provider's own tools are answered within the reply, and some libraries list only the app's.
            let is_answered = call
                .reply
                .iter()
                .any(|result| result.kind == BlockKind::ToolResult && result.call_id == block.call_id);
            return (is_list_whole && !is_answered && !spans.has_run(tool)).then(|| {
                let fix = "Add the tool to the request, or stop mentioning it in the prompt.";
                (format!("The model called {tool}, which is not one of the request's tools."), fix)
            });
        };
        let problem = self.schema_problem(definition, block)?;
        let fix = "Turn on strict tool use, and describe the parameter better, with an example.";
        Some((
            format!(
                "The model called {tool} with arguments that don't match its schema: {}.",
                shortened(&problem)
            ),
            fix,
        ))
    }

    fn schema_problem(&mut self, definition: &Block, call: &Block) -> Option<String> {
        let validator = self.validators.entry(definition.text.hash).or_insert_with(|| {
            let mut definition: Value = serde_json::from_str(&self.texts.text(definition.text.hash)?).ok()?;
            let schema = definition.get_mut("parameters").filter(|schema| schema.is_object())?;
            remove_formats(schema);
            jsonschema::validator_for(schema).ok()
        });
        let validator = validator.as_ref()?;
        // An empty text may be arguments that were not recorded, and redaction may have broken a pattern.
        let text = self
            .texts
            .text(call.text.hash)
            .filter(|text| !call.cut && !text.is_empty() && !text.contains("[REDACTED:"))?;
        let arguments = match serde_json::from_str(&text) {
            Ok(Value::String(inner)) => serde_json::from_str(&inner).unwrap_or(Value::String(inner)),
            Ok(arguments) => arguments,
            // Some libraries write arguments as Python does.
            Err(_) if text.starts_with("{'") => return None,
            Err(_) => return Some("they are not JSON".to_owned()),
        };
        let error = validator.validate(&arguments).err()?;
        let path = error.instance_path().to_string();
        let subject =
            path.strip_prefix('/').map_or_else(|| "the value".to_owned(), |path| format!("`{path}`"));
        Some(error.masked_with(subject).to_string())
    }
}

/// Providers take a format as a hint. The validator's option to ignore formats is generic, and using it would compile the
/// whole validator into this crate again.
fn remove_formats(schema: &mut Value) {
    match schema {
        Value::Object(keywords) => {
            keywords.retain(|keyword, value| keyword != "format" || !value.is_string());
            for (keyword, value) in keywords {
                if keyword != "const" && keyword != "enum" {
                    remove_formats(value);
                }
            }
        }
        Value::Array(schemas) => schemas.iter_mut().for_each(remove_formats),
        _ => {}
    }
}

fn truncation(call: &Call) -> Option<Finding> {
    let limit = call.facts.max_output_tokens;
    let is_cut_off = match call.facts.finish_reason.as_deref() {
        Some(reason) => reason == "length",
        None => limit.is_some() && call.usage.output_tokens == limit,
    };
    let at = limit
        .or(call.usage.output_tokens)
        .map_or_else(String::new, |tokens| format!(" of {}", grouped(tokens)));
    (is_cut_off && limit.is_none_or(|limit| limit >= MIN_OUTPUT_LIMIT)).then(|| Finding {
        kind: FindingKind::OutputTruncated,
        subject: model_name(call),
        message: format!("The reply was cut off at the output token limit{at}."),
        fix: "Raise the output token limit, which includes reasoning tokens, or ask for a shorter answer."
            .to_owned(),
        wasted: call.output_cost,
        ..Finding::default()
    })
}

pub(super) fn model_name(call: &Call) -> String {
    call.model.clone().unwrap_or_else(|| "unknown model".to_owned())
}
