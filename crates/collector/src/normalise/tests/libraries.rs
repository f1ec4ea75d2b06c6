//! Versions and modes of the libraries that have no recording, written from their known conventions.

use serde_json::json;
use spanledger_model::{BlockKind, Notice, RawSpan};

use super::build::{billed, counts, run, span, tool};
use super::recordings::recordings;
use super::settle;

/// What users get when they switch the Anthropic SDK's own spans off, or keep only those.
#[test]
fn either_of_two_libraries_alone_gives_the_same_input() {
    let is_sdk = |raw: &RawSpan| raw.source.scope_name.starts_with("com.anthropic.sdk");
    let mut compared = 0;
    for recording in recordings() {
        let (sdk, others): (Vec<RawSpan>, Vec<RawSpan>) =
            recording.requests.concat().into_iter().partition(is_sdk);
        if sdk.is_empty() || recording.name == "anthropic-sdk-native" {
            continue;
        }
        let [both, sdk, others] = [recording.requests.concat(), sdk, others].map(|raws| {
            let totals = settle([raws]).totals();
            (totals.model_calls, totals.input_tokens, totals.cache_read_tokens, totals.cache_write_tokens)
        });
        assert_eq!((sdk, others), (both, both), "{}", recording.name);
        compared += 1;
    }
    assert!(compared >= 5);
}

#[test]
fn vercel_input_leaves_anthropics_cache_out_before_version_6() {
    let step = |metadata: serde_json::Value| {
        let fields = json!({"ai.operationId": "ai.generateText.doGenerate", "ai.model.provider": "anthropic.messages", "ai.usage.promptTokens": 3000, "ai.usage.completionTokens": 40, "u.input_tokens": 3000});
        span(1, fields).with(json!({"ai.response.providerMetadata": metadata.to_string()})).by("ai")
    };
    let version_4 =
        step(json!({"anthropic": {"cacheCreationInputTokens": 500, "cacheReadInputTokens": 1000}}));
    assert_eq!(counts([version_4.clone()]), [4500, 1000, 500, 40, 0]);
    assert_eq!(counts([version_4.with(json!({"ai.usage.inputTokenDetails.noCacheTokens": 1500}))])[0], 3000);
    let early_version_6 = step(
        json!({"anthropic": {"usage": {"input_tokens": 2000, "cache_read_input_tokens": 1000, "output_tokens": 40}}}),
    );
    assert_eq!(counts([early_version_6])[0], 3000);
}

#[test]
fn vercel_7_gives_reasoning_on_request_and_embeddings_count_once() {
    let detailed = billed(1, 100).with(json!({"ai.usage.outputTokenDetails.reasoningTokens": 4, "ai.usage.outputTokenDetails.textTokens": 6}));
    assert_eq!(counts([detailed]), [100, 0, 0, 10, 4]);
    let embed = |number, operation: &str| {
        span(
            number,
            json!({"ai.operationId": operation, "ai.usage.tokens": 9, "ai.values": ["\"a\"", "\"b\""]}),
        )
    };
    let outcome = run([embed(1, "ai.embedMany"), embed(2, "ai.embedMany.doEmbed").under(1)]);
    assert_eq!(
        (outcome.bill(), outcome.show(&outcome.only_call().prompt)),
        ((1, 9), vec!["user text: a".to_owned(), "user text: b".to_owned()])
    );
}

#[test]
fn traceloop_js_and_the_sdk_span_beneath_it_agree() {
    let traceloop = billed(1, 3000)
        .with(json!({"u.cache_read.input_tokens": 1000, "u.total_tokens": 3010}))
        .by("@traceloop/instrumentation-anthropic");
    let sdk =
        billed(2, 4000).with(json!({"u.cache_read.input_tokens": 1000})).by("com.anthropic.sdk.typescript");
    assert_eq!(counts([traceloop.clone(), sdk.clone().under(1)])[0], 4000);
    assert_eq!(counts([traceloop, sdk.during(110, 140)])[0], 4000);
}

