//! The roll-ups give the same answers as the ledger, and are never stale.

use reqwest::Method;
use serde_json::Value;

use crate::support::{ClickHouse, Client, Server, chat, eventually, span, trace_id};
use crate::usage::{GROUPINGS, HOUR_MS, run};

/// True of every call, and beyond what the roll-ups can answer.
const FROM_THE_CALLS: &str = "(cost>=0)";

fn without_filters(answer: &mut Value) {
    match answer {
        Value::Object(fields) => {
            fields.remove("q");
            fields.remove("filter");
            fields.values_mut().for_each(without_filters);
        }
        Value::Array(items) => items.iter_mut().for_each(without_filters),
        _ => {}
    }
}

async fn assert_same_answers(client: &Client, paths: &[String]) {
    for path in paths {
        let mut rolled = client.get(path).await;
        let mut direct = client.get(&format!("{path}%20{FROM_THE_CALLS}")).await;
        [&mut rolled, &mut direct].into_iter().for_each(without_filters);
        assert_eq!(rolled, direct, "{path}");
    }
}

async fn all_rolled_up(clickhouse: &ClickHouse, periods: &str) {
    let waiting = format!(
        "SELECT count() FROM (SELECT 1 FROM ledger0.periods WHERE {periods} GROUP BY period_minutes, start
         HAVING max(rolled_version) != start + toInt64(sum(writes)))"
    );
    eventually("the roll-ups", async || (clickhouse.query(0, &waiting) == "0").then_some(())).await
}

#[tokio::test]
async fn rolled_up_hours_and_days_give_the_answers_of_their_calls() {
    let clickhouse = ClickHouse::start(2);
    let server = Server::with("", &["--clickhouse-url", &clickhouse.new_database()], &[]);
    let (client, mut random) = (server.client("large"), fastrand::Rng::with_seed(3));
    let mut spans: Vec<_> = (1..=60).flat_map(|trace| run(trace, &mut random)).collect();
    spans.extend((1..=1000).map(|id| chat(100, id, "gpt-4o", id, 1).at(200 * HOUR_MS + id * 20_000, id)));
    client.send(&spans).await;
    client.settled().await;
    all_rolled_up(&clickhouse, "period_minutes > 1").await;

    // Both ends cut an hour that has calls.
    let within = "from=2026-03-10T07:50:00Z&to=2026-03-10T13:01:00Z&q=-model:claude*";
    let groupings = GROUPINGS
        .iter()
        .flat_map(|by| [format!("usage?group_by={by}&q="), format!("usage?group_by={by}&{within}")]);
    let dashboards =
        ["overview", "cost", "cache", "tools", "waste", "errors", "users"].into_iter().flat_map(|name| {
            ["2026-03-10T07:50:00Z", "2026-03-01T00:00:00Z"]
                .map(|from| format!("dashboards/{name}?from={from}&to=2026-04-01T00:00:00Z&q="))
        });
    let paths: Vec<String> = groupings
        .chain(dashboards)
        .chain(
            ["prompts?q=", "usage?q=-notice:unread_model_call", "usage?group_by=session&q=-user:nobody"]
                .map(str::to_owned),
        )
        .map(|path| format!("/api/v1/{path}"))
        .collect();
    assert_same_answers(&client, &paths).await;

    // A late root moves a trace to another agent, a late call joins an hour, and an erasure empties others.
    let root = span(100, 5000)
        .with("gen_ai.operation.name", "invoke_agent")
        .with("gen_ai.agent.name", "late")
        .at(200 * HOUR_MS, 1);
    client.send(&[root, chat(101, 1, "gpt-4o", 7, 7).at(201 * HOUR_MS, 5)]).await;
    let erasure =
        client.request(Method::DELETE, &format!("/api/v1/traces/{}", trace_id(1))).send().await.unwrap();
    assert!(erasure.status().is_success());
    let by_agent = ["agent", "session"].map(|by| format!("/api/v1/usage?group_by={by}&q="));
    assert_same_answers(&client, &by_agent).await;
    all_rolled_up(&clickhouse, "period_minutes > 1").await;
    assert_same_answers(&client, &by_agent).await;

    // The answers do come from the roll-ups.
    let dashboards = ["tools", "errors", "users"]
        .map(|name| format!("/api/v1/dashboards/{name}?from=2026-03-01T00:00:00Z&to=2026-04-01T00:00:00Z"));
    let mut tiles = Vec::new();
    for path in &dashboards {
        tiles.push(client.get(path).await["panels"].as_array().unwrap()[..3].to_vec());
    }
    for shard in 0..2 {
        clickhouse.query(shard, "TRUNCATE TABLE ledger0.calls_local");
        clickhouse.query(shard, "TRUNCATE TABLE ledger0.events_local");
    }
    assert!(client.get("/api/v1/usage").await["totals"]["model_calls"].as_u64().unwrap() > 1000);
    for (path, before) in dashboards.iter().zip(tiles) {
        assert_eq!(client.get(path).await["panels"].as_array().unwrap()[..3], before, "{path}");
    }
}

