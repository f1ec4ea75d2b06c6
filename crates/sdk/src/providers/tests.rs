use opentelemetry_sdk::trace::SpanData;
use serde_json::{Value, json};

use crate::testing::{attributes, check, record};
use crate::{Api, ModelSpan};

/// One call, answered whole and as a stream.
struct Exchange {
    api: Api,
    request: Value,
    response: Value,
    events: Value,
}

fn whole(api: Api, request: &Value, response: &Value) -> SpanData {
    record(|| ModelSpan::start(api, request).end_with(response)).remove(0)
}

fn streamed(api: Api, request: &Value, events: &[Value]) -> SpanData {
    let body: String = events.iter().map(|event| format!("event: any\ndata: {event}\n\n")).collect();
    let work = || {
        let mut call = ModelSpan::start(api, request);
        body.trim_end().as_bytes().chunks(7).for_each(|bytes| call.stream_bytes(bytes));
        call.end();
    };
    record(work).remove(0)
}

/// Input, cache read, cache write, output and reasoning.
fn usage(span: &SpanData) -> Value {
    let attributes = attributes(&span.attributes);
    [
        "input_tokens",
        "cache_read.input_tokens",
        "cache_creation.input_tokens",
        "output_tokens",
        "reasoning.output_tokens",
    ]
    .map(|key| attributes[format!("gen_ai.usage.{key}")].clone())
    .into()
}

/// All four exchanges say the same thing. Only the arguments' form and a result's role differ.
#[track_caller]
fn check_exchange(exchange: &Exchange, arguments: Value, expected_usage: Value) -> SpanData {
    let Exchange { api, request, response, events } = exchange;
    let call = |id| json!({"type": "tool_call", "id": id, "name": "find", "arguments": arguments});
    let expected = json!({
        "gen_ai.request.max_tokens": 64, "gen_ai.response.id": "r1", "gen_ai.response.model": "m-1",
        "gen_ai.tool.definitions": [{"type": "function", "name": "find", "parameters": {"type": "object"}}],
        "gen_ai.response.finish_reasons": ["tool_call"], "error.type": null,
        "gen_ai.output.messages": [{"role": "assistant", "finish_reason": "tool_call", "parts": [
            {"type": "reasoning", "content": "Hmm."}, {"type": "text", "content": "Looking."}, call("c2"),
        ]}],
    });
    let stream = streamed(*api, request, events.as_array().unwrap());
    assert!(attributes(&stream.attributes)["gen_ai.response.time_to_first_chunk"].is_f64());
    let span = whole(*api, request, response);
    for span in [&span, &stream] {
        check(span, expected.clone());
        assert_eq!(usage(span), expected_usage);
    }
    let messages = attributes(&span.attributes)["gen_ai.input.messages"].as_array().unwrap().clone();
    let [.., user, assistant, result] = messages.as_slice() else { panic!("{messages:?}") };
    assert_eq!(
        user,
        &json!({"role": "user", "parts": [
            {"type": "text", "content": "Hi"}, {"type": "blob", "modality": "image", "mime_type": "image/png", "content": "AAAA"},
        ]})
    );
    assert_eq!(assistant, &json!({"role": "assistant", "parts": [call("c1")]}));
    let result = &result["parts"][0];
    assert_eq!(
        json!([result["type"], result["id"], result["response"]]),
        json!(["tool_call_response", "c1", "none"])
    );
    span
}

const ARGUMENTS: &str = r#"{"q":1}"#;

