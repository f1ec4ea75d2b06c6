use reqwest::Method;
use serde_json::{Value, json};

use super::refused;
use crate::support::{ClickHouse, Client, Server, chat, output, refusal, span, trace_id};

const SQL: &str = "/api/v1/sql";
const VIEWS: [&str; 8] =
    ["spans", "traces", "sessions", "calls", "segments", "messages", "findings", "scores"];

/// A project whose every text holds its name.
async fn filled(server: &Server, name: &str) -> Client {
    let client = server.client(name);
    let says = |role, text: String| json!([{"role": role, "parts": [{"type": "text", "content": text}]}]);
    let call = chat(1, 2, "gpt-4.1", 1000, 100)
        .under(1)
        .with(
            "gen_ai.input.messages",
            says("user", format!("{name} asks with sk-ant-api03-{}", "x7Qp".repeat(23))),
        )
        .with("gen_ai.output.messages", says("assistant", format!("{name} answers")));
    let root = span(1, 1).named(name).with("session.id", name).with("user.id", name);
    // Settled twice, so that the tables hold rows that are out of date.
    for spans in [vec![call.clone()], vec![call, root]] {
        client.send(&spans).await;
        client.settled().await;
    }
    client
        .post(
            "/api/v1/scores",
            &json!({"trace_id": trace_id(1), "name": "fine", "value": 1, "explanation": name}),
        )
        .await;
    client
}

async fn rows(client: &Client, query: &str) -> Value {
    client.post(SQL, &json!({"query": query})).await["rows"].clone()
}

async fn refusal_of(client: &Client, query: &str) -> String {
    refused(client, Method::POST, SQL, &json!({"query": query})).await
}

async fn sees_only_its_own(client: &Client) {
    for view in VIEWS {
        let all = rows(client, &format!("SELECT * FROM {view}")).await.to_string();
        assert!(all.contains("ours") && !all.contains("theirs"), "{view}: {all}");
    }
}

#[tokio::test]
async fn the_views_are_in_ordinary_units_and_the_command_prints_them() {
    let server = Server::embedded();
    let client = filled(&server, "ours").await;
    let answer = client
        .post(SQL, &json!({"query": "SELECT start_time, cost_usd, cache_read_tokens FROM calls;"}))
        .await;
    assert_eq!(answer["columns"], json!(["start_time", "cost_usd", "cache_read_tokens"]));
    assert_eq!(answer["rows"], json!([["2026-03-01T23:30:02.000000000Z", 0.0028, null]]));
    assert_eq!(
        rows(&client, "SELECT session_id, spans, cost_usd FROM sessions").await,
        json!([["ours", 2, 0.0028]])
    );
    assert_eq!(rows(&client, "SELECT sum(tokens) FROM segments").await, json!([[1000]]));
    let joined =
        "SELECT text FROM messages JOIN scores USING trace_id WHERE direction = 'output' AND value = 1";
    assert_eq!(rows(&client, joined).await, json!([["ours answers"]]));
    let many = "SELECT count() FROM (SELECT arrayJoin(range(200000)) FROM calls) WHERE 'settings' != '?'";
    assert_eq!(rows(&client, many).await, json!([[200_000]]));

    let csv = output(&mut client.command(&["sql", "--format", "csv", "SELECT '=1+1' AS a, -2 AS b"]));
    assert!(csv.contains("\"'=1+1\",\"-2\""), "{csv}");
    assert!(output(&mut client.command(&["sql", "SELECT model FROM calls"])).contains("gpt-4.1"));
    assert!(refusal(&mut client.command(&["sql", "SELECT * FROM cals"])).contains("The views are: spans"));

    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/sql.md")).unwrap();
    for view in VIEWS {
        for column in rows(&client, &format!("DESCRIBE {view}")).await.as_array().unwrap() {
            assert!(manual.contains(&format!("`{}`", column[0].as_str().unwrap())), "{view}: {column}");
        }
    }
    for example in manual.split("```sql\nSELECT").skip(1) {
        rows(&client, &format!("SELECT{}", example.split("```").next().unwrap())).await;
    }
}

