//! `spanledger import`, on files as people save them.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use axum::http::StatusCode;
use opentelemetry_proto::tonic::metrics::v1::{Metric, MetricsData, ResourceMetrics, ScopeMetrics};
use prost::Message;
use spanledger_collector::{Encoding, decode_logs, encode_logs};

use crate::support::wire::{gzip, json_body, protobuf_body, usage_log, zstd};
use crate::support::{BINARY, Client, Server, SpanBuilder, chat, project, request};

struct Outcome {
    succeeded: bool,
    summary: String,
    problems: Vec<String>,
}

fn import_to(url: &str, project: &str, files: &[(&str, Vec<u8>)]) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
    let mut command = Command::new(BINARY);
    command.current_dir(&folder).args(["import", "--url", url, "--project", project]);
    let output = command.args(files.iter().map(|(name, _)| name)).output().unwrap();
    Outcome {
        succeeded: output.status.success(),
        summary: String::from_utf8(output.stdout).unwrap().trim().into(),
        problems: String::from_utf8(output.stderr).unwrap().lines().map(String::from).collect(),
    }
}

fn import(client: &Client, files: &[(&str, Vec<u8>)]) -> Outcome {
    import_to(&client.url, &client.project, files)
}

fn call(id: u64) -> [SpanBuilder; 1] {
    [chat(1, id, "gpt-4o", 100, 10).named("東京 {\"resourceSpans\\")]
}

fn line(id: u64) -> String {
    request(&call(id)).to_string()
}

fn pretty(id: u64) -> String {
    format!("{:#}", request(&call(id)))
}

fn framed(message: Vec<u8>) -> Vec<u8> {
    [(message.len() as u32).to_be_bytes().to_vec(), message].concat()
}

#[tokio::test]
async fn every_form_of_file_gives_the_same_spans_and_twice_is_once() {
    let client = project();
    let logs = decode_logs(&usage_log(2), Encoding::Json).unwrap().spans;
    let metric = Metric { name: "sixteen.letters!".into(), ..Metric::default() };
    let scope_metrics = vec![ScopeMetrics { metrics: vec![metric], ..ScopeMetrics::default() }];
    let metrics =
        MetricsData { resource_metrics: vec![ResourceMetrics { scope_metrics, ..Default::default() }] };
    let files = [
        ("plain.pb", [protobuf_body(&call(1)), protobuf_body(&call(2))].concat()),
        ("windows.jsonl", format!("\u{feff}{}\r\n\r\n{}\r\n", line(3), line(4)).into()),
        ("pretty.json", format!("\n{}\n{}", pretty(5), pretty(6)).into()),
        ("array.json", format!("[{},\n{}]", pretty(7), line(8)).into()),
        (
            "powershell.json",
            format!("\u{feff}{}", line(9)).encode_utf16().flat_map(u16::to_le_bytes).collect(),
        ),
        ("misnamed.json", gzip(&protobuf_body(&call(10)))),
        ("lines.zst", zstd(&[json_body(&call(11)), b"\n".into(), usage_log(1)].concat())),
        ("exporter.bin", [framed(protobuf_body(&call(12))), framed(zstd(&json_body(&call(13))))].concat()),
        ("logs.pb", encode_logs(&logs, Encoding::Protobuf)),
        ("metrics.pb", metrics.encode_to_vec()),
    ];
    for _ in 0..2 {
        let outcome = import(&client, &files);
        assert_eq!(outcome.problems, ["metrics.pb: warning: metrics are not stored"]);
        assert_eq!((outcome.succeeded, &*outcome.summary), (true, "Imported 13 spans and 2 log records."));
    }
    let trace = client.trace(1).await;
    assert_eq!(trace["totals"]["usage"]["input_tokens"], 1300);
    assert!(trace["spans"].as_array().unwrap().iter().all(|span| span["name"] == call(1)[0].json["name"]));
    assert_eq!(client.session("logged").await["totals"]["model_calls"], 2);
}