#[tokio::test]
async fn a_busy_minute_is_rolled_up_before_its_hour_ends() {
    let clickhouse = ClickHouse::start(1);
    let server = Server::on_database(&clickhouse.new_database());
    let client = server.client("busy");
    let minute_ms = (jiff::Timestamp::now().as_millisecond() as u64 / 60_000 - 1) * 60_000;
    let call = |id: u64| {
        let user = format!("user{}", id % 7);
        chat(u128::from(id / 10), id, "gpt-4o", id, 1)
            .with("user.id", user)
            .at_unix_ms(minute_ms + id * 10, 5)
    };
    client.send(&Vec::from_iter((10..1110).map(call))).await;
    all_rolled_up(&clickhouse, "period_minutes = 1").await;
    // Its buckets are minutes, so no hour's roll-up can serve it.
    let at = |milliseconds: u64| jiff::Timestamp::from_millisecond(milliseconds as i64).unwrap();
    let within = format!("from={}&to={}&q=", at(minute_ms - 600_000), at(minute_ms + 60_000));
    let paths = ["overview", "users"].map(|name| format!("/api/v1/dashboards/{name}?{within}"));
    assert_same_answers(&client, &paths).await;

    client.send(&[call(2000)]).await;
    assert_same_answers(&client, &paths).await;
    all_rolled_up(&clickhouse, "period_minutes = 1").await;
    let before = client.get(&paths[1]).await["panels"][0].clone();
    clickhouse.query(0, "TRUNCATE TABLE ledger0.calls");
    assert_eq!(client.get(&paths[1]).await["panels"][0], before);
}

#[tokio::test]
async fn dashboards_of_a_million_sessions_fit_into_little_memory() {
    let clickhouse = ClickHouse::start(1);
    let server =
        Server::with("engine_memory_mib = 300", &["--clickhouse-url", &clickhouse.new_database()], &[]);
    let client = server.client("many");
    // Sending them would take minutes. Each has one call, on one of the first ten days of March.
    clickhouse.query(
        0,
        "INSERT INTO ledger0.calls (project, start, end, row_id, session_key, user_id, model, model_calls, cost)
         SELECT 'many', 1772323200000000000 + number * 864000000 AS start, start + 1000000 * (1 + number % 5000), number,
                concat('session', toString(number)), concat('user', toString(number % 300000)),
                concat('model', toString(number % 5)), 1, number FROM numbers(1000000)",
    );
    let ask = async |name: &str, filter: &str| {
        let path =
            format!("/api/v1/dashboards/{name}?from=2026-03-01T00:00:00Z&to=2026-03-11T00:00:00Z&q={filter}");
        let mut panels = client.get(&path).await["panels"].take();
        without_filters(&mut panels);
        panels
    };
    let users = ask("users", FROM_THE_CALLS).await;
    assert_eq!(users[3]["rows"][0]["key"], "session999999");

    clickhouse.query(
        0,
        "INSERT INTO ledger0.periods (project, period_minutes, start, writes)
         SELECT project, width, start - start % (width * 60000000000) AS first, count()
         FROM ledger0.calls ARRAY JOIN [60, 1440] AS width GROUP BY project, width, first",
    );
    all_rolled_up(&clickhouse, "period_minutes > 1").await;
    clickhouse.query(0, "TRUNCATE TABLE ledger0.calls");
    // As after a crash, which has a period rolled up twice.
    clickhouse.query(0, "SYSTEM STOP MERGES ledger0.rolled_calls");
    clickhouse.query(0, "INSERT INTO ledger0.rolled_calls SELECT * FROM ledger0.rolled_calls");
    assert_eq!(ask("users", "").await, users);
    assert_eq!(ask("overview", "").await[0]["stats"][1]["value"], 1e6);
}
