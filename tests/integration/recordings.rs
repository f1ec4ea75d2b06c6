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

async fn send(client: &Client, (file, body): &(String, Vec<u8>)) {
    let path = if file.contains(".logs.") { "/v1/logs" } else { "/v1/traces" };
    let content_type = if file.contains(".json") { "application/json" } else { "application/x-protobuf" };
    assert!(client.export(path, content_type, body.clone()).await.status().is_success());
}

/// Lets the ledger settle after each round, so that later requests meet what is stored already. The recordings
/// share a project, which is many times faster, so they are checked by trace and not by session.
async fn send_and_check(recordings: &[Recording]) {
    assert!(recordings.len() >= 36);
    let client = project();
    for round in 0..recordings.iter().map(|recording| recording.requests.len()).max().unwrap() {
        for recording in recordings {
            if let Some(request) = recording.requests.get(round) {
                send(&client, request).await;
            }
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
        let is_outside =
            truths("notes").iter().any(|note| note.as_str().unwrap().contains("belong to no session"));
        if truth["operation"] != "embeddings" && !(is_outside && trace["session_id"].is_null()) {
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
async fn a_what_if_with_no_change_gives_the_cost_of_each_recording_that_has_its_prompts() {
    let mut clients = Vec::new();
    for recording in recordings() {
        let client = project();
        for request in &recording.requests {
            send(&client, request).await;
        }
        clients.push((recording.name, client));
    }
    let (mut replayed, mut misses) = (0, Vec::new());
    for (name, client) in clients {
        client.settled().await;
        let answer = client.post("/api/v1/what-if", &serde_json::json!({})).await;
        let Some(error) = answer["fit"]["error"].as_f64() else { continue };
        println!("{name}: {:+.2}% over {} calls", error * 100.0, answer["fit"]["calls"]);
        replayed += 1;
        misses.extend((error.abs() > 0.02).then_some(name));
    }
    assert!(replayed >= 25 && misses.is_empty(), "{replayed} were replayed, and these missed: {misses:?}");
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

/// What a replay shows of its sessions.
#[derive(Debug, Default)]
pub struct Replay {
    pub sessions: usize,
    pub turns: usize,
    pub errors: usize,
    pub prompts: Vec<String>,
    pub replies: Vec<String>,
    pub tool_calls: usize,
    pub tool_results: Vec<String>,
}

impl Replay {
    /// Of the project's sessions with this id, or else of all.
    pub async fn of(client: &Client, session_id: Option<&str>) -> Self {
        let mut replay = Self::default();
        let sessions = client.get("/api/v1/sessions").await;
        let ids = sessions["items"]
            .as_array()
            .unwrap()
            .iter()
            .rev()
            .map(|session| session["session_id"].as_str().unwrap());
        for id in ids.filter(|id| session_id.is_none_or(|wanted| wanted == *id)) {
            replay.sessions += 1;
            let transcript = client.get(&format!("/api/v1/sessions/{id}/transcript")).await;
            for entry in transcript["entries"].as_array().unwrap() {
                replay.add(entry);
            }
            replay.errors += client.session(id).await["totals"]["errors"].as_u64().unwrap() as usize;
        }
        replay
    }

    fn add(&mut self, entry: &Value) {
        let text = |passage: &Value| passage["text"].as_str().map(str::to_owned);
        let part = &entry["part"];
        match (entry["type"].as_str().unwrap(), part["role"].as_str()) {
            ("turn", _) => self.turns += 1,
            ("message", Some("user")) if part["is_added_by_app"] == false => {
                self.prompts.extend(text(&part["content"]))
            }
            ("message", Some("assistant")) => self.replies.extend(text(&part["content"])),
            ("message", Some("tool")) => self.tool_results.extend(text(&part["content"])),
            ("call", _) => self
                .replies
                .extend(entry["reply"].as_array().unwrap().iter().filter_map(|part| text(&part["content"]))),
            ("tool", _) => {
                self.tool_calls += 1;
                let tool = &entry["tool"];
                self.tool_results.extend(text(&tool["result"]).or(tool["error"].as_str().map(str::to_owned)));
            }
            _ => {}
        }
    }

    /// Each text must stand once.
    pub fn differences_from(&self, expected: &Value) -> Vec<String> {
        let mut differences = Vec::new();
        for (key, count) in [("turns", self.turns), ("tool_calls", self.tool_calls), ("errors", self.errors)]
        {
            if expected.get(key).is_some_and(|expected| *expected != count) {
                differences.push(format!("{count} {key}"));
            }
        }
        for (key, texts) in
            [("prompts", &self.prompts), ("replies", &self.replies), ("tool_results", &self.tool_results)]
        {
            for piece in expected[key].as_array().into_iter().flatten().map(|piece| piece.as_str().unwrap()) {
                let holders: Vec<&String> = texts.iter().filter(|text| text.contains(piece)).collect();
                // Without a session, each trace shows the conversation so far.
                // The same words may answer two questions.
                let may_repeat = self.sessions > 1 || (key == "replies" && expected[key][1].is_null());
                let is_repeated = !may_repeat && BTreeSet::from_iter(&holders).len() < holders.len();
                if holders.is_empty() || is_repeated {
                    differences.push(format!("`{piece}` {} times in the {key}", holders.len()));
                }
            }
        }
        differences
    }
}

#[tokio::test]
async fn every_recording_gives_its_replay() {
    let recordings: Vec<_> =
        recordings().into_iter().filter(|recording| recording.expected.get("replay").is_some()).collect();
    let clients: Vec<Client> = recordings.iter().map(|_| project()).collect();
    for (recording, client) in recordings.iter().zip(&clients) {
        for request in &recording.requests {
            send(client, request).await;
        }
    }
    let mut differences = Vec::new();
    for (Recording { name, expected, .. }, client) in recordings.iter().zip(&clients) {
        client.settled().await;
        let replay = Replay::of(client, expected["session_id"].as_str()).await;
        differences.extend(
            replay
                .differences_from(&expected["replay"])
                .iter()
                .map(|difference| format!("{name}: {difference}")),
        );
    }
    assert!(differences.is_empty() && recordings.len() >= 9, "{differences:#?}");
}
