use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::Method;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{event, ingest};
use crate::support::{ClickHouse, Client, Server, eventually, http_client, project};

const MEDIA: &str = "/api/public/media";

fn announcement(mut owner: Value, content_type: &str, bytes: &[u8]) -> Value {
    owner["contentType"] = content_type.into();
    owner["contentLength"] = bytes.len().into();
    owner["sha256Hash"] = BASE64_STANDARD.encode(Sha256::digest(bytes)).into();
    owner
}

async fn put(address: &Value, bytes: &[u8]) -> u16 {
    http_client().put(address.as_str().unwrap()).body(bytes.to_vec()).send().await.unwrap().status().as_u16()
}

/// Returns its id.
pub async fn upload(client: &Client, owner: Value, bytes: &[u8]) -> String {
    let answer = client.post(MEDIA, &announcement(owner, "image/png", bytes)).await;
    assert_eq!(put(&answer["uploadUrl"], bytes).await, 200);
    answer["mediaId"].as_str().unwrap().to_owned()
}

pub async fn download(client: &Client, id: &str) -> Option<Vec<u8>> {
    let response = client.request(Method::GET, &format!("/api/v1/media/{id}")).send().await.unwrap();
    assert!(matches!(response.status().as_u16(), 200 | 404));
    Some(response.error_for_status().ok()?.bytes().await.unwrap().into())
}

async fn trace_with(client: &Client, user: &str, bytes: &[u8]) -> String {
    ingest(client, &[event("trace-create", 0, json!({"id": user, "userId": user}))]).await;
    client.settled().await;
    upload(client, json!({"traceId": user}), bytes).await
}

#[tokio::test]
async fn a_medium_is_erased_with_the_last_trace_that_has_it() {
    let (client, bytes) = (project(), Vec::from_iter((0..3 << 20).map(|number| number as u8)));
    let id = trace_with(&client, "ada", &bytes).await;
    assert_eq!(trace_with(&client, "bo", &bytes).await, id);
    let again = client.post(MEDIA, &announcement(json!({"traceId": "bo"}), "image/png", &bytes)).await;
    assert_eq!(again["uploadUrl"], Value::Null);

    client.call(Method::DELETE, "/api/v1/users/ada", &Value::Null).await;
    assert!(download(&client, &id).await == Some(bytes));
    client.call(Method::DELETE, "/api/public/traces/bo", &Value::Null).await;
    assert!(download(&client, &id).await.is_none());
}

#[tokio::test]
async fn retention_removes_the_old_media_of_traces_and_not_of_datasets() {
    let clickhouse = ClickHouse::start(1);
    let mut server = Server::on_database(&clickhouse.new_database());
    let client = server.client("p");
    let old = trace_with(&client, "ada", b"old").await;
    let dataset = client.post("/api/public/v2/datasets", &json!({"name": "d"})).await;
    let of_dataset = upload(&client, json!({"datasetId": dataset["id"]}), b"of a dataset").await;
    // As if ten days had passed.
    let today = "toUInt16(toDate(now(), 'UTC'))";
    clickhouse.query(0, &format!(
        "INSERT INTO ledger0.content_links SELECT * REPLACE (day - 10 AS day) FROM (SELECT * FROM ledger0.content_links WHERE day <= {today})"
    ));
    clickhouse
        .query(0, &format!("DELETE FROM ledger0.content_links WHERE day BETWEEN {today} - 1 AND {today}"));
    let fresh = trace_with(&client, "bo", b"fresh").await;
    server.restart_with("[retention]\ncontent_days = 7");

    let client = server.client("p");
    eventually("retention", async || download(&client, &old).await.is_none().then_some(())).await;
    assert!(download(&client, &fresh).await.is_some() && download(&client, &of_dataset).await.is_some());
    client.call(Method::DELETE, "/api/v1/datasets/d", &Value::Null).await;
    assert!(download(&client, &of_dataset).await.is_none());
}

#[tokio::test]
async fn an_address_takes_only_the_announced_bytes_and_a_page_is_never_run() {
    let (client, page) = (project(), b"<script>alert(1)</script>");
    let mut announced = announcement(json!({"traceId": "t"}), "text/html", page);
    let answer = client.post(MEDIA, &announced).await;
    let (address, id) = (&answer["uploadUrl"], answer["mediaId"].as_str().unwrap());
    assert_eq!(put(address, b"other").await, 400);
    assert_eq!(put(&address.as_str().unwrap().replace("grant=", "grant=A").into(), page).await, 403);
    assert_eq!(put(address, page).await, 200);
    assert_eq!(http_client().get(address.as_str().unwrap()).send().await.unwrap().status(), 403);

    let described = client.get(&format!("{MEDIA}/{id}")).await;
    let response = http_client().get(described["url"].as_str().unwrap()).send().await.unwrap();
    assert_eq!(response.headers()["content-disposition"], "attachment");
    assert_eq!(response.bytes().await.unwrap(), &page[..]);

    announced["contentLength"] = json!(65 << 20);
    let (status, refusal) = client.attempt(Method::POST, MEDIA, &announced).await;
    assert!(status == 413 && refusal["message"].as_str().unwrap().contains("64 MiB"), "{refusal}");
}
