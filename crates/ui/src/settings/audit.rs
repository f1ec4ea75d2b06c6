//! The audit log's page.

use axum::extract::State;
use axum::response::Response;
use leptos::prelude::*;
use spanledger_api::audit::{AuditAction, AuditEntry, AuditParameters, MAX_ENTRIES, audit_log};
use spanledger_api::{ApiError, ApiResult, AppState};
use strum::VariantNames;

use crate::evals::parts::{block, head, listing, text};
use crate::finance::csv_link;
use crate::forms::{self, Fields};
use crate::{Page, Section, format, widgets};

pub(super) fn card(page: &Page) -> AnyView {
    let link = widgets::link("button", &page.link("/settings/audit-log"), "Open the audit log");
    let explanation =
        "Who signed in, and who changed keys, roles, prices and prompt labels, or erased or exported data.";
    super::forms::card("Audit log", explanation, vec![block("row", vec![link])])
}

pub(super) async fn page(State(state): State<AppState>, page: Page) -> ApiResult<Response> {
    let given = |name| (name, page.parameter(name).unwrap_or_default().to_owned());
    let fields = Fields::of(["action", "actor"].map(given));
    let cursor = page.parameter("cursor").map(str::parse).transpose();
    let cursor =
        cursor.map_err(|_| ApiError::bad_request("`cursor` is no time. Take it out of the address."))?;
    let wanted = AuditParameters {
        action: fields.choice("action")?,
        actor: fields.optional("actor"),
        cursor,
        ..Default::default()
    };
    let log = audit_log(&state, page.caller()?, wanted).await?;

    let actions = AuditAction::VARIANTS.iter().map(|name| (name.to_string(), title(name)));
    let controls = vec![
        fields.select("What", "action", [(String::new(), "Anything".to_owned())].into_iter().chain(actions)),
        fields.input("Who", "actor", "Anyone"),
        forms::button("button", "", "Show"),
    ];
    let download = ["action", "actor"]
        .into_iter()
        .fold(page.link("/api/v1/audit-log"), |link, name| link.with_some(name, fields.optional(name)));
    let rows = log.items.iter().map(row).collect();
    let mut content = vec![
        head("Audit log", vec![csv_link(download.with("limit", MAX_ENTRIES))]),
        forms::get("control-row", &page.link("/settings/audit-log"), controls),
        listing(
            &["When", "Who", "What", "Project", "Details"],
            rows,
            ("No entries", "Nothing like this has been done."),
        ),
    ];
    let older =
        log.next_cursor.map(|cursor| widgets::link("button", &page.here().with("cursor", cursor), "Older"));
    content.push(block("row", Vec::from_iter(older)));
    Ok(page.render(
        Section::Settings,
        "Audit log",
        &["evals.css", "finance.css", "settings.css"],
        block("evals audit-log stack", content),
    ))
}

fn title(action: &str) -> String {
    format::label(action).replace("Sql", "SQL")
}

fn row(entry: &AuditEntry) -> Vec<AnyView> {
    vec![
        block("nowrap", vec![widgets::time(entry.time)]),
        widgets::span("", &entry.actor),
        widgets::span("nowrap", title(&entry.action)),
        text(entry.project.as_ref().map_or("", |project| project.as_str())),
        widgets::span("muted", &entry.subject),
    ]
}
