//! A version of the registry in the playground, with a field for each of its variables and placeholders.

use axum::extract::State;
use axum::response::Response;
use leptos::prelude::*;
use spanledger_api::{ApiError, ApiResult, AppState, PathParams, QueryParams};
use spanledger_evals::{Candidate, Message, RegisteredVersion, Variant, WantedVersion, placeholder_name};
use spanledger_model::{BlockKind, Template};
use spanledger_query::replay::{Draft, RequestFormat};

use super::result::Output;
use super::{editor, frame};
use crate::evals::experiments;
use crate::forms::{self, Fields};
use crate::widgets::{self, span};
use crate::{Page, Section, prompts};

fn variable_field(name: &str) -> String {
    format!("variable-{name}")
}

/// Puts the values of the variables in, and the messages of the placeholders.
fn filled(mut draft: Draft, fields: &Fields) -> ApiResult<Draft> {
    for (block, text) in std::mem::take(&mut draft.parts) {
        let Some(name) = placeholder_name(&block) else {
            let text = Template::fill(&text, |name| {
                fields.raw(&variable_field(name)).filter(|_| block.kind == BlockKind::Text)
            });
            draft.parts.push((block, text));
            continue;
        };
        let messages =
            serde_json::from_str::<Vec<Message>>(if text.trim().is_empty() { "[]" } else { &text }).ok();
        let parts = messages.map(|messages| messages.into_iter().map(Message::into_part));
        draft.parts.extend(parts.ok_or_else(|| {
            ApiError::bad_request(format!(
                r#"The placeholder `{name}` must be a list such as `[{{"role": "user", "content": "Hi"}}]`."#
            ))
        })?);
    }
    Ok(draft)
}

fn render(
    state: &AppState,
    page: &Page,
    version: &RegisteredVersion,
    datasets: &[String],
    fields: &Fields,
    result: AnyView,
) -> Response {
    let names = &version.variables;
    let values = Vec::from_iter(names.iter().map(|name| fields.area(name, &variable_field(name), 1)));
    let variables = (!names.is_empty()).then(|| editor::fold("Variables", &names.join(", "), true, values));
    let endpoints = state.evals.endpoints();
    let advice = "Each case goes to the saved version and to your edit. Its columns fill the variables, and its input is the question. What you typed above fills the rest.";
    let experiment = editor::experiment_fold(fields, datasets, advice);
    let form =
        editor::form(page, &version.draft(), &endpoints, fields, Vec::from_iter(variables), experiment);
    let back = widgets::link(
        "button",
        &prompts::link(page, &version.name).with("version", version.version),
        "Back to the prompt",
    );
    frame(
        page,
        Section::Prompts,
        &format!("{}, version {}", version.name, version.version),
        back,
        &endpoints,
        [form, result],
    )
}

pub(super) async fn show(
    State(state): State<AppState>,
    page: Page,
    PathParams(name): PathParams<String>,
    QueryParams(wanted): QueryParams<WantedVersion>,
) -> ApiResult<Response> {
    let version = state.registry.fetch(&page.project, &name, &wanted)?;
    let datasets = state.evals.dataset_names(&page.project).await?;
    let fields = editor::initial_fields(
        RequestFormat::for_model(version.model()),
        &version.draft(),
        &state.evals.endpoints(),
    );
    Ok(render(
        &state,
        &page,
        &version,
        &datasets,
        &fields,
        span("muted", "The reply will stand here. Nothing that you change is saved to the registry."),
    ))
}

pub(super) async fn run(
    State(state): State<AppState>,
    page: Page,
    PathParams(name): PathParams<String>,
    QueryParams(wanted): QueryParams<WantedVersion>,
    fields: Fields,
) -> ApiResult<Response> {
    let version = state.registry.fetch(&page.project, &name, &wanted)?;
    let datasets = state.evals.dataset_names(&page.project).await?;
    let outcome = async {
        let endpoint = state.evals.endpoint(fields.optional("endpoint").as_deref())?;
        let draft = editor::edited(&version.draft(), &fields, &endpoint)?;
        if fields.text("action") == "experiment" {
            let typed = |name: &String| Some((name.clone(), fields.optional(&variable_field(name))?));
            let saved =
                Variant { prompt: name.clone(), version: Some(version.version), ..Variant::default() };
            let saved = state.evals.candidate(&state.registry, &page.project, &saved)?;
            let saved = Candidate { defaults: version.variables.iter().filter_map(typed).collect(), ..saved };
            let edited = Candidate {
                title: format!("{}, edited", saved.title),
                endpoint: endpoint.name,
                draft,
                ..saved.clone()
            };
            return experiments::start(&state, &page, &fields, [saved, edited]).await;
        }
        let request = filled(draft, &fields)?.body(endpoint.api.format());
        let output = Output::from(state.evals.rerun(&page.project, &endpoint.name, &request).await?);
        Ok(render(&state, &page, &version, &datasets, &fields, output.card("rerun", "This run")))
    };
    outcome.await.or_else(|error| {
        forms::refused(error, |reason| render(&state, &page, &version, &datasets, &fields, reason))
    })
}
