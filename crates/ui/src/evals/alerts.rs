use axum::extract::State;
use axum::response::Response;
use leptos::prelude::*;
use spanledger_api::{ApiError, ApiResult, AppState};
use spanledger_evals::{Alert, AlertMetric, AlertStatus, Delivery, Notification};
use spanledger_model::FindingKind;
use strum::VariantArray;

use super::parts::{block, card, editor_beside, hint, listing, table, text};
use super::{Tab, render};
use crate::forms::{self, Fields, go_to, hidden, refused, shown};
use crate::widgets::{self, Tone, badge, span};
use crate::{Page, format};

const NOTIFICATIONS_SHOWN: usize = 50;

pub async fn list(State(state): State<AppState>, page: Page) -> ApiResult<Response> {
    let alerts = state.evals.alerts(&page.project).await?;
    let advice = "An alert watches a score, the cost, errors, latency, the cache, a runaway session or user, findings, or silence.";
    let rows = alerts.iter().map(|status| row(&page, status)).collect();
    let told =
        alerts.iter().flat_map(|status| status.notifications.iter().map(|told| (&status.alert.name, told)));
    let content = vec![
        no_webhook_note(&state),
        listing(&["Alert", "State", "Fires", "Now", "#Actions"], rows, ("No alerts yet", advice)),
        history("Alert", told.collect()),
    ];
    Ok(render(
        &page,
        Tab::Alerts,
        "Alerts",
        vec![page.for_writers(widgets::link("button primary", &page.link("/evals/alert"), "New alert"))],
        content,
    ))
}

pub(crate) fn no_webhook_note(state: &AppState) -> AnyView {
    let words = "No webhook is set up, so alerts show only here. Add `[alerts.webhooks.NAME]` to the server's configuration.";
    state.evals.webhook_names().is_empty().then(|| widgets::callout(Tone::Neutral, hint(words))).into_any()
}

/// Each notification comes with the name of its sender, which is an alert or a budget.
pub(crate) fn history(sender: &str, mut told: Vec<(&String, &Notification)>) -> AnyView {
    told.sort_by_key(|(_, told)| std::cmp::Reverse(told.time));
    let rows = told.iter().take(NOTIFICATIONS_SHOWN).map(|(name, told)| notification(name, told));
    let table = table(&["Time", sender, "Change", "Evidence", "Delivery"], rows);
    (!told.is_empty()).then(|| card("Latest notifications", Vec::new(), table)).into_any()
}

fn row(
    page: &Page,
    AlertStatus { alert, configured, reading, warning, firing, .. }: &AlertStatus,
) -> Vec<AnyView> {
    let delete = forms::destructive(
        page,
        "Delete",
        &page.link("/evals/alerts"),
        format!("Delete the alert {}?", alert.name),
        vec![hidden("name", &alert.name)],
    );
    let filter = (!alert.filter.is_empty())
        .then(|| view! { <code>{format::excerpt(alert.filter.as_str(), 60)}</code> });
    vec![
        widgets::link("", &page.link("/evals/alert").with("name", &alert.name), alert.name.clone()),
        match firing.first() {
            _ if !alert.enabled => badge(Tone::Neutral, "Paused"),
            Some(first) => view! { <a class="badge bad" href=first.path.clone()>"Firing"</a> }.into_any(),
            None if warning.is_some() => badge(Tone::Warn, "Check it"),
            None => badge(Tone::Good, "OK"),
        },
        (condition(alert), filter).into_any(),
        warning.as_deref().map_or_else(|| span("muted", reading.clone()), widgets::prose),
        if *configured { span("muted", "From the configuration file") } else { delete },
    ]
}

fn condition(alert: &Alert) -> String {
    let amounts = [("above", alert.above), ("below", alert.below)]
        .map(|(word, limit)| Some(format!("{word} {}", alert.amount(limit?))));
    let changes = [("up", alert.rises_by), ("down", alert.falls_by)]
        .map(|(word, share)| Some(format!("{word} {:.0}%", share? * 100.0)));
    let limits: Vec<String> = amounts.into_iter().chain(changes).flatten().collect();
    let subject = alert
        .score
        .as_ref()
        .map(|score| alert.label.as_ref().map_or(score.clone(), |label| format!("{label} in {score}")))
        .or(alert.finding.map(format::label))
        .unwrap_or_else(|| format::label(alert.metric));
    format!("{subject} {} within {} ", limits.join(" or "), alert.window())
}

fn notification(name: &str, told: &Notification) -> Vec<AnyView> {
    let delivery = |delivery: &Delivery| {
        let (tone, state) = match delivery {
            Delivery { delivered_at: Some(_), .. } => (Tone::Neutral, "delivered"),
            Delivery { next_attempt_at: Some(_), .. } => (Tone::Warn, "still trying"),
            _ => (Tone::Bad, "given up"),
        };
        view! { <span data-tip=delivery.error.clone()>{badge(tone, format!("{}: {state}", delivery.webhook))}</span> }.into_any()
    };
    vec![
        block("nowrap muted", vec![widgets::time(told.time)]),
        text(name),
        if told.firing { badge(Tone::Bad, "Fired") } else { badge(Tone::Good, "Recovered") },
        view! { <a href=told.path.clone()>{told.message.clone()}</a> }.into_any(),
        block("row wrap", told.deliveries.iter().map(delivery).collect()),
    ]
}

pub async fn delete(State(state): State<AppState>, page: Page, fields: Fields) -> ApiResult<Response> {
    state.evals.delete_alert(&page.project, fields.text("name")).await?;
    Ok(go_to(&page.link("/evals/alerts")))
}

pub(crate) fn webhook_field(name: &str) -> String {
    format!("webhook {name}")
}

