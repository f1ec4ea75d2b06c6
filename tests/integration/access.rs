//! Keys, accounts, and the walls between projects and sites.

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_client::TraceServiceClient;
use reqwest::{Method, RequestBuilder, StatusCode};
use serde_json::json;

use crate::support::{BINARY, Client, Server, chat, http_client, output, project, refusal, trace_id};

const PASSWORD: &str = "correct horse battery";

async fn status(request: RequestBuilder) -> u16 {
    request.send().await.unwrap().status().as_u16()
}

fn empty_export(client: &Client) -> RequestBuilder {
    client.request(Method::POST, "/v1/traces").json(&json!({}))
}

#[tokio::test]
async fn an_open_server_turns_away_other_hosts_and_other_sites() {
    let client = project();
    let read = || client.request(Method::GET, "/api/v1/traces");
    assert_eq!(status(read().header("host", "localhost:4318")).await, 200);
    assert_eq!(status(read().header("origin", &client.url)).await, 200);
    for (name, value) in
        [("host", "rebound.example"), ("origin", "https://other.example"), ("origin", "null")]
    {
        assert_eq!(status(read().header(name, value)).await, 403, "{value}");
        assert_eq!(status(empty_export(&client).header(name, value)).await, 403, "{value}");
    }
    // A link from elsewhere opens a page, but a form from elsewhere changes nothing.
    let from_elsewhere = |method, path| client.request(method, path).header("sec-fetch-site", "cross-site");
    assert_eq!(status(from_elsewhere(Method::GET, "/settings")).await, 200);
    assert_eq!(status(from_elsewhere(Method::POST, "/settings/erase")).await, 403);
}

#[test]
fn it_does_not_serve_other_machines_without_access_control() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = std::process::Command::new(BINARY);
    let message = refusal(command.args(["serve", "--listen", "0.0.0.0:0", "--data-dir"]).arg(folder.path()));
    assert!(message.contains("SPANLEDGER_ADMIN_PASSWORD") && message.contains("accounts add"), "{message}");
}

#[tokio::test]
async fn a_key_does_what_its_scope_allows_until_it_is_revoked() {
    let server = Server::start();
    let [ingest, read, write] = ["ingest", "read", "write"].map(|scope| server.with_key("p", scope));
    let statuses = async |client: &Client| {
        let erase = client.request(Method::DELETE, "/api/v1/users/nobody");
        let (list, keys) =
            (client.request(Method::GET, "/api/v1/traces"), client.request(Method::GET, "/api/v1/keys"));
        [status(empty_export(client)).await, status(list).await, status(erase).await, status(keys).await]
    };
    assert_eq!(statuses(&server.client("p")).await, [401; 4]);
    assert_eq!(statuses(&ingest).await, [200, 403, 403, 403]);
    assert_eq!(statuses(&read).await, [403, 200, 403, 403]);
    assert_eq!(statuses(&write).await, [200, 200, 404, 403]);
    assert_eq!(
        status(empty_export(&server.client("p")).basic_auth("public", ingest.key.as_ref())).await,
        200
    );
    assert_eq!(status(server.client("p").request(Method::GET, "/metrics")).await, 401);
    let metrics = read.request(Method::GET, "/metrics").send().await.unwrap().text().await.unwrap();
    assert!(metrics.contains("\nspanledger_ingest_accepted_requests_total 3\n"), "{metrics}");

    let over_grpc = async |key: &str| {
        let mut request = tonic::Request::new(ExportTraceServiceRequest::default());
        request.metadata_mut().insert("authorization", format!("Bearer {key}").parse().unwrap());
        let mut client = TraceServiceClient::connect(server.grpc_url.clone()).await.unwrap();
        client.export(request).await.map(drop).map_err(|status| status.code())
    };
    let key = ingest.key.as_deref().unwrap();
    assert_eq!(over_grpc(key).await, Ok(()));
    assert!(!output(&mut server.tool(&["keys", "list"])).contains(key));
    output(&mut server.tool(&["keys", "revoke", key.rsplit_once('_').unwrap().0]));
    assert_eq!(over_grpc(key).await, Err(tonic::Code::Unauthenticated));
    assert_eq!(statuses(&ingest).await, [401; 4]);
}

