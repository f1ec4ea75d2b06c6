use futures_util::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};

use super::{INGESTION, event, ingest, refused_requests, start};
use crate::support::{ClickHouse, Client, Server, project, trace_id};

/// One call of gpt-4o, of 1,000 and 100 tokens, within a step, with a score.
fn story(name: &str) -> Vec<Value> {
    let at = |second: i64| (start() + jiff::SignedDuration::from_secs(second)).to_string();
    let [trace, step, call] = ["trace", "step", "call"].map(|part| format!("{name}/{part}"));
    vec![
        event("trace-create", 0, json!({"id": trace, "name": "draft", "sessionId": name, "tags": ["a"]})),
        event("span-create", 1, json!({"id": step, "traceId": trace, "name": "step", "startTime": at(1)})),
        event(
            "generation-create",
            2,
            json!({
                "id": call, "traceId": trace, "parentObservationId": step, "name": "ask", "model": "gpt-4o",
                "startTime": at(2), "input": [{"role": "user", "content": "Why?"}],
            }),
        ),
        event(
            "generation-update",
            3,
            json!({"id": call, "traceId": trace, "usage": {"input": 1000, "output": 1}}),
        ),
        event(
            "generation-update",
            4,
            json!({
                "id": call, "traceId": trace, "endTime": at(4), "output": "Because.", "usage": {"input": 1000, "output": 100},
            }),
        ),
        event("span-update", 5, json!({"id": step, "traceId": trace, "endTime": at(5)})),
        event("trace-create", 6, json!({"id": trace, "name": "answer", "userId": "ada", "tags": ["b"]})),
        event(
            "score-create",
            7,
            json!({"id": name, "traceId": trace, "observationId": call, "name": "good", "value": 1}),
        ),
    ]
}

async fn assert_whole(client: &Client, name: &str) {
    let session = client.session(name).await;
    let totals = &session["totals"];
    assert_eq!(
        json!([totals["spans"], totals["model_calls"], totals["cost_usd"]]),
        json!([3, 1, 0.0035]),
        "{name}"
    );
    let trace_id = session["calls"][0]["trace_id"].as_str().unwrap();
    assert_eq!(client.get(&format!("/api/v1/lookup?id={name}/trace")).await["trace_id"], trace_id);
    let trace = client.get(&format!("/api/v1/traces/{trace_id}")).await;
    let mut spans = Vec::from_iter(
        trace["spans"]
            .as_array()
            .unwrap()
            .iter()
            .map(|span| (span["name"].as_str().unwrap(), span["duration_ms"].as_f64().unwrap())),
    );
    spans.sort_by_key(|(name, _)| *name);
    assert_eq!(
        (spans, &trace["user_id"]),
        (vec![("answer", 4000.0), ("ask", 2000.0), ("step", 4000.0)], &json!("ada")),
        "{name}"
    );
    let scores = client.get(&format!("/api/v1/scores?trace_id={trace_id}")).await;
    assert_eq!(
        (scores["items"].as_array().unwrap().len(), &scores["items"][0]["target"]["kind"]),
        (1, &json!("call")),
        "{name}"
    );
}

#[tokio::test]
async fn events_in_any_order_and_twice_give_one_ledger() {
    let client = project();
    let send = async |seed: u64| {
        let (name, mut random) = (format!("order-{seed}"), fastrand::Rng::with_seed(seed));
        let mut events = [story(&name), story(&name)].concat();
        random.shuffle(&mut events);
        for batch in events.chunks(random.usize(1..6)) {
            ingest(&client, batch).await;
        }
        assert_whole(&client, &name).await;
    };
    join_all((0..6).map(send)).await;
    let totals = &client.get("/api/v1/usage").await["totals"];
    assert_eq!((&totals["model_calls"], &totals["cost_usd"]), (&json!(6), &json!(0.021)));
}

#[tokio::test]
async fn a_score_finds_a_call_that_comes_after_its_trace_was_settled() {
    let (client, mut events) = (project(), story("late"));
    ingest(&client, &[events.remove(0)]).await;
    client.settled().await;
    ingest(&client, &[events.pop().unwrap()]).await;
    ingest(&client, &events).await;
    assert_whole(&client, "late").await;
}

#[tokio::test]
async fn events_that_race_to_two_servers_give_one_ledger() {
    let clickhouse = ClickHouse::start(1);
    let url = clickhouse.new_database();
    let servers = [Server::on_database(&url), Server::on_database(&url)];
    let (clients, events) = (servers.each_ref().map(|server| server.client("p")), story("race"));
    join_all(events.chunks(1).enumerate().map(|(number, batch)| ingest(&clients[number % 2], batch))).await;
    assert_whole(&clients[0], "race").await;
}

