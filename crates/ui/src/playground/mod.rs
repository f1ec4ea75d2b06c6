//! The playground: a recorded call or a prompt of the registry is edited, and sent to a configured endpoint.

mod editor;
mod registered;
mod result;

use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::response::{Redirect, Response};
use axum::routing::get;
use leptos::prelude::*;
use spanledger_api::{ApiError, ApiResult, AppState, MAX_UPLOAD_BYTES, PathParams};
use spanledger_evals::{Candidate, EndpointSummary};
use spanledger_model::{Call, SpanId, TraceId};
use spanledger_query::replay::{Draft, RequestFormat, load_draft};

use self::result::Output;
use crate::evals::experiments;
use crate::forms::{self, Fields};
use crate::widgets::{self, Tone, div, paragraph};
use crate::{Link, Page, Section};

const EXAMPLE_ENDPOINT: &str = r#"[evals.endpoints.openai]
api = "openai" # Chat Completions. Or "responses", or "anthropic".
url = "https://api.openai.com/v1"
model = "gpt-5-mini"
api_key_env = "OPENAI_API_KEY""#;

pub(crate) fn routes() -> Router<AppState> {
    let earlier_address = |page: Page, PathParams((trace_id, id)): PathParams<(TraceId, SpanId)>| async move {
        Redirect::permanent(&link(&page, trace_id, id).href())
    };
    Router::new()
        .route("/playground/{trace_id}/{call_id}", get(show).post(run))
        .route("/playground/prompt/{name}", get(registered::show).post(registered::run))
        .layer(DefaultBodyLimit::max(MAX_UPLOAD_BYTES))
        .route("/evals/rerun/{trace_id}/{call_id}", get(earlier_address))
}

pub(crate) fn link(page: &Page, trace_id: TraceId, call_id: SpanId) -> Link {
    page.link("/playground").segment(trace_id).segment(call_id)
}

pub(crate) fn prompt_link(page: &Page, name: &str, version: u32) -> Link {
    page.link("/playground/prompt").segment(name).with("version", version)
}

struct Playground {
    page: Page,
    call: Call,
    draft: Draft,
    recorded: Output,
    endpoints: Vec<EndpointSummary>,
    datasets: Vec<String>,
}

async fn show(
    State(state): State<AppState>,
    page: Page,
    PathParams(ids): PathParams<(TraceId, SpanId)>,
) -> ApiResult<Response> {
    let playground = Playground::load(&state, page, ids).await?;
    let fields =
        editor::initial_fields(RequestFormat::of(&playground.call), &playground.draft, &playground.endpoints);
    Ok(playground.render(&fields, result::alone(&playground.recorded)))
}

async fn run(
    State(state): State<AppState>,
    page: Page,
    PathParams(ids): PathParams<(TraceId, SpanId)>,
    fields: Fields,
) -> ApiResult<Response> {
    let playground = Playground::load(&state, page, ids).await?;
    let outcome = async {
        let endpoint = state.evals.endpoint(fields.optional("endpoint").as_deref())?;
        let edited = editor::edited(&playground.draft, &fields, &endpoint)?;
        if fields.text("action") == "experiment" {
            let format = RequestFormat::of(&playground.call);
            let usual = EndpointSummary::best_for(format, &playground.endpoints).unwrap_or(&endpoint);
            let candidate = |title: &str, endpoint: &EndpointSummary, draft| Candidate {
                title: title.into(),
                endpoint: endpoint.name.clone(),
                draft,
                ..Candidate::default()
            };
            let recorded = candidate("As recorded", usual, usual.adapted(format, playground.draft.clone()));
            return experiments::start(
                &state,
                &playground.page,
                &fields,
                [recorded, candidate("Edited", &endpoint, edited)],
            )
            .await;
        }
        let request = edited.body(endpoint.api.format());
        let completion = state.evals.rerun(&playground.page.project, &endpoint.name, &request).await?;
        Ok(playground.render(&fields, result::compared(&playground.recorded, &completion.into())))
    };
    outcome.await.or_else(|error| forms::refused(error, |reason| playground.render(&fields, reason)))
}

impl Playground {
    async fn load(state: &AppState, page: Page, ids: (TraceId, SpanId)) -> ApiResult<Self> {
        let (call, draft) = load_draft(&state.reader, &page.project, ids).await?;
        if draft.is_embedding {
            return Err(ApiError::bad_request(
                "An embedding has no reply to compare. Choose a call to a chat model.",
            ));
        }
        let recorded = Output::recorded(state, &page, &call).await?;
        let datasets = state.evals.dataset_names(&page.project).await?;
        Ok(Self { page, call, draft, recorded, endpoints: state.evals.endpoints(), datasets })
    }

    fn render(&self, fields: &Fields, result: AnyView) -> Response {
        let page = &self.page;
        let replay = page.session(self.call.trace_id).with("span", self.call.id);
        let advice = "Each case goes to the recorded request and to your edit, with their system prompts, tools, models and settings. The case takes the place of the other messages.";
        let experiment = editor::experiment_fold(fields, &self.datasets, advice);
        let form = editor::form(page, &self.draft, &self.endpoints, fields, Vec::new(), experiment);
        let back = widgets::link("button", &replay, "Back to the replay");
        frame(page, Section::Sessions, "Edit and run again", back, &self.endpoints, [form, result])
    }
}

fn frame(
    page: &Page,
    section: Section,
    title: &str,
    back: AnyView,
    endpoints: &[EndpointSummary],
    [form, result]: [AnyView; 2],
) -> Response {
    let title = view! { <h1 class="clip">{title.to_owned()}</h1> }.into_any();
    let head = div("row", [title, widgets::link("button push", &page.here(), "Start over"), back]);
    let result = view! { <div id="result" class="stack" aria-live="polite">{result}</div> }.into_any();
    let beside = div("stack beside", endpoints.is_empty().then(no_endpoint).into_iter().chain([result]));
    let body = div("stack playground", [head, div("pair", [form, beside])]);
    page.render(section, "Playground", &["content.css", "playground.css", "playground.js"], body)
}

fn no_endpoint() -> AnyView {
    let advice = "To run it, add an endpoint like this one to the file that `spanledger serve --config` names, and restart.";
    let snippet = view! { <pre class="code">{EXAMPLE_ENDPOINT}</pre> }.into_any();
    let parts = [
        widgets::strong("No model endpoint is set up"),
        paragraph(advice),
        snippet,
        div("row", [widgets::copy_button("Copy", EXAMPLE_ENDPOINT)]),
    ];
    widgets::callout(Tone::Warn, Vec::from(parts).into_any())
}
