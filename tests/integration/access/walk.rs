//! Every route of the API, the pages and the Langfuse layer, and every tool of MCP, as those who must not see a project.

use std::collections::BTreeSet;
use std::path::Path;

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use spanledger_model::ContentHash;

use super::{Browser, PASSWORD};
use crate::support::{Client, Server, chat, span, trace_id};

const PROJECT: &str = "own-waxwing";
/// In names that a bill shows.
const LABEL: &str = "zebrafinch";
/// In all that was said.
const CONTENT: &str = "nightjar";
const QUESTION: &str = "nightjar lark";

async fn fill(owner: &Client) {
    let says = |role, text: &str| json!([{"role": role, "parts": [{"type": "text", "content": text}]}]);
    let call = chat(1, 1, LABEL, 100, 10)
        .named(CONTENT)
        .with("session.id", "s")
        .with("user.id", LABEL)
        .with("note", CONTENT);
    let call = call
        .with("gen_ai.input.messages", says("user", QUESTION))
        .with("gen_ai.output.messages", says("assistant", CONTENT));
    // The key decides the project, whatever the header says.
    let in_other = Client { project: "other".into(), ..owner.clone() };
    in_other.send(&[call, span(1, 2).under(1).failed(CONTENT)]).await;
    owner.settled().await;
    owner
        .post(
            "/api/v1/prompt-registry",
            &json!({"name": "overview", "prompt": CONTENT, "labels": ["production"]}),
        )
        .await;
    owner
        .post(
            "/api/v1/scores",
            &json!({"trace_id": trace_id(1), "name": "overview", "value": 0, "explanation": CONTENT}),
        )
        .await;
    owner.post("/api/v1/datasets/overview/cases", &json!({"cases": [{"id": "s", "input": CONTENT}]})).await;
}

/// Only the API describes itself, so the other routes are read from the source.
fn routes_in(folder: &Path, found: &mut BTreeSet<(String, String)>) {
    for entry in walkdir::WalkDir::new(folder) {
        let source = std::fs::read_to_string(entry.unwrap().path()).unwrap_or_default();
        for route in source
            .split(".route(")
            .skip(1)
            .filter_map(|rest| rest.trim_start().strip_prefix('"')?.split('"').next())
        {
            found.extend(
                ["GET", "POST", "PATCH", "DELETE"].map(|method| (method.to_owned(), route.to_owned())),
            );
        }
    }
}

async fn requests(owner: &Client) -> Vec<(Method, String, Value)> {
    let (mut routes, crates) = (BTreeSet::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("crates"));
    ["ui/src", "api/src/langfuse"].iter().for_each(|folder| routes_in(&crates.join(folder), &mut routes));
    // These are added in a loop.
    routes.extend(["/sessions", "/traces", "/spans"].map(|route| ("GET".to_owned(), route.to_owned())));
    assert!(routes.len() > 300 && routes.iter().any(|(_, route)| route == "/api/public/v2/prompts/{*name}"));
    for (route, methods) in owner.get("/api/v1/openapi.json").await["paths"].as_object().unwrap() {
        routes
            .extend(methods.as_object().unwrap().keys().map(|method| (method.to_uppercase(), route.clone())));
    }
    let value_of = |route: &str, segment: &str| match segment.replace('*', "").as_str() {
        "{trace_id}" => trace_id(1),
        "{id}" if route.contains("trace") => trace_id(1),
        "{span_id}" | "{call_id}" => format!("{:016x}", 1),
        "{hash}" => ContentHash::of(&PROJECT.parse().unwrap(), QUESTION.as_bytes()).to_string(),
        "{table}" => "calls".into(),
        "{name}" | "{dataset}" => "overview".into(),
        parameter if parameter.starts_with('{') => "s".into(),
        fixed => fixed.to_owned(),
    };
    let mut requests = Vec::new();
    for (method, route) in routes.iter().filter(|(_, route)| route != "/sign-out") {
        let path = route.split('/').map(|segment| value_of(route, segment)).collect::<Vec<_>>().join("/");
        let queries: &[&str] = match route.as_str() {
            _ if route.starts_with("/api/public") => &[""],
            "/api/v1/usage" | "/finance" => {
                &["?range=all&group_by=model&by=model", "?range=all&group_by=attr.note&by=attr.note"]
            }
            _ => &["?range=all&id=s&dataset=overview&query=SELECT+*+FROM+messages"],
        };
        let body =
            if route == "/api/v1/sql" { json!({"query": "SELECT * FROM messages"}) } else { json!({}) };
        requests.extend(
            queries.iter().map(|query| (method.parse().unwrap(), format!("{path}{query}"), body.clone())),
        );
    }
    let mcp = |method, params| json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
    let tools: Value = serde_json::from_str(
        &answer(owner.request(Method::POST, "/mcp"), &mcp("tools/list", json!({}))).await,
    )
    .unwrap();
    for tool in tools["result"]["tools"].as_array().unwrap() {
        let takes = |name: &str| tool["inputSchema"]["properties"].get(name).is_some();
        let arguments =
            [("session_id", "s"), ("group_by", "model")].into_iter().filter(|(name, _)| takes(name));
        let call = json!({"name": tool["name"], "arguments": Value::from_iter(arguments)});
        requests.push((Method::POST, "/mcp".into(), mcp("tools/call", call)));
    }
    requests
}

