//! A request as a form, and that form as a request.

use leptos::prelude::*;
use serde_json::{Map, Value};
use spanledger_api::{ApiError, ApiResult};
use spanledger_evals::{EndpointSummary, ProviderApi};
use spanledger_model::{Block, BlockKind, Role, long_numbers};
use spanledger_query::replay::{Draft, RequestFormat};

use crate::content::part_name;
use crate::evals::experiments::plan_fields;
use crate::forms::{self, Fields, button, options, shown};
use crate::widgets::{self, div, span};
use crate::{Page, format};

/// With the system prompt, these last parts begin unfolded.
const OPEN_PARTS: usize = 3;
const MAX_ROWS: usize = 12;

fn text_field(position: usize) -> String {
    format!("text-{position}")
}

fn omission_field(position: usize) -> String {
    format!("omit-{position}")
}

fn is_tool(block: &Block) -> bool {
    block.kind == BlockKind::ToolDefinition
}

fn pretty(value: &Value) -> String {
    long_numbers::unmark(&format!("{value:#}")).into_owned()
}

fn tools_text(draft: &Draft) -> String {
    let tools = draft.parts.iter().filter(|(block, _)| is_tool(block));
    let parsed = tools.map(|(_, text)| {
        serde_json::from_str(&long_numbers::mark(text)).unwrap_or_else(|_| Value::from(text.as_str()))
    });
    pretty(&parsed.collect())
}

pub(super) fn initial_fields(format: RequestFormat, draft: &Draft, endpoints: &[EndpointSummary]) -> Fields {
    let endpoint = EndpointSummary::best_for(format, endpoints);
    let draft = endpoint.map_or_else(|| draft.clone(), |endpoint| endpoint.adapted(format, draft.clone()));
    let names: Vec<String> = (0..draft.parts.len()).map(text_field).collect();
    let values = [
        ("endpoint", shown(endpoint.map(|endpoint| &endpoint.name))),
        ("model", shown(draft.model.as_ref())),
        ("max_output_tokens", shown(draft.max_output_tokens)),
        ("settings", pretty(&draft.settings.clone().into())),
        ("tools", tools_text(&draft)),
    ];
    let texts = names.iter().zip(draft.parts).map(|(name, (_, text))| (name.as_str(), text));
    Fields::of(values.into_iter().chain(texts))
}

fn json<T: serde::de::DeserializeOwned + Default>(fields: &Fields, name: &str, shape: &str) -> ApiResult<T> {
    let Some(text) = fields.optional(name) else { return Ok(T::default()) };
    serde_json::from_str(&long_numbers::mark(&text))
        .map_err(|error| ApiError::bad_request(format!("The {name} must be {shape}: {error}.")))
}

/// What the form doesn't send stays as it was recorded.
pub(super) fn edited(original: &Draft, fields: &Fields, endpoint: &EndpointSummary) -> ApiResult<Draft> {
    let mut parts = Vec::new();
    for tool in json::<Vec<Map<String, Value>>>(fields, "tools", "a JSON array of objects")? {
        let Some(name) = tool
            .get("name")
            .or(tool.get("type").filter(|kind| *kind != "function"))
            .and_then(Value::as_str)
            .map(str::to_owned)
        else {
            return Err(ApiError::bad_request(
                "Each tool needs a `name`, beside its `description` and `parameters`.",
            ));
        };
        let mut block = Block {
            role: Role::System,
            kind: BlockKind::ToolDefinition,
            name: Some(name),
            ..Block::default()
        };
        block.cache_breakpoint = original
            .parts
            .iter()
            .any(|(known, _)| is_tool(known) && known.name == block.name && known.cache_breakpoint);
        parts.push((block, long_numbers::written(&tool.into())));
    }
    let tool_count = parts.len();
    for (position, (block, recorded)) in original.parts.iter().enumerate() {
        if is_tool(block) || fields.optional(&omission_field(position)).is_some() {
            continue;
        }
        // A browser rewrites line breaks, which is no edit.
        let typed = fields
            .raw(&text_field(position))
            .filter(|typed| *typed != recorded.replace("\r\n", "\n").replace('\r', "\n"));
        if let Some(typed) = typed.filter(|_| block.kind == BlockKind::ToolCall) {
            serde_json::from_str::<Map<String, Value>>(typed).map_err(|error| {
                ApiError::bad_request(format!(
                    "The arguments of `{}` must be a JSON object: {error}.",
                    shown(block.name.as_ref())
                ))
            })?;
        }
        parts.push((block.clone(), typed.unwrap_or(recorded).to_owned()));
    }
    if let Some(text) = fields.raw("added").filter(|text| !text.trim().is_empty()) {
        let role = fields.choice("added_role")?.unwrap_or(Role::User);
        parts.push((Block { role, ..Block::default() }, text.to_owned()));
    }
    check_pairs(original, &parts)?;
    if parts.len() == tool_count {
        return Err(ApiError::bad_request("Every message is left out. Keep one, or add one."));
    }
    let mut settings: Map<String, Value> = json(fields, "settings", "a JSON object")?;
    // The reply is read whole.
    settings.retain(|name, _| !matches!(name.as_str(), "stream" | "stream_options"));
    Ok(Draft {
        model: fields.optional("model").or_else(|| Some(endpoint.model.clone())),
        max_output_tokens: fields.parsed("max_output_tokens")?,
        settings,
        parts,
        is_embedding: false,
    })
}

