//! Writing a rule, and trying it on past traffic.

use axum::extract::State;
use axum::response::Response;
use leptos::prelude::*;
use spanledger_api::{ApiError, ApiResult, AppState};
use spanledger_evals::{Rule, RulePreview, graders_from_text, graders_to_text};
use spanledger_model::Money;
use spanledger_query::SelectionParams;

use super::parts::{RANGES, block, card, hint, score_table};
use super::rules::percentage;
use super::{Tab, render};
use crate::forms::{self, Fields, button, go_to, options, refused};
use crate::widgets::{self, span};
use crate::{Page, format};

const TRIED_TARGETS: usize = 10;
const TEMPLATES: [(&str, &str); 12] = [
    (
        "Judge",
        "type = \"judge\"\nrubric = \"correctness\" # or groundedness, trajectory\n# instructions = \"Your own rubric\"",
    ),
    (
        "Judge: scale",
        "type = \"judge\"\nname = \"helpfulness\"\ninstructions = \"How helpful is the answer? 1 is useless, and 5 solves the problem.\"\nscale = [1, 5]\npass_min = 4",
    ),
    (
        "Judge: label",
        "type = \"judge\"\nname = \"tone\"\ninstructions = \"What is the tone of the answer?\"\nlabels = [\"polite\", \"neutral\", \"rude\"]\npass_labels = [\"polite\", \"neutral\"]",
    ),
    (
        "HTTP",
        "type = \"http\"\nendpoint = \"NAME\" # from [evals.graders.NAME] in the server's configuration",
    ),
    ("Contains", "type = \"contains\"\nexpected = \"refund\"\nignore_case = true"),
    ("Exact", "type = \"exact\"\nexpected = \"OK\""),
    ("Regex", "type = \"regex\"\npattern = '(?i)as an AI'\nabsent = true"),
    ("Fuzzy", "type = \"fuzzy\"\nexpected = \"Your order has shipped.\"\nmin_similarity = 0.8"),
    ("Number", "type = \"number\"\nexpected = 42\ntolerance = 0.5"),
    ("JSON Schema", "type = \"json_schema\"\nschema = '{\"type\": \"object\", \"required\": [\"id\"]}'"),
    (
        "Tools",
        "type = \"tools\"\nexpected = [\"search\"]\nforbidden = [{ name = \"run\", arguments = { force = true } }]\norder = \"any\"",
    ),
    (
        "Limits",
        "type = \"limits\"\nmax_steps = 10\nmax_repeats = 2\nmax_latency_ms = 30000\nmax_cost_usd = 0.5",
    ),
];

/// The graders as TOML, with a button that adds an example of each type.
pub fn graders_field(page: &Page, fields: &Fields) -> AnyView {
    let add = |(label, keys): (&'static str, &str)| {
        view! { <button type="button" class="button small" data-grader=format!("[[graders]]\n{keys}\n")>{label}</button> }.into_any()
    };
    let is_json = fields.text("graders").starts_with('{');
    let buttons = [span("muted", "Add")].into_iter().chain(TEMPLATES.map(add)).collect();
    block(
        "stack graders",
        vec![
            fields.area(if is_json { "Graders, in JSON" } else { "Graders, in TOML" }, "graders", 12),
            (!is_json).then(|| page.for_writers(block("row wrap", buttons))).into_any(),
        ],
    )
}

pub async fn page(State(state): State<AppState>, page: Page) -> ApiResult<Response> {
    let rule = match page.parameter("name") {
        Some(name) => state.evals.rule(&page.project, name).await?.rule,
        None => Rule::default(),
    };
    let fields = Fields::of([
        ("name", rule.name.clone()),
        ("filter", page.parameter("q").map_or(rule.filter.to_string(), str::to_owned)),
        ("target", rule.target.to_string()),
        ("percent", percentage(&rule).to_string()),
        ("budget", rule.daily_budget_usd.usd().to_string()),
        ("limit", rule.daily_limit.to_string()),
        ("graders", graders_to_text(&rule.graders)),
        ("enabled", forms::shown(rule.enabled.then_some(true))),
        ("range", "7d".into()),
    ]);
    Ok(form(&state, &page, &fields, ().into_any()))
}

