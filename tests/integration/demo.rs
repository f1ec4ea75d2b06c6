//! `serve --demo`: its stories show in the ledger, and it loads once.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::Value;

use crate::support::{Client, Server};

/// Starts a server with `--demo`, and kills it once a part of the traffic is stored.
fn interrupt_a_load(server: &Server) {
    let mut command = server.command();
    command.env("SPANLEDGER_LOG__LEVEL", "warn,spanledger::demo=debug").stderr(Stdio::piped());
    let mut process = command.stdout(Stdio::null()).spawn().unwrap();
    let mut log = BufReader::new(process.stderr.take().unwrap()).lines();
    let has_begun = log.any(|line| line.unwrap().contains("stored a part"));
    process.kill().unwrap();
    process.wait().unwrap();
    assert!(has_begun);
}

async fn sessions(client: &Client) -> Vec<Value> {
    client.get("/api/v1/sessions?limit=1000").await["items"].as_array().unwrap().clone()
}

#[tokio::test]
async fn the_demo_tells_its_stories_and_loads_once_however_often_it_is_started() {
    let mut server = Server::start();
    server.stop();
    server.arguments.push("--demo".into());
    interrupt_a_load(&server);
    server.start_again();
    let client = server.client("demo");
    let listed = sessions(&client).await;

    let (mut findings, mut segments, mut culprits) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    let mut healthy = 0;
    let name = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let is_sampled = |(index, row): &(usize, &Value)| {
        index.is_multiple_of(16) || name(&row["session_id"]).starts_with("coder")
    };
    for (_, row) in listed.iter().enumerate().filter(is_sampled) {
        let session = client.session(&name(&row["session_id"])).await;
        healthy += usize::from(session["findings"] == Value::Array(Vec::new()));
        findings.extend(session["findings"].as_array().unwrap().iter().map(|finding| name(&finding["kind"])));
        for call in session["calls"].as_array().unwrap() {
            segments
                .extend(call["segments"].as_array().unwrap().iter().map(|segment| name(&segment["kind"])));
            culprits.insert(name(&call["cache"]["change"]["culprit"]));
        }
    }
    for kind in
        ["cache_miss", "oversized_tool_result", "repeated_tool_call", "error_loop", "secret_in_context"]
    {
        assert!(findings.contains(kind), "{kind} is not in {findings:?}");
    }
    assert!(segments.contains("retrieved") && segments.contains("memory"), "{segments:?}");
    assert!(culprits.contains("timestamp") && culprits.contains("compaction"), "{culprits:?}");
    assert!(healthy > 10);
    assert_eq!(listed.len(), 2 * 256 + 3 + 48, "two weeks of sessions, each app's latest, and two runs");

    let replay = client.post("/api/v1/what-if", &serde_json::json!({})).await;
    assert!(
        replay["fit"]["calls"].as_u64() > Some(2000) && replay["fit"]["error"].as_f64().unwrap().abs() < 0.02
    );
    let bill = client.get("/api/v1/reconciliation").await;
    let causes: Vec<String> =
        bill["causes"].as_array().unwrap().iter().map(|cause| name(&cause["kind"])).collect();
    assert_eq!(causes, ["untraced_requests", "price", "fees"]);

    server.stop();
    server.start_again();
    assert_eq!(sessions(&server.client("demo")).await, listed);
}
