//! What a project with no traces shows: how to send one. It turns into the list when the first comes.

use std::convert::Infallible;

use axum::extract::FromRequestParts;
use axum::http::header;
use axum::http::request::Parts;
use leptos::prelude::*;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use spanledger_api::{ApiResult, AppState};
use spanledger_model::Project;

use crate::Page;
use crate::widgets::{self, Tone};

const AFTERWORD: &str = "If this server needs keys, send one as the header `Authorization: Bearer KEY`. \
    To look around first, start it with `spanledger serve --demo`.";

/// A name for the URL, a label, and the code.
const SNIPPETS: [(&str, &str, &str); 4] = [
    ("python", "Python", include_str!("snippets/python.txt")),
    ("typescript", "TypeScript", include_str!("snippets/typescript.txt")),
    ("rust", "Rust", include_str!("snippets/rust.txt")),
    ("curl", "A test span", include_str!("snippets/curl.txt")),
];

/// This server's address, as the browser reached it.
pub(super) struct Origin(String);

impl<S: Sync> FromRequestParts<S> for Origin {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let text = |name: &str| parts.headers.get(name).and_then(|value| value.to_str().ok());
        let scheme = if text("x-forwarded-proto") == Some("https") { "https" } else { "http" };
        // It goes into shell commands.
        let is_plain = |host: &&str| {
            host.chars().all(|letter| letter.is_ascii_alphanumeric() || ".-_:[]".contains(letter))
        };
        let host = text(header::HOST.as_str()).or(parts.uri.authority().map(|authority| authority.as_str()));
        Ok(Self(format!("{scheme}://{}", host.filter(is_plain).unwrap_or("localhost:4318"))))
    }
}

fn environment(origin: &str, project: &Project) -> String {
    let mut lines = format!(
        "export OTEL_EXPORTER_OTLP_ENDPOINT={origin}\nexport OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf\nexport OTEL_SERVICE_NAME=my-app"
    );
    if *project != Project::default() {
        let name = utf8_percent_encode(project.as_str(), NON_ALPHANUMERIC).to_string().replace("%2D", "-");
        lines += &format!("\nexport OTEL_EXPORTER_OTLP_HEADERS=x-spanledger-project={name}");
    }
    lines
}

pub(super) async fn guide(state: &AppState, page: &Page, Origin(origin): &Origin) -> ApiResult<AnyView> {
    let chosen =
        SNIPPETS.iter().find(|(name, ..)| page.parameter("setup") == Some(name)).unwrap_or(&SNIPPETS[0]);
    let tabs = SNIPPETS
        .map(|(name, label, _)| (label.to_owned(), page.here().with("setup", name), name == chosen.0));
    let project = page.project.as_str().replace('\'', r"'\''");
    let code = chosen.2.trim_end().replace("{origin}", origin).replace("{project}", &project);
    let first = step("1. Point your exporter here", ().into_any(), environment(origin, &page.project));
    let second = step("2. Trace your model calls", widgets::choices("switch", "Language", tabs), code);
    let elsewhere = other_projects(state, page).await?;
    Ok(view! {
        <div id="list" class="first-span stack" data-swap="list" data-awaits=page.link("/api/v1/traces").with("limit", 1).href()>
            {introduction(origin)} {elsewhere} {first} {second}
            <p class="muted">{widgets::prose(AFTERWORD)}</p>
        </div>
    }
    .into_any())
}

fn introduction(origin: &str) -> AnyView {
    view! {
        <div class="row"><h1>"Send your first trace"</h1>{widgets::span("badge good running push", "Waiting for a span")}</div>
        <p class="muted">
            "This server takes OTLP from any OpenTelemetry instrumentation at " <code id="endpoint">{origin.to_owned()}</code>
            ". This page shows your sessions as soon as a span arrives."
        </p>
    }
    .into_any()
}

fn step(title: &'static str, choices: AnyView, code: String) -> AnyView {
    view! {
        <section class="card">
            <div class="card-head"><h2>{title}</h2><span class="push"></span>{choices}{widgets::copy_button("Copy", code.clone())}</div>
            <pre class="card-body">{code}</pre>
        </section>
    }
    .into_any()
}

async fn other_projects(state: &AppState, page: &Page) -> ApiResult<Option<AnyView>> {
    let projects = page.caller()?.projects(state).await?;
    let links: Vec<AnyView> = (projects.iter().filter(|project| project.last_trace_time.is_some()))
        .map(|project| {
            widgets::link("button small", &page.entrance_of(&project.name), project.name.to_string())
        })
        .collect();
    Ok((!links.is_empty()).then(|| {
        widgets::callout(
            Tone::Accent,
            view! { <div class="row wrap" data-swap="">"Other projects have traces:" {links}</div> }
                .into_any(),
        )
    }))
}
