//! Export, backup and restore.

use std::process::Command;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{BINARY, ClickHouse, Client, Server, SpanBuilder, chat, output, project, refusal, span};

/// Long enough for its prompt and its attributes to be stored in pages.
fn session() -> Vec<SpanBuilder> {
    let message = |number| json!({"role": "user", "parts": [{"type": "text", "content": format!("\"問\" {number}\n").repeat(20)}]});
    let messages: Vec<Value> = (0..200).map(message).collect();
    let mut spans = vec![
        span(1, 1).named("=1+1").with("session.id", "s").with("ratio", 0.25),
        chat(1, 2, "gpt-4o", 30_000, 10).under(1).with("gen_ai.input.messages", messages),
        chat(1, 3, "unknown-model", 100, 10).under(1).failed("cut off"),
    ];
    spans.extend((1..=300).map(|id| span(2, id).with("session.id", "s")));
    spans
}

fn command(client: &Client, arguments: &[&str]) -> Command {
    let mut command = Command::new(BINARY);
    command.args(arguments).args(["--url", &client.url, "--project", &client.project]);
    command
}

#[tokio::test]
async fn exported_otlp_holds_every_attribute_and_imports_to_the_same_ledger() {
    let (original, copy) = (project(), project());
    original.send(&session()).await;
    let expected = original.session("s").await;
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("spans.otlp.jsonl");
    output(command(&original, &["export", "spans"]).arg("--output").arg(&file));
    output(command(&copy, &["import"]).arg(&file));
    assert_eq!(copy.session("s").await, expected);

    let first: Value =
        serde_json::from_str(std::fs::read_to_string(file).unwrap().lines().next().unwrap()).unwrap();
    let last_attribute = |span: &Value| span["attributes"].as_array().unwrap().last().cloned();
    let exported = &first["resourceSpans"][0]["scopeSpans"][0]["spans"];
    assert_eq!(last_attribute(&exported[0]), last_attribute(&session()[0].json));
    assert_eq!(last_attribute(&exported[1]), last_attribute(&session()[1].json));
}

#[tokio::test]
async fn tables_are_exported_in_each_format_with_unknown_values_as_null() {
    let client = project();
    client.send(&session()).await;
    let cost = client.trace(1).await["calls"][0]["cost_usd"].clone();
    let rows = |filter: &str| -> Vec<Value> {
        let lines = output(&mut command(&client, &["export", "calls", "--filter", filter]));
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    let [priced, unpriced] =
        ["model:gpt*", "-model:gpt*"].map(|filter| <[Value; 1]>::try_from(rows(filter)).unwrap()[0].clone());
    assert_eq!(
        (&priced["cost_usd"], &priced["input_tokens"], &priced["call_id"]),
        (&cost, &json!(30_000), &json!("0000000000000002"))
    );
    assert_eq!((&unpriced["cost_usd"], &unpriced["cache_read_tokens"]), (&Value::Null, &Value::Null));
    assert_eq!(priced["start_time"], "2026-03-01T23:30:02.000000000Z");

    let spans = output(&mut command(&client, &["export", "spans", "--format", "csv"]));
    let spans: Vec<csv::StringRecord> =
        csv::Reader::from_reader(spans.as_bytes()).records().map(Result::unwrap).collect();
    assert_eq!((spans.len(), spans.iter().filter(|span| &span[3] == "'=1+1").count()), (303, 1));

    let download = async |path: &str| {
        client
            .request(Method::GET, path)
            .send()
            .await
            .unwrap()
            .error_for_status()
            .unwrap()
            .bytes()
            .await
            .unwrap()
    };
    for (table, count) in [("spans", 303), ("calls", 2), ("scores", 0)] {
        let arrow = download(&format!("/api/v1/export/{table}?format=arrow")).await;
        let batches = arrow_ipc::reader::StreamReader::try_new(&arrow[..], None).unwrap();
        assert_eq!(batches.map(|batch| batch.unwrap().num_rows()).sum::<usize>(), count);
        let parquet = download(&format!("/api/v1/export/{table}?format=parquet")).await;
        assert!(parquet.starts_with(b"PAR1") && parquet.ends_with(b"PAR1"));
    }
    assert!(
        refusal(&mut command(&client, &["export", "calls", "--format", "otlp"])).contains("Only `spans`")
    );
}

#[tokio::test]
async fn a_backup_of_a_running_embedded_engine_restores_into_a_sharded_clickhouse() {
    let original = Server::embedded();
    let key = output(&mut original.tool(&["keys", "add", "both", "--scope", "write"])).trim().to_owned();
    let client_of = |server: &Server| Client { key: Some(key.clone()), ..server.client("default") };
    client_of(&original).send(&session()).await;
    let expected = client_of(&original).session("s").await;
    let folder = tempfile::tempdir().unwrap();
    let backup = folder.path().join("backup");
    output(original.tool(&["backup"]).arg(&backup));
    assert!(refusal(original.tool(&["backup"]).arg(&backup)).contains("is not empty"));

    let clickhouse = ClickHouse::start(2);
    let url = clickhouse.new_database();
    let restore = || {
        let mut command = Command::new(BINARY);
        command.arg("restore").arg(&backup).args(["--clickhouse-url", &url]);
        command
    };
    let contents = backup.join("contents.native.zst");
    let whole = std::fs::read(&contents).unwrap();
    std::fs::write(&contents, &whole[..whole.len() / 2]).unwrap();
    assert!(refusal(&mut restore()).contains("contents.native.zst"));
    std::fs::write(&contents, whole).unwrap();
    output(&mut restore());
    assert!(refusal(&mut restore()).contains("holds spans already"));

    let restored = Server::with("", &["--clickhouse-url", &url], &[]);
    assert_eq!(client_of(&restored).session("s").await, expected);
    assert_eq!(client_of(&restored).get("/api/v1/traces?q=問").await["items"].as_array().unwrap().len(), 1);
}
