//! Every folder of `tests/coding-agents`: its telemetry, its transcript, and both together.

mod following;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::recordings::Replay;
use crate::support::{BINARY, Client, output, project};

const COUNTS: [&str; 5] =
    ["input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens"];

struct Recording {
    name: String,
    folder: PathBuf,
    expected: Value,
}

fn recording(name: &str) -> Recording {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/coding-agents").join(name);
    let expected = serde_json::from_slice(&std::fs::read(folder.join("expected.json")).unwrap()).unwrap();
    Recording { name: name.to_owned(), folder, expected }
}

/// Each with a project of its own.
fn recordings() -> Vec<(Recording, Client)> {
    let entries =
        std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/coding-agents")).unwrap();
    let folders = entries.map(Result::unwrap).filter(|entry| entry.path().is_dir());
    let all: Vec<_> =
        folders.map(|entry| (recording(entry.file_name().to_str().unwrap()), project())).collect();
    assert!(all.len() >= 6);
    all
}

impl Recording {
    fn session_id(&self) -> &str {
        self.expected["session_id"].as_str().unwrap()
    }

    fn transcript(&self) -> String {
        String::from_utf8(unpacked(&self.folder.join("transcript.jsonl.zst"))).unwrap()
    }

    fn requests(&self) -> Vec<PathBuf> {
        let files = std::fs::read_dir(&self.folder).unwrap().map(|entry| entry.unwrap());
        let numbered = files.filter(|file| file.file_name().as_encoded_bytes()[0].is_ascii_digit());
        let mut paths: Vec<PathBuf> = numbered.map(|file| file.path()).collect();
        paths.sort();
        paths
    }

    fn import(&self, client: &Client) -> String {
        let mut command = Command::new(BINARY);
        command.args(["import", "--url", &client.url, "--project", &client.project]);
        output(command.arg(self.folder.join("transcript.jsonl.zst")))
    }

    async fn check_telemetry(&self, client: &Client) {
        let (name, session) = (&self.name, client.session(self.session_id()).await);
        let (calls, billed) =
            (session["calls"].as_array().unwrap(), self.expected["calls"].as_array().unwrap());
        assert_eq!(calls.len(), billed.len(), "{name}");
        for (call, truth) in calls.iter().zip(billed) {
            assert_bill(name, &call["usage"], &call["cost_usd"], truth);
            assert!(
                call["span_ids"].as_array().unwrap().contains(&truth["span_ids"][0])
                    || truth["trace_id"].is_null(),
                "{name}"
            );
        }
        assert_eq!(
            session["totals"]["retries"], self.expected["provider_saw"]["rate_limited_attempts"],
            "{name}"
        );
        let replay = Replay::of(client, None).await;
        assert_eq!(replay.differences_from(&self.expected["replay"]), [""; 0], "{name}: {replay:#?}");
        assert_eq!((replay.sessions, replay.tool_calls), (1, 2), "{name}");
        assert_eq!(session["totals"]["tool_calls"], 2, "{name}");
    }
}

fn unpacked(path: &Path) -> Vec<u8> {
    zstd::decode_all(std::fs::File::open(path).unwrap()).unwrap()
}

async fn send(client: &Client, file: &Path) {
    let name = file.file_name().unwrap().to_str().unwrap();
    let path = if name.contains(".logs.") { "/v1/logs" } else { "/v1/traces" };
    let content_type = if name.contains(".json") { "application/json" } else { "application/x-protobuf" };
    assert!(client.export(path, content_type, unpacked(file)).await.status().is_success());
}

/// Lets the ledger settle after each round, so that later requests meet what is stored already.
async fn send_telemetry(recordings: &[(Recording, Client)], is_backwards: bool) {
    for round in 0..recordings.iter().map(|(recording, _)| recording.requests().len()).max().unwrap() {
        for (recording, client) in recordings {
            let mut requests = recording.requests();
            if is_backwards {
                requests.reverse();
            }
            if let Some(request) = requests.get(round) {
                send(client, request).await;
            }
        }
        recordings[0].1.settled().await;
    }
}

