use reqwest::Method;
use serde_json::{Value, json};

use super::{Browser, PASSWORD, server_with_admin, status};
use crate::support::chat;

/// Oldest first, without their times.
async fn lines(reader: &Browser<'_>, query: &str) -> Vec<String> {
    let log = reader.get(&format!("/api/v1/audit-log?{query}")).await;
    let line = |entry: &Value| {
        ["actor", "action", "project", "subject"]
            .map(|field| entry[field].as_str().unwrap_or("-"))
            .join(" | ")
    };
    log["items"].as_array().unwrap().iter().rev().map(line).collect()
}

#[tokio::test]
async fn the_log_says_who_did_what_with_no_content_or_secret() {
    let server = server_with_admin();
    let app = server.with_key("p", "write");
    let key_id = app.key.as_deref().unwrap().rsplit_once('_').unwrap().0;
    assert!(Browser::sign_in(&server, PASSWORD, "admin").await.is_err());
    let admin = Browser::admin(&server).await;
    let ana = admin.add("ana", "none", json!({"p": "viewer"})).await;
    assert_eq!(status(ana.request(Method::GET, "/api/v1/audit-log")).await, 403);
    app.send(&[chat(1, 1, "gpt-4o", 10, 1).with("user.id", "private")]).await;
    app.post(
        "/api/v1/prompt-registry",
        &json!({"name": "greet", "prompt": "private", "labels": ["production"]}),
    )
    .await;
    for (person, method, path, body) in [
        (&admin, Method::PATCH, "accounts/ana", json!({"projects": {"p": "admin"}})),
        (&admin, Method::POST, "prices", json!({"type": "discount", "provider": "openai", "percent": 5})),
        (&ana, Method::GET, "export/calls?q=user:private", Value::Null),
        (&ana, Method::GET, "usage?format=csv", Value::Null),
        (&ana, Method::DELETE, "users/private", Value::Null),
        (&ana, Method::DELETE, "prompt-registry/greet/labels/production", Value::Null),
        (&ana, Method::DELETE, &format!("keys/{key_id}"), Value::Null),
    ] {
        assert!(status(person.request(method, &format!("/api/v1/{path}")).json(&body)).await < 300, "{path}");
    }
    assert_eq!(status(ana.request(Method::DELETE, "/api/v1/users/nobody")).await, 404);
    let all = lines(&admin, "").await;
    let expected = [
        "command line | account_made | - | admin: admin in all projects",
        &format!("command line | key_made | p | {key_id}, write: a test"),
        "(no such account) | sign_in_refused | - | a wrong name or password",
        "admin | signed_in | - | with a password",
        "admin | account_made | - | ana: viewer in p",
        "admin | role_set | p | ana: viewer",
        "ana | signed_in | - | with a password",
        "key a test | label_moved | p | `production` of `greet`: from none to version 1",
        "admin | role_set | p | ana: from viewer to admin",
        r#"admin | price_set | - | {"type":"discount","provider":"openai","percent":5.0}"#,
        "ana | exported | p | /api/v1/export/calls",
        "ana | exported | p | /api/v1/usage",
        "ana | erased | p | a user; traces: 1",
        "ana | label_moved | p | `production` of `greet`: from version 1 to none",
        &format!("ana | key_revoked | p | {key_id}, write: a test"),
    ];
    assert_eq!(all, expected);
    assert_eq!(
        lines(&ana, "").await,
        Vec::from_iter(expected.into_iter().filter(|line| line.contains("| p |")))
    );
    assert_eq!(lines(&admin, "actor=ana&action=signed_in").await, [expected[6]]);
    let cursor = admin.get("/api/v1/audit-log?limit=13").await["next_cursor"].clone();
    assert_eq!(lines(&admin, &format!("cursor={}", cursor.as_str().unwrap())).await, expected[..2]);
}