fn openai_chat() -> Exchange {
    let call =
        |id| json!([{"id": id, "type": "function", "function": {"name": "find", "arguments": ARGUMENTS}}]);
    let usage = json!({
        "prompt_tokens": 100, "completion_tokens": 30, "total_tokens": 130,
        "prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 10},
        "completion_tokens_details": {"reasoning_tokens": 20},
    });
    let delta = |delta: Value| json!({"id": "r1", "model": "m-1", "usage": null, "choices": [{"index": 0, "delta": delta}]});
    Exchange {
        api: Api::OpenAiChat,
        request: json!({
            "model": "m", "max_completion_tokens": 64,
            "tools": [{"type": "function", "function": {"name": "find", "parameters": {"type": "object"}}}],
            "messages": [
                {"role": "developer", "content": "Be brief."},
                {"role": "user", "content": [
                    {"type": "text", "text": "Hi"}, {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
                ]},
                {"role": "assistant", "content": null, "tool_calls": call("c1")},
                {"role": "tool", "tool_call_id": "c1", "content": "none"},
            ],
        }),
        response: json!({"id": "r1", "model": "m-1", "usage": usage, "service_tier": "flex", "choices": [{
            "finish_reason": "tool_calls",
            "message": {"reasoning_content": "Hmm.", "content": "Looking.", "refusal": null, "tool_calls": call("c2")},
        }]}),
        events: json!([
            delta(json!({"role": "assistant", "content": ""})),
            delta(json!({"reasoning_content": "Hmm."})),
            delta(json!({"content": "Look"})),
            delta(json!({"content": "ing."})),
            delta(json!({"tool_calls": [{"index": 0, "id": "c2", "function": {"name": "find", "arguments": "{\"q"}}]})),
            delta(json!({"tool_calls": [{"index": 0, "function": {"arguments": "\":1}"}}]})),
            {"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}]},
            {"choices": [], "usage": usage},
        ]),
    }
}

fn openai_responses() -> Exchange {
    let call = |id, arguments| json!({"type": "function_call", "call_id": id, "name": "find", "arguments": arguments});
    let response = json!({
        "id": "r1", "model": "m-1", "status": "completed", "error": null,
        "output": [
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hmm."}]},
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Looking."}]},
            call("c2", ARGUMENTS),
        ],
        "usage": {
            "input_tokens": 100, "input_tokens_details": {"cached_tokens": 60},
            "output_tokens": 30, "output_tokens_details": {"reasoning_tokens": 20},
        },
    });
    Exchange {
        api: Api::OpenAiResponses,
        request: json!({
            "model": "m", "max_output_tokens": 64, "instructions": "Be brief.", "previous_response_id": "r0",
            "tools": [{"type": "function", "name": "find", "parameters": {"type": "object"}}],
            "input": [
                {"role": "user", "content": [
                    {"type": "input_text", "text": "Hi"}, {"type": "input_image", "image_url": "data:image/png;base64,AAAA"},
                ]},
                call("c1", ARGUMENTS),
                {"type": "function_call_output", "call_id": "c1", "output": "none"},
            ],
        }),
        events: json!([
            {"type": "response.created", "response": {"id": "r1", "status": "in_progress", "output": [], "usage": null}},
            {"type": "response.output_text.delta", "output_index": 1, "content_index": 0, "delta": "Look"},
            {"type": "response.output_item.added", "output_index": 2, "item": call("c2", "")},
            {"type": "response.function_call_arguments.delta", "output_index": 2, "delta": "{\"q"},
            {"type": "response.completed", "response": response},
        ]),
        response,
    }
}

fn anthropic() -> Exchange {
    let call = |id, input: Value| json!({"type": "tool_use", "id": id, "name": "find", "input": input});
    let usage = |output| json!({"input_tokens": 30, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 10, "output_tokens": output});
    let start =
        |index, block: Value| json!({"type": "content_block_start", "index": index, "content_block": block});
    let delta = |index, delta: Value| json!({"type": "content_block_delta", "index": index, "delta": delta});
    Exchange {
        api: Api::Anthropic,
        request: json!({
            "model": "m", "max_tokens": 64, "tools": [{"name": "find", "input_schema": {"type": "object"}}],
            "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
            "messages": [
                {"role": "user", "content": [
                    {"type": "text", "text": "Hi"},
                    {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}},
                ]},
                {"role": "assistant", "content": [call("c1", json!({"q": 1}))]},
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "none"}]},
            ],
        }),
        response: json!({"type": "message", "id": "r1", "model": "m-1", "stop_reason": "tool_use", "usage": usage(30), "content": [
            {"type": "thinking", "thinking": "Hmm."}, {"type": "text", "text": "Looking."}, call("c2", json!({"q": 1})),
        ]}),
        events: json!([
            {"type": "message_start", "message": {"id": "r1", "model": "m-1", "content": [], "usage": usage(1)}},
            {"type": "ping"},
            start(0, json!({"type": "thinking", "thinking": ""})),
            delta(0, json!({"type": "thinking_delta", "thinking": "Hmm."})),
            delta(0, json!({"type": "signature_delta", "signature": "abc"})),
            start(1, json!({"type": "text", "text": ""})),
            delta(1, json!({"type": "text_delta", "text": "Looking."})),
            start(2, call("c2", json!({}))),
            delta(2, json!({"type": "input_json_delta", "partial_json": "{\"q\""})),
            delta(2, json!({"type": "input_json_delta", "partial_json": ": 1}"})),
            {"type": "content_block_stop", "index": 2},
            {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"input_tokens": null, "output_tokens": 30}},
            {"type": "message_stop"},
        ]),
    }
}

