//! `serve --coding-agents` and `import` of a folder, on a home folder that the test makes.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::recording;
use crate::support::{BINARY, Client, Server, eventually, output, project};

const CLAUDE: &str = ".claude/projects/-shop/session.jsonl";

fn append(home: &Path, file: &str, text: &str) -> PathBuf {
    let path = home.join(file);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::File::options()
        .create(true)
        .append(true)
        .open(&path)
        .unwrap()
        .write_all(text.as_bytes())
        .unwrap();
    path
}

async fn calls_come_to(client: &Client, calls: u64) {
    let has_them =
        async || (client.get("/api/v1/usage").await["totals"]["model_calls"] == calls).then_some(());
    eventually(&format!("{calls} calls"), has_them).await;
}

#[tokio::test]
async fn the_folders_are_followed_and_a_second_start_sends_only_what_is_new() {
    let home = tempfile::tempdir().unwrap();
    let (claude, codex) = (recording("claude-code").transcript(), recording("codex").transcript());
    let in_third_call = claude.match_indices("\"type\":\"assistant\"").nth(2).unwrap().0;
    let second_turn = codex[..codex.rfind("\"task_started\"").unwrap()].rfind('\n').unwrap() + 1;
    append(home.path(), CLAUDE, &claude[..in_third_call]);
    append(home.path(), ".codex/sessions/2026/12/29/rollout-a.jsonl", &codex[..second_turn]);
    let engine = output(Command::new(BINARY).arg("fetch-engine"));
    let environment = [
        ("HOME", home.path().to_str().unwrap()),
        ("SPANLEDGER_ENGINE_LIBRARY", engine.trim()),
        ("CLAUDE_CONFIG_DIR", ""),
        ("CODEX_HOME", ""),
        ("GEMINI_CLI_HOME", ""),
    ];
    let mut server = Server::with("", &["--coding-agents"], &environment);
    let client = server.client("default");
    assert_eq!(client.get("/api/v1/usage").await["totals"]["model_calls"], 4);

    server.stop();
    server.start_again();
    let client = server.client("default");
    assert_eq!(client.metric("spanledger_ingest_stored_spans_total").await, 0.0);

    append(home.path(), ".codex/sessions/2026/12/29/rollout-a.jsonl", &codex[second_turn..]);
    calls_come_to(&client, 6).await;
    // The first turn's root, which was still open, and the second turn with two calls and a tool.
    assert_eq!(client.metric("spanledger_ingest_stored_spans_total").await, 5.0);
    append(home.path(), CLAUDE, &claude[in_third_call..]);
    append(home.path(), ".gemini/tmp/shop/chats/session-a.jsonl", &recording("gemini-cli").transcript());
    calls_come_to(&client, 12).await;
    for name in ["claude-code", "codex", "gemini-cli"] {
        let recording = recording(name);
        let totals = &client.session(recording.session_id()).await["totals"];
        super::assert_bill(name, &totals["usage"], &totals["cost_usd"], &recording.expected["transcript"]);
    }
    let page = client.request(reqwest::Method::GET, "/dashboards/coding-agents").send().await.unwrap();
    assert!(page.text().await.unwrap().contains("/home/dev/project"));
}

#[tokio::test]
async fn a_folder_is_imported_with_its_copies_once_and_what_is_skipped_is_counted() {
    let (home, client) = (tempfile::tempdir().unwrap(), project());
    let claude = recording("claude-code").transcript();
    append(
        home.path(),
        CLAUDE,
        &format!("{{\"type\":\"weather\"}}\n{claude}{{\"type\":\"weather\"}}\n{{\"type\":\"assis"),
    );
    append(
        home.path(),
        ".claude/projects/-shop/with-copy.jsonl",
        &claude.replace(recording("claude-code").session_id(), "copy"),
    );
    append(home.path(), ".claude/projects/-shop/memory/MEMORY.md", "# Notes\n");
    let mut command = Command::new(BINARY);
    let outcome = command
        .args(["import", "--url", &client.url, "--project", &client.project])
        .arg(home.path())
        .output()
        .unwrap();
    let (summary, notes) =
        (String::from_utf8(outcome.stdout).unwrap(), String::from_utf8(outcome.stderr).unwrap());
    assert!(outcome.status.success(), "{notes}");
    assert!(
        summary.contains("4 model calls from 2 transcripts")
            && summary.contains("2 lines of an unknown type: `weather` (2)"),
        "{summary}"
    );
    assert!(notes.contains("still being written") && notes.contains("passed over 1 file"), "{notes}");
    assert_eq!(
        client.get("/api/v1/usage?group_by=session").await["rows"][0]["key"],
        recording("claude-code").session_id()
    );
}
