//! Starting an experiment, and watching it.

use axum::extract::State;
use axum::response::Response;
use leptos::prelude::*;
use spanledger_api::{ApiError, ApiResult, AppState, PathParams};
use spanledger_evals::{
    Candidate, EvalError, Experiment, ExperimentPlan, ExperimentState, PRODUCTION, Variant, graders_from_text,
};
use spanledger_model::Money;

use super::parts::{block, card, hint, padded};
use super::rule_form::graders_field;
use super::{Tab, comparison, render};
use crate::forms::{self, Fields, button, go_to, refused, shown};
use crate::shell::Flash;
use crate::widgets::{self, Tone, badge, span};
use crate::{Page, format};

const DEFAULT_BUDGET: &str = "1";
const LIVE_SECONDS: u32 = 2;
const MAX_VERSIONS_LISTED: usize = 100;
/// The heading of each variant, and the names of its fields.
const SIDES: [(&str, [&str; 3]); 2] = [
    ("Baseline", ["prompt_a", "endpoint_a", "model_a"]),
    ("Compared with", ["prompt_b", "endpoint_b", "model_b"]),
];

/// The dataset, the trials and the budget.
pub(crate) fn plan_fields(fields: &Fields, datasets: Vec<String>) -> AnyView {
    let or = |name: &'static str, default: &str| (name, fields.raw(name).unwrap_or(default).to_owned());
    let fields = Fields::of([or("dataset", ""), or("trials", "1"), or("budget", DEFAULT_BUDGET)]);
    let controls = vec![
        fields.select("Dataset", "dataset", datasets.into_iter().map(|name| (name.clone(), name))),
        fields.number("Trials of each case", "trials"),
        fields.number("Budget, in USD", "budget"),
    ];
    block("fields", controls)
}

/// Answers with the way to the experiment's page.
pub(crate) async fn start(
    state: &AppState,
    page: &Page,
    fields: &Fields,
    candidates: [Candidate; 2],
) -> ApiResult<Response> {
    let plan = ExperimentPlan {
        dataset: fields.text("dataset").to_owned(),
        trials: fields.parsed("trials")?,
        graders: graders_from_text(fields.text("graders"))?,
        budget_usd: Money::from_usd(fields.parsed("budget")?.unwrap_or_default()),
        allow_unpriced: fields.optional("confirmed").is_some(),
    };
    match state.evals.start_experiment(&page.project, plan, candidates).await {
        Err(EvalError::Conflict(cause)) => Err(forms::unconfirmed(format!("{cause} Run it anyway?"))),
        outcome => Ok(go_to(&page.link("/evals/experiments").segment(outcome?.id))),
    }
}

fn version_choice(name: &str, version: u32) -> String {
    format!("{version} {name}")
}

pub async fn form_page(State(state): State<AppState>, page: Page) -> ApiResult<Response> {
    let prompts = state.registry.list(&page.project);
    let prompt =
        prompts.iter().find(|prompt| page.parameter("prompt") == Some(&prompt.name)).or(prompts.first());
    let mut values =
        ["dataset", "model_a", "model_b"].map(|name| (name, shown(page.parameter(name)))).to_vec();
    if let Some(prompt) = prompt {
        let asked = page.parameter("version").and_then(|number| number.parse().ok());
        let version = asked.or(prompt.versions.last().copied()).unwrap_or_default();
        let in_production = prompt.labels.get(PRODUCTION).copied().filter(|number| *number != version);
        let before = prompt.versions.iter().copied().rfind(|number| *number < version);
        // Two models are compared on one version.
        let [baseline, other] = match page.parameter("model_b") {
            Some(_) => [in_production.unwrap_or(version); 2],
            None => [in_production.or(before).unwrap_or(version), version],
        };
        values.push(("prompt_a", version_choice(&prompt.name, baseline)));
        values.push(("prompt_b", version_choice(&prompt.name, other)));
    }
    let datasets = state.evals.dataset_names(&page.project).await?;
    Ok(form(&state, &page, &Fields::of(values), datasets, ().into_any()))
}

pub async fn submit(State(state): State<AppState>, page: Page, fields: Fields) -> ApiResult<Response> {
    let candidate = |(_, [prompt, endpoint, model]): (&str, [&str; 3])| {
        let (version, prompt) =
            fields.text(prompt).split_once(' ').ok_or_else(|| ApiError::bad_request("Choose a prompt."))?;
        let variant = Variant {
            prompt: prompt.to_owned(),
            version: version.parse().ok(),
            endpoint: fields.optional(endpoint),
            model: fields.optional(model),
        };
        Ok::<_, ApiError>(state.evals.candidate(&state.registry, &page.project, &variant)?)
    };
    let [baseline, other] = SIDES.map(candidate);
    let datasets = state.evals.dataset_names(&page.project).await?;
    let outcome = async { start(&state, &page, &fields, [baseline?, other?]).await };
    outcome.await.or_else(|error| refused(error, |reason| form(&state, &page, &fields, datasets, reason)))
}