#[test]
fn langfuse_buckets_are_added_unless_the_total_holds_them() {
    for (usage, expected) in [
        (
            json!({"input": 3000, "output": 50, "cache_read_input_tokens": 1000, "cache_creation_input_tokens": 20}),
            [4020, 1000, 20, 50, 0],
        ),
        (
            json!({"input": 3000, "output": 50, "total": 3050, "input_cache_read": 1000, "output_reasoning": 5}),
            [3000, 1000, 0, 50, 5],
        ),
        (
            json!({"input": 30, "output": 50, "total": 95, "input_audio_tokens": 10, "output_reasoning_tokens": 5}),
            [40, 0, 0, 55, 5],
        ),
    ] {
        let fields = json!({"langfuse.observation.type": "generation", "langfuse.observation.usage_details": usage.to_string()});
        assert_eq!(counts([span(1, fields)]), expected, "{usage}");
    }
}

#[test]
fn langfuse_responses_keep_instructions_and_tools_in_metadata() {
    let outcome = run([span(
        1,
        json!({
            "langfuse.observation.type": "generation",
            "langfuse.observation.input": json!([{"role": "user", "content": "Hi"}]).to_string(),
            "langfuse.observation.output": json!({"type": "function_call", "call_id": "c", "name": "t", "arguments": "{}"}).to_string(),
            "langfuse.observation.metadata.instructions": "Be brief.",
            "langfuse.observation.metadata.tools": json!([{"type": "function", "name": "t"}]).to_string()
        }),
    )]);
    let call = outcome.only_call();
    assert_eq!(
        outcome.show(&call.prompt),
        [r#"system tool_definition t: {"name":"t"}"#, "system text: Be brief.", "user text: Hi"]
    );
    assert_eq!(outcome.show(&call.reply), ["assistant tool_call t: {}"]);
}

#[test]
fn litellm_v2_lists_tools_by_index_and_its_cache_hits_are_free() {
    let request = billed(1, 100).by("litellm").with(json!({
        "g.tool.0.name": "t", "g.tool.0.parameters": "{\"type\": \"object\"}", "llm.request.functions.0.name": "t",
        "g.input.messages": json!([{"role": "user", "content": "Hi"}]).to_string(), "g.conversation.id": "s1"
    }));
    let outcome = run([request.clone()]);
    assert_eq!(
        outcome.show(&outcome.only_call().prompt),
        [r#"system tool_definition t: {"name":"t","parameters":{"type":"object"}}"#, "user text: Hi"]
    );
    let raw_child = span(2, json!({})).named("raw_gen_ai_request").by("litellm").under(1);
    assert_eq!(run([request.with(json!({"litellm.cache_hit": true})), raw_child]).bill(), (0, 0));
}

#[test]
fn a_strands_turn_that_failed_does_not_bill_the_earlier_turns() {
    let agent = span(
        1,
        json!({"g.operation.name": "invoke_agent", "g.system": "strands-agents", "u.input_tokens": 5068}),
    );
    assert_eq!(
        run([agent, span(2, json!({"g.operation.name": "chat"})).under(1).failing("Throttled")]).bill(),
        (0, 0)
    );
}

#[test]
fn strands_with_the_latest_conventions_lends_its_tools_and_unwraps_results() {
    const DETAILS: &str = "gen_ai.client.inference.operation.details";
    let message = |role: &str, part: serde_json::Value| json!([{"role": role, "parts": [part]}]).to_string();
    let agent =
        span(1, json!({"g.operation.name": "invoke_agent", "g.tool.definitions": r#"[{"name": "t"}]"#}));
    let question = json!({"g.input.messages": message("user", json!({"type": "text", "content": "Hi"}))});
    let call = json!({"g.input.messages": message("tool", json!({"type": "tool_call", "name": "t", "arguments": {"a": 1}}))});
    let result = json!({"g.output.messages": message("tool", json!({"type": "tool_call_response", "response": [{"text": "Done"}]}))});
    let spans = [
        agent,
        billed(2, 100).under(1).event(DETAILS, question),
        tool(3, "t").under(1).event(DETAILS, call).event(DETAILS, result),
    ];
    let outcome = run(spans.map(|raw| raw.by("strands.telemetry.tracer")));
    assert_eq!(
        outcome.show(&outcome.only_call().prompt),
        [r#"system tool_definition t: {"name":"t"}"#, "user text: Hi"]
    );
    let tool = &outcome.spans[2];
    assert_eq!([tool.input, tool.output].map(|text| outcome.text(text.unwrap())), [r#"{"a":1}"#, "Done"]);
}

#[test]
fn a_stream_without_usage_takes_it_from_the_span_within_or_says_so() {
    let stream = span(
        1,
        json!({"llm.request.type": "completion", "g.request.model": "gpt-4o", "llm.is_streaming": true}),
    )
    .by("a");
    assert!(run([stream.clone()]).only_call().notices.contains(&Notice::StreamUsageMissing));
    assert_eq!(run([stream, billed(2, 100).by("b").during(110, 140)]).bill(), (1, 100));
}

#[test]
fn older_pydantic_ai_lists_its_messages_as_events() {
    let events = json!([
        {"event.name": "gen_ai.user.message", "role": "user", "content": "Hi"},
        {"event.name": "gen_ai.choice", "index": 0, "message": {"role": "assistant", "content": "Hello"}}
    ]);
    let outcome = run([billed(1, 100).by("pydantic-ai").with(json!({"events": events.to_string()}))]);
    let trace = &outcome.ledgers[0].trace;
    assert_eq!([trace.question, trace.answer].map(|text| outcome.text(text.unwrap())), ["Hi", "Hello"]);
}

#[test]
fn pydantic_ai_1_names_its_tools_among_the_request_parameters() {
    let parameters = json!({"function_tools": [{"name": "t"}], "output_tools": [{"name": "final_result"}]});
    let outcome = run([billed(1, 100).by("pydantic-ai").with(json!({
        "model_request_parameters": parameters.to_string(),
        "g.input.messages": json!([{"role": "user", "content": "Hi"}]).to_string()
    }))]);
    let names: Vec<_> = outcome.only_call().prompt.iter().map(|block| block.name.as_deref()).collect();
    assert_eq!(names, [Some("t"), Some("final_result"), None]);
}

#[test]
fn langfuses_langchain_callback_lists_tools_as_messages() {
    let input = json!([
        {"role": "user", "content": "Hi"},
        {"role": "tool", "tool_call_id": "c", "content": {"function": {"name": "a result"}}},
        {"role": "tool", "content": {"type": "function", "function": {"name": "t"}}}
    ]);
    let fields =
        json!({"langfuse.observation.type": "generation", "langfuse.observation.input": input.to_string()});
    let outcome = run([span(1, fields)]);
    let kinds: Vec<_> = outcome.only_call().prompt.iter().map(|block| block.kind).collect();
    assert_eq!(kinds, [BlockKind::ToolDefinition, BlockKind::Text, BlockKind::ToolResult]);
}

#[test]
fn older_openlit_writes_a_prompt_as_one_dialogue() {
    let dialogue = "system: Be brief.\nUser: is a word here.\nuser: Hi\nassistant: 你好";
    let outcome = run([billed(1, 100).by("openlit.otel.tracing").with(json!({"g.prompt": dialogue}))]);
    assert_eq!(
        outcome.show(&outcome.only_call().prompt),
        ["system text: Be brief.\nUser: is a word here.", "user text: Hi", "assistant text: 你好"]
    );
}

#[test]
fn geminis_thinking_is_output_where_libraries_leave_it_out() {
    let gemini = span(
        1,
        json!({"g.operation.name": "chat", "g.request.model": "gemini-2.5-flash", "u.input_tokens": 700, "u.output_tokens": 70}),
    );
    let only_in_the_total =
        gemini.clone().with(json!({"u.total_tokens": 802, "u.cache_read.input_tokens": 500}));
    assert_eq!(counts([only_in_the_total]), [700, 500, 0, 102, 32]);
    assert_eq!(counts([gemini.clone().with(json!({"llm.usage.total_tokens": 802}))]), [700, 0, 0, 102, 32]);
    let beside_the_output =
        gemini.with(json!({"u.reasoning_tokens": 32})).by("openlit.instrumentation.google_ai_studio");
    assert_eq!(counts([beside_the_output]), [700, 0, 0, 102, 32]);
    assert_eq!(counts([billed(1, 700).with(json!({"u.total_tokens": 802}))]), [700, 0, 0, 10, 0]);
}

#[test]
fn a_logfire_stream_outside_any_trace_is_one_call() {
    let request = json!({"request_data": r#"{"model": "gpt-4o", "stream": true}"#});
    let ending = span(2, request.clone()).with(json!({"logfire.span_type": "log", "u.input_tokens": 100}));
    assert_eq!(
        run([span(1, request), ending.in_trace(2)].map(|raw| raw.by("logfire.openai"))).bill(),
        (1, 100)
    );
}

#[test]
fn output_without_input_is_pointed_out() {
    let has_notice = |input| run([billed(1, input)]).only_call().notices.contains(&Notice::InputUsageMissing);
    assert_eq!([0, 1].map(has_notice), [true, false]);
}
