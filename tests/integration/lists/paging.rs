use std::collections::HashSet;

use serde_json::Value;

use super::{Parameters, get, project_with, short_ids};
use crate::support::{Client, SpanBuilder, chat};

/// Many share a start, a cost or a duration, and a session's traces lie far apart.
fn crowd(traces: u64, sessions: u64) -> Vec<SpanBuilder> {
    let call = |number: u64| {
        (chat(number.into(), 1, "gpt-4o", 100 * (number % 7), 10).at(number / 3 * 60_000, 100 * (number % 5)))
            .with("session.id", format!("s{}", number % sessions))
            .with("user.id", if number % 250 == 1 { "rare" } else { "usual" })
    };
    (1..=traces).map(call).collect()
}

async fn all_rows(
    client: &Client,
    list: &str,
    parameters: Parameters<'_>,
    mut cursor: String,
) -> (Vec<String>, Vec<Value>) {
    let (mut ids, mut rows) = (Vec::new(), Vec::new());
    loop {
        let page = get(client, list, &[parameters, &[("cursor", &cursor)]].concat()).await;
        ids.extend(short_ids(list, &page));
        rows.extend(page["items"].as_array().unwrap().clone());
        let Some(next) = page["next_cursor"].as_str() else { return (ids, rows) };
        cursor = next.to_owned();
    }
}

fn rank(row: &Value, sort: &str) -> f64 {
    let totals = row.get("totals").unwrap_or(row);
    let time = row.get("last_trace_time").unwrap_or(&row["start_time"]).as_str().unwrap();
    match sort {
        "time" => time.parse::<jiff::Timestamp>().unwrap().as_second() as f64,
        "cost" => totals["cost_usd"].as_f64().unwrap(),
        "tokens" => {
            totals["usage"]["input_tokens"].as_f64().unwrap()
                + totals["usage"]["output_tokens"].as_f64().unwrap()
        }
        _ => row["duration_ms"].as_f64().unwrap(),
    }
}

#[tokio::test]
async fn pages_neither_skip_nor_repeat_in_any_order() {
    let spans = crowd(130, 47);
    let client = project_with(&spans).await;
    for _ in 0..3 {
        client.send(&spans).await;
    }
    client.settled().await;
    for (list, rows) in [("sessions", 47), ("traces", 130), ("spans", 130)] {
        for (sort, order) in ["time", "cost", "tokens", "duration"]
            .into_iter()
            .flat_map(|sort| [(sort, "asc"), (sort, "desc")])
        {
            let (ids, found) =
                all_rows(&client, list, &[("sort", sort), ("order", order), ("limit", "44")], String::new())
                    .await;
            assert_eq!(
                (ids.len(), HashSet::<&String>::from_iter(&ids).len()),
                (rows, rows),
                "{list} {sort} {order}"
            );
            let sign = if order == "asc" { 1.0 } else { -1.0 };
            assert!(found.iter().map(|row| sign * rank(row, sort)).is_sorted(), "{list} {sort} {order}");
        }
    }
}

#[tokio::test]
async fn rare_rows_are_found_beyond_the_first_window() {
    let client = project_with(&crowd(3400, 3100)).await;
    let rare: Vec<u64> = (1..=3400).step_by(250).collect();
    for order in ["asc", "desc"] {
        let parameters =
            [("q", "user:rare"), ("limit", "5"), ("order", order), ("from", "2026-03-01T00:00:00Z")];
        let mut expected: Vec<String> = rare.iter().map(|number| format!("{number:x}")).collect();
        if order == "desc" {
            expected.reverse();
        }
        assert_eq!(all_rows(&client, "traces", &parameters, String::new()).await.0, expected);
        for list in ["sessions", "spans"] {
            let (ids, _) = all_rows(&client, list, &parameters, String::new()).await;
            assert_eq!(
                (ids.len(), HashSet::<&String>::from_iter(&ids).len()),
                (rare.len(), rare.len()),
                "{list} {order}"
            );
        }
    }
}

#[tokio::test]
async fn a_session_that_goes_on_keeps_its_page() {
    let client = project_with(&crowd(9, 9)).await;
    let first = get(&client, "sessions", &[("limit", "4")]).await;
    client.send(&[chat(99, 1, "gpt-4o", 1, 1).at(3_600_000, 1).with("session.id", "s1")]).await;
    client.settled().await;
    let cursor = first["next_cursor"].as_str().unwrap().to_owned();
    let (rest, _) = all_rows(&client, "sessions", &[("limit", "4")], cursor).await;
    assert_eq!([short_ids("sessions", &first), rest].concat().join(" "), "s0 s8 s7 s6 s5 s4 s3 s2 s1");
    assert_eq!(short_ids("sessions", &get(&client, "sessions", &[("limit", "1")]).await), ["s1"]);
}
