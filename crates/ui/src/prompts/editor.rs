//! The form for a new version: from nothing, from another version, or from a prompt in traffic.

use axum::extract::State;
use axum::response::Response;
use leptos::prelude::*;
use serde_json::Value;
use spanledger_api::{ApiError, ApiResult, AppState, Person, QueryParams};
use spanledger_evals::{LATEST, NewVersion, WantedVersion};
use spanledger_model::{BlockKind, Role, Template, TemplateMessage, long_numbers};
use spanledger_query::prompts::{SeenVersion, example_call};
use spanledger_query::replay::load_draft;

use super::link;
use crate::evals::parts::hint;
use crate::forms::{self, Fields};
use crate::shell::Flash;
use crate::widgets::{self, div};
use crate::{Page, Section};

const PLACEHOLDER: &str = "placeholder";
const ROLES: [&str; 5] = ["system", "developer", "user", "assistant", PLACEHOLDER];
/// Empty messages after the last.
const SPARE_MESSAGES: usize = 2;

#[derive(serde::Deserialize)]
pub(super) struct Origin {
    name: Option<String>,
    version: Option<u32>,
    seen: Option<String>,
    seen_name: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
}

impl Origin {
    fn seen(&self) -> Option<SeenVersion> {
        self.seen.clone().map(|version| SeenVersion { name: self.seen_name.clone(), version })
    }
}

pub(super) async fn show(
    State(state): State<AppState>,
    page: Page,
    QueryParams(origin): QueryParams<Origin>,
) -> ApiResult<Response> {
    let blank = |role: &str| TemplateMessage::Message { role: role.to_owned(), content: String::new() };
    let (title, start) = match (&origin.name, origin.seen()) {
        (Some(name), _) => {
            let base = state.registry.fetch(
                &page.project,
                name,
                &WantedVersion { version: origin.version, label: None },
            )?;
            let start = NewVersion {
                config: base.config,
                tags: Some(base.tags),
                ..NewVersion::of(name, base.prompt)
            };
            (format!("New version of {name}"), start)
        }
        (None, Some(seen)) => ("Save to the registry".to_owned(), from_traffic(&state, &page, &seen).await?),
        (None, None) if origin.kind.as_deref() == Some("chat") => (
            "New chat prompt".to_owned(),
            NewVersion::of("", Template::Chat(vec![blank("system"), blank("user")])),
        ),
        (None, None) => ("New text prompt".to_owned(), NewVersion::of("", Template::Text(String::new()))),
    };
    let back = origin
        .name
        .as_ref()
        .map_or(page.link("/prompts"), |name| link(&page, name).with_some("version", origin.version));
    let buttons =
        div("row", [forms::button("button primary", "", "Save"), widgets::link("button", &back, "Cancel")]);
    let mut controls = controls(&start, &origin);
    let latest = state.registry.fetch(&page.project, &start.name, &WantedVersion::labelled(LATEST));
    controls.extend(
        latest
            .ok()
            .filter(|_| origin.name.is_some())
            .map(|latest| forms::hidden("latest", latest.version.to_string())),
    );
    let form = forms::editor(&page, "card card-body stack", controls, buttons);
    let body = div(
        "stack prompts prompt-editor",
        [view! { <h1 class="clip">{title.clone()}</h1> }.into_any(), form],
    );
    Ok(page.render(Section::Prompts, &title, &["prompts.css"], body))
}

/// The system prompt and the settings of a recent call.
async fn from_traffic(state: &AppState, page: &Page, seen: &SeenVersion) -> ApiResult<NewVersion> {
    let call = example_call(&state.reader, &page.project, seen).await?;
    let (call, draft) = load_draft(&state.reader, &page.project, (call.trace_id, call.id)).await?;
    let name = seen.name.clone().or(call.context.agent).or(call.context.service).unwrap_or_default();
    let parts = draft.parts.into_iter().filter(|(block, _)| block.kind == BlockKind::Text);
    let (system, others): (Vec<_>, Vec<_>) = parts.partition(|(block, _)| block.role == Role::System);
    // An app with no system prompt has its template in the user's message.
    let texts = if system.is_empty() { Vec::from_iter(others.into_iter().take(1)) } else { system };
    let is_chat = state
        .registry
        .detail(&page.project, &name)
        .map_or(texts.len() > 1, |known| known.prompt.kind == "chat");
    let template = match is_chat {
        true => Template::Chat(Vec::from_iter(
            texts
                .into_iter()
                .map(|(block, content)| TemplateMessage::Message { role: block.role.to_string(), content }),
        )),
        false => Template::Text(Vec::from_iter(texts.into_iter().map(|(_, text)| text)).join("\n\n")),
    };
    let mut config = serde_json::Map::from_iter(draft.model.map(|model| ("model".to_owned(), model.into())));
    config.extend(draft.max_output_tokens.map(|tokens| ("max_tokens".to_owned(), tokens.into())));
    config.extend(draft.settings);
    let config = serde_json::from_str(&long_numbers::written(&config.into())).unwrap_or_default();
    Ok(NewVersion { config, ..NewVersion::of(&name, template) })
}

