//! What each notice means to a user, and how to fix it.

use spanledger_model::{Call, Notice};

use crate::library_advice;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NoticeText {
    pub title: &'static str,
    pub explanation: &'static str,
    /// What to do, in a sentence. `None` where nothing is wrong.
    pub fix: Option<&'static str>,
    /// The setting that `fix` speaks of, ready to copy.
    pub setting: Option<&'static str>,
}

pub fn describe_notice(notice: Notice) -> NoticeText {
    let (title, explanation, fix, setting) = match notice {
        Notice::ContentNotCaptured => (
            "Content capture is off",
            "The span has no prompt, so its input can't be split into segments or compared with earlier calls.",
            Some(
                "Turn on content capture in the instrumentation library. OpenTelemetry's official libraries read this variable. Older versions expect the value `true`.",
            ),
            Some("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY"),
        ),
        Notice::ContentCut => (
            "Content was truncated",
            "The instrumentation library truncated or hid part of the prompt. The missing tokens are shown as unattributed.",
            Some(
                "Raise or unset the attribute value length limit. The library may also have a length limit of its own.",
            ),
            Some("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT=10000000"),
        ),
        Notice::AttributesDropped => (
            "Attributes were dropped",
            "The span had more attributes than the OpenTelemetry SDK keeps (128 by default). Messages or token counts may be missing.",
            Some("Raise the limit on the number of attributes."),
            Some("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=10000"),
        ),
        Notice::UsageMissing => (
            "Usage is missing",
            "The span has no token counts, so the totals leave this call out.",
            Some("Update the instrumentation library, or set the token counts on the span."),
            Some("gen_ai.usage.input_tokens, gen_ai.usage.output_tokens"),
        ),
        Notice::StreamUsageMissing => (
            "The stream reported no usage",
            "OpenAI-style streams include token counts only if the request asks for them, so the totals leave this call out.",
            Some("Ask for usage in the request, and read the stream to its end."),
            Some(r#"stream_options={"include_usage": true}"#),
        ),
        Notice::InputUsageMissing => (
            "The input token count is missing",
            "The span reports output tokens but no input tokens, so the cost is too low.",
            Some("Update the instrumentation library, or set the input tokens on the span."),
            Some("gen_ai.usage.input_tokens"),
        ),
        Notice::CacheUsageMissing => (
            "Cached tokens are not reported",
            "All input is priced as uncached, so the cost may be too high.",
            Some("Update the instrumentation library, or set the cached tokens on the span."),
            Some("gen_ai.usage.cache_read.input_tokens, gen_ai.usage.cache_write.input_tokens"),
        ),
        Notice::CacheLifetimeAssumed => (
            "The cache TTL was assumed",
            "The span doesn't report the TTL of its cache writes. They are priced at the default TTL: 5 minutes for Claude and 30 minutes for GPT.",
            Some("If the app requests the extended TTL, record how many tokens were written with it."),
            Some("anthropic.usage.cache_creation.ephemeral_1h_input_tokens"),
        ),
        Notice::UnexplainedTokens => (
            "Some tokens are unexplained",
            "The reported total is more than input plus output. The difference is often cached input, and is not priced.",
            Some("Update the instrumentation library, so that it reports cache reads and writes."),
            None,
        ),
        Notice::ReportedTwice => (
            "Reported by two libraries",
            "Several spans describe this request. It is counted once.",
            Some("To send less telemetry, turn off one of the two instrumentations."),
            None,
        ),
        Notice::ContextChangedByProvider => (
            "The provider changed the context",
            "The provider cleared, compacted or added to the prompt, so the text that was sent is not what the model saw.",
            None,
            None,
        ),
        Notice::StreamInterrupted => (
            "The stream ended early",
            "The provider had begun to answer, so it billed the call, but the final token counts never came. The totals hold only what was counted.",
            Some("Read each stream to its end, or record the usage when it is cancelled."),
            None,
        ),
        Notice::ContentNotRead => (
            "The prompt could not be read",
            "The span has messages, but under a key or in a form that Spanledger doesn't know.",
            Some("Send the messages in the form of the GenAI conventions."),
            Some("gen_ai.input.messages, gen_ai.output.messages"),
        ),
        Notice::UsageNotRead => (
            "The usage could not be read",
            "The span has token counts, but under a key or in a form that Spanledger doesn't know. The totals leave this call out.",
            Some("Send the counts under the names of the GenAI conventions."),
            Some("gen_ai.usage.input_tokens, gen_ai.usage.output_tokens"),
        ),
        Notice::PriceUncertain => (
            "The price may be wrong",
            "The price list doesn't cover the host, the service tier or the kind of tokens, or the span doesn't say which it was. The call gives the reason.",
            Some(
                "Set `server.address` on the span, or give the model your own price in the configuration file.",
            ),
            Some("[[prices.models]]\nname = \"your-model\"\ninput = 1.00\noutput = 4.00"),
        ),
        Notice::CostDiffers => (
            "The library reports another cost",
            "Its figure differs from ours by more than 5%. The totals use ours, and the call shows both.",
            Some(
                "Compare both with the provider's invoice. If the library is right, give the model that price in the configuration file.",
            ),
            None,
        ),
        Notice::UnreadModelCall => (
            "Spans look like model calls, but could not be read",
            "They have a model's name, token counts or messages under keys that Spanledger doesn't know. The totals leave them out.",
            Some("Send these attributes too, or use an instrumentation library that does."),
            Some(
                "gen_ai.operation.name, gen_ai.request.model, gen_ai.usage.input_tokens, gen_ai.usage.output_tokens",
            ),
        ),
        Notice::Unpriced => (
            "The model has no price",
            "The price list lacks the model, or prices it in a unit that the span doesn't report, or it ran on a local server. The totals leave out the cost of this call.",
            Some(
                "Give the model an alias or a price in the configuration file. Past calls are then repriced.",
            ),
            Some("[prices.aliases]\n\"your-model\" = \"gpt-4o\""),
        ),
    };
    NoticeText { title, explanation, fix, setting }
}

/// As [`describe_notice`], with the setting of the library that wrote the spans, where it has its own.
pub fn describe_notice_from(notice: Notice, scopes: &[String]) -> NoticeText {
    let text = describe_notice(notice);
    if notice == Notice::ContentCut && scopes.iter().any(|scope| scope.contains("claude_code")) {
        let fix =
            "Claude Code cuts request bodies at 60 KB. Import its transcript files, which hold every prompt.";
        return NoticeText { fix: Some(fix), setting: Some("spanledger import ~/.claude/projects"), ..text };
    }
    match scopes
        .iter()
        .find_map(|scope| library_advice(scope))
        .filter(|_| notice == Notice::ContentNotCaptured)
    {
        Some(advice) => NoticeText { fix: Some(advice.for_content), setting: advice.content_setting, ..text },
        None => text,
    }
}

/// Adds or removes a notice. The list stays sorted, so that a second run changes nothing.
pub(crate) fn set_notice(call: &mut Call, notice: Notice, applies: bool) {
    call.notices.retain(|present| *present != notice);
    if applies {
        call.notices.push(notice);
    }
    call.notices.sort_unstable();
}
