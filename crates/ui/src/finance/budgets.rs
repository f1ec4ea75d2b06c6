//! Monthly budgets: their list, and one with its form.

use axum::extract::State;
use axum::response::Response;
use leptos::prelude::*;
use spanledger_api::access::Permission;
use spanledger_api::{ApiError, ApiResult, AppState};
use spanledger_evals::{Budget, BudgetStatus, Spending};
use spanledger_model::{Money, Zone};
use spanledger_query::usage::{offered_groupings, time_zone};
use spanledger_query::{Measure, Source};

use super::{Tab, csv_link, render};
use crate::evals::alerts::{chosen_webhooks, history, no_webhook_note, webhook_boxes, webhook_field};
use crate::evals::parts::{block, card, editor_beside, hint, listing, paged, table, text};
use crate::forms::{self, Fields, go_to, hidden, shown};
use crate::lists::drill_down;
use crate::widgets::{self, Tone, badge, span};
use crate::{Page, format};

const FIGURES: [&str; 4] = ["#Spent", "Of the budget", "#Forecast", "State"];

pub async fn list(State(state): State<AppState>, page: Page) -> ApiResult<Response> {
    let page = page.writable_with(Permission::EditCosts);
    let budgets = state.evals.budgets(&page.project).await?;
    let headings = [&["Budget", "For", "#Each month"][..], &FIGURES, &["#Actions"]].concat();
    let advice = "A budget is for a calendar month: of the project, a filter, or each customer or user. It forecasts, and alerts at thresholds.";
    let told =
        budgets.iter().flat_map(|status| status.notifications.iter().map(|told| (&status.budget.name, told)));
    let content = vec![
        no_webhook_note(&state),
        listing(
            &headings,
            budgets.iter().map(|status| row(&page, status)).collect(),
            ("No budgets yet", advice),
        ),
        history("Budget", told.collect()),
    ];
    let new = page.for_writers(widgets::link("button primary", &page.link("/finance/budget"), "New budget"));
    let download = (!budgets.is_empty()).then(|| csv_link(page.link("/api/v1/budgets"))).into_any();
    Ok(render(&page, Tab::Budgets, "Budgets", vec![download, new], content))
}

fn row(page: &Page, status: &BudgetStatus) -> Vec<AnyView> {
    let (budget, largest) = (&status.budget, status.spending.first());
    let filter = (!budget.filter.is_empty()).then(|| format::excerpt(budget.filter.as_str(), 60));
    let each = budget.for_each.as_ref().map(|key| match largest.and_then(|spending| spending.key.as_ref()) {
        Some(value) => format!("Each {key}. The largest is {}", format::excerpt(value, 40)),
        None => format!("Each {key}"),
    });
    let scope: Vec<String> = filter.into_iter().chain(each).collect();
    let mut cells = vec![
        widgets::link("", &page.link("/finance/budget").with("name", &budget.name), budget.name.clone()),
        span("muted", if scope.is_empty() { "The project".into() } else { scope.join(" · ") }),
        text(format::money(Money::from_usd(budget.amount_usd))),
    ];
    cells.extend(largest.map_or_else(
        || FIGURES.iter().map(|_| text("–")).collect(),
        |spending| figures(page, status, spending),
    ));
    let question = format!("Delete the budget {}?", budget.name);
    cells.push(match status.configured {
        true => span("muted", "From the configuration file"),
        false => forms::destructive(
            page,
            "Delete",
            &page.link("/finance/budgets"),
            question,
            vec![hidden("name", &budget.name)],
        ),
    });
    cells
}

fn figures(page: &Page, status: &BudgetStatus, spending: &Spending) -> Vec<AnyView> {
    let amount = Money::from_usd(status.budget.amount_usd);
    let share = spending.spent_usd.usd() / amount.usd();
    let (tone, state) = match spending.forecast_usd {
        _ if spending.spent_usd >= amount => (Tone::Bad, "Over budget"),
        Some(forecast) if forecast > amount => (Tone::Warn, "On course to pass it"),
        _ if status.budget.thresholds.iter().any(|percent| share * 100.0 >= *percent) => {
            (Tone::Warn, "Past a threshold")
        }
        _ => (Tone::Good, "Within budget"),
    };
    let sessions = drill_down::link(page, &spending.q, Source::Calls, Measure::Cost, None)
        .with("from", status.from)
        .with("to", status.to);
    vec![
        super::linked_cost(page, spending.spent_usd, spending.unpriced_calls, Some(sessions)),
        block("row share", vec![widgets::meter(tone.class(), share), text(format::percent(Some(share)))]),
        text(spending.forecast_usd.map_or("too early".into(), format::money)),
        badge(tone, state),
    ]
}

pub async fn delete(State(state): State<AppState>, page: Page, fields: Fields) -> ApiResult<Response> {
    state.evals.delete_budget(&page.project, fields.text("name")).await?;
    Ok(go_to(&page.link("/finance/budgets")))
}