fn assert_bill(name: &str, usage: &Value, cost: &Value, truth: &Value) {
    assert_eq!(
        COUNTS.map(|key| usage[key].as_u64().unwrap_or(0)),
        COUNTS.map(|key| truth[key].as_u64().unwrap()),
        "{name}"
    );
    assert!((cost.as_f64().unwrap() - truth["cost_usd"].as_f64().unwrap()).abs() < 1e-9, "{name}: {cost}");
}

#[tokio::test]
async fn telemetry_gives_the_bill_and_the_replay_and_its_transcript_adds_no_call() {
    let recordings = recordings();
    send_telemetry(&recordings, false).await;
    for (recording, client) in &recordings {
        let name = recording.name.as_str();
        recording.check_telemetry(client).await;
        let call = &client.session(recording.session_id()).await["calls"][0];
        let has_segment =
            |kind: &str| call["segments"].as_array().unwrap().iter().any(|segment| segment["kind"] == kind);
        let sends_requests = name.contains("bodies") || name.contains("gemini");
        assert_eq!([has_segment("system"), has_segment("user_input")], [sends_requests; 2], "{name}");
        assert_eq!(call["duration_ms"].is_null(), name.contains("codex"), "{name}");
        assert!(call["price_basis"].as_str().unwrap().contains("whatever the subscription"));
        let spans = client.get("/api/v1/spans?limit=200").await;
        assert!(spans["items"].as_array().unwrap().len() < 40, "{name}");
        recording.import(client);
    }
    for (recording, client) in &recordings {
        recording.check_telemetry(client).await;
    }
}

#[tokio::test]
async fn a_transcript_gives_its_bill_and_the_replay_and_its_telemetry_adds_no_call() {
    let recordings = recordings();
    for (recording, client) in recordings.iter().chain(&recordings) {
        let summary = recording.import(client);
        let end =
            "Read 4 model calls from 1 transcript. Costs are at API prices, whatever the subscription.\n";
        assert!(summary.ends_with(end), "{}: {summary}", recording.name);
    }
    for (recording, client) in &recordings {
        let (name, truth) = (&recording.name, &recording.expected["transcript"]);
        let session = client.session(recording.session_id()).await;
        let totals = &session["totals"];
        assert_bill(name, &totals["usage"], &totals["cost_usd"], truth);
        let replay = Replay::of(client, None).await;
        assert_eq!(replay.differences_from(truth), [""; 0], "{name}: {replay:#?}");
        assert_eq!(
            [replay.turns, replay.prompts.len(), replay.tool_calls, replay.errors],
            [2, 2, 2, 1],
            "{name}"
        );
        let outcomes: Vec<&Value> =
            session["calls"].as_array().unwrap().iter().map(|call| &call["cache"]["outcome"]).collect();
        assert_eq!(outcomes, ["cold", "hit", "hit", "hit"], "{name}");

        let costs = client.get(&format!("/api/v1/sessions/{}/context-cost", recording.session_id())).await;
        let items = costs["items"].as_array().unwrap();
        let notes = items
            .iter()
            .find(|item| item["subject"].as_str().is_some_and(|subject| subject.contains("notes.txt")));
        assert_eq!(notes.expect(name)["calls"], 3, "{name}");
        let whole = items.iter().map(|item| item["cost_usd"].as_f64().unwrap()).sum::<f64>()
            + costs["output_cost_usd"].as_f64().unwrap();
        assert!((whole - totals["cost_usd"].as_f64().unwrap()).abs() < 1e-9, "{name}");
        let folders = client.get("/api/v1/usage?group_by=attr.metadata.folder").await;
        assert_eq!(folders["rows"][0]["key"], "/home/dev/project", "{name}");
    }
    send_telemetry(&recordings, true).await;
    for (recording, client) in &recordings {
        recording.check_telemetry(client).await;
    }
}

#[tokio::test]
async fn a_new_session_is_not_blamed_for_differing_from_the_one_before() {
    let client = project();
    for name in ["claude-code", "claude-code-bodies-1h"] {
        recording(name).import(&client);
    }
    client.settled().await;
    let totals = &client.get("/api/v1/usage").await["totals"];
    assert_eq!((totals["model_calls"].as_u64(), totals["avoidable_usd"].as_f64()), (Some(8), Some(0.0)));
}
