//! Keys, accounts, and the walls between projects and sites.

mod audit;
mod roles;
mod walk;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_client::TraceServiceClient;
use reqwest::{Method, RequestBuilder, StatusCode};
use serde_json::{Value, json};

use crate::support::{BINARY, Client, Server, http_client, output, project, refusal};

const PASSWORD: &str = "correct horse battery";

async fn status(request: RequestBuilder) -> u16 {
    request.send().await.unwrap().status().as_u16()
}

fn server_with_admin() -> Server {
    Server::with("", &[], &[("SPANLEDGER_ADMIN_PASSWORD", PASSWORD)])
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

#[tokio::test]
async fn a_listed_site_reaches_the_ingest_routes_and_nothing_else() {
    const SITE: &str = "https://app.example";
    let server = Server::with_config("[access]\ningest_origins = ['https://APP.example:443/']");
    let client = server.with_key("p", "write");
    let from = async |origin: &str, method, path| {
        let request =
            client.request(method, path).header("origin", origin).header("sec-fetch-site", "cross-site");
        let response =
            request.header("access-control-request-method", "POST").json(&json!({})).send().await.unwrap();
        (
            response.status().as_u16(),
            response.headers().get("access-control-allow-origin").is_some_and(|allowed| allowed == SITE),
        )
    };
    for method in [Method::OPTIONS, Method::POST] {
        for path in ["/v1/traces", "/v1/logs", "/api/public/otel/v1/traces"] {
            assert_eq!(from(SITE, method.clone(), path).await, (200, true), "{method} {path}");
            assert_eq!(from("https://app.example.org", method.clone(), path).await, (403, false));
        }
        for path in ["/api/v1/sql", "/api/v1/scores", "/mcp", "/sign-in", "/v1/traces/x"] {
            assert_eq!(from(SITE, method.clone(), path).await, (403, false), "{method} {path}");
        }
    }
    assert_eq!(from(SITE, Method::GET, "/api/v1/traces").await, (403, false));
}

#[test]
fn a_configuration_that_would_let_in_nobody_or_anybody_is_refused() {
    let mut server = Server::start();
    server.stop();
    let oidc = "[access]\npublic_url = 'https://ledger.example'\n[access.oidc]\nclient_id = 'a'\n";
    for (config, words) in [
        ("[access]\npasswords = false".to_owned(), "nobody could sign in"),
        ("[access]\ningest_origins = ['https://*.example']".to_owned(), "no wildcard"),
        (format!("{oidc}issuer = 'https://id.example'"), "allowed_domains"),
        (format!("{oidc}issuer = 'http://id.example'\nallowed_domains = ['*']"), "https URL"),
    ] {
        server.set_config(&config);
        let message = refusal(&mut server.command());
        assert!(message.contains(words), "{message}");
    }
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

    async fn admin(server: &'a Server) -> Self {
        Self::sign_in(server, "admin", PASSWORD).await.unwrap()
    }

    /// Makes an account, and signs in as it.
    async fn add(&self, name: &str, role: &str, projects: Value) -> Self {
        let account = json!({"name": name, "role": role, "projects": projects, "password": PASSWORD});
        assert_eq!(status(self.request(Method::POST, "/api/v1/accounts").json(&account)).await, 201);
        Self::sign_in(self.server, name, PASSWORD).await.unwrap()
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.request_in("p", method, path)
    }

    fn request_in(&self, project: &str, method: Method, path: &str) -> RequestBuilder {
        self.server.client(project).request(method, path).header("cookie", &self.cookie)
    }

    async fn get(&self, path: &str) -> Value {
        self.request(Method::GET, path)
            .send()
            .await
            .unwrap()
            .error_for_status()
            .unwrap()
            .json()
            .await
            .unwrap()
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
    let server = server_with_admin();
    let redirect = server.client("default").request(Method::GET, "/traces").send().await.unwrap();
    assert!(redirect.headers()["location"].to_str().unwrap().starts_with("/sign-in?next=%2Ftraces"));

    let admin = Browser::sign_in(&server, "Admin", PASSWORD).await.unwrap();
    let (viewer, member) =
        (admin.add("viewer", "viewer", json!({})).await, admin.add("member", "member", json!({})).await);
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
