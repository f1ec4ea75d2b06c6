use std::time::Duration;

use axum::Json;
use axum::response::IntoResponse;
use reqwest::Method;
use serde_json::{Value, json};

use super::datasets::import;
use super::remote::Remote;
use super::{QUICK, answer, call, eval_run, items, latest_report, scores};
use crate::support::{Server, trace_id};

#[tokio::test(flavor = "multi_thread")]
async fn a_run_s_traces_are_left_out_of_dashboards_and_rules_unless_asked() {
    let server = Server::with_config(QUICK);
    let client = server.client("shop");
    import(&client, "letters/import", "input,expected\njoins,A\nown,A").await;
    for (rule, filter) in [("live", ""), ("either", "status:ok OR status:error"), ("all", "traffic:*")] {
        let graders = json!([{"type": "contains", "expected": "A"}]);
        call(
            &client,
            Method::PUT,
            &format!("/evals/rules/{rule}"),
            json!({"filter": filter, "sample_rate": 1, "graders": graders}),
        )
        .await;
    }
    client.send(&[answer(1, "Q", "A")]).await;
    let exporter = client.clone();
    let app = Remote::start(move |request, _| {
        let parent: Vec<&str> = request.headers["traceparent"].to_str().unwrap().split('-').collect();
        let joined = answer(u128::from_str_radix(parent[1], 16).unwrap(), "Q", "A")
            .under(u64::from_str_radix(parent[2], 16).unwrap());
        let (span, reply) = match request.body["input"] == "joins" {
            true => (joined, json!({"output": "A"})),
            false => (answer(2, "Q", "A"), json!({"output": "A", "trace_id": trace_id(2)})),
        };
        let span = span.with("deployment.environment.name", "production");
        tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(exporter.send(&[span])));
        (Duration::ZERO, Json(reply).into_response())
    })
    .await;
    // Longer than a trace takes to be complete, so the rules would have graded it before the run does.
    let (status, said) =
        eval_run(&client, &["--endpoint", &app.url, "--concurrency", "1", "--trace-wait", "12"]).await;
    assert_eq!((status, &latest_report(&client).await["summary"]["cost_usd"]), (0, &json!(0.0056)), "{said}");

    scores(&client, "rule=all", 3).await;
    for rule in ["live", "either"] {
        assert_eq!(scores(&client, &format!("rule={rule}"), 1).await[0]["target"]["trace_id"], trace_id(1));
    }
    let usage = client.get("/api/v1/usage?group_by=traffic").await;
    let rows = Value::from_iter(
        usage["rows"].as_array().unwrap().iter().map(|row| json!([row["key"], row["totals"]["cost_usd"]])),
    );
    assert_eq!(
        (&usage["totals"]["cost_usd"], rows),
        (&json!(0.0084), json!([["eval", 0.0056], ["live", 0.0028]]))
    );
    for (filter, cost, leaves_out) in
        [("", 0.0028, true), ("traffic:eval", 0.0056, false), ("traffic:*", 0.0084, false)]
    {
        let dashboard = client.get(&format!("/api/v1/dashboards/overview?q={filter}")).await;
        let opened = client.get(&format!("/api/v1/drill-down?measure=cost&q={filter}")).await;
        assert_eq!((&dashboard["leaves_out_evals"], &opened["value"]), (&json!(leaves_out), &json!(cost)));
        assert!(
            dashboard["panels"][0].to_string().contains(&format!(":{cost}")),
            "{}",
            dashboard["panels"][0]
        );
    }
    assert_eq!(items(&client, "/traces").await.len(), 3);

    let (_, said) = eval_run(&client, &["--", "sh", "-c", "echo $OTEL_RESOURCE_ATTRIBUTES"]).await;
    assert!(
        said.contains(&format!(
            "spanledger.eval.run={}",
            latest_report(&client).await["run"]["id"].as_str().unwrap()
        )),
        "{said}"
    );
}
