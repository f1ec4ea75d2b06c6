use reqwest::StatusCode;
use spanledger_model::Filter;
use spanledger_model::filter::field_table;

use super::{answer, check, get, project_with, shop, tool};
use crate::support::trace_id;

#[tokio::test]
async fn every_field_finds_its_traces() {
    let by_id = format!("trace:{}", trace_id(2));
    let cases = [
        ("", "1 2 3"),
        ("model:GPT-4o", "1"),
        ("model:claude*", "2"),
        ("model:gpt_4o", ""),
        ("provider:anthropic", "2"),
        ("service:test-app", "1 2 3"),
        ("release:1.2 env:prod", "1"),
        ("environment:\"\"", "2 3"),
        ("user:Bob", "3"),
        ("user:bob", ""),
        ("user:*", "1 3"),
        ("session:s1", "1 2"),
        (&by_id, "2"),
        ("trace:*003", "3"),
        ("response:resp-1", "1"),
        ("agent:support", "1"),
        ("tool:*search", "1"),
        ("-tool:*", "3"),
        ("mcp:docs", "1"),
        ("prompt:greeting prompt:v7 prompt_version:v7", "1"),
        ("name:handle*", "2"),
        ("kind:guardrail", "1"),
        ("guardrail:pii", "1"),
        ("finding:output_truncated", "3"),
        ("cache:* -cache:hit", "1 2 3"),
        ("segment:user_input -segment:memory", "1 2 3"),
        ("notice:unpriced", "3"),
        ("error:denied", "2"),
        ("error:\"too many\"", "2"),
        ("-status:ok", "2"),
        ("status:ok", "1 3"),
        ("cost>0.01", "2"),
        ("cost<0.01", "1"),
        ("cost=0.0035", "1"),
        ("avoidable>1", ""),
        ("tokens>10k", "2"),
        ("input_tokens=1000 output_tokens=100", "1"),
        ("duration>4s", "1"),
        ("duration>=4s", "1 2"),
        ("ttft<1s", ""),
        ("calls=1 tool_calls=0", "3"),
        ("retries>0", "2"),
        ("spans>=4", "1 2"),
        ("has:error has:retry has:fallback has:tool_error", "2"),
        ("has:guardrail", "1"),
        ("has:finding has:unpriced", "3"),
        ("has:tool has:user has:session", "1"),
        ("has:score OR score.tone:good OR score.tone<1 OR score.tone:1", ""),
        ("attr.plan:gold", "1"),
        ("attr.hits>9 attr.hits:12 attr.hits:*", "1"),
        ("-attr.hits>9", "2 3"),
        ("attr.plan>0", ""),
        ("user:Bob OR (session:s1 -has:retry)", "1 3"),
    ];
    check(&shop().await, "traces", &[], &cases).await;
}

#[tokio::test]
async fn a_span_answers_for_itself_where_it_can() {
    let cases = [
        ("kind:tool status:error", "2.4"),
        ("model:gpt-4o", "1.2 2.2"),
        ("model:gpt-4o tool:*search", ""),
        ("cost>0.01", "2.3"),
        ("provider:openai", "1.2"),
        ("has:unpriced", "3.1"),
        ("error:429", "2.2"),
        ("mcp:docs OR guardrail:pii", "1.3 1.4"),
        ("duration>1s", "1.1 2.1"),
        ("attr.plan:gold", "1.1"),
        ("user:ada kind:tool", "1.3"),
        ("has:error kind:model", "2.2 2.3"),
    ];
    check(&shop().await, "spans", &[], &cases).await;
}

#[tokio::test]
async fn a_session_is_filtered_and_added_up_whole() {
    let client = shop().await;
    let cases = [
        ("model:gpt-4o model:claude*", "s1"),
        ("-has:error", "3"),
        ("calls=2 duration>1m", "s1"),
        ("cost<1", "s1"),
        ("refund invoice", "s1"),
    ];
    check(&client, "sessions", &[], &cases).await;
    // Only its second trace starts in this minute.
    let minute = [("from", "2026-03-01T23:31:00Z"), ("to", "2026-03-01T23:32:00Z")];
    check(&client, "sessions", &minute, &[("", "s1"), ("user:ada calls=2", "s1")]).await;
    let row = &get(&client, "sessions", &minute).await["items"][0];
    assert_eq!(row["totals"], client.session("s1").await["totals"]);
    assert_eq!(
        [&row["question"], &row["answer"], &row["user_id"]],
        ["What is the Refund Policy?", "Thirty days.", "ada"]
    );
    assert_eq!(row["traces"], 2);
}