/// Providers refuse a tool call without its result, and a result without its call.
fn check_pairs(original: &Draft, kept: &[(Block, String)]) -> ApiResult<()> {
    let count = |parts: &[(Block, String)], id: &Option<String>| {
        parts.iter().filter(|(block, _)| block.call_id == *id).count()
    };
    for (block, _) in kept.iter().filter(|(block, _)| block.call_id.is_some()) {
        if count(kept, &block.call_id) == 1 && count(&original.parts, &block.call_id) > 1 {
            let tool = block.name.as_deref().map_or("a tool".to_owned(), |name| format!("`{name}`"));
            return Err(ApiError::bad_request(format!(
                "A call of {tool} and its result go together. Leave out both, or keep both."
            )));
        }
    }
    Ok(())
}

/// The fold from which the request is run on a dataset. `None` where there is none.
pub(super) fn experiment_fold(fields: &Fields, datasets: &[String], advice: &str) -> Option<AnyView> {
    let start = div("row", [button("button", "experiment", "Start the experiment")]);
    let body = vec![widgets::paragraph(advice), plan_fields(fields, datasets.to_vec()), start];
    (!datasets.is_empty()).then(|| fold("Run a dataset", "Compare your edit with the original", false, body))
}

/// `more` stands below the messages, and `experiment` below the button, which Enter must press.
pub(super) fn form(
    page: &Page,
    draft: &Draft,
    endpoints: &[EndpointSummary],
    fields: &Fields,
    more: Vec<AnyView>,
    experiment: Option<AnyView>,
) -> AnyView {
    let tools = draft.parts.iter().filter(|(block, _)| is_tool(block)).count() as u64;
    let request = [
        endpoint_choice(endpoints, fields),
        fields.input("Model", "model", "The endpoint's own"),
        fields.number("Max output tokens", "max_output_tokens"),
    ];
    let mut controls = vec![
        div("fields", request),
        fold(
            "Settings",
            fields.text("settings"),
            false,
            vec![fields.area("Settings, as a JSON object", "settings", 5)],
        ),
        fold(
            "Tools",
            &format::plural(tools, "tool", "tools"),
            false,
            vec![fields.area("Tools, as a JSON array", "tools", MAX_ROWS as u32)],
        ),
    ];
    for (position, (block, _)) in draft.parts.iter().enumerate().filter(|(_, (block, _))| !is_tool(block)) {
        let is_open = block.role == Role::System || position + OPEN_PARTS >= draft.parts.len();
        controls.push(part(fields, position, block, is_open));
    }
    let roles = options(&[("user", "User"), ("assistant", "Assistant"), ("system", "System")]);
    let added =
        vec![fields.select("Role", "added_role", roles), fields.area("Text of the new message", "added", 3)];
    controls.push(fold("Add a message", "", fields.optional("added").is_some(), added));
    controls.extend(more);
    let run = [
        button("button primary", "", "Run"),
        span("muted", "This calls the provider, and costs money. No tool is run."),
    ];
    forms::editor(
        page,
        "card card-body stack",
        controls,
        (!endpoints.is_empty()).then(|| (div("row run", run), experiment)).into_any(),
    )
}

fn endpoint_choice(endpoints: &[EndpointSummary], fields: &Fields) -> AnyView {
    let option = |endpoint: &EndpointSummary| {
        let api = match endpoint.api {
            ProviderApi::OpenAi => "Chat Completions",
            ProviderApi::Responses => "Responses",
            ProviderApi::Anthropic => "Messages",
        };
        let is_chosen = endpoint.name == fields.text("endpoint");
        view! { <option value=endpoint.name.clone() selected=is_chosen data-model=endpoint.model.clone()>{format!("{} ({api})", endpoint.name)}</option> }
            .into_any()
    };
    let choices: Vec<AnyView> = endpoints.iter().map(option).collect();
    forms::field(
        "Endpoint",
        view! { <select name="endpoint" disabled=endpoints.is_empty()>{choices}</select> }.into_any(),
    )
}

fn part(fields: &Fields, position: usize, block: &Block, is_open: bool) -> AnyView {
    let (name, title) = (text_field(position), part_name(block.role, block.kind, block.name.as_deref()));
    let omission = fields.checkbox("Leave out", omission_field(position));
    if block.kind == BlockKind::Media {
        return fold(&title, "Sent as it was recorded", is_open, vec![omission]);
    }
    let text = fields.raw(&name).unwrap_or_default();
    let rows = text.lines().map(|line| line.len() / 80 + 1).take(MAX_ROWS).sum::<usize>().clamp(2, MAX_ROWS);
    let area = view! { <label>{span("visually-hidden", &title)}{widgets::text_area(&name, rows as u32, text)}</label> };
    fold(&title, text, is_open, vec![area.into_any(), omission])
}

pub(super) fn fold(title: &str, preview: &str, is_open: bool, body: Vec<AnyView>) -> AnyView {
    let summary = vec![
        span("part-name nowrap", format::excerpt(title, 50)),
        span("muted clip", format::excerpt(preview, 120)),
    ];
    view! { <details class="part" open=is_open><summary class="part-head">{summary}</summary>{div("stack", body)}</details> }.into_any()
}
