use axum::extract::State;
use axum::response::Response;
use leptos::prelude::*;
use spanledger_api::{ApiResult, AppState};
use spanledger_evals::{GraderSpec, Rule, RuleStatus, cost_project};
use spanledger_query::SelectionParams;

use super::parts::{RANGES, block, listing, text};
use super::{Tab, render};
use crate::forms::{self, Fields, button, go_to, hidden};
use crate::shell::Flash;
use crate::widgets::{self, Tone, badge, span};
use crate::{Page, format};

pub async fn list(State(state): State<AppState>, page: Page) -> ApiResult<Response> {
    let rows = state.evals.rules(&page.project).await?.iter().map(|status| row(&page, status)).collect();
    let headings = ["Rule", "Grades", "Graders", "#Graded today", "#Judges today", "State", "#Actions"];
    let advice = "A rule grades a sample of the traffic that matches a filter, with code or with a model as the judge.";
    let costs = page.link("/dashboards").with("project", cost_project(&page.project));
    let costs =
        (!state.evals.endpoints().is_empty()).then(|| widgets::link("button", &costs, "What judges cost"));
    let tools = vec![
        costs.into_any(),
        page.for_writers(widgets::link("button primary", &page.link("/evals/rule"), "New rule")),
    ];
    Ok(render(&page, Tab::Rules, "Rules", tools, vec![listing(&headings, rows, ("No rules yet", advice))]))
}

fn row(page: &Page, status: &RuleStatus) -> Vec<AnyView> {
    let RuleStatus { rule, today, .. } = status;
    let grader = |grader: &GraderSpec| {
        widgets::link(
            "badge",
            &page.link("/evals/scores").segment(grader.name()).with("rule", &rule.name),
            grader.name(),
        )
    };
    let filter =
        (!rule.filter.is_empty()).then(|| view! { <code>{format::excerpt(rule.filter.as_str(), 60)}</code> });
    let errors =
        (today.errors > 0).then(|| badge(Tone::Warn, format::plural(today.errors, "error", "errors")));
    let budget = span("muted", format!(" of {}", format::money(rule.daily_budget_usd)));
    vec![
        widgets::link("", &page.link("/evals/rule").with("name", &rule.name), rule.name.clone()),
        (format!("{}% of {}s ", percentage(rule), rule.target), filter).into_any(),
        block("row wrap", rule.graders.iter().map(grader).collect()),
        (errors, " ", format::count(today.targets)).into_any(),
        if rule.has_judge() {
            (widgets::total_cost(today.cost_usd, today.unpriced), budget).into_any()
        } else {
            text("–")
        },
        state(status),
        actions(page, status),
    ]
}

pub fn percentage(rule: &Rule) -> f64 {
    (rule.sample_rate * 1e6).round() / 1e4
}

fn state(status: &RuleStatus) -> AnyView {
    match status {
        RuleStatus { problem: Some(problem), .. } => {
            view! { <span class="bad toned">{widgets::prose(problem)}</span> }.into_any()
        }
        _ if !status.rule.enabled => badge(Tone::Neutral, "Paused"),
        _ if status.out_of_budget => badge(Tone::Warn, "Today's budget is spent"),
        _ if status.backfill.is_some() => badge(Tone::Accent, "Backfilling"),
        _ => badge(Tone::Good, "Running"),
    }
}

fn actions(page: &Page, status: &RuleStatus) -> AnyView {
    let (target, name) = (page.link("/evals/rules"), &status.rule.name);
    let form = |control| forms::post(page, "", &target, vec![hidden("name", name), control]);
    let range = |(range, label): (&'static str, &'static str)| {
        view! { <button class="button quiet" name="range" value=range>{label}</button> }.into_any()
    };
    let ranges = RANGES.map(range);
    let backfill = match status.backfill {
        Some(_) => form(button("button small", "stop", "Stop backfill")),
        None => {
            let choices = form(block("menu-body choices", ranges.into()));
            view! { <details class="menu right"><summary class="button small">"Backfill"</summary>{choices}</details> }.into_any()
        }
    };
    let mut actions = Vec::from_iter((status.rule.enabled && page.may_write).then_some(backfill));
    if status.configured {
        actions.push(span("muted", "From the configuration file"));
    } else {
        actions.push(form(button(
            "button small",
            "toggle",
            if status.rule.enabled { "Pause" } else { "Resume" },
        )));
        actions.push(forms::destructive(
            page,
            "Delete",
            &target,
            format!("Delete the rule {name}? Its scores stay."),
            vec![hidden("name", name)],
        ));
    }
    block("row actions", actions)
}

pub async fn act(State(state): State<AppState>, page: Page, fields: Fields) -> ApiResult<Response> {
    let (evals, project, name) = (&state.evals, &page.project, fields.text("name"));
    match fields.text("action") {
        "delete" => evals.delete_rule(project, name).await?,
        "stop" => evals.cancel_backfill(project, name).await?,
        "toggle" => {
            let rule = evals.rule(project, name).await?.rule;
            evals.put_rule(project, Rule { enabled: !rule.enabled, ..rule }).await?;
        }
        _ => {
            let (from, to) =
                SelectionParams { range: fields.optional("range"), ..SelectionParams::default() }.times()?;
            let message = match evals.backfill(project, name, from, to).await?.backfill_targets.unwrap_or(0) {
                0 => "There is nothing to grade. The rule's sample of that period is empty, or has its current scores.".into(),
                count => format!("The backfill will grade {}.", format::plural(count, "target", "targets")),
            };
            return Ok(Flash::new(message).shown_at(&page.link("/evals/rules")));
        }
    }
    Ok(go_to(&page.link("/evals/rules")))
}