fn gemini() -> Exchange {
    let call = |id| json!({"functionCall": {"id": id, "name": "find", "args": {"q": 1}}});
    let chunk = |part: Value| json!({"candidates": [{"content": {"parts": [part]}}], "usageMetadata": {"promptTokenCount": 90}});
    let last = |parts: Value| {
        json!({
            "responseId": "r1", "modelVersion": "m-1", "candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}],
            "usageMetadata": {
                "promptTokenCount": 90, "toolUsePromptTokenCount": 10, "cachedContentTokenCount": 60,
                "candidatesTokenCount": 10, "thoughtsTokenCount": 20,
            },
        })
    };
    let thought = json!({"text": "Hmm.", "thought": true});
    Exchange {
        api: Api::Gemini,
        request: json!({
            "generationConfig": {"maxOutputTokens": 64}, "system_instruction": {"parts": [{"text": "Be brief."}]},
            "tools": [{"functionDeclarations": [{"name": "find", "parameters": {"type": "object"}}]}],
            "contents": [
                {"parts": [{"text": "Hi"}, {"inlineData": {"mimeType": "image/png", "data": "AAAA"}}]},
                {"role": "model", "parts": [call("c1")]},
                {"role": "user", "parts": [{"functionResponse": {"id": "c1", "name": "find", "response": "none"}}]},
            ],
        }),
        response: last(json!([thought, {"text": "Looking."}, call("c2")])),
        events: json!([
            chunk(thought),
            chunk(json!({"text": "Look"})),
            last(json!([{"text": "ing."}, call("c2")]))
        ]),
    }
}

#[test]
fn openai_chat_counts_cache_and_reasoning_inside() {
    let span = check_exchange(&openai_chat(), ARGUMENTS.into(), json!([100, 60, 10, 30, 20]));
    check(&span, json!({"openai.response.service_tier": "flex"}));
    assert_eq!(attributes(&span.attributes)["gen_ai.input.messages"][0]["role"], "system");
}

#[test]
fn openai_responses_counts_cache_and_reasoning_inside() {
    let span = check_exchange(&openai_responses(), ARGUMENTS.into(), json!([100, 60, null, 30, 20]));
    check(&span, json!({"gen_ai.request.previous_response.id": "r0"}));
}

#[test]
fn anthropic_has_its_cache_added_to_the_input() {
    let exchange = anthropic();
    let span = check_exchange(&exchange, json!({"q": 1}), json!([100, 60, 10, 30, null]));
    check(
        &span,
        json!({
            "gen_ai.system_instructions": [{"type": "text", "content": "Be brief.", "cache_control": {"type": "ephemeral"}}],
            "spanledger.usage.raw": exchange.response["usage"],
        }),
    );
}