#[tokio::test]
async fn no_route_shows_or_changes_a_project_with_another_projects_key() {
    const SECRET: &str = "zebrafinch";
    let server = Server::start();
    let (owner, other) = (server.with_key("own-zebrafinch", "write"), server.with_key("other", "write"));
    let messages =
        json!([{"role": "user", "parts": [{"type": "text", "content": format!("{SECRET} lark")}]}]);
    let call = chat(1, 1, SECRET, 100, 10).named(SECRET).with("session.id", "s").with("user.id", SECRET);
    // The key decides the project, whatever the header says.
    let in_other = Client { project: "other".into(), ..owner.clone() };
    in_other.send(&[call.with("gen_ai.input.messages", messages)]).await;
    owner
        .post(
            "/api/v1/prompt-registry",
            &json!({"name": "overview", "prompt": SECRET, "labels": ["production"]}),
        )
        .await;
    let before = owner.trace(1).await;
    let intruder = Client { project: owner.project.clone(), ..other };

    let hash = spanledger_model::ContentHash::of(
        &owner.project.parse().unwrap(),
        format!("{SECRET} lark").as_bytes(),
    );
    let value_of = |segment: &str| match segment {
        "{trace_id}" => trace_id(1),
        "{span_id}" | "{call_id}" => format!("{:016x}", 1),
        "{hash}" => hash.to_string(),
        "{table}" => "calls".into(),
        "{name}" => "overview".into(),
        parameter if parameter.starts_with('{') => "s".into(),
        fixed => fixed.to_owned(),
    };
    let description = owner.get("/api/v1/openapi.json").await;
    let mut shown_to_owner = 0;
    for (route, methods) in description["paths"].as_object().unwrap() {
        let path = route.split('/').map(value_of).collect::<Vec<_>>().join("/");
        for method in methods.as_object().unwrap().keys() {
            let method: Method = method.to_uppercase().parse().unwrap();
            let answer = async |client: &Client| {
                let query = [("q", "lark"), ("group_by", "model"), ("range", "all")];
                let response = client
                    .request(method.clone(), &path)
                    .query(&query)
                    .json(&json!({}))
                    .send()
                    .await
                    .unwrap();
                assert!(!response.status().is_server_error(), "{method} {path}");
                response.text().await.unwrap()
            };
            let shown = answer(&intruder).await;
            assert!(!shown.contains(SECRET), "{method} {path}: {shown}");
            if method == Method::GET {
                shown_to_owner += usize::from(answer(&owner).await.contains(SECRET));
            }
        }
    }
    assert!(shown_to_owner >= 8, "the walk reaches the data on only {shown_to_owner} routes");
    assert_eq!(owner.trace(1).await, before);
    assert_eq!(status(intruder.request(Method::GET, "/sessions/s")).await, 303);
}

struct Browser<'a> {
    server: &'a Server,
    cookie: String,
}

impl<'a> Browser<'a> {
    async fn sign_in(server: &'a Server, name: &str, password: &str) -> Result<Self, StatusCode> {
        let form = [("name", name), ("password", password)];
        let response =
            http_client().post(format!("{}/sign-in", server.url)).form(&form).send().await.unwrap();
        let cookie = response.headers().get("set-cookie").ok_or(response.status())?.to_str().unwrap();
        assert!(cookie.contains("; HttpOnly; SameSite=Lax"));
        Ok(Self { server, cookie: cookie.split(';').next().unwrap().to_owned() })
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.server.client("p").request(method, path).header("cookie", &self.cookie)
    }

    async fn statuses(&self) -> [u16; 4] {
        [
            status(self.request(Method::GET, "/api/v1/traces")).await,
            status(self.request(Method::PUT, "/api/v1/unknown")).await,
            status(self.request(Method::DELETE, "/api/v1/users/nobody")).await,
            status(self.request(Method::GET, "/api/v1/accounts")).await,
        ]
    }
}

#[tokio::test]
async fn accounts_sign_in_and_have_what_their_role_allows() {
    let server = Server::with("", &[], &[("SPANLEDGER_ADMIN_PASSWORD", PASSWORD)]);
    let redirect = server.client("default").request(Method::GET, "/traces").send().await.unwrap();
    assert!(redirect.headers()["location"].to_str().unwrap().starts_with("/sign-in?next=%2Ftraces"));

    let admin = Browser::sign_in(&server, "Admin", PASSWORD).await.unwrap();
    for role in ["viewer", "member"] {
        let account = json!({"name": role, "role": role, "password": PASSWORD});
        assert_eq!(status(admin.request(Method::POST, "/api/v1/accounts").json(&account)).await, 201);
    }
    let viewer = Browser::sign_in(&server, "viewer", PASSWORD).await.unwrap();
    let member = Browser::sign_in(&server, "member", PASSWORD).await.unwrap();
    assert_eq!(viewer.statuses().await, [200, 403, 403, 403]);
    assert_eq!(member.statuses().await, [200, 404, 403, 403]);
    assert_eq!(admin.statuses().await, [200, 404, 404, 200]);
    assert_eq!(status(admin.request(Method::DELETE, "/api/v1/accounts/admin")).await, 409);
    let forged =
        admin.request(Method::DELETE, "/api/v1/accounts/viewer").header("origin", "https://other.example");
    assert_eq!(status(forged).await, 403);

    let reset = admin
        .request(Method::PATCH, "/api/v1/accounts/viewer")
        .json(&json!({"password": "another long one"}));
    assert_eq!(status(reset).await, 200);
    assert_eq!(status(member.request(Method::POST, "/sign-out")).await, 303);
    assert_eq!((viewer.statuses().await, member.statuses().await), ([401; 4], [401; 4]));

    for _ in 0..8 {
        assert_eq!(
            Browser::sign_in(&server, "member", "a guess").await.err(),
            Some(StatusCode::UNAUTHORIZED)
        );
    }
    assert_eq!(
        Browser::sign_in(&server, "member", PASSWORD).await.err(),
        Some(StatusCode::TOO_MANY_REQUESTS)
    );
}
