//! Every folder of `tests/recordings` through the server, one request at a time, against what its provider billed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::Value;

use crate::support::{Client, project};

struct Recording {
    name: String,
    /// File names and bodies.
    requests: Vec<(String, Vec<u8>)>,
    expected: Value,
}

fn recordings() -> Vec<Recording> {
    let entries = |folder: &Path| std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let name_of = |path: &Path| path.file_name().unwrap().to_str().unwrap().to_owned();
    let folders = entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recordings"));
    let load = |folder: &Path| {
        let mut requests = BTreeMap::new();
        for path in entries(folder) {
            let name = name_of(&path);
            if name != "expected.json" && name != "snapshot.txt" {
                requests.insert(name, zstd::decode_all(&std::fs::read(path).unwrap()[..]).unwrap());
            }
        }
        let expected = serde_json::from_slice(&std::fs::read(folder.join("expected.json")).unwrap()).unwrap();
        Recording { name: name_of(folder), requests: requests.into_iter().collect(), expected }
    };
    folders.filter(|path| path.is_dir()).map(|folder| load(&folder)).collect()
}

/// Lets the ledger settle after each round, so that later requests meet what is stored already. The recordings
/// share a project, which is many times faster, so they are checked by trace and not by session.
async fn send_and_check(recordings: &[Recording]) {
    assert!(recordings.len() >= 36);
    let client = project();
    for round in 0..recordings.iter().map(|recording| recording.requests.len()).max().unwrap() {
        for recording in recordings {
            let Some((file, body)) = recording.requests.get(round) else { continue };
            let path = if file.contains(".logs.") { "/v1/logs" } else { "/v1/traces" };
            let content_type =
                if file.contains(".json") { "application/json" } else { "application/x-protobuf" };
            assert!(client.export(path, content_type, body.clone()).await.status().is_success());
        }
        client.settled().await;
    }
    for recording in recordings {
        check(&client, recording).await;
    }
}

async fn check(client: &Client, Recording { name, expected, .. }: &Recording) {
    let truths = |key: &str| expected[key].as_array().unwrap();
    let everything =
        ["calls", "tool_calls", "guardrail_hits", "failed_attempts"].into_iter().flat_map(truths);
    let trace_ids: BTreeSet<&str> = everything
        .flat_map(|truth| {
            truth["spans_in_other_traces"]
                .as_object()
                .into_iter()
                .flat_map(|duplicates| duplicates.values())
                .chain([&truth["trace_id"]])
        })
        .map(|trace_id| trace_id.as_str().unwrap())
        .collect();
    let mut traces = Vec::new();
    for trace_id in trace_ids {
        traces.push(client.get(&format!("/api/v1/traces/{trace_id}")).await);
    }
    let total = |field: &str| {
        traces.iter().map(|trace| trace["totals"][field].as_u64().unwrap() as usize).sum::<usize>()
    };
    let counts = ["model_calls", "tool_calls", "guardrail_hits"].map(total);
    assert_eq!(counts, ["calls", "tool_calls", "guardrail_hits"].map(|key| truths(key).len()), "{name}");
    // A resend count is a retry that no span of its own shows.
    let resends =
        truths("notes").iter().filter(|note| note.as_str().unwrap().contains("resend_count=1")).count();
    assert_eq!(total("retries"), truths("failed_attempts").len() + resends, "{name}");

    for truth in truths("calls") {
        let trace = traces.iter().find(|trace| trace["trace_id"] == truth["trace_id"]).unwrap();
        let has_span = |call: &&Value| call["span_ids"].as_array().unwrap().contains(&truth["span_ids"][0]);
        check_call(name, trace["calls"].as_array().unwrap().iter().find(has_span).expect(name), truth);
        if truth["operation"] != "embeddings" {
            assert_eq!(
                [&trace["session_id"], &trace["user_id"]],
                [&expected["session_id"], &expected["user_id"]],
                "{name}"
            );
        }
    }
}

fn check_call(name: &str, call: &Value, truth: &Value) {
    let is_recorded =
        |field: &&str| !truth["not_in_telemetry"].as_array().unwrap().contains(&(*field).into());
    assert_eq!([&call["provider"], &call["model"]], [&truth["provider"], &truth["model"]], "{name}");
    let fields =
        ["input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens"];
    for field in fields.into_iter().filter(is_recorded) {
        assert_eq!(call["usage"][field].as_u64().unwrap_or(0), truth[field], "{name} {field}");
    }
    if is_recorded(&"cost_usd") {
        let [cost, billed] = [call, truth].map(|call| call["cost_usd"].as_f64().expect(name));
        assert!((cost - billed).abs() < 1e-9, "{name}: {cost}, billed {billed}");
    }
}

#[tokio::test]
async fn every_recording_gives_its_bill() {
    send_and_check(&recordings()).await;
}

#[tokio::test]
async fn every_recording_gives_its_bill_backwards_and_with_a_repeat() {
    let mut recordings = recordings();
    for recording in &mut recordings {
        recording.requests.reverse();
        recording.requests.push(recording.requests[0].clone());
    }
    send_and_check(&recordings).await;
}