fn controls(start: &NewVersion, origin: &Origin) -> Vec<AnyView> {
    let has_config =
        !start.config.is_null() && start.config.as_object().is_none_or(|config| !config.is_empty());
    let fields = Fields::of([
        ("name", start.name.clone()),
        ("tags", start.tags.as_ref().map(|tags| tags.join(", ")).unwrap_or_default()),
        ("config", if has_config { format!("{:#}", start.config) } else { String::new() }),
        ("type", start.prompt.kind().to_owned()),
    ]);
    let name = if origin.name.is_some() {
        fields.hidden("name")
    } else {
        fields.input("Name", "name", "support/answer")
    };
    let about =
        [name, fields.input("What changed", "message", ""), fields.input("Tags, with commas", "tags", "")];
    let mut controls = vec![fields.hidden("type"), div("fields", about)];
    controls.push(hint(match origin.seen {
        Some(_) => "This is the text of a recent call. Write `{{name}}` in place of whatever differs from call to call.",
        None => "Write a variable as `{{name}}`. No app gets the new version until a label is put on it, unless it asks for `latest`.",
    }));
    match &start.prompt {
        Template::Text(text) => controls.push(forms::field("Text", widgets::text_area("text", 18, text))),
        Template::Chat(messages) => {
            controls
                .push(hint("An empty message is left out. For a placeholder, write its name as the text."));
            for (position, message) in messages.iter().enumerate() {
                let (role, text) = match message {
                    TemplateMessage::Message { role, content } => (&**role, content),
                    TemplateMessage::Placeholder { placeholder } => (PLACEHOLDER, placeholder),
                };
                controls.extend([spare_message(2 * position), message_fields(2 * position + 1, role, text)]);
            }
            controls.extend((0..SPARE_MESSAGES).map(|spare| spare_message(2 * messages.len() + spare)));
        }
    }
    controls.push(fields.area("Config, as JSON: the model and its settings", "config", 5));
    controls
}

fn message_fields(slot: usize, role: &str, text: &str) -> AnyView {
    let roles = ROLES.into_iter().chain((!ROLES.contains(&role)).then_some(role));
    let option = |name: &str| view! { <option selected={name == role}>{name.to_owned()}</option> }.into_any();
    let choice =
        view! { <select name=format!("role-{slot}")>{Vec::from_iter(roles.map(option))}</select> }.into_any();
    let rows = text.lines().map(|line| line.len() / 110 + 1).sum::<usize>().clamp(2, 18) as u32;
    div(
        "message",
        [
            forms::field("Role", choice),
            forms::field("Text", widgets::text_area(&format!("text-{slot}"), rows, text)),
        ],
    )
}

fn spare_message(slot: usize) -> AnyView {
    view! { <details class="spare"><summary class="muted">"Add a message here"</summary>{message_fields(slot, "user", "")}</details> }.into_any()
}

fn template(fields: &Fields) -> Template {
    if fields.text("type") != "chat" {
        return Template::Text(fields.raw("text").unwrap_or_default().to_owned());
    }
    let slots =
        (0..).map_while(|slot| fields.raw(&format!("role-{slot}")).zip(fields.raw(&format!("text-{slot}"))));
    let message = |(role, text): (&str, &str)| match role {
        PLACEHOLDER => TemplateMessage::Placeholder { placeholder: text.trim().to_owned() },
        _ => TemplateMessage::Message { role: role.to_owned(), content: text.to_owned() },
    };
    Template::Chat(slots.filter(|(_, text)| !text.trim().is_empty()).map(message).collect())
}

pub(super) async fn save(
    State(state): State<AppState>,
    page: Page,
    QueryParams(origin): QueryParams<Origin>,
    Person(person): Person,
    fields: Fields,
) -> ApiResult<Response> {
    let name = fields.text("name");
    let config = fields.optional("config").map(|text| serde_json::from_str::<Value>(&text)).transpose();
    let config =
        config.map_err(|error| ApiError::bad_request(format!("The config must be JSON: {error}.")))?;
    let existing = state.registry.detail(&page.project, name).ok().map(|known| known.prompt.versions);
    let is_other_prompt =
        existing.is_some() && origin.name.is_none() && origin.seen_name.as_deref() != Some(name);
    let (latest, latest_shown) =
        (existing.as_ref().and_then(|numbers| numbers.last()), fields.parsed::<u32>("latest")?);
    if fields.optional("confirmed").is_none() {
        if is_other_prompt {
            return Err(forms::unconfirmed(format!(
                "There is a prompt {name} already. Add this as its next version?"
            )));
        }
        if let Some(latest) = latest.filter(|latest| latest_shown.is_some_and(|shown| shown < **latest)) {
            return Err(forms::unconfirmed(format!(
                "Version {latest} was saved while you were editing. Save yours without its changes?"
            )));
        }
    }
    let tags = fields.text("tags").split(',').map(str::trim).filter(|tag| !tag.is_empty()).map(str::to_owned);
    // An app that numbers its own versions keeps their numbers, so that no other version is taken for this one.
    let own_number = origin.seen.as_ref().and_then(|seen| seen.parse().ok()).filter(|number| {
        *number > 0
            && origin.seen_name.as_deref() == Some(name)
            && existing.as_ref().is_none_or(|taken| !taken.contains(number))
    });
    let new = NewVersion {
        config: config.unwrap_or_default(),
        tags: Some(Vec::from_iter(tags)).filter(|tags| origin.name.is_some() || !tags.is_empty()),
        message: fields.optional("message"),
        version: own_number,
        unless_known: origin.seen.is_none(),
        seen_as: origin.seen(),
        ..NewVersion::of(name, template(&fields))
    };
    let (saved, is_new) = state.registry.add_version(&page.project, &person, new).await?;
    let message = match is_new {
        true => format!("Saved as version {}.", saved.version),
        false => {
            format!("Version {} has this text and config already, so no new one was made.", saved.version)
        }
    };
    Ok(Flash::new(message).shown_at(&link(&page, name).with("version", saved.version)))
}