#[test]
fn gemini_has_its_thoughts_added_to_the_output() {
    let span = check_exchange(&gemini(), json!({"q": 1}), json!([100, 60, null, 30, 20]));
    check(&span, json!({"gen_ai.system_instructions": [{"type": "text", "content": "Be brief."}]}));
}

#[test]
fn unusual_usage_is_converted_and_missing_usage_stays_unknown() {
    let convert = |api, raw: Value| usage(&whole(api, &json!({}), &json!({"usage": raw})));
    let iterations = json!([{"type": "compaction", "input_tokens": 900, "output_tokens": 50}, {"input_tokens": 70, "output_tokens": 5}]);
    let compacted = json!({"input_tokens": 70, "output_tokens": 5, "iterations": iterations});
    assert_eq!(convert(Api::Anthropic, compacted), json!([970, null, null, 55, null]));
    let reasoning_apart = json!({
        "prompt_tokens": 100, "prompt_cache_hit_tokens": 64, "completion_tokens": 50, "total_tokens": 550,
        "completion_tokens_details": {"reasoning_tokens": 400},
    });
    assert_eq!(convert(Api::OpenAiChat, reasoning_apart), json!([100, 64, null, 450, 400]));
    assert_eq!(convert(Api::OpenAiChat, json!({"prompt_tokens": -1})), json!([null, null, null, null, null]));
}

#[test]
fn an_error_body_or_event_fails_the_span_and_keeps_what_had_arrived() {
    let Exchange { api, request, events, .. } = anthropic();
    let error = json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}});
    let span = streamed(api, &request, &[&events.as_array().unwrap()[..7], &[error]].concat());
    check(&span, json!({"error.type": "overloaded_error", "gen_ai.usage.input_tokens": 100}));
    assert_eq!(attributes(&span.attributes)["gen_ai.output.messages"][0]["parts"][1]["content"], "Looking.");

    let exhausted = json!({"error": {"code": 429, "status": "RESOURCE_EXHAUSTED"}});
    check(&whole(Api::Gemini, &request, &exhausted), json!({"error.type": "RESOURCE_EXHAUSTED"}));
    let failed = json!({"type": "response.failed", "response": {"error": {"code": "server_error"}}});
    check(&streamed(Api::OpenAiResponses, &request, &[failed]), json!({"error.type": "server_error"}));
}

#[test]
fn an_endless_stream_stops_growing() {
    let event = json!({"choices": [{"delta": {"content": "a".repeat(1 << 20)}}]});
    let mut reply = super::Reply::new(true);
    for _ in 0..40 {
        Api::OpenAiChat.read_response(&event, &mut reply);
    }
    assert_eq!(reply.part(0, (1, 0)).unwrap()["content"].as_str().unwrap().len() >> 20, 16);
}

fn mutate(value: &mut Value, random: &mut fastrand::Rng) {
    if random.u8(..12) == 0 {
        let strays =
            [json!(null), json!("text"), json!(u64::MAX), json!(-1.5), json!([]), json!({}), json!([[true]])];
        *value = random.choice(strays).unwrap();
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| mutate(item, random)),
        Value::Object(fields) => fields.values_mut().for_each(|field| mutate(field, random)),
        _ => {}
    }
}

#[test]
fn json_of_any_shape_still_gives_a_span() {
    let mut random = fastrand::Rng::with_seed(6);
    let exchanges = [openai_chat(), openai_responses(), anthropic(), gemini()];
    for _ in 0..1000 {
        let Exchange { api, request, response, events } = &exchanges[random.usize(..4)];
        let api = if random.u8(..4) == 0 { exchanges[random.usize(..4)].api } else { *api };
        let mut all = json!([request, response, events]);
        mutate(&mut all, &mut random);
        let spans = record(|| {
            let mut call = ModelSpan::start(api, &all[0]);
            super::items(&all[2]).iter().for_each(|event| call.stream_event(event));
            call.end_with(&all[1]);
        });
        check(&spans[0], json!({"gen_ai.provider.name": api.provider()}));
    }
}