pub async fn submit(State(state): State<AppState>, page: Page, fields: Fields) -> ApiResult<Response> {
    let outcome = async {
        let mut rule = read(&page, &fields)?;
        if fields.text("action") == "save" {
            match page.parameter("name") {
                Some(_) => state.evals.put_rule(&page.project, rule).await?,
                None => state.evals.create_rule(&page.project, rule).await?,
            };
            return Ok(go_to(&page.link("/evals/rules")));
        }
        rule.name = "preview".into();
        let times =
            SelectionParams { range: fields.optional("range"), ..SelectionParams::default() }.times()?;
        let tried = state.evals.preview_rule(&page.project, &rule, times, TRIED_TARGETS).await?;
        Ok(form(&state, &page, &fields, preview(&page, &rule, &tried)))
    };
    outcome.await.or_else(|error| refused(error, |reason| form(&state, &page, &fields, reason)))
}

fn read(page: &Page, fields: &Fields) -> ApiResult<Rule> {
    let usual = Rule::default();
    let percent = fields.parsed("percent")?.filter(|percent: &f64| *percent > 0.0 && *percent <= 100.0);
    Ok(Rule {
        name: page.parameter("name").unwrap_or(fields.text("name")).to_owned(),
        filter: fields.text("filter").parse()?,
        target: fields.choice("target")?.unwrap_or_default(),
        sample_rate: percent
            .ok_or_else(|| ApiError::bad_request("The sample must be above 0% and at most 100%."))?
            / 100.0,
        graders: graders_from_text(fields.text("graders"))?,
        daily_budget_usd: fields.parsed("budget")?.map_or(usual.daily_budget_usd, Money::from_usd),
        daily_limit: fields.parsed("limit")?.unwrap_or(usual.daily_limit),
        enabled: fields.optional("enabled").is_some(),
    })
}

fn form(state: &AppState, page: &Page, fields: &Fields, result: AnyView) -> Response {
    let endpoints: Vec<String> = state
        .evals
        .endpoints()
        .iter()
        .map(|endpoint| format!("`{}` ({})", endpoint.name, endpoint.model))
        .collect();
    let judges = match endpoints.is_empty() {
        true => "A judge needs `[evals.endpoints.NAME]` in the server's configuration.".to_owned(),
        false => format!("A judge's `endpoint` can be {}. Trying a judge costs money.", endpoints.join(", ")),
    };
    let own = state.evals.grader_endpoints();
    let own =
        (!own.is_empty()).then(|| format!(" An HTTP grader's `endpoint` can be `{}`.", own.join("`, `")));
    let controls = vec![
        page.parameter("name").is_none().then(|| fields.input("Name", "name", "support-answers")).into_any(),
        fields.input("Filter", "filter", "service:support-bot -status:error"),
        block(
            "fields",
            vec![
                fields.select(
                    "Target",
                    "target",
                    options(&[("trace", "Traces"), ("call", "Calls"), ("session", "Sessions")]),
                ),
                fields.number("Sample, in %", "percent"),
                fields.number("USD a day", "budget"),
                fields.number("Targets a day", "limit"),
            ],
        ),
        graders_field(page, fields),
        hint(&(judges + &own.unwrap_or_default())),
        fields.checkbox("Enabled", "enabled"),
    ];
    let buttons = vec![
        fields.select("Try it on", "range", options(&RANGES)),
        button("button", "try", "Try"),
        button("button primary push", "save", "Save"),
    ];
    let result = view! { <div id="result" class="stack">{result}</div> }.into_any();
    let title = page.parameter("name").map_or("New rule".into(), |name| format!("Rule {name}"));
    let content = block(
        "pair editor",
        vec![forms::editor(page, "card card-body stack", controls, block("row bottom", buttons)), result],
    );
    render(page, Tab::Rules, &title, Vec::new(), vec![content])
}

fn preview(page: &Page, rule: &Rule, tried: &RulePreview) -> AnyView {
    let stats = vec![
        widgets::stat(format!("Matching {}s", rule.target), format::count(tried.matching), None),
        widgets::stat("In the sample", format::count(tried.sampled), None),
        widgets::stat(
            "Judges would cost",
            tried.projected_cost_usd.map_or("Unknown".into(), format::money),
            tried.projected_cost_usd.is_none().then(|| span("", "A judge did not answer, or has no price")),
        ),
    ];
    let scores = match tried.scores.is_empty() {
        true => widgets::empty(
            "Nothing complete matches",
            "Widen the filter or the time. A trace is complete some seconds after its last span.",
        ),
        false => score_table(page, &tried.scores),
    };
    (block("stats", stats), card("The latest, graded but not stored", Vec::new(), scores)).into_any()
}