#[tokio::test]
async fn a_query_only_reads_the_views_of_its_project() {
    let server = Server::embedded();
    let (client, _) = (filled(&server, "ours").await, filled(&server, "theirs").await);
    let client = Client { key: server.with_key("ours", "read").key, ..client };
    sees_only_its_own(&client).await;
    let secret = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&secret, "theirs").unwrap();
    let (path, url) = (secret.path().display(), &server.url);
    let forbidden = [
        "INSERT INTO calls (model) VALUES ('x')",
        "DROP VIEW calls",
        "CREATE TEMPORARY TABLE mine (a UInt8)",
        "ALTER TABLE spanledger.calls DELETE WHERE 1",
        "SYSTEM STOP MERGES",
        "SELECT 1; DROP VIEW calls",
        "SET log_comment = 'theirs'",
        "SELECT * FROM spanledger.spans",
        "SELECT * FROM spanledger.documents",
        "SELECT * FROM merge('spanledger', '.*')",
        "SELECT 1 WHERE 'x' IN spanledger.contents",
        "SELECT * FROM (SELECT * FROM spans SETTINGS log_comment = 'theirs')",
        "SELECT * FROM view(SELECT * FROM spans sEtTiNgS/**/max_execution_time = 0)",
        "SELECT * FROM system.processes",
        "SELECT * FROM system.users",
        "SELECT * FROM system.settings",
        "SELECT * FROM system.tables",
        &format!("SELECT * FROM file('{path}', 'LineAsString')"),
        &format!("SELECT file('{path}')"),
        &format!("SELECT 1 INTO OUTFILE '{path}' TRUNCATE"),
        &format!("SELECT * FROM url('{url}/metrics', 'LineAsString')"),
        "SELECT * FROM executable('true', 'LineAsString', 'a String')",
    ];
    for query in forbidden {
        let message = refusal_of(&client, query).await;
        assert!(!message.replace(query, "").contains("theirs"), "{query}: {message}");
    }
    // An error would quote the row that caused it.
    for (view, column) in
        [("spans", "name"), ("sessions", "user_id"), ("messages", "text"), ("scores", "explanation")]
    {
        let probe = format!("SELECT count() FROM {view} WHERE throwIf({column} LIKE 'theirs%') = 1");
        assert_eq!(rows(&client, &probe).await, json!([[0]]));
    }
    assert_eq!(std::fs::read_to_string(&secret).unwrap(), "theirs");
    sees_only_its_own(&client).await;
}

#[tokio::test]
async fn a_query_ends_at_its_limits_and_the_server_goes_on() {
    let server = Server::embedded();
    let client = filled(&server, "ours").await;
    let slow = "SELECT count() FROM calls WHERE ".to_owned()
        + &Vec::from_iter((0..9).map(|nth| format!("(SELECT sleep(2.9{nth})) = 0"))).join(" AND ");
    for (query, words) in [
        ("SELECT arrayJoin(range(100001))", "more than 100000 rows"),
        ("SELECT arrayJoin(range(100001)) FROM calls", "more than 100000 rows"),
        ("SELECT repeat('x', 1000000), arrayJoin(range(40)) FROM calls", "32 MiB"),
        ("SELECT length(groupArray(randomString(1000000))) FROM (SELECT arrayJoin(range(9000)))", "memory"),
        (&slow, "longer than 20 seconds"),
        ("", "Give a query"),
    ] {
        let message = refusal_of(&client, query).await;
        assert!(message.contains(words), "{query}: {message}");
    }
    assert_eq!(rows(&client, "SELECT count() FROM calls").await, json!([[1]]));
}

#[tokio::test]
async fn on_an_external_clickhouse_the_console_needs_a_user_who_may_only_read_the_views() {
    let clickhouse = ClickHouse::start(2);
    let mut server = Server::on_database(&clickhouse.new_database());
    let (client, _) = (filled(&server, "ours").await, filled(&server, "theirs").await);
    assert!(refusal_of(&client, "SELECT 1").await.contains("GRANT SELECT ON ledger0_sql.*"));

    // As Grafana reads them.
    let users = |setting| clickhouse.query(1, &format!("SELECT user_id FROM ledger0_sql.sessions {setting}"));
    assert_eq!((users("SETTINGS log_comment = 'theirs'").as_str(), users("").as_str()), ("theirs", ""));

    server.restart_with("[sql]\nuser = 'ledger'\npassword = 'p@ss word'");
    assert!(refusal_of(&server.client("ours"), "SELECT 1").await.contains("may do more than read the views"));
    server.restart_with("[sql]\nuser = 'reader'\npassword = 'views only'");
    sees_only_its_own(&server.client("ours")).await;
    // Every statement has the settings that the console's have.
    let consistency = "SELECT toUInt8(getSetting('select_sequential_consistency'))";
    assert_eq!(rows(&server.client("ours"), consistency).await, json!([[1]]));
}
