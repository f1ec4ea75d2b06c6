//! What helps to narrow a list: the histogram, facets, completion, saved filters and ids.

use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::{answer, get, shop};
use crate::support::{project, trace_id};

#[tokio::test]
async fn each_bar_and_facet_counts_the_rows_that_it_leads_to() {
    let client = shop().await;
    for (list, rows, failed) in [("sessions", 2, 1), ("traces", 3, 1), ("spans", 9, 2)] {
        let count = async |parameters: &[(&str, &str)]| {
            get(&client, list, parameters).await["items"].as_array().unwrap().len()
        };
        let histogram = get(&client, "histogram", &[("list", list)]).await;
        let bars = histogram["bars"].as_array().unwrap();
        let sum = |name: &str| bars.iter().map(|bar| bar[name].as_u64().unwrap()).sum::<u64>();
        assert_eq!((sum("count"), sum("failed")), (rows, failed), "{list}");
        for bar in bars.iter().filter(|bar| bar["count"] != 0) {
            assert_eq!(
                bar["count"],
                count(&["from", "to"].map(|end| (end, bar[end].as_str().unwrap()))).await,
                "{list} {bar}"
            );
        }
        let facets = get(&client, "facets", &[("list", list)]).await;
        assert!(facets["items"].as_array().unwrap().len() >= 4);
        for facet in facets["items"].as_array().unwrap() {
            for found in facet["values"].as_array().unwrap() {
                let term = format!("{}:{}", facet["field"].as_str().unwrap(), found["value"]);
                assert_eq!(found["count"], count(&[("q", &term)]).await, "{list} {term}");
            }
        }
    }
    assert_eq!(get(&project(), "histogram", &[]).await, json!({"count": 0, "bars": []}));
    assert_eq!(get(&project(), "facets", &[("list", "traces")]).await["items"], json!([]));
}

#[tokio::test]
async fn completion_offers_fields_and_the_projects_values() {
    let client = shop().await;
    let cases = [
        ("東京 mod", 3, vec!["model:"]),
        ("-model:", 7, vec!["claude-haiku-4-5 ", "gpt-4o ", "house-model "]),
        ("tool:SEA", 5, vec!["mcp__docs__search "]),
        ("name:inv", 5, vec!["\"invoke_agent support\" "]),
        ("prompt:gr", 7, vec!["greeting "]),
        ("has:fall", 4, vec!["fallback "]),
        ("attr.pla", 5, vec!["plan:"]),
        ("attr.plan:", 10, vec!["Gold "]),
        ("score.", 6, vec![]),
        ("score.tone:", 11, vec![]),
    ];
    for (typed, start, expected) in cases {
        let completion = get(&client, "filter/completion", &[("q", typed)]).await;
        let texts: Vec<&Value> =
            completion["items"].as_array().unwrap().iter().map(|item| &item["text"]).collect();
        assert_eq!((&completion["start"], json!(texts)), (&json!(start), json!(expected)), "{typed}");
    }
    let completion = get(&client, "filter/completion", &[("q", "mod kind:llm"), ("caret", "3")]).await;
    assert_eq!(
        (&completion["items"][0]["text"], &completion["mistake"]["start"]),
        (&json!("model:"), &json!(9))
    );
}

#[tokio::test]
async fn filters_are_saved_replaced_and_removed() {
    let client = project();
    let path = "/api/v1/saved-filters/Dear%2Fslow";
    for (filter, status) in
        [("cost>1", StatusCode::OK), ("cost>2", StatusCode::OK), ("cost>x", StatusCode::BAD_REQUEST)]
    {
        let request = client.request(Method::PUT, path).json(&json!({"q": filter, "list": "traces"}));
        assert_eq!(request.send().await.unwrap().status(), status);
    }
    assert_eq!(
        get(&client, "saved-filters", &[]).await["items"],
        json!([{"name": "Dear/slow", "q": "cost>2", "list": "traces"}])
    );
    assert_eq!(get(&project(), "saved-filters", &[]).await["items"], json!([]));
    client.request(Method::DELETE, path).send().await.unwrap();
    assert_eq!(get(&client, "saved-filters", &[]).await["items"], json!([]));
}

#[tokio::test]
async fn an_id_leads_to_what_it_names() {
    let client = shop().await;
    let cases = [
        ("00000000-0000-0000-0000-000000000002", json!({"kind": "trace", "trace_id": trace_id(2)})),
        (" s1 ", json!({"kind": "session", "session_id": "s1"})),
        ("Bob", json!({"kind": "user", "user_id": "Bob"})),
        (
            "resp-1",
            json!({"kind": "response", "session_id": "s1", "trace_id": trace_id(1), "call_id": "0000000000000002"}),
        ),
    ];
    for (id, expected) in cases {
        assert_eq!(get(&client, "lookup", &[("id", id)]).await, expected);
        assert_eq!(answer(&project(), "lookup", &[("id", id)]).await.0, StatusCode::NOT_FOUND);
    }
}