#[tokio::test]
async fn bad_lines_are_named_and_the_rest_goes_in() {
    let client = project();
    let no_id = line(9).replace("0000000000000009", "");
    let lines = [&line(1), &line(8)[..70], &line(2), "INFO started {", r#"{"a":1}"#, &no_id, &line(3), "{"]
        .join("\n");
    let whole = protobuf_body(&call(4));
    let outcome = import(
        &client,
        &[
            ("a.jsonl", lines.into()),
            ("b.json", pretty(8).replacen("\"resource\":", "resource:", 1).into()),
            ("c.pb", [&whole[..], &whole[..30]].concat()),
            ("d.zip", b"PK\x03\x04".into()),
        ],
    );
    let places: Vec<&str> =
        outcome.problems.iter().map(|problem| problem.split(": ").next().unwrap()).collect();
    let expected = [
        "a.jsonl:2",
        "a.jsonl:4",
        "a.jsonl:5",
        "a.jsonl:6",
        "a.jsonl:8",
        "b.json:4",
        "c.pb",
        "d.zip",
        "error",
    ];
    assert_eq!(places, expected, "{:#?}", outcome.problems);
    assert_eq!((outcome.succeeded, &*outcome.summary), (false, "Imported 4 spans and 0 log records."));
    assert_eq!(client.trace(1).await["totals"]["spans"], 4);
}

#[tokio::test]
async fn a_request_above_the_cap_is_split_and_only_a_span_above_it_is_lost() {
    let server = Server::with_config("[ingest]\nmax_request_mib = 1");
    let client = server.client("客服");
    let padded = |id, bytes| chat(1, id, "gpt-4o", 1, 1).with("padding", "x".repeat(bytes));
    let spans: Vec<_> = (1..=20).map(|id| padded(id, 200_000)).chain([padded(21, 1 << 20)]).collect();
    let outcome = import(&client, &[("large.pb", protobuf_body(&spans))]);
    assert!(outcome.problems[0].starts_with("span 0000000000000015 of trace"), "{:?}", outcome.problems);
    assert_eq!(client.trace(1).await["totals"]["spans"], 20);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_busy_server_is_waited_for_and_an_absent_one_is_reported() {
    let attempts = Arc::new(AtomicU32::new(0));
    let answer = {
        let attempts = Arc::clone(&attempts);
        async move |_: axum::body::Bytes| {
            let is_busy = attempts.fetch_add(1, Ordering::Relaxed) < 2;
            (if is_busy { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK }, [("retry-after", "0")])
        }
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let server = tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
    let files = [("a.json", json_body(&call(1)))];
    assert!(import_to(&url, "p", &files).succeeded);
    assert_eq!(attempts.load(Ordering::Relaxed), 3);

    server.abort();
    server.await.unwrap_err();
    let outcome = import_to(&url, "p", &files);
    assert!(
        !outcome.succeeded && outcome.problems[0].contains("start `spanledger serve`"),
        "{:?}",
        outcome.problems
    );
}

#[tokio::test]
async fn envelopes_and_console_output_are_read_and_any_other_file_gets_one_message() {
    let client = project();
    let wrapped = |id| format!("{{\"timestamp\":1,\"data\":{}}}\n", line(id));
    let printed = r#"Starting
{
    "name": "chat",
    "context": {"trace_id": "0x00000000000000000000000000000001", "span_id": "0x0000000000000003"},
    "start_time": "2026-03-02T12:00:00.000000Z",
    "attributes": {"gen_ai.request.model": "gpt-4o", "gen_ai.usage.input_tokens": 100}
}
The answer is 4
{'a': 1}
"#;
    let plain_log = r#"{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"timeUnixNano":"1772452800000000000","body":{"stringValue":"hi"}}]}]}]}"#;
    let files = [
        ("a.jsonl", (wrapped(1) + &wrapped(2)).into()),
        ("b.txt", printed.into()),
        ("c.json", plain_log.into()),
    ];
    let outcome = import(&client, &files);
    assert_eq!(
        (outcome.succeeded, outcome.problems),
        (true, vec!["b.txt: passed over 3 lines of other output".to_owned()])
    );
    assert!(
        outcome.summary.starts_with("Imported 3 spans and 0 log records.\nLeft out 1 log record "),
        "{}",
        outcome.summary
    );
    assert_eq!(client.trace(1).await["totals"]["usage"]["input_tokens"], 300);

    let outcome = import(
        &client,
        &[
            ("a.csv", "id,name,start,end\n1,2,3,4\n".repeat(50).into()),
            ("b.jsonl", "{\"run_type\":\"llm\"}\n".repeat(50).into()),
        ],
    );
    let [table, runs, _] = &outcome.problems[..] else { panic!("{:?}", outcome.problems) };
    assert!(
        table.starts_with("a.csv: it looks like a CSV table")
            && runs.starts_with("b.jsonl: it looks like LangSmith")
    );
}