pub(crate) fn webhook_boxes(state: &AppState, fields: &Fields) -> Vec<AnyView> {
    let checkbox = |name: String| fields.checkbox(format!("Only notify {name}"), webhook_field(&name));
    state.evals.webhook_names().into_iter().map(checkbox).collect()
}

pub(crate) fn chosen_webhooks(state: &AppState, fields: &Fields) -> Vec<String> {
    state
        .evals
        .webhook_names()
        .into_iter()
        .filter(|name| fields.optional(&webhook_field(name)).is_some())
        .collect()
}

pub async fn form_page(State(state): State<AppState>, page: Page) -> ApiResult<Response> {
    let alert = match page.parameter("name") {
        Some(name) => state.evals.alert(&page.project, name).await?.alert,
        None => Alert::default(),
    };
    let percent = |share: Option<f64>| shown(share.map(|share| (share * 1e6).round() / 1e4));
    let values = [
        ("name", alert.name),
        ("metric", alert.metric.to_string()),
        ("score", shown(alert.score)),
        ("label", shown(alert.label)),
        ("rule", shown(alert.rule)),
        ("finding", shown(alert.finding)),
        ("filter", alert.filter.to_string()),
        ("minutes", (f64::from(alert.window_seconds) / 60.0).to_string()),
        ("above", shown(alert.above)),
        ("below", shown(alert.below)),
        ("rises_by", percent(alert.rises_by)),
        ("falls_by", percent(alert.falls_by)),
        ("min_samples", alert.min_samples.to_string()),
        ("enabled", shown(alert.enabled.then_some(true))),
    ];
    let chosen: Vec<String> = alert.webhooks.iter().map(|name| webhook_field(name)).collect();
    let fields =
        Fields::of(values.into_iter().chain(chosen.iter().map(|name| (name.as_str(), "true".into()))));
    Ok(form(&state, &page, &fields, ().into_any()))
}

pub async fn save(State(state): State<AppState>, page: Page, fields: Fields) -> ApiResult<Response> {
    let save = async {
        let metric = fields.choice("metric")?.unwrap_or_default();
        let share = |name| fields.parsed::<f64>(name).map(|percent| percent.map(|percent| percent / 100.0));
        let alert = Alert {
            name: page.parameter("name").unwrap_or(fields.text("name")).to_owned(),
            metric,
            score: fields.optional("score").filter(|_| metric == AlertMetric::Score),
            label: fields.optional("label").filter(|_| metric == AlertMetric::Score),
            rule: fields.optional("rule").filter(|_| metric == AlertMetric::Score),
            finding: fields.choice("finding")?.filter(|_| metric == AlertMetric::Findings),
            filter: fields.text("filter").parse()?,
            window_seconds: (fields.parsed::<f64>("minutes")?.unwrap_or(0.0) * 60.0).round() as u32,
            above: fields.parsed("above")?,
            below: fields.parsed("below")?,
            rises_by: share("rises_by")?,
            falls_by: share("falls_by")?,
            min_samples: fields.parsed("min_samples")?.unwrap_or(1),
            webhooks: chosen_webhooks(&state, &fields),
            enabled: fields.optional("enabled").is_some(),
        };
        if let Some(mistake) = alert.mistake() {
            return Err(ApiError::bad_request(mistake.of_form));
        }
        match page.parameter("name") {
            Some(_) => state.evals.put_alert(&page.project, alert).await?,
            None => state.evals.create_alert(&page.project, alert).await?,
        };
        Ok(go_to(&page.link("/evals/alerts")))
    };
    save.await.or_else(|error| refused(error, |reason| form(&state, &page, &fields, reason)))
}

fn form(state: &AppState, page: &Page, fields: &Fields, refusal: AnyView) -> Response {
    let metrics = AlertMetric::VARIANTS.iter().map(|metric| (metric.to_string(), format::label(metric)));
    let kinds = FindingKind::VARIANTS.iter().map(|kind| (kind.to_string(), format::label(kind)));
    let webhooks = webhook_boxes(state, fields).into_iter();
    let controls = vec![
        page.parameter("name").is_none().then(|| fields.input("Name", "name", "runaway-sessions")).into_any(),
        block(
            "fields",
            vec![
                fields.select("Watch", "metric", metrics),
                block(
                    "for-findings",
                    vec![fields.select(
                        "Kind",
                        "finding",
                        [(String::new(), "Any".into())].into_iter().chain(kinds),
                    )],
                ),
                fields.number("Window, in minutes", "minutes"),
            ],
        ),
        block(
            "fields for-score",
            vec![
                fields.input("Score", "score", "correctness"),
                fields.input("Share of the label", "label", "Empty for the mean"),
                fields.input("From the rule", "rule", "Any"),
            ],
        ),
        fields.input("Filter", "filter", "environment:production"),
        block(
            "fields",
            vec![
                fields.number("Above", "above"),
                fields.number("Below", "below"),
                fields.number("Rises by, in %", "rises_by"),
                fields.number("Falls by, in %", "falls_by"),
            ],
        ),
        hint(
            "Costs are in US dollars, latency is the p95 in milliseconds, and rates are from 0 to 1. A rise or fall is measured against the previous window. The silence metric needs no threshold.",
        ),
        fields.number("Minimum sample size for a mean or rate", "min_samples"),
        block("row wrap", webhooks.chain([fields.checkbox("Enabled", "enabled")]).collect()),
    ];
    let title = page.parameter("name").map_or("New alert".into(), |name| format!("Alert {name}"));
    let content = editor_beside(page, controls, vec![refusal]);
    render(page, Tab::Alerts, &title, Vec::new(), vec![content])
}
