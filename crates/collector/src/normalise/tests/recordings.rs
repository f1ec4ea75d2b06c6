//! Every folder of `tests/recordings` against what its provider billed, and against its snapshot.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;
use spanledger_model::{Block, BlockKind, Call, EventKind, RawSpan, Role, SpanId};

use super::{Normalised, settle, snapshot};
use crate::{Encoding, decode_logs, decode_traces};

/// What the provider billed. No test writes it, so updating the snapshots can't make a wrong bill pass.
const BILL_FILE: &str = "expected.json";
const SNAPSHOT_FILE: &str = "snapshot.txt";

pub(super) struct Recording {
    pub name: String,
    pub requests: Vec<Vec<RawSpan>>,
    expected: Value,
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> =
        std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

fn recordings_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/recordings")
}

pub(super) fn recordings() -> Vec<Recording> {
    let folders = entries(&recordings_folder());
    let recordings: Vec<Recording> =
        folders.iter().filter(|path| path.is_dir()).map(|folder| load(folder)).collect();
    assert!(recordings.len() >= 36);
    recordings
}

fn load(folder: &Path) -> Recording {
    let file_name = |path: &Path| path.file_name().unwrap().to_str().unwrap().to_owned();
    let expected = serde_json::from_slice(&std::fs::read(folder.join(BILL_FILE)).unwrap()).unwrap();
    let mut recording = Recording { name: file_name(folder), requests: Vec::new(), expected };
    for path in entries(folder) {
        let name = file_name(&path);
        if name == BILL_FILE || name == SNAPSHOT_FILE {
            continue;
        }
        let bytes = zstd::decode_all(std::fs::File::open(&path).unwrap()).unwrap();
        let encoding = if name.contains(".json") { Encoding::Json } else { Encoding::Protobuf };
        let decode = if name.contains(".logs.") { decode_logs } else { decode_traces };
        recording.requests.push(decode(&bytes, encoding).unwrap().spans);
    }
    recording
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn span_id(value: &Value) -> SpanId {
    value.as_str().unwrap().parse().unwrap()
}

/// Collects every difference, so that one run shows all that a change broke.
#[derive(Default)]
struct Differences {
    subject: String,
    found: Vec<String>,
}

impl Differences {
    fn compare<T: PartialEq + std::fmt::Debug>(&mut self, what: &str, actual: T, expected: T) {
        if actual != expected {
            self.found.push(format!("{} {what}: {actual:?}, expected {expected:?}", self.subject));
        }
    }

    fn compare_within(&mut self, what: &str, actual: f64, expected: f64, tolerance: f64) {
        if (actual - expected).abs() > tolerance {
            self.compare(what, actual, expected);
        }
    }
}

#[test]
fn every_recording_gives_its_bill() {
    let mut differences = Differences::default();
    for Recording { name, requests, expected } in recordings() {
        let outcome = settle(requests);
        differences.subject.clone_from(&name);
        differences.compare("calls", outcome.calls().len(), list(&expected["calls"]).len());
        check_events(&mut differences, &outcome, &expected);
        for (index, truth) in list(&expected["calls"]).iter().enumerate() {
            differences.subject = format!("{name} call {index}");
            let span_ids: BTreeSet<SpanId> = list(&truth["span_ids"]).iter().map(span_id).collect();
            let call = outcome.calls().into_iter().find(|call| span_ids.contains(&call.id));
            differences.compare(
                "spans",
                call.map(|call| call.span_ids.iter().copied().collect()),
                Some(span_ids),
            );
            let Some(call) = call else { continue };
            check_bill(&mut differences, call, truth);
            check_content(&mut differences, &outcome, call, truth);
            // LlamaIndex embeds its documents before the session begins.
            let is_outside = |note: &Value| note.as_str().unwrap().contains("belong to no session");
            if call.context.session_id.is_some()
                || !(call.is_embedding || (index < 2 && list(&expected["notes"]).iter().any(is_outside)))
            {
                differences.compare(
                    "session",
                    call.context.session_id.as_deref(),
                    expected["session_id"].as_str(),
                );
                differences.compare("user", call.context.user_id.as_deref(), expected["user_id"].as_str());
            }
        }
    }
    assert!(differences.found.is_empty(), "{}", differences.found.join("\n"));
}

#[test]
fn every_recording_matches_its_snapshot() {
    for recording in recordings() {
        check(recording);
    }
}

/// Compares a recording with its snapshot. With `UPDATE_EXPECT=1`, rewrites the snapshot instead.
fn check(recording: Recording) {
    let actual = snapshot::render(&settle(recording.requests).explained());
    let path = recordings_folder().join(recording.name).join(SNAPSHOT_FILE);
    expect_test::expect_file![path].assert_eq(&actual);
}

fn is_recorded(truth: &Value, field: &str) -> bool {
    !list(&truth["not_in_telemetry"]).iter().any(|missing| missing == field)
}

fn check_bill(differences: &mut Differences, call: &Call, truth: &Value) {
    differences.compare("trace", Some(call.trace_id.to_string().as_str()), truth["trace_id"].as_str());
    differences.compare("model", call.model.as_deref(), truth["model"].as_str());
    differences.compare("provider", call.provider.as_deref(), truth["provider"].as_str());
    let usage = serde_json::to_value(call.usage).unwrap();
    for (field, count) in usage.as_object().unwrap() {
        match is_recorded(truth, field) {
            true => differences.compare(field, Some(count.as_u64().unwrap_or(0)), truth[field].as_u64()),
            // OpenLLMetry's streamed output count is wrong, and nothing else is there to correct it.
            false if field == "output_tokens" && call.usage.input_tokens.is_some() => {}
            false => differences.compare(field, count.as_u64(), None),
        }
    }
    if is_recorded(truth, "cost_usd") {
        let cost = call.cost.map_or(-1.0, |cost| cost.usd());
        differences.compare_within("cost", cost, truth["cost_usd"].as_f64().unwrap(), 1e-9);
    }
}

fn check_content(differences: &mut Differences, outcome: &Normalised, call: &Call, truth: &Value) {
    let latest = call.prompt.iter().rposition(|block| block.role == Role::User && !block.continues_message);
    let segment = |index: usize, block: &Block| match (block.kind, block.role) {
        (BlockKind::ToolDefinition, _) => "tool_definitions",
        (BlockKind::ToolResult, _) => "tool_results",
        (BlockKind::Media, _) => "media",
        (_, Role::System) => "system",
        (_, Role::User) if Some(index) >= latest => "user_input",
        _ => "history",
    };
    for (name, expected) in
        truth["segment_chars"].as_object().unwrap().iter().filter(|(name, _)| is_recorded(truth, name))
    {
        let blocks = call.prompt.iter().enumerate().filter(|(index, block)| segment(*index, block) == name);
        let characters: usize = blocks.map(|(_, block)| outcome.text(block.text).chars().count()).sum();
        let expected = expected.as_f64().unwrap();
        // Libraries write definitions and arguments anew, and one quotes its tool results on the way to the provider.
        let tolerance = match name.as_str() {
            // Agno gives each parameter an empty description after it has recorded the definitions.
            "tool_definitions" if call.scopes[0].ends_with("agno") => expected * 0.25,
            "tool_definitions" => expected * 0.2,
            "history" => 6.0,
            "tool_results" if call.scopes == ["ai"] => expected * 0.04,
            _ => 0.0,
        };
        differences.compare_within(name, characters as f64, expected, tolerance);
    }
    // Anthropic's SDK records no reply of a stream.
    if !call.is_embedding
        && (call.scopes.len() > 1 || !call.facts.from_provider_sdk || truth["streamed"] != true)
    {
        differences.compare("has a reply", !call.reply.is_empty(), true);
    }
}

fn check_events(differences: &mut Differences, outcome: &Normalised, expected: &Value) {
    let main_spans = |key: &str| {
        list(&expected[key]).iter().map(|event| span_id(&event["span_id"])).collect::<BTreeSet<_>>()
    };
    let found = |kind| outcome.events(kind).iter().map(|event| event.span_ids[0]).collect::<BTreeSet<_>>();
    differences.compare("tool calls", found(EventKind::ToolCall), main_spans("tool_calls"));
    differences.compare("guardrail hits", found(EventKind::GuardrailHit), main_spans("guardrail_hits"));
    differences.compare("errors", found(EventKind::Error), BTreeSet::new());
    let resent: Vec<&Call> =
        outcome.calls().into_iter().filter(|call| call.facts.resend_count.is_some()).collect();
    let attempts: BTreeSet<SpanId> =
        main_spans("failed_attempts").into_iter().chain(resent.iter().map(|call| call.id)).collect();
    differences.compare("retries", outcome.totals().retries, attempts.len() as u64);
    differences.compare("failed attempts", found(EventKind::Retry), attempts);

    let results = outcome
        .calls()
        .into_iter()
        .flat_map(|call| &call.prompt)
        .filter(|block| block.kind == BlockKind::ToolResult);
    let results: Vec<_> = results.map(|block| block.text).collect();
    for (tool, truth) in list(&expected["tool_calls"]).iter().filter_map(|truth| {
        let tools = outcome.events(EventKind::ToolCall);
        Some((tools.into_iter().find(|tool| tool.span_ids[0] == span_id(&truth["span_id"]))?, truth))
    }) {
        differences.compare("tool name", Some(tool.name.as_str()), truth["name"].as_str());
        // A handoff records the agent that takes over, which is not what the model is told.
        // No model reads the result of a tool that ends the run.
        let is_read =
            outcome.calls().iter().any(|call| call.trace_id == tool.trace_id && call.start > tool.start);
        let stray = tool
            .output
            .filter(|output| is_read && !results.contains(output) && !tool.name.starts_with("handoff"));
        differences.compare("tool result that no prompt holds", stray.map(|text| outcome.text(text)), None);
    }
}
