//! Dashboards, findings across sessions, notices and prompt versions.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Client, Server, SpanBuilder, chat, project, span};
use crate::usage::{HOUR_MS, run, tool_call, with_prompt};

const BUILT_IN: [&str; 7] = ["overview", "cost", "cache", "tools", "errors", "waste", "users"];
/// The second day of the spans that the harness builds.
const SECOND_DAY: &str = "from=2026-03-02T23:30:00Z&to=2026-03-03T23:30:00Z";

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn find<'a>(items: &'a Value, field: &str, value: &str) -> &'a Value {
    list(items)
        .iter()
        .find(|item| item[field] == value)
        .unwrap_or_else(|| panic!("no {field} `{value}` in {items}"))
}

fn nanos(dollars: &Value) -> i64 {
    (dollars.as_f64().unwrap() * 1e9).round() as i64
}

async fn fetch(client: &Client, path: &str) -> (u16, String) {
    let response = client.request(Method::GET, path).send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

async fn sessions_behind(client: &Client, filter: &Value) -> usize {
    let request = client.request(Method::GET, "/api/v1/sessions").query(&[("q", filter.as_str().unwrap())]);
    let answer: Value = request.send().await.unwrap().json().await.unwrap();
    answer["items"].as_array().unwrap_or_else(|| panic!("{filter}: {answer}")).len()
}

fn in_session(call: SpanBuilder, number: u128) -> SpanBuilder {
    call.with("session.id", format!("s{number}"))
}

#[tokio::test]
async fn charts_add_up_and_every_row_leads_to_sessions() {
    let (client, mut random) = (project(), fastrand::Rng::with_seed(11));
    client.send(&(1..=30).flat_map(|trace| run(trace, &mut random)).collect::<Vec<_>>()).await;
    // The runs are healthy, and the waste dashboard needs a finding to draw.
    let cut_short = chat(31, 1, "gpt-4o", 100, 50).with("gen_ai.response.finish_reasons", json!(["length"]));
    client.send(&[cut_short]).await;
    let cost = nanos(&client.get("/api/v1/usage").await["totals"]["cost_usd"]);
    let mut charts_of_cost = 0;
    for name in BUILT_IN {
        let dashboard = client.get(&format!("/api/v1/dashboards/{name}")).await;
        for panel in list(&dashboard["panels"]) {
            if panel["series"][0]["measure"] == "cost" && panel["group_by"] != "tool" {
                let bars = list(&panel["series"]).iter().flat_map(|series| list(&series["over_time"]));
                assert_eq!(bars.map(nanos).sum::<i64>(), cost, "{}", panel["title"]);
                charts_of_cost += 1;
            }
            for row in ["rows", "items", "unpriced_models", "instrumentation"]
                .iter()
                .filter_map(|key| panel[key].as_array())
                .flatten()
            {
                assert!(sessions_behind(&client, &row["q"]).await > 0, "{}: {row}", panel["title"]);
            }
        }
        // The data is months old, and the page shows it unasked.
        let (status, page) = fetch(&client, &format!("/dashboards/{name}")).await;
        assert!(status == 200 && page.contains("chart-plot"), "{name}");
        assert_eq!(fetch(&project(), &format!("/dashboards/{name}")).await.0, 200);
    }
    assert_eq!(charts_of_cost, 4);
}

#[tokio::test]
async fn a_period_is_set_against_the_one_before() {
    let client = project();
    let call = |trace, hours: u64, model, version| {
        chat(trace, 1, model, 1_000_000, 0).at(hours * HOUR_MS, 2000).with("service.version", version)
    };
    let failure = |trace, hours: u64, order: u32| {
        span(trace, 1)
            .at(hours * HOUR_MS, 1)
            .failed(&format!("404: no order {order}"))
            .with("user.id", format!("u{trace}"))
    };
    client
        .send(&[
            call(1, 0, "gpt-4o-mini", "1.0"),
            call(2, 25, "gpt-4o-mini", "1.0"),
            call(3, 30, "gpt-4.1-nano", "1.1"),
        ])
        .await;
    client.send(&[failure(4, 1, 12_345), failure(5, 26, 67_890), failure(6, 27, 55_555)]).await;

    let overview = client.get(&format!("/api/v1/dashboards/overview?{SECOND_DAY}")).await;
    let stat = |measure| find(&overview["panels"][0]["stats"], "measure", measure);
    assert_eq!((&stat("cost")["value"], &stat("cost")["previous"]), (&json!(0.25), &json!(0.15)));
    assert_eq!(
        (&stat("latency_p50")["value"], &stat("cache_hit_rate")["value"]),
        (&json!(2000.0), &Value::Null)
    );
    assert_eq!(
        list(&overview["marks"]).iter().map(|mark| &mark["name"]).collect::<Vec<_>>(),
        ["test-app 1.1"]
    );

    let cost = client.get(&format!("/api/v1/dashboards/cost?{SECOND_DAY}")).await;
    let changes = find(&cost["panels"], "type", "cost_changes");
    assert_eq!(
        ["from_calls_usd", "from_cost_per_call_usd"].map(|part| nanos(&changes["whole"][part])),
        [150_000_000, -50_000_000]
    );
    assert_eq!(changes["drivers"][0]["key"], "gpt-4.1-nano");

    let errors = client.get(&format!("/api/v1/dashboards/errors?{SECOND_DAY}")).await;
    let row = find(&find(&errors["panels"], "title", "Errors by message")["rows"], "key", "404: no order *");
    // Two errors of two users in two sessions, first seen the day before.
    assert_eq!(list(&row["values"])[..4], [json!(2.0), json!(2.0), json!(2.0), json!(1_772_411_400.0)]);
    assert_eq!(sessions_behind(&client, &row["q"]).await, 3);
}

#[tokio::test]
async fn new_releases_and_new_prompt_versions_are_each_marked() {
    let client = project();
    let call = |hour: u64, release, version| {
        chat(hour.into(), 1, "gpt-4o", 10, 1)
            .at(hour * HOUR_MS, 5)
            .with("service.version", release)
            .with("traceloop.prompt.key", "triage")
            .with("traceloop.prompt.version", version)
    };
    client.send(&[call(1, "1.0", "v1"), call(2, "1.0", "v2"), call(3, "1.1", "v2"), call(4, "", "v3")]).await;
    let overview = client.get("/api/v1/dashboards/overview").await;
    let marks: Value =
        list(&overview["marks"]).iter().map(|mark| json!([mark["kind"], mark["name"]])).collect();
    assert_eq!(
        marks,
        json!([
            ["prompt_version", "triage v2"],
            ["release", "test-app 1.1"],
            ["prompt_version", "triage v3"]
        ])
    );
}

#[tokio::test]
async fn misses_of_one_cause_are_one_line_with_a_weekly_cost() {
    let client = project();
    let rules = "Answer from the handbook, and name the section that applies. ".repeat(120);
    let call = |trace: u128, id: u64| {
        let system = format!("The time is 2026-03-02T10:0{trace}:0{id}Z.\n{rules}");
        let call = chat(trace, id, "gpt-4o", 1500, 10).with("gen_ai.usage.cache_read.input_tokens", 0);
        in_session(with_prompt(call, &system, &[], Vec::new()), trace)
            .at(trace as u64 * 24 * HOUR_MS + id * 1000, 500)
    };
    client.send(&[call(1, 1), call(1, 2), call(8, 1), call(8, 2)]).await;
    let mut lost = 0;
    for session in ["s1", "s8"] {
        lost += nanos(&find(&client.session(session).await["findings"], "kind", "cache_miss")["wasted_usd"]);
    }
    let groups = client.get("/api/v1/findings?kind=cache_miss").await;
    let clock = &groups["items"][0];
    assert_eq!((&clock["sessions"], nanos(&clock["wasted_usd"])), (&json!(2), lost), "{groups}");
    assert!((nanos(&clock["wasted_usd_per_week"]) - lost).abs() < lost / 1000);
    let summary = clock["summary"].as_str().unwrap();
    assert!(
        summary.starts_with("A timestamp in the system prompt breaks the cache")
            && summary.ends_with(" a week"),
        "{summary}"
    );
    assert_eq!(sessions_behind(&client, &clock["q"]).await, 2);
}

#[tokio::test]
async fn a_tool_is_unused_until_any_session_uses_it() {
    let server = Server::with_config("[[findings.mute]]\nkind = 'unused_tools'\ntool = 'panic'");
    let client = server.client("tools");
    let call = |trace| {
        let call = chat(trace, 1, "gpt-4o", 120, 10);
        in_session(with_prompt(call, "Be brief.", &["search", "extract", "fax", "panic"], Vec::new()), trace)
    };
    let unused = |findings: &Value| -> Vec<Value> {
        list(findings)
            .iter()
            .filter(|finding| finding["kind"] == "unused_tools")
            .map(|finding| finding["subject"].clone())
            .collect()
    };
    client.send(&(1..=8).map(call).collect::<Vec<_>>()).await;
    assert_eq!(
        unused(&client.session("s1").await["findings"]),
        [""; 0],
        "eight sessions are too few to tell"
    );

    // One tool has a span. Another is only asked for, as in structured extraction.
    let request = json!([{"role": "assistant", "parts": [{"type": "tool_call", "id": "1", "name": "extract", "arguments": {}}]}]);
    client
        .send(&[call(9), tool_call(9, 2, "search"), call(10).with("gen_ai.output.messages", request)])
        .await;
    let (session, all) = (client.session("s1").await, client.get("/api/v1/findings").await);
    assert_eq!(
        (unused(&session["findings"]), unused(&all["items"])),
        (vec![json!("fax")], vec![json!("fax")])
    );
    let own_cost = nanos(&find(&session["calls"][0]["segments"], "label", "fax")["cost_usd"]);
    assert_eq!(nanos(&find(&session["findings"], "subject", "fax")["wasted_usd"]), own_cost);
    assert_eq!(nanos(&find(&all["items"], "subject", "fax")["wasted_usd"]), own_cost * 10);

    client.send(&[call(11), tool_call(11, 2, "fax")]).await;
    assert_eq!(unused(&client.session("s1").await["findings"]), [""; 0]);
}

#[tokio::test]
async fn each_snippet_for_an_unpriced_model_mends_it() {
    let mut server = Server::start();
    server
        .client("p")
        .send(&[chat(1, 1, "arn:\"prod\"\\chat", 1_000_000, 0), chat(2, 1, "our-llama", 1_000_000, 0)])
        .await;
    let notices = server.client("p").get("/api/v1/notices").await;
    let capture = find(&notices["instrumentation"], "notice", "content_not_captured");
    assert!(capture["calls"] == 2 && capture["setting"].as_str().unwrap().starts_with("OTEL_"), "{capture}");

    let snippet = |position: usize, kind: &str| notices["unpriced_models"][position][kind].as_str().unwrap();
    server.stop();
    server.set_config(&format!("{}\n{}", snippet(0, "alias_snippet"), snippet(1, "price_snippet")));
    server.start_again();
    assert_eq!(server.client("p").get("/api/v1/notices").await["unpriced_models"], json!([]));
    assert_eq!(server.client("p").get("/api/v1/usage").await["totals"]["cost_usd"], 3.5);
}

#[tokio::test]
async fn prompt_versions_are_compared_by_text_and_figures() {
    let client = project();
    let call = |trace: u128, rule: &str, input_tokens| {
        let call = chat(trace, trace as u64, "gpt-4o", input_tokens, 0);
        with_prompt(call, &format!("You help with parcels.\n{rule}"), &[], Vec::new())
    };
    client
        .send(&[call(1, "Be brief.", 40), call(2, "Be brief.", 40), call(3, "Be <b>thorough</b>.", 60)])
        .await;
    let versions = client.get("/api/v1/prompts").await;
    let [newer, older] = list(&versions["items"]) else { panic!("{versions}") };
    let query = format!("a={}&b={}", older["version"].as_str().unwrap(), newer["version"].as_str().unwrap());

    let comparison = client.get(&format!("/api/v1/prompts/compare?{query}")).await;
    assert_eq!(["a", "b"].map(|side| nanos(&comparison[side]["cost_per_call_usd"])), [100_000, 150_000]);
    let lines: Value =
        list(&comparison["diff"]).iter().map(|line| json!([line["change"], line["text"]])).collect();
    assert_eq!(
        lines,
        json!([
            ["same", "You help with parcels."],
            ["removed", "Be brief."],
            ["added", "Be <b>thorough</b>."]
        ])
    );
    let (status, page) = fetch(&client, &format!("/prompts/compare?{query}")).await;
    assert!(status == 200 && page.contains("&lt;b&gt;thorough"));
    assert_eq!(fetch(&client, "/api/v1/prompts/compare?a=1&b=2").await.0, 404);
}

#[tokio::test]
async fn a_users_file_loads_and_its_mistake_is_reported_with_the_line() {
    let folder = tempfile::tempdir().unwrap();
    let server = Server::with_config(&format!("dashboards_dir = '{}'", folder.path().display()));
    let client = server.client("own");
    let call = |trace: u128, tenant| chat(trace, 1, "gpt-4o", trace as u64, 0).with("tenant", tenant);
    client.send(&[call(1, "a"), call(2, "b"), call(4, "c"), call(8, "test")]).await;
    let text = "\u{feff}title = 'Tenants'\r\n[[panels]]\r\ntype = 'bars'\r\nmeasures = ['input_tokens']\r\ngroup_by = 'attr.tenant'\r\n\
                limit = 1\r\nfilter = '-attr.tenant:test'\r\n";
    std::fs::write(folder.path().join("tenants.toml"), text).unwrap();
    std::fs::write(folder.path().join("broken.toml"), text.replace("input_tokens", "input_token")).unwrap();

    let dashboard = client.get("/api/v1/dashboards/tenants").await;
    let series = list(&dashboard["panels"][0]["series"]).iter();
    let series: Value =
        series.map(|series| json!([series["key"], series["is_remainder"], series["value"]])).collect();
    assert_eq!(series, json!([["c", false, 4.0], [null, true, 3.0]]));

    let listed = client.get("/api/v1/dashboards").await;
    let mistake = find(&listed["items"], "name", "broken")["error"].as_str().unwrap();
    assert!(
        mistake.starts_with("broken.toml, line 4: ") && mistake.ends_with("Did you mean `input_tokens`?"),
        "{mistake}"
    );
    let (status, page) = fetch(&client, "/dashboards/broken").await;
    assert!(status == 422 && page.contains("broken.toml, line 4"));
    assert_eq!(fetch(&client, "/dashboards/missing").await.0, 404);
}

#[tokio::test]
async fn unpriced_calls_are_those_that_a_panel_shows() {
    let client = project();
    let unpriced = |trace| chat(trace, 1, "our-own-model", 100, 10);
    client.send(&[unpriced(1), unpriced(2), unpriced(3).with("coding_agent", "coder")]).await;
    assert_eq!(client.get("/api/v1/dashboards/overview").await["unpriced_calls"], 3);
    assert_eq!(client.get("/api/v1/dashboards/coding-agents").await["unpriced_calls"], 1);
}

#[tokio::test]
async fn a_panel_without_a_table_is_refused_with_the_numbers_of_those_that_have_one() {
    let client = project();
    client.send(&[chat(1, 1, "gpt-4o", 100, 10)]).await;
    client.settled().await;
    let download = async |panel: &str| {
        fetch(&client, &format!("/api/v1/dashboards/overview?format=csv&panel={panel}")).await
    };
    let (status, refusal) = download("0").await;
    assert_eq!(status, 400);
    let numbers = refusal.split_once("Its tables are: ").unwrap().1.split_once('.').unwrap().0;
    assert!(numbers.starts_with("7,"), "the docs give 7 as an example: {numbers}");
    for number in numbers.split(", ") {
        assert_eq!(download(number).await.0, 200);
    }
}
