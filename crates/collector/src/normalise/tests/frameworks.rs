//! Frameworks and gateways for which there is no recording, and habits that several share.

use serde_json::json;
use spanledger_model::{EventKind, Notice};

use super::build::*;

#[test]
fn usage_in_a_repr_is_read() {
    let response = "ModelResponse(id='chatcmpl-1', created=datetime.datetime(2026, 1, 1), choices=[Choices(finish_reason='stop', \
        message=Message(content='It\\'s (fine)', role=<Role.AI: 'assistant'>, raw=b')'))], usage=Usage(completion_tokens=10, \
        prompt_tokens=2000, prompt_tokens_details=PromptTokensDetailsWrapper(audio_tokens=None, cached_tokens=1536)))";
    let llm = |output: &str| {
        span(1, json!({"openinference.span.kind": "LLM", "llm.model_name": "gpt-4o", "output.value": output}))
    };
    let outcome = run([llm(response)]);
    assert_eq!(outcome.show(&outcome.only_call().reply), ["assistant text: It's (fine)"]);
    assert_eq!(counts([llm(response)]), [2000, 1536, 0, 10, 0]);
    assert_eq!(counts([llm(&json!(response).to_string())]), [2000, 1536, 0, 10, 0]);
    let details = "PromptTokensDetails(audio_tokens=0, cached_tokens=1536)";
    assert_eq!(
        counts([billed(1, 2000).with(json!({"u.prompt_tokens_details": details}))]),
        [2000, 1536, 0, 10, 0]
    );
    let nested =
        json!({"usage": {"prompt_tokens": 2000, "completion_tokens": 10, "prompt_tokens_details": details}});
    assert_eq!(counts([llm(&nested.to_string())]), [2000, 1536, 0, 10, 0]);

    let code = run([llm("print(end='')")]);
    assert_eq!(code.show(&code.only_call().reply), ["assistant text: print(end='')"]);
}

#[test]
fn a_deep_or_cut_repr_costs_only_that_value() {
    let whole = "Response(text='a', usage=Usage(input_tokens=7, x=(<a>, {'k': [1]})), é=1)";
    let deep =
        ["A(b=", "(", "[{'a':", "Message(content=["].map(|start| format!("R(usage={}", start.repeat(50_000)));
    let cuts = (0..whole.len()).filter_map(|end| whole.get(..end)).map(str::to_owned);
    for text in cuts.chain(deep) {
        let fields = json!({"input.value": text, "output.value": text, "u.details": text, "metadata": text});
        assert_eq!(run([billed(1, 100).with(fields)]).bill(), (1, 100));
    }
}