#[tokio::test]
async fn what_was_acknowledged_outlasts_a_kill() {
    let (mut server, mut events) = (Server::start(), story("killed"));
    // Langfuse's own server needs no trace on an update.
    events[4]["body"].as_object_mut().unwrap().remove("traceId");
    for batch in events.chunks(4) {
        ingest(&server.client("p"), batch).await;
        server.kill();
        server.start_again();
    }
    assert_whole(&server.client("p"), "killed").await;
}

#[tokio::test]
async fn a_bad_event_costs_that_event_alone_and_shows_as_a_notice() {
    let client = project();
    let bad = [
        (
            event("generation-create", 10, json!({"id": "x", "startTime": "yesterday"})),
            "`startTime` is not a time",
        ),
        (event("generation-update", 11, json!({"id": "unknown"})), "Add its `traceId`"),
        (
            event(
                "score-create",
                12,
                json!({"traceId": "t", "name": "n", "value": 2, "dataType": "BOOLEAN"}),
            ),
            "0 or 1",
        ),
        (event("dream-create", 13, json!({})), "no type of event"),
        (json!(7), "needs a `body`"),
    ];
    let batch = Vec::from_iter(bad.iter().map(|(event, _)| event.clone()).chain(story("mixed")));
    let (status, answer) = client.attempt(Method::POST, INGESTION, &json!({"batch": batch})).await;
    assert_eq!((status, answer["errors"].as_array().unwrap().len()), (207, bad.len()));
    for (error, (_, cause)) in answer["errors"].as_array().unwrap().iter().zip(bad) {
        assert!(error["message"].as_str().unwrap().contains(cause), "{error}");
    }
    assert_whole(&client, "mixed").await;
    assert!(refused_requests(&client).await.contains("`startTime` is not a time"));
}

#[tokio::test]
async fn a_list_of_scores_keeps_the_good_ones_and_an_id_replaces() {
    let client = project();
    let score = |value: Value| json!({"id": "vote", "traceId": "t", "name": "vote", "value": value, "dataType": "NUMERIC"});
    let (status, answer) = client
        .attempt(Method::POST, "/api/public/scores", &json!([score(json!(1)), score(json!("x"))]))
        .await;
    assert_eq!((status, &answer["accepted"], &answer["rejected"]), (207, &json!(1), &json!(1)));
    client.post("/api/public/scores", &score(json!(2))).await;
    let scores = client.get("/api/v1/scores").await;
    assert_eq!((scores["items"].as_array().unwrap().len(), &scores["items"][0]["value"]), (1, &json!(2.0)));
    client.call(Method::DELETE, "/api/public/scores/vote", &Value::Null).await;
    assert_eq!(client.get("/api/v1/scores").await["items"], json!([]));
}

#[tokio::test]
async fn a_route_that_is_not_served_and_a_body_that_is_too_large_say_so() {
    let client = project();
    for (method, path) in [(Method::GET, "/api/public/sessions/s"), (Method::PUT, "/api/public/scores")] {
        let (status, answer) = client.attempt(method, path, &Value::Null).await;
        assert!(status == 404 && answer["message"].as_str().unwrap().contains("does not serve"), "{answer}");
    }
    let (status, answer) =
        client.attempt(Method::POST, INGESTION, &json!({"batch": ["x".repeat(16 << 20)]})).await;
    assert!(status == 413 && answer["message"].as_str().unwrap().contains("16 MiB"), "{answer}");
    for path in ["/api/public/v2/prompts/misspelt", "/api/public/v2/datasets/absent"] {
        client.attempt(Method::GET, path, &Value::Null).await;
    }
    let notices = refused_requests(&client).await;
    assert!(notices.contains("GET /api/public/sessions") && notices.contains("16 MiB"), "{notices}");
    assert!(notices.contains("misspelt") && !notices.contains("absent"), "{notices}");
}

#[tokio::test]
async fn every_kind_of_input_counts_and_audio_with_no_listed_price_is_a_doubt() {
    let client = project();
    let usage = json!({"input": 100, "input_modality_4": 400, "input_audio_tokens": 500, "output": 10});
    let call = json!({"id": "c", "traceId": trace_id(1), "model": "gpt-4o", "usageDetails": usage});
    ingest(&client, &[event("generation-create", 0, call)]).await;
    let call = &client.trace(1).await["calls"][0];
    assert_eq!(call["usage"]["input_tokens"], 1000);
    assert!(call["price_doubts"].to_string().contains("audio tokens"), "{call}");
}