fn form(state: &AppState, page: &Page, fields: &Fields, datasets: Vec<String>, refusal: AnyView) -> Response {
    let (prompts, endpoints) = (state.registry.list(&page.project), state.evals.endpoints());
    let lack = match () {
        () if endpoints.is_empty() => Some((
            "No model endpoint is set up",
            "Add `[evals.endpoints.NAME]` to the server's configuration, and restart.",
        )),
        () if datasets.is_empty() => {
            Some(("There is no dataset yet", "Make one under Datasets, from a file or from traffic."))
        }
        () if prompts.is_empty() => Some((
            "There is no prompt yet",
            "Save one under Prompts. Or open a call in the replay, and choose “Edit and run again”.",
        )),
        () => None,
    };
    if let Some((title, advice)) = lack {
        return render(
            page,
            Tab::Runs,
            "New experiment",
            Vec::new(),
            vec![refusal, block("card", vec![widgets::empty(title, advice)])],
        );
    }
    let mut versions = Vec::new();
    for prompt in &prompts {
        for (place, version) in prompt.versions.iter().rev().enumerate() {
            let choice = version_choice(&prompt.name, *version);
            let labels = prompt.labels.iter().filter(|(_, number)| *number == version);
            let labels: String = labels.map(|(label, _)| format!(", {label}")).collect();
            if place < MAX_VERSIONS_LISTED
                || !labels.is_empty()
                || SIDES.iter().any(|(_, [field, ..])| fields.text(field) == choice)
            {
                versions.push((choice, format!("{}, version {version}{labels}", prompt.name)));
            }
        }
    }
    let side = |(title, [prompt, endpoint, model]): (&'static str, [&'static str; 3])| {
        let known = endpoints
            .iter()
            .map(|endpoint| (endpoint.name.clone(), format!("{} ({})", endpoint.name, endpoint.model)));
        let controls = vec![
            fields.select("Prompt", prompt, versions.clone()),
            fields.select(
                "Endpoint",
                endpoint,
                [(String::new(), "The one that fits the prompt".into())].into_iter().chain(known),
            ),
            fields.input("Model", model, "The prompt's, or else the endpoint's"),
        ];
        view! { <fieldset class="variant stack"><legend class="eyebrow">{title}</legend>{controls}</fieldset> }.into_any()
    };
    let controls = vec![
        block("pair", SIDES.map(side).into()),
        plan_fields(fields, datasets),
        view! { <details open=fields.optional("graders").is_some()><summary>"Other graders than the dataset's"</summary>{graders_field(page, fields)}</details> }.into_any(),
        hint("Each case goes to both, and costs money. Its columns fill the prompt's variables, and its input is the question. No tool is run."),
    ];
    let start = block("row", vec![button("button primary", "", "Start")]);
    render(
        page,
        Tab::Runs,
        "New experiment",
        Vec::new(),
        vec![refusal, forms::editor(page, "card card-body stack", controls, start)],
    )
}

pub async fn detail(
    State(state): State<AppState>,
    page: Page,
    PathParams(id): PathParams<String>,
) -> ApiResult<Response> {
    let (evals, project) = (&state.evals, &page.project);
    let experiment = evals.experiment(project, &id).await?;
    let is_running = experiment.state == ExperimentState::Running;
    let mut content = vec![progress(&page, &experiment)];
    if !is_running && experiment.done_trials > 0 {
        match tokio::try_join!(
            evals.report(project, &experiment.baseline_id),
            evals.report(project, &experiment.run_id)
        ) {
            Ok((baseline, run)) => content.extend(comparison::side_by_side(&page, [&baseline, &run])),
            Err(EvalError::NotFound(_)) => {
                content.push(hint("One of its runs has been deleted, so there is nothing to compare."))
            }
            Err(error) => return Err(error.into()),
        }
    }
    let live = view! { <div id="experiment" class="stack" data-live=is_running.then_some(LIVE_SECONDS)>{content}</div> };
    Ok(render(
        &page,
        Tab::Runs,
        &format!("Experiment on {}", experiment.dataset),
        Vec::new(),
        vec![live.into_any()],
    ))
}

pub async fn stop(
    State(state): State<AppState>,
    page: Page,
    PathParams(id): PathParams<String>,
) -> ApiResult<Response> {
    state.evals.stop_experiment(&page.project, &id).await?;
    Ok(Flash::new("The experiment stops once the calls that are under way have ended.")
        .shown_at(&page.here()))
}

fn progress(page: &Page, experiment: &Experiment) -> AnyView {
    let Experiment { planned_trials, done_trials, failed_calls, .. } = *experiment;
    let (tone, state) = match experiment.state {
        ExperimentState::Running => (Tone::Accent, "Running"),
        ExperimentState::Finished => (Tone::Good, "Finished"),
        ExperimentState::OutOfBudget => (Tone::Warn, "Stopped at its budget"),
        ExperimentState::Stopped => (Tone::Warn, "Stopped"),
        ExperimentState::Failed => (Tone::Bad, "Stopped by errors"),
        ExperimentState::Interrupted => (Tone::Bad, "Interrupted: its server stopped"),
    };
    let spent = format::total_cost(experiment.spent_usd, experiment.unpriced_calls);
    let facts = format!(
        "{} of {} trials · {spent} of a budget of {}",
        format::count(done_trials),
        format::count(planned_trials),
        format::money(experiment.budget_usd)
    );
    let bar = view! { <progress max=planned_trials.to_string() value=(done_trials + failed_calls).to_string() aria-label="Trials that are done"></progress> };
    let mut body = vec![block("row", vec![bar.into_any(), span("nowrap", facts)])];
    if let Some(error) = &experiment.last_error {
        let calls = (failed_calls > 0).then(|| {
            format!("The figures leave out {} with no reply. ", format::plural(failed_calls, "call", "calls"))
        });
        body.push(span("bad toned", format!("{}{error}", calls.unwrap_or_default())));
    }
    let stop = (experiment.state == ExperimentState::Running)
        .then(|| forms::post(page, "", &page.here(), vec![button("button small", "", "Stop")]));
    card("Progress", vec![badge(tone, state), stop.into_any()], padded(body))
}