#[test]
fn genkit_has_its_usage_in_the_output_and_repeats_it_above() {
    let output = json!({"message": {"role": "model", "content": [{"toolRequest": {"name": "find", "ref": "1", "input": {"q": "a"}}}]},
        "usage": {"inputTokens": 3000.0, "outputTokens": 20, "thoughtsTokens": 100, "cachedContentTokens": 2048}});
    let input = json!({"messages": [{"role": "user", "content": [{"text": "Hi"}]}]});
    let action = |number, subtype: &str| {
        span(
            number,
            json!({"genkit:type": "action", "genkit:metadata:subtype": subtype, "genkit:name": "googleai/gemini-2.5-flash",
            "genkit:input": input.to_string(), "genkit:output": output.to_string()}),
        )
    };
    let spans = [action(1, "util"), action(2, "model").under(1)];
    assert_eq!(counts(spans.clone()), [3000, 2048, 0, 120, 100]);
    let outcome = run(spans);
    let call = outcome.only_call();
    assert_eq!(
        outcome.show(&[&call.prompt[..], &call.reply].concat()),
        ["user text: Hi", r#"assistant tool_call find: {"q":"a"}"#]
    );
    assert!(call.cost.is_some());
}

#[test]
fn spring_ai_writes_strings_leaves_the_cache_out_and_may_add_up_its_loop() {
    let call = |number, input: &str, output: &str, finish: &str| {
        let fields = json!({"g.system": "anthropic", "g.request.model": "claude-sonnet-4-5", "g.response.model": "none", "u.input_tokens": input,
            "u.output_tokens": output, "u.cache_read.input_tokens": "50", "g.response.finish_reasons": format!(r#"["{finish}"]"#)});
        chat(number, fields).by("org.springframework.boot").under(1)
    };
    let client = span(
        1,
        json!({"g.operation.name": "framework", "spring.ai.kind": "chat_client", "spring.ai.chat.client.conversation.id": "s"}),
    );
    let tool = span(
        3,
        json!({"g.operation.name": "framework", "spring.ai.kind": "tool_call", "spring.ai.tool.definition.name": "find"}),
    );
    let outcome =
        run([client, call(2, "100", "10", "tool_use"), tool.under(1), call(4, "250", "30", "end_turn")]);
    assert_eq!((outcome.bill(), outcome.events(EventKind::ToolCall)[0].name.as_str()), ((2, 450), "find"));
    let doubted: Vec<bool> =
        outcome.calls().iter().map(|call| call.notices.contains(&Notice::PriceUncertain)).collect();
    assert_eq!(doubted, [false, true]);
    let first = outcome.calls()[0];
    assert_eq!(
        (first.model.as_deref(), first.context.session_id.as_deref()),
        (Some("claude-sonnet-4-5"), Some("s"))
    );
}

#[test]
fn braintrust_and_early_semantic_kernel_have_their_own_names_for_counts() {
    let metrics =
        json!({"prompt_tokens": 100, "completion_tokens": 10, "tokens": 110, "prompt_cached_tokens": 64});
    let braintrust = json!({"braintrust.span_attributes": r#"{"type":"llm"}"#, "braintrust.metadata": r#"{"model":"gpt-4o"}"#,
        "braintrust.metrics": metrics.to_string()});
    assert_eq!(counts([span(1, braintrust)]), [100, 64, 0, 10, 0]);
    let kernel = json!({"g.operation.name": "chat.completions", "g.response.prompt_tokens": 100, "g.response.completion_tokens": 10});
    assert_eq!(counts([chat(1, kernel)]), [100, 0, 0, 10, 0]);
}

#[test]
fn openrouters_attempts_are_no_calls_and_its_completion_is_the_reply() {
    let generation = json!({"g.request.model": "openai/gpt-4o", "u.input_tokens": 100, "u.output_tokens": 10, "u.total_cost": "0.5",
        "g.prompt": r#"{"messages":[{"role":"user","content":"Hi"}]}"#, "g.completion": r#"{"completion":"Hello","reasoning":null}"#});
    let attempt =
        span(2, json!({"g.request.model": "openai/gpt-4o"})).named("provider attempt 1: Azure").under(1);
    let outcome = run([span(1, generation).by("openrouter"), attempt.by("openrouter")]);
    let call = outcome.only_call();
    assert_eq!(
        outcome.show(&[&call.prompt[..], &call.reply].concat()),
        ["user text: Hi", "assistant text: Hello"]
    );
    assert_eq!(call.cost.unwrap().usd(), 0.5);
}

#[test]
fn alike_calls_with_other_ids_sessions_and_prompts_are_two() {
    let call = |number: u64, name: &str| {
        let fields = json!({"g.response.id": format!("{name}-{number}"), "session.id": name, "g.prompt": format!("I am {name}")});
        billed(number, 1000).with(fields).by(name).in_trace(number as u8).during(0, 500)
    };
    assert_eq!(run([call(1, "ann"), call(2, "bo")]).bill(), (2, 2000));
}

#[test]
fn one_response_on_two_clocks_is_one_call_but_a_reused_short_id_is_not() {
    let report = |number: u64, id: &str, input, start| {
        let scope = if number == 1 { "app" } else { "gateway" };
        billed(number, input)
            .with(json!({"g.response.id": id}))
            .by(scope)
            .in_trace(number as u8)
            .during(start, start + 500)
    };
    for skew in [3000, 120_000, 300_000] {
        let outcome = run([
            report(1, "chatcmpl-a1b2c3d4e5f6", 1000, 0),
            report(2, "chatcmpl-a1b2c3d4e5f6", 1000, skew),
        ]);
        assert_eq!(outcome.only_call().duration().as_millis(), 500);
        assert_eq!(
            run([report(1, "chatcmpl-42", 1000, 0), report(2, "chatcmpl-42", 900, skew)]).bill(),
            (2, 1900)
        );
    }
    let local = |number, input| report(number, "chatcmpl-42", input, 0).by("app");
    assert_eq!(run([local(1, 1000), local(2, 900)]).bill(), (2, 1900));
}

#[test]
fn a_stream_that_ended_early_is_a_call_of_unknown_cost() {
    let half = json!({"g.response.time_to_first_chunk": 0.02, "g.output.messages": r#"[{"role":"assistant","content":"The answer i"}]"#});
    let zeros = chat(1, half.clone()).with(json!({"u.input_tokens": 0, "u.output_tokens": 0}));
    for (raw, notice) in [
        (zeros, Notice::StreamUsageMissing),
        (chat(1, half).failing("AbortError"), Notice::StreamInterrupted),
    ] {
        let outcome = run([raw]);
        let call = outcome.only_call();
        assert!(call.cost.is_none() && !call.usage.is_known() && call.notices.contains(&notice), "{call:?}");
    }
    assert_eq!(run([chat(1, json!({})).failing("AbortError")]).bill(), (0, 0));

    let vercel = span(1, json!({"ai.operationId": "ai.streamText.doStream", "ai.model.id": "gpt-4o"}));
    let first_counts = json!({"u.input_tokens": 900, "u.output_tokens": 1,
        "g.output.messages": r#"[{"role":"assistant","content":"The answer to that i"}]"#});
    for raw in [vercel.event("ai.stream.firstChunk", json!({})), chat(1, first_counts)] {
        assert!(run([raw.failing("AbortError")]).only_call().notices.contains(&Notice::StreamInterrupted));
    }
}

#[test]
fn an_exception_that_steers_a_run_is_no_error() {
    let errors = |raw: Raw| run([raw]).totals().errors;
    let raising = |class: &str| {
        span(1, json!({})).failing("waiting").event("exception", json!({"exception.type": class}))
    };
    assert_eq!(errors(raising("langgraph.errors.GraphInterrupt")), 0);
    assert_eq!(errors(raising("pydantic_ai.exceptions.ApprovalRequired")), 0);
    assert_eq!(errors(span(1, json!({})).failing("ParentCommand(Command(goto='b'))")), 0);
    assert_eq!(errors(raising("KeyboardInterrupt")), 1);
    assert_eq!(errors(raising("langgraph.errors.GraphRecursionError")), 1);
}

#[test]
fn a_wrapper_that_gave_up_is_an_error_only_if_nothing_took_over() {
    let wrapper = |end| span(1, json!({})).during(100, end).failing("503");
    let failed = chat(2, json!({})).under(1).failing("503");
    let fallback = billed(4, 100).with(json!({"g.request.model": "gpt-4.1-mini"}));
    let errors = |raws: Vec<Raw>| run(raws).totals().errors;
    assert_eq!(errors(vec![wrapper(300), failed.clone(), fallback.clone()]), 0);
    assert_eq!(errors(vec![wrapper(300), failed.clone()]), 1);
    assert_eq!(errors(vec![wrapper(900), failed, fallback.under(1)]), 1);
}

#[test]
fn a_tool_that_fails_on_two_spans_is_one_error() {
    let record = json!({"event.name": "claude_code.tool_result", "tool_name": "Read", "tool_use_id": "t", "success": "false", "duration_ms": 20});
    let outcome = run([
        span(1, json!({})).named("claude_code.interaction").during(0, 900),
        span(2, json!({"tool_name": "Read", "tool_use_id": "t"})).named("claude_code.tool").under(1),
        span(3, json!({}))
            .named("claude_code.tool.execution")
            .under(2)
            .during(210, 240)
            .failing("No such file"),
        log(245, "", record).pointing_at(1),
    ]);
    assert_eq!((outcome.totals().tool_calls, outcome.totals().errors), (1, 1));
}

#[test]
fn tags_and_metadata_have_one_name_whichever_library_sent_them() {
    for fields in [
        json!({"tag.tags": ["vip", "a, b"], "metadata": r#"{"customer":"acme"}"#}),
        json!({"langfuse.trace.tags": r#"["vip","a, b"]"#, "langfuse.trace.metadata.customer": "\"acme\""}),
        json!({"ai.telemetry.metadata.tags": ["vip", "a, b"], "ai.telemetry.metadata.customer": "acme"}),
        json!({"braintrust.tags": ["vip", "a, b", "seq:step:1"], "braintrust.metadata": r#"{"customer":"acme"}"#}),
        json!({"logfire.tags": ["vip", "a, b"], "traceloop.association.properties.customer": "acme"}),
    ] {
        let outcome = run([span(1, fields.clone())]);
        let labels = &outcome.ledgers[0].trace.labels;
        assert_eq!(
            json!([labels.tags, labels.metadata]),
            json!([["a, b", "vip"], {"customer": "acme"}]),
            "{fields}"
        );
    }
}

#[test]
fn retrieved_documents_have_one_name_whichever_library_sent_them() {
    let found = r#"{"documents":[{"page_content":"Two years.","metadata":{"source":"faq.md"}}]}"#;
    for raw in [
        span(
            1,
            json!({"openinference.span.kind": "RETRIEVER", "retrieval.documents.0.document.id": "faq.md"}),
        ),
        span(
            1,
            json!({"openinference.span.kind": "RETRIEVER", "retrieval.documents.0.document.metadata": r#"{"source":"faq.md"}"#}),
        ),
        span(
            1,
            json!({"traceloop.span.kind": "task", "g.operation.name": "vector_db_retrieve", "traceloop.entity.output": found}),
        ),
        span(1, json!({"db.system": "chroma"}))
            .event("db.query.result", json!({"db.query.result.id": "faq.md"})),
        span(1, json!({"db.system": "milvus"}))
            .event("db.search.result", json!({"db.search.result.id": "faq.md"})),
    ] {
        assert_eq!(json!(run([raw]).ledgers[0].trace.labels.documents), json!(["faq.md"]));
    }
}

#[test]
fn openinference_evaluations_and_annotations_are_scores() {
    let fields = json!({"evaluations.0.evaluation.name": "right", "evaluations.0.evaluation.score": 0.5,
        "trace.annotations.0.annotation.name": "tone", "trace.annotations.0.annotation.label": "rude"});
    let outcome = run([span(1, fields)]);
    let scores: Vec<_> = outcome.spans[0]
        .scores
        .iter()
        .map(|score| json!([score.name, score.value, score.label, score.target]))
        .collect();
    assert_eq!(scores, [json!(["right", 0.5, null, null]), json!(["tone", null, "rude", "trace"])]);
}