#[tokio::test]
async fn a_term_sees_the_part_of_a_trace_that_lies_outside_the_time() {
    let client = shop().await;
    let first_second = [("from", "2026-03-01T23:30:00Z"), ("to", "2026-03-02T08:30:01+09:00")];
    check(&client, "traces", &first_second, &[("", "1"), ("attr.hits:12 response:resp-1 thirty", "1")]).await;
    let fourth_second = [("from", "2026-03-01T23:30:03Z"), ("to", "2026-03-01T23:30:04Z")];
    check(&client, "spans", &fourth_second, &[("user:ada", "1.3"), ("-user:ada", "")]).await;
}

#[tokio::test]
async fn every_field_works_in_every_query() {
    let client = shop().await;
    let term = |field: &spanledger_model::filter::FieldInfo| match (field.name, field.operator) {
        ("duration" | "ttft", _) => format!("{}>1s", field.name),
        ("response", _) => "response:x".to_owned(),
        (name, ":") => format!("{name}:{}", field.choices.first().unwrap_or(&"x*")),
        (name, ".") => format!("{name}.x>1"),
        (name, _) => format!("{name}<1"),
    };
    let terms = field_table().iter().map(term).collect::<Vec<_>>().join(" OR ");
    let filter = format!("{terms} OR word OR -word");
    for (list, rows) in [("sessions", 2), ("traces", 3), ("spans", 9)] {
        let parameters = [
            ("q", filter.as_str()),
            ("list", list),
            ("from", "2026-03-01T00:00:00Z"),
            ("to", "2026-03-02T00:00:00Z"),
        ];
        assert_eq!(get(&client, list, &parameters).await["items"].as_array().unwrap().len(), rows);
        assert_eq!(get(&client, "histogram", &parameters).await["count"], rows);
        assert!(
            get(&client, "facets", &parameters).await["items"][0]["values"][0]["count"].as_u64().unwrap() > 0
        );
    }
}

#[tokio::test]
async fn text_in_a_filter_stays_text() {
    let values = ["x' OR 1=1 --", "back\\slash\\", "100%_?", "a\"b ?fields {p:String}", "(*)"];
    let spans: Vec<_> = (1..)
        .zip(values)
        .map(|(trace, value)| {
            tool(trace, 1, value)
                .with("user.id", value)
                .with(value, value)
                .with("gen_ai.tool.call.result", value)
        })
        .collect();
    let client = project_with(&spans).await;
    for (trace, value) in (1..).zip(values) {
        let (quoted, trace) = (Filter::quote(value), trace.to_string());
        let filters =
            [format!("user:{quoted}"), format!("tool:{quoted}*"), format!("attr.{quoted}:{quoted}"), quoted];
        check(&client, "traces", &[], &filters.each_ref().map(|filter| (filter.as_str(), trace.as_str())))
            .await;
    }
    check(&client, "traces", &[], &[("user:\"\0\" OR \"\0\"", "")]).await;
}

#[tokio::test]
async fn bad_parameters_say_what_to_do() {
    let client = shop().await;
    let cases = [
        ("q", "cost>1 modle:x", "at character 8: There is no field `modle`. Did you mean `model`?"),
        ("from", "yesterday", "RFC 3339"),
        ("range", "week", "`7d`"),
        ("limit", "0", "from 1 to 1000"),
        ("sort", "size", "`cost`"),
        ("cursor", "abc", "first page"),
    ];
    for (name, value, advice) in cases {
        let (status, body) = answer(&client, "traces", &[(name, value)]).await;
        assert_eq!(status, StatusCode::BAD_REQUEST);
        assert!(body["error"]["message"].as_str().unwrap().contains(advice), "{body}");
    }
    let blank = ["q", "from", "to", "range", "limit", "cursor", "sort"].map(|name| (name, ""));
    check(&client, "sessions", &blank[1..], &[("", "3 s1")]).await;
}

#[test]
fn the_manual_names_every_field_and_value() {
    let manual = include_str!("../../../docs/filters.md");
    for field in field_table() {
        let is_named = |after: &str| manual.contains(&format!("`{}{after}", field.name));
        assert!(["`", ":", ".", ">"].into_iter().any(is_named), "{}", field.name);
        assert!(
            field.choices.iter().all(|choice| manual.contains(&format!("`{choice}`"))),
            "{:?}",
            field.choices
        );
    }
}
