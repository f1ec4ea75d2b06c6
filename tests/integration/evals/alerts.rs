use std::collections::BTreeMap;
use std::time::Duration;

use axum::response::IntoResponse;
use reqwest::Method;
use serde_json::{Value, json};
use spanledger_model::Timestamp;

use super::remote::{Remote, fault};
use super::{QUICK, answer, call};
use crate::support::{Server, SpanBuilder, chat, eventually, trace_id};

fn ago(span: SpanBuilder, seconds: u64, duration_ms: u64) -> SpanBuilder {
    span.at_unix_ms(Timestamp::now().0 as u64 / 1_000_000 - seconds * 1000, duration_ms)
}

fn config(remote: &Remote) -> String {
    format!(
        "{QUICK}base_url = 'https://ledger.example'\n[alerts.webhooks.ops]\nurl = '{}/hook'\n",
        remote.url
    )
}

async fn told(remote: &Remote, count: usize) -> Vec<Value> {
    let all =
        eventually("notifications", async || Some(remote.received()).filter(|all| all.len() >= count)).await;
    all.into_iter().map(|request| request.body).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn an_alert_tells_of_firing_and_recovery_once_across_faults_and_restarts() {
    let remote = Remote::start(|_, earlier| {
        (Duration::ZERO, if earlier.is_empty() { fault(503, "1") } else { "ok".into_response() })
    })
    .await;
    let alert = "[[alerts.rules]]\nproject = 'shop'\nname = 'errors'\nmetric = 'error_rate'\nabove = 0.3\nwindow_seconds = 3600";
    let mut server = Server::with_config(&format!("{}{alert}", config(&remote)));
    let client = server.client("shop");
    client.send(&[ago(answer(1, "Q", "A").failed("boom"), 5, 10), ago(answer(2, "Q", "A"), 5, 10)]).await;
    let firing = told(&remote, 2).await;
    assert_eq!(firing[0], firing[1]);
    let (text, url) = (firing[1]["text"].as_str().unwrap(), firing[1]["url"].as_str().unwrap());
    assert!(text.starts_with("Firing: errors (shop)\nThe error rate is 50.0% over the last 1 h"), "{text}");
    let evidence =
        client.get(&url.replace("https://ledger.example/", "/api/v1/").replace("project=shop&", "")).await;
    assert_eq!(
        (evidence["items"].as_array().unwrap().len(), &evidence["items"][0]["trace_id"]),
        (1, &json!(trace_id(1)))
    );
    let delivered = async || {
        client.get("/api/v1/alerts/errors").await["notifications"][0]["deliveries"][0]["delivered_at"]
            .is_string()
    };
    eventually("the delivery to be recorded", async || delivered().await.then_some(())).await;

    server.kill();
    server.start_again();
    server
        .client("shop")
        .send(&(3..9).map(|trace| ago(answer(trace, "Q", "A"), 5, 10)).collect::<Vec<_>>())
        .await;
    let statuses: Value = told(&remote, 3).await.iter().map(|body| body["status"].clone()).collect();
    assert_eq!(statuses, json!(["firing", "firing", "resolved"]));
}

#[tokio::test(flavor = "multi_thread")]
async fn every_metric_fires_past_its_limit_and_not_before() {
    let remote = Remote::start(|_, _| (Duration::ZERO, "ok".into_response())).await;
    let server = Server::with_config(&config(&remote).replace("0.3", "1"));
    let client = server.client("shop");
    let runaway = |id| {
        let call = chat(1, id, "gpt-4.1", 1000, 100)
            .under(99)
            .with("session.id", "<!channel>")
            .with("user.id", "ann");
        ago(
            call.with("gen_ai.usage.cache_read.input_tokens", 0)
                .with("gen_ai.response.finish_reasons", json!(["length"])),
            60 - 5 * id,
            2000,
        )
    };
    client.send(&[runaway(1), runaway(2), runaway(3), ago(answer(2, "Q", "A"), 4000, 10)]).await;
    client.settled().await;
    call(&client, Method::POST, "/scores", json!({"name": "good", "trace_id": trace_id(1), "value": 0.2}))
        .await;

    let cases = [
        (json!({"metric": "cost"}), "above", 0.008, 0.009),
        (json!({"metric": "cost"}), "rises_by", 1.5, 2.5),
        (json!({"metric": "latency"}), "above", 1500.0, 2500.0),
        (json!({"metric": "cache_hit_rate"}), "below", 0.1, 0.0),
        (json!({"metric": "score", "score": "good"}), "below", 0.3, 0.1),
        (json!({"metric": "session_calls"}), "above", 2.0, 3.0),
        (json!({"metric": "user_cost"}), "above", 0.008, 0.009),
        (json!({"metric": "findings", "finding": "output_truncated"}), "above", 0.0, 9.0),
    ];
    for (alert, key, passed, kept) in &cases {
        for (prefix, limit) in [("calm", kept), ("fires", passed)] {
            let mut alert = alert.clone();
            (alert[*key], alert["window_seconds"]) = (json!(limit), json!(3600));
            call(
                &client,
                Method::PUT,
                &format!("/alerts/{prefix}-{}-{key}", alert["metric"].as_str().unwrap()),
                alert,
            )
            .await;
        }
    }
    call(&client, Method::PUT, "/alerts/fires-silence", json!({"metric": "silence", "window_seconds": 8}))
        .await;
    let fired: BTreeMap<String, Value> = told(&remote, cases.len() + 1)
        .await
        .into_iter()
        .map(|body| (body["alert"].as_str().unwrap().to_owned(), body))
        .collect();
    assert!(
        fired.len() == cases.len() + 1 && fired.keys().all(|name| name.starts_with("fires")),
        "{fired:#?}"
    );
    let session = &fired["fires-session_calls-above"];
    assert_eq!(session["url"], "https://ledger.example/sessions/%3C%21channel%3E?project=shop");
    assert!(!session["text"].as_str().unwrap().contains("<!channel>"));

    client.send(&[answer(3, "Q", "A")]).await;
    let recovery = told(&remote, cases.len() + 2).await.remove(cases.len() + 1);
    assert_eq!((&recovery["alert"], &recovery["status"]), (&json!("fires-silence"), &json!("resolved")));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_alert_that_is_deleted_while_it_fires_is_resolved() {
    let remote = Remote::start(|_, _| (Duration::ZERO, "ok".into_response())).await;
    let configured = "[[alerts.rules]]\nproject = 'shop'\nname = 'filed'\nmetric = 'cost'\nabove = 0.001";
    let mut server = Server::with_config(&format!("{}{configured}", config(&remote)));
    let client = server.client("shop");
    call(&client, Method::PUT, "/alerts/slow", json!({"metric": "latency", "above": 1})).await;
    client.send(&[ago(answer(1, "Q", "A"), 5, 10)]).await;
    told(&remote, 2).await;
    call(&client, Method::DELETE, "/alerts/slow", Value::Null).await;
    let resolved = told(&remote, 3).await.remove(2);
    assert_eq!(
        json!([resolved["alert"], resolved["status"], resolved["metric"]]),
        json!(["slow", "resolved", "latency"])
    );

    server.restart_with(&config(&remote));
    let resolved = told(&remote, 4).await.remove(3);
    assert!(
        resolved["alert"] == "filed" && resolved["text"].as_str().unwrap().contains("was deleted"),
        "{resolved}"
    );
}
