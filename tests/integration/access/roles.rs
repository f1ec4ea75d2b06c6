use reqwest::Method;
use serde_json::{Value, json};

use super::{Browser, server_with_admin, status};
use crate::support::{chat, http_client, output};

fn names(list: &Value, field: &str) -> Value {
    list["items"].as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

#[tokio::test]
async fn a_role_holds_in_its_project_and_a_change_needs_no_new_sign_in() {
    let server = server_with_admin();
    for project in ["p", "clinic"] {
        let client = server.with_key(project, "write");
        client.send(&[chat(1, 1, "gpt-4o", 10, 1)]).await;
        client.settled().await;
    }
    let admin = Browser::admin(&server).await;
    let ana = admin.add("ana", "viewer", json!({"p": "admin", "clinic": "none"})).await;
    assert_eq!(ana.statuses().await, [200, 404, 404, 403]);
    assert_eq!(names(&ana.get("/api/v1/projects").await, "name"), json!(["default", "p"]));
    let reads = async |project| status(ana.request_in(project, Method::GET, "/api/v1/traces")).await;
    assert_eq!((reads("clinic").await, reads("new").await), (403, 200));
    assert_eq!(status(ana.request(Method::GET, "/api/v1/traces?project=clinic")).await, 400);

    let key_for = async |project| {
        status(
            ana.request(Method::POST, "/api/v1/keys")
                .json(&json!({"name": "k", "project": project, "scope": "read"})),
        )
        .await
    };
    assert_eq!((key_for("p").await, key_for("clinic").await, key_for("new").await), (201, 403, 403));
    assert_eq!(names(&ana.get("/api/v1/keys").await, "project"), json!(["p", "p"]));
    let keys = admin.get("/api/v1/keys").await;
    let of_clinic = keys["items"].as_array().unwrap().iter().find(|key| key["project"] == "clinic").unwrap();
    assert_eq!(
        status(
            ana.request(Method::DELETE, &format!("/api/v1/keys/{}", of_clinic["key_id"].as_str().unwrap()))
        )
        .await,
        404
    );
    assert_eq!(status(ana.request(Method::POST, "/api/v1/prices").json(&json!({}))).await, 403);

    let change = json!({"projects": {"clinic": null}});
    assert_eq!(status(admin.request(Method::PATCH, "/api/v1/accounts/ana").json(&change)).await, 200);
    output(&mut server.tool(&["accounts", "set-role", "ana", "member", "--project", "p"]));
    assert_eq!((reads("clinic").await, ana.statuses().await), (200, [200, 404, 403, 403]));
}

#[tokio::test]
async fn finance_cannot_learn_content_from_totals() {
    let server = server_with_admin();
    let finance = Browser::admin(&server).await.add("fin", "finance", json!({})).await;
    assert_eq!(finance.statuses().await, [403; 4]);
    let usage = async |name, value| {
        status(finance.request(Method::GET, "/api/v1/usage").query(&[(name, value)])).await
    };
    for filter in ["model:gpt* cost>1 -user:ana", "attr.customer:acme", "attr.metadata.team:*"] {
        assert_eq!(usage("q", filter).await, 200, "{filter}");
    }
    for filter in
        ["diagnosis", "model:a OR -(\"the diagnosis\")", "attr.question:dia*", "error:dia*", "name:dia*"]
    {
        assert_eq!(usage("q", filter).await, 403, "{filter}");
    }
    assert_eq!(
        (usage("group_by", "month,attr.customer").await, usage("group_by", "day,attribute.question").await),
        (200, 403)
    );
    let budget =
        async |more: Value| status(finance.request(Method::PUT, "/api/v1/budgets/b").json(&more)).await;
    assert_eq!(budget(json!({"amount_usd": 1, "for_each": "user"})).await, 200);
    assert_eq!(budget(json!({"amount_usd": 1, "filter": "diagnosis"})).await, 403);
    assert_eq!(budget(json!({"amount_usd": 1, "for_each": "attr.question"})).await, 403);
}

#[tokio::test]
async fn a_link_from_the_command_line_signs_in_once() {
    let server = server_with_admin();
    output(&mut server.tool(&["accounts", "add", "rescue", "--role", "admin", "--no-password"]));
    assert!(Browser::sign_in(&server, "rescue", "").await.is_err());
    let link = output(&mut server.tool(&["accounts", "sign-in-link", "rescue"]));
    let form = [("token", link.trim().split_once("token=").unwrap().1)];
    let follow =
        async || http_client().post(format!("{}/sign-in/link", server.url)).form(&form).send().await.unwrap();
    let cookie =
        follow().await.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap().to_owned();
    assert_eq!(Browser { server: &server, cookie }.statuses().await, [200, 404, 404, 200]);
    assert_eq!(follow().await.status(), 403);
}
