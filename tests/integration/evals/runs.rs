use std::time::Duration;

use axum::Json;
use axum::response::IntoResponse;
use reqwest::Method;
use serde_json::json;

use super::datasets::import;
use super::remote::{Remote, fault};
use super::{answer, call, eval_run, latest_report};
use crate::support::project;

pub const CASES: &str = "id,input,expected\nup,abc,ABC\nsame,123,123\nflaky,xyz,XYZ\n";

#[tokio::test]
async fn a_regression_against_the_baseline_fails_the_command() {
    let (client, folder) = (project(), tempfile::tempdir().unwrap());
    let (cases, junit) = (folder.path().join("cases.csv"), folder.path().join("out/junit.xml"));
    std::fs::write(&cases, CASES).unwrap();
    let (status, said) =
        eval_run(&client, &["--cases", cases.to_str().unwrap(), "--name", "main", "--", "tr", "a-z", "A-Z"])
            .await;
    assert!(
        status == 0 && said.contains("pass rate  100.0%") && said.contains("cost       unknown"),
        "{said}"
    );

    let flaky = "if [ $SPANLEDGER_CASE_ID = flaky ] && [ $SPANLEDGER_TRIAL -gt 2 ]; then echo '<no>'; else tr a-z A-Z; fi";
    let against_main = async |limit: &str| {
        let options =
            ["-n", "4", "--baseline", "main", "--max-regression", limit, "--junit", junit.to_str().unwrap()];
        eval_run(&client, &[&options[..], &["--", "sh", "-c", flaky]].concat()).await
    };
    let (status, said) = against_main("10%").await;
    assert!(
        status == 1 && said.contains("flaky  1/1 to 2/4") && said.contains("fell by 16.7 points"),
        "{said}"
    );
    assert!(std::fs::read_to_string(&junit).unwrap().contains(r#"tests="4" failures="2" errors="0""#));
    let report = latest_report(&client).await;
    let of_two = &report["summary"]["by_k"][1];
    assert!((of_two["pass_at_k"].as_f64().unwrap() - 17.0 / 18.0).abs() < 1e-9);
    assert!((of_two["pass_all_k"].as_f64().unwrap() - 13.0 / 18.0).abs() < 1e-9);
    let trace = client
        .get(&format!("/api/v1/traces/{}", report["cases"][0]["trials"][0]["trace_id"].as_str().unwrap()))
        .await;
    assert_eq!(trace["spans"][0]["name"], "eval letters");
    assert_eq!(against_main("0.2").await.0, 0);

    for (arguments, cause) in [
        (&["--baseline", "mian", "--", "cat"][..], "no finished run `mian`"),
        (&["--", "no-such-app"], "cannot run `no-such-app`"),
        (&["--timeout", "0.2", "--", "sh", "-c", "sleep 600; true"], "no answer within 0.2 s"),
    ] {
        let (status, said) = eval_run(&client, arguments).await;
        assert!(status == 2 && said.contains(cause), "{said}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_endpoint_s_spans_give_each_trial_its_cost() {
    let client = project();
    import(&client, "letters/import", CASES).await;
    let graders = json!({"graders": [{"type": "exact"}, {"type": "limits", "max_steps": 1}]});
    call(&client, Method::PUT, "/datasets/letters", graders).await;
    let exporter = client.clone();
    let app = Remote::start(move |request, _| {
        let parent: Vec<&str> = request.headers["traceparent"].to_str().unwrap().split('-').collect();
        let output = request.body["input"].as_str().unwrap().to_uppercase();
        let span = answer(u128::from_str_radix(parent[1], 16).unwrap(), "Q", &output)
            .under(u64::from_str_radix(parent[2], 16).unwrap());
        let export = || tokio::runtime::Handle::current().block_on(exporter.send(&[span]));
        tokio::task::block_in_place(export);
        (
            Duration::ZERO,
            if output == "XYZ" { fault(500, "0") } else { Json(json!({"output": output})).into_response() },
        )
    })
    .await;
    let arguments = [
        "--endpoint",
        &app.url,
        "--header",
        "X-Team: a",
        "--concurrency",
        "1",
        "--trace-wait",
        "0",
        "--min-pass-rate",
        "0.9",
    ];
    let (status, said) = eval_run(&client, &arguments).await;
    assert!(status == 1 && said.contains("66.7%, below 90.0%") && said.contains("answered 500"), "{said}");
    let summary = &latest_report(&client).await["summary"];
    assert_eq!(
        (&summary["cost_usd"], &summary["app_errors"], &summary["ungraded"]),
        (&json!(0.0084), &json!(1), &json!(0))
    );
    assert_eq!(app.received()[0].headers["x-team"], "a");

    let (status, said) = eval_run(&client, &["--", "tr", "a-z", "A-Z"]).await;
    assert!(status == 2 && said.contains("No trace arrived"), "{said}");
}