/// With where it leads.
async fn answer(request: RequestBuilder, body: &Value) -> String {
    let response =
        request.header("accept", "application/json, text/event-stream").json(body).send().await.unwrap();
    assert!(!response.status().is_server_error(), "{}", response.url());
    format!("{:?}", response.headers().get("location")).replace("None", "") + &response.text().await.unwrap()
}

#[tokio::test]
async fn no_route_shows_or_changes_what_a_key_or_a_role_may_not_see() {
    // There the SQL console is on.
    let server = Server::embedded();
    server
        .client(PROJECT)
        .post("/api/v1/accounts", &json!({"name": "admin", "role": "admin", "password": PASSWORD}))
        .await;
    let owner = server.with_key(PROJECT, "write");
    let key = Client { project: PROJECT.into(), ..server.with_key("other", "write") };
    fill(&owner).await;
    let admin = Browser::admin(&server).await;
    let stranger = admin.add("stranger", "none", json!({"other": "admin"})).await;
    let finance = admin.add("finance", "none", json!({PROJECT: "finance"})).await;
    let reader = admin.add("reader", "none", json!({PROJECT: "viewer"})).await;
    let kept = async || {
        [
            owner.trace(1).await,
            owner.get("/api/v1/datasets").await,
            owner.get("/api/v1/prompt-registry").await,
        ]
    };
    let before = kept().await;

    let (mut reached, mut costs_reached) = (Vec::new(), 0);
    for (method, path, body) in requests(&owner).await {
        let of = async |person: &Browser<'_>, project| {
            answer(person.request_in(project, method.clone(), &path), &body).await
        };
        let assert_lacks = |who: &str, shown: &str, secrets: &[&str]| {
            assert!(!secrets.iter().any(|secret| shown.contains(secret)), "{who}: {method} {path}: {shown}");
        };
        assert_lacks("key", &answer(key.request(method.clone(), &path), &body).await, &[LABEL, CONTENT]);
        assert_lacks("stranger", &of(&stranger, PROJECT).await, &[LABEL, CONTENT]);
        assert_lacks("stranger at home", &of(&stranger, "other").await, &[LABEL, CONTENT, PROJECT]);
        let costs = of(&finance, PROJECT).await;
        assert_lacks("finance", &costs, &[CONTENT]);
        costs_reached += usize::from(costs.contains(LABEL));
        reached.extend(of(&reader, PROJECT).await.contains(CONTENT).then_some(path));
    }
    for (start, least) in
        [("/api/v1/", 12), ("/api/public/", 3), ("/mcp", 2), ("/sessions", 2), ("/evals", 2), ("/finance", 2)]
    {
        assert!(
            reached.iter().filter(|path| path.starts_with(start)).count() >= least,
            "the walk misses {start}: {reached:#?}"
        );
    }
    assert!(costs_reached >= 2);
    assert_eq!(kept().await, before);
}