pub async fn detail(State(state): State<AppState>, page: Page) -> ApiResult<Response> {
    let page = page.writable_with(Permission::EditCosts);
    let status = match page.parameter("name") {
        Some(name) => Some(state.evals.budget(&page.project, name).await?),
        None => None,
    };
    let budget = status.as_ref().map(|status| status.budget.clone()).unwrap_or_default();
    let title = if status.is_some() { format!("Budget {}", budget.name) } else { "New budget".into() };
    let keys = offered_groupings(&state.reader, &page.project).await?;
    if let Some(status) = status.as_ref().filter(|status| status.configured) {
        let note = hint("This budget comes from the configuration file, and is changed there.");
        return Ok(render(&page, Tab::Budgets, &title, Vec::new(), vec![note, month(&page, status)]));
    }
    let editor = editor_beside(
        &page,
        controls(&state, &page, budget, keys),
        status.iter().map(|status| month(&page, status)).collect(),
    );
    Ok(render(&page, Tab::Budgets, &title, Vec::new(), vec![editor]))
}

fn month(page: &Page, status: &BudgetStatus) -> AnyView {
    let (shown, mut tools) = paged(page, &status.spending);
    tools.push(csv_link(page.link("/api/v1/budgets").segment(&status.budget.name)));
    let row = |spending: &Spending| {
        [span("", spending.key.as_deref().unwrap_or("All"))]
            .into_iter()
            .chain(figures(page, status, spending))
            .collect()
    };
    let month = status.budget.time_zone.local(status.from).strftime("%B %Y").to_string();
    let more = if status.has_more { " Only the values that spend most are watched." } else { "" };
    let without =
        status.budget.for_each.as_ref().map(|key| format!(" Calls without `{key}` count for none."));
    let note = hint(&format!(
        "The forecast goes on at the pace of the last seven days.{more}{}",
        without.unwrap_or_default()
    ));
    (card(month, tools, table(&[&["For"][..], &FIGURES].concat(), shown.iter().map(row))), note).into_any()
}

fn controls(state: &AppState, page: &Page, budget: Budget, mut keys: Vec<String>) -> Vec<AnyView> {
    let values = [
        ("amount", shown(Some(budget.amount_usd).filter(|amount| *amount > 0.0))),
        ("filter", budget.filter.to_string()),
        ("for_each", shown(budget.for_each)),
        ("tz", budget.time_zone.to_string()),
        ("thresholds", budget.thresholds.iter().map(f64::to_string).collect::<Vec<_>>().join(", ")),
        ("forecast", shown(budget.alerts_on_forecast.then_some(true))),
    ];
    let webhooks: Vec<String> = budget.webhooks.iter().map(|name| webhook_field(name)).collect();
    let fields =
        Fields::of(values.into_iter().chain(webhooks.iter().map(|name| (name.as_str(), "true".into()))));
    keys.retain(|key| !["hour", "day", "week", "month"].contains(&key.as_str()));
    vec![
        page.parameter("name").is_none().then(|| fields.input("Name", "name", "production")).into_any(),
        block(
            "fields",
            vec![
                fields.number("US dollars a month", "amount"),
                fields.suggesting("Time zone", "tz", Zone::names()),
            ],
        ),
        fields.input("Filter", "filter", "Empty for the whole project"),
        fields.suggesting("The whole amount for each value of", "for_each", keys),
        fields.input("Notify at, in %", "thresholds", "80, 100"),
        fields.checkbox("Also notify when the forecast passes the budget", "forecast"),
        block("row wrap", webhook_boxes(state, &fields)),
    ]
}

pub async fn save(State(state): State<AppState>, page: Page, fields: Fields) -> ApiResult<Response> {
    let thresholds =
        fields.text("thresholds").split([',', ' ', '%']).filter(|text| !text.is_empty()).map(str::parse);
    let not_numbers = |_| {
        ApiError::bad_request("Give the thresholds as percentages with commas between them, such as 80, 100.")
    };
    let budget = Budget {
        name: page.parameter("name").unwrap_or(fields.text("name")).to_owned(),
        amount_usd: fields.parsed("amount")?.unwrap_or_default(),
        filter: fields.text("filter").parse()?,
        for_each: fields.optional("for_each"),
        time_zone: time_zone(fields.text("tz"))?,
        thresholds: thresholds.collect::<Result<_, _>>().map_err(not_numbers)?,
        alerts_on_forecast: fields.optional("forecast").is_some(),
        webhooks: chosen_webhooks(&state, &fields),
    };
    state.access.check_budget(page.caller()?, &budget)?;
    match page.parameter("name") {
        Some(_) => state.evals.put_budget(&page.project, budget).await?,
        None => state.evals.create_budget(&page.project, budget).await?,
    };
    Ok(go_to(&page.link("/finance/budgets")))
}
