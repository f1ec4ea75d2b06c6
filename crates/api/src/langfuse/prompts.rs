//! A name may hold `/`, encoded or not, so one route takes all that follows `/prompts/`.

use axum::extract::State;
use axum::http::{Method, StatusCode, Uri};
use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use spanledger_evals::{NewVersion, RegisteredVersion, WantedVersion};
use spanledger_model::{Template, TemplateMessage};

use super::paging::Paging;
use super::refusals::not_served;
use crate::evals::registry::VersionParams;
use crate::{ApiError, ApiResult, AppState, JsonBody, PathParams, Person, ProjectScope, QueryParams};

pub(super) fn routes() -> Router<AppState> {
    Router::new()
        .route("/api/public/v2/prompts", get(list).post(create))
        .route("/api/public/v2/prompts/{*name}", get(fetch).patch(add_labels).delete(delete))
}

fn written(version: RegisteredVersion) -> Json<Value> {
    let message = |message: &TemplateMessage| match message {
        TemplateMessage::Message { role, content } => json!({"role": role, "content": content}),
        TemplateMessage::Placeholder { placeholder } => json!({"type": "placeholder", "name": placeholder}),
    };
    let prompt = match &version.prompt {
        Template::Text(text) => json!(text),
        Template::Chat(messages) => messages.iter().map(message).collect(),
    };
    Json(json!({
        "id": format!("{}:{}", version.name, version.version),
        "name": version.name,
        "version": version.version,
        "type": version.prompt.kind(),
        "prompt": prompt,
        "config": version.config,
        "labels": version.labels,
        "tags": version.tags,
        "commitMessage": version.message,
        "createdBy": version.author,
        "createdAt": version.created_at,
        "updatedAt": version.created_at,
    }))
}

/// A prompt in Langfuse's form.
pub fn template_of(prompt: &Value) -> ApiResult<Template> {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let message = |message: &Value| match message["type"].as_str() {
        Some("placeholder") => Some(TemplateMessage::Placeholder { placeholder: text(&message["name"])? }),
        _ => Some(TemplateMessage::Message {
            role: text(&message["role"])?,
            content: text(&message["content"])?,
        }),
    };
    let chat = || prompt.as_array()?.iter().map(message).collect::<Option<_>>().map(Template::Chat);
    text(prompt).map(Template::Text).or_else(chat).ok_or_else(|| {
        ApiError::bad_request(
            "`prompt` must be a text, or a list of messages. Each has a `role` and a text as `content`, or is a placeholder with a `name`.",
        )
    })
}

async fn fetch(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(name): PathParams<String>,
    QueryParams(wanted): QueryParams<WantedVersion>,
) -> ApiResult<Json<Value>> {
    Ok(written(state.registry.fetch(&project, &name, &wanted)?))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ListParams {
    name: Option<String>,
    label: Option<String>,
    tag: Option<String>,
    page: Option<u32>,
    limit: Option<u32>,
    #[serde(rename = "project")]
    _project: Option<IgnoredAny>,
}

async fn list(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    QueryParams(params): QueryParams<ListParams>,
) -> ApiResult<Json<Value>> {
    let mut prompts = state.registry.list(&project);
    prompts.retain(|prompt| {
        params.name.as_ref().is_none_or(|name| prompt.name == *name)
            && params.tag.as_ref().is_none_or(|tag| prompt.tags.contains(tag))
            && params.label.as_ref().is_none_or(|label| prompt.labels.contains_key(label))
    });
    Ok(Paging::new(params.page, params.limit)?.answer_from(prompts, |mut prompt| {
        if let Some(wanted) = params.label.as_ref().map(|label| prompt.labels[label]) {
            prompt.versions = vec![wanted];
            prompt.labels.retain(|_, version| *version == wanted);
        }
        let last = WantedVersion { version: prompt.versions.last().copied(), label: None };
        json!({
            "name": prompt.name,
            "type": prompt.kind,
            "versions": prompt.versions,
            "labels": Vec::from_iter(prompt.labels.keys()),
            "tags": prompt.tags,
            "lastUpdatedAt": prompt.updated_at,
            "lastConfig": state.registry.fetch(&project, &prompt.name, &last).ok().map(|last| last.config),
        })
    }))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NewPrompt {
    name: String,
    prompt: Value,
    #[serde(default)]
    config: Value,
    labels: Option<Vec<String>>,
    tags: Option<Vec<String>>,
    commit_message: Option<String>,
    /// Before labels, this put a version into production.
    is_active: Option<bool>,
}

async fn create(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    Person(person): Person,
    JsonBody(new): JsonBody<NewPrompt>,
) -> ApiResult<(StatusCode, Json<Value>)> {
    let active = (new.is_active == Some(true)).then(|| spanledger_evals::PRODUCTION.to_owned());
    let version = NewVersion {
        config: new.config,
        labels: new.labels.into_iter().flatten().chain(active).collect(),
        tags: new.tags,
        message: new.commit_message,
        ..NewVersion::of(&new.name, template_of(&new.prompt)?)
    };
    Ok((StatusCode::CREATED, written(state.registry.add_version(&project, &person, version).await?.0)))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NewLabels {
    new_labels: Vec<String>,
}

async fn add_labels(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    Person(person): Person,
    PathParams(path): PathParams<String>,
    uri: Uri,
    JsonBody(NewLabels { new_labels }): JsonBody<NewLabels>,
) -> ApiResult<Json<Value>> {
    let named =
        path.rsplit_once("/versions/").and_then(|(name, version)| Some((name, version.parse().ok()?)));
    let Some((name, version)) = named else { return Err(not_served(Method::PATCH, uri).await) };
    Ok(written(state.registry.move_labels(&project, &person, name, &new_labels, version).await?))
}

async fn delete(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    Person(person): Person,
    PathParams(name): PathParams<String>,
    QueryParams(params): QueryParams<VersionParams>,
) -> ApiResult<StatusCode> {
    state.registry.delete(&project, &person, &name, &params.wanted()).await?;
    Ok(StatusCode::NO_CONTENT)
}
