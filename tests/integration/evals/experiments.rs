use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use reqwest::Method;
use serde_json::{Value, json};

use super::datasets::import;
use super::remote::{Remote, fault};
use super::{attempt, call, refusal, text};
use crate::support::{Client, Server, eventually};

fn experiment(model: &str, budget_usd: f64) -> Value {
    let variants =
        json!([{"prompt": "shout", "version": 1}, {"prompt": "shout", "version": 1, "model": model}]);
    json!({"variants": variants, "plan": {"dataset": "letters", "budget_usd": budget_usd}})
}

async fn ended(client: &Client, started: &Value) -> Value {
    let path = format!("/api/v1/evals/experiments/{}", started["id"].as_str().unwrap());
    eventually("the experiment to end", async || {
        Some(client.get(&path).await).filter(|found| found["state"] != "running")
    })
    .await
}

#[tokio::test(flavor = "multi_thread")]
async fn an_experiment_compares_two_models_within_its_budget() {
    let remote = Remote::start(|request, _| {
        let (model, question) = (request.body["model"].as_str().unwrap(), request.body["messages"][1]["content"].as_str().unwrap());
        let answer = if model == "gpt-4.1-nano" && question.ends_with('0') { "=1+1".into() } else { question.to_uppercase() };
        let reply = json!({"choices": [{"message": {"content": answer}}], "usage": {"prompt_tokens": 1000, "completion_tokens": 100}});
        let delay = Duration::from_secs((model == "gpt-4o").into());
        (delay, if model == "gpt-4o-mini" { fault(401, "0") } else { Json(reply).into_response() })
    })
    .await;
    let server =
        Server::with_config(&format!("[evals.endpoints.openai]\nurl = '{}'\nmodel = 'gpt-4.1'", remote.url));
    let client = server.client("shop");
    let cases: String = (1..=20).map(|number| format!("q{number},Q{number},Oslo\n")).collect();
    import(&client, "letters/import", format!("input,expected,shop\n{cases}")).await;
    for system in ["Shout for {{shop}}.", "In {{language}}."] {
        client
            .post(
                "/api/v1/prompt-registry",
                &json!({"name": "shout", "prompt": [{"role": "system", "content": system}]}),
            )
            .await;
    }
    let start = async |body: Value| call(&client, Method::POST, "/evals/experiments", body).await;

    let mut unfilled = experiment("gpt-4.1", 1.0);
    unfilled["variants"][1]["version"] = 2.into();
    assert!(
        refusal(&client, Method::POST, "/evals/experiments", unfilled).await.contains("variable `language`")
    );
    assert_eq!(
        attempt(&client, Method::POST, "/evals/experiments", experiment("homemade", 1.0)).await.0,
        StatusCode::CONFLICT
    );
    assert!(remote.received().is_empty());

    let whole = ended(&client, &start(experiment("gpt-4.1-nano", 1.0)).await).await;
    // A call costs $0.0028 and $0.00014.
    assert_eq!(
        json!([whole["state"], whole["done_trials"], whole["spent_usd"]]),
        json!(["finished", 40, 0.0588])
    );
    assert_eq!(remote.received()[0].body["messages"][0]["content"], "Shout for Oslo.");
    let path = format!(
        "/api/v1/evals/runs/{}/compare/{}",
        whole["run_id"].as_str().unwrap(),
        whole["baseline_id"].as_str().unwrap()
    );
    let comparison = client.get(&path).await;
    assert_eq!(comparison["run"]["name"], "shout v1 · gpt-4.1-nano");
    let change = &comparison["pass_rate_change"];
    assert!(change["mean"] == -0.1 && change["high"].as_f64() > Some(0.0), "{change}");
    let summary = text(&client, &format!("{path}/export")).await;
    assert!(
        summary.contains(r#""0.0028","0.0028","0.0028","0.00014","0.00014","0.00014","-0.00266""#),
        "{summary}"
    );
    let cases = text(&client, &format!("{path}/export?table=cases")).await;
    assert!(
        cases.lines().count() == 21 && cases.contains(r#""regressed","q10""#) && cases.contains("\"'=1+1\""),
        "{cases}"
    );
    client.settled().await;
    assert_eq!(client.get("/api/v1/usage?q=traffic:eval").await["totals"]["cost_usd"], whole["spent_usd"]);

    let short = ended(&client, &start(experiment("gpt-4.1-nano", 0.01)).await).await;
    assert_eq!(
        json!([short["state"], short["done_trials"], short["spent_usd"]]),
        json!(["out_of_budget", 6, 0.00882])
    );
    let refused = ended(&client, &start(experiment("gpt-4o-mini", 1.0)).await).await;
    assert_eq!(json!([refused["state"], refused["failed_calls"]]), json!(["failed", 3]));
    let report = client.get(&format!("/api/v1/evals/runs/{}", refused["run_id"].as_str().unwrap())).await;
    assert_eq!(
        (&report["summary"]["pass_rate"]["mean"], &report["run"]["gate"]["passed"]),
        (&Value::Null, &json!(false))
    );

    let mut unjudged = experiment("gpt-4.1-nano", 1.0);
    unjudged["plan"]["graders"] = json!([{"type": "judge", "rubric": "correctness", "model": "gpt-4o-mini"}]);
    let unjudged = ended(&client, &start(unjudged).await).await;
    assert!(
        unjudged["state"] == "failed" && unjudged["last_error"].to_string().contains("answered 401"),
        "{unjudged}"
    );

    let mut long = experiment("gpt-4o", 100.0);
    long["plan"]["trials"] = 100.into();
    let long = start(long).await;
    call(
        &client,
        Method::POST,
        &format!("/evals/experiments/{}/stop", long["id"].as_str().unwrap()),
        Value::Null,
    )
    .await;
    assert_eq!(ended(&client, &long).await["state"], "stopped");
}
