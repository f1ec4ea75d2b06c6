//! A version of the registry in the playground, with a field for each of its variables and placeholders.

use axum::extract::State;
use axum::response::Response;
use leptos::prelude::*;
use serde_json::{Map, Value};
use spanledger_api::{ApiError, ApiResult, AppState, PathParams, QueryParams};
use spanledger_evals::{RegisteredVersion, WantedVersion};
use spanledger_model::{Block, BlockKind, Role, Template, TemplateMessage};
use spanledger_query::replay::{Draft, RequestFormat};

use super::result::Output;
use super::{editor, frame};
use crate::forms::{self, Fields};
use crate::widgets::{self, span};
use crate::{Page, Section, prompts};

/// A config may also hold the app's own keys, which a provider would refuse.
const SETTINGS: [&str; 14] = [
    "temperature",
    "top_p",
    "top_k",
    "stop",
    "stop_sequences",
    "seed",
    "frequency_penalty",
    "presence_penalty",
    "response_format",
    "tool_choice",
    "reasoning_effort",
    "reasoning",
    "thinking",
    "verbosity",
];
const TOKEN_LIMITS: [&str; 3] = ["max_tokens", "max_completion_tokens", "max_output_tokens"];
/// A placeholder is edited as the text of a block with this name.
const PLACEHOLDER_PREFIX: &str = "placeholder ";

fn draft_of(version: &RegisteredVersion) -> Draft {
    let config = &version.config;
    let tool = |tool: &Value| {
        let block = Block { role: Role::System, kind: BlockKind::ToolDefinition, ..Block::default() };
        (block, tool.get("function").unwrap_or(tool).to_string())
    };
    let message = |message: &TemplateMessage| match message {
        TemplateMessage::Message { role, content } => {
            (Block { role: Template::role_named(role), ..Block::default() }, content.clone())
        }
        TemplateMessage::Placeholder { placeholder } => (
            Block { name: Some(format!("{PLACEHOLDER_PREFIX}{placeholder}")), ..Block::default() },
            "[]".to_owned(),
        ),
    };
    let tools = config["tools"].as_array().into_iter().flatten().map(tool);
    Draft {
        model: version.model().map(str::to_owned),
        max_output_tokens: TOKEN_LIMITS.iter().find_map(|key| config[key].as_u64()),
        settings: SETTINGS
            .iter()
            .filter_map(|key| Some(((*key).to_owned(), config.get(key)?.clone())))
            .collect(),
        parts: tools.chain(version.prompt.messages(Role::User).iter().map(message)).collect(),
        is_embedding: false,
    }
}

fn variable_field(name: &str) -> String {
    format!("variable-{name}")
}

/// Puts the values of the variables in, and the messages of the placeholders.
fn filled(mut draft: Draft, fields: &Fields) -> ApiResult<Draft> {
    for (block, text) in std::mem::take(&mut draft.parts) {
        let Some(name) = block.name.as_deref().and_then(|name| name.strip_prefix(PLACEHOLDER_PREFIX)) else {
            let text = Template::fill(&text, |name| {
                fields.raw(&variable_field(name)).filter(|_| block.kind == BlockKind::Text)
            });
            draft.parts.push((block, text));
            continue;
        };
        let part = |message: Map<String, Value>| {
            let block =
                Block { role: Template::role_named(message.get("role")?.as_str()?), ..Block::default() };
            Some((block, message.get("content")?.as_str()?.to_owned()))
        };
        let messages = serde_json::from_str::<Vec<_>>(if text.trim().is_empty() { "[]" } else { &text }).ok();
        let parts: Option<Vec<_>> = messages.and_then(|messages| messages.into_iter().map(part).collect());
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
    fields: &Fields,
    result: AnyView,
) -> Response {
    let names = &version.variables;
    let values = Vec::from_iter(names.iter().map(|name| fields.area(name, &variable_field(name), 1)));
    let variables = (!names.is_empty()).then(|| editor::fold("Variables", &names.join(", "), true, values));
    let endpoints = state.evals.endpoints();
    let form = editor::form(page, &draft_of(version), &endpoints, fields, Vec::from_iter(variables));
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
    let fields = editor::initial_fields(
        RequestFormat::for_model(version.model()),
        &draft_of(&version),
        &state.evals.endpoints(),
    );
    Ok(render(
        &state,
        &page,
        &version,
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
    let outcome = async {
        let endpoint = state.evals.endpoint(fields.optional("endpoint").as_deref())?;
        let request = filled(editor::edited(&draft_of(&version), &fields, &endpoint)?, &fields)?
            .body(endpoint.api.format());
        let output = Output::from(state.evals.rerun(&page.project, &endpoint.name, &request).await?);
        Ok(render(&state, &page, &version, &fields, output.card("rerun", "This run")))
    };
    outcome
        .await
        .or_else(|error| forms::refused(error, |reason| render(&state, &page, &version, &fields, reason)))
}
