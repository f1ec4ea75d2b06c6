//! Takes scores in, from `/scores` and from `/ingestion`.

use std::collections::HashMap;

use axum::extract::{FromRequestParts, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, post};
use axum::{Extension, Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use spanledger_evals::{check_score, is_name};
use spanledger_model::{
    Project, Score, ScoreId, ScoreSource, ScoreTarget, ScoreType, SpanId, TargetKind, Timestamp, TraceId,
};

use super::refusals::PartlyRefused;
use crate::access::{Caller, Permission};
use crate::{ApiError, ApiResult, AppState, JsonBody, PathParams, Person, ProjectScope};

pub(super) fn routes() -> Router<AppState> {
    Router::new().route("/api/public/scores", post(create)).route("/api/public/scores/{id}", delete(remove))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ScoreBody {
    id: Option<String>,
    trace_id: Option<String>,
    observation_id: Option<String>,
    session_id: Option<String>,
    dataset_run_id: Option<String>,
    name: String,
    value: Value,
    data_type: Option<String>,
    comment: Option<String>,
    metadata: Option<Value>,
    source: Option<String>,
    author_user_id: Option<String>,
    timestamp: Option<Timestamp>,
}

/// A checked score.
pub(super) struct Incoming {
    score: Score,
    run_id: Option<String>,
}

/// Who sends scores, and to which project.
pub(super) struct Sender {
    pub project: Project,
    /// `None` for a key that only ingests, which cannot speak as a reviewer.
    reviewer: Option<String>,
}

impl<S: Send + Sync> FromRequestParts<S> for Sender {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        let may_write = Caller::from_request_parts(parts, state).await?.may(Permission::Write);
        let Person(person) = Person::from_request_parts(parts, state).await?;
        let ProjectScope(project) = ProjectScope::from_request_parts(parts, state).await?;
        Ok(Self { project, reviewer: may_write.then_some(person) })
    }
}

fn stored_id(project: &Project, external_id: &str) -> ScoreId {
    ScoreId::of(project, &["langfuse", external_id])
}

/// The id that a client gave, or else our own, which is what lists show of our other scores.
fn ids_meant_by(project: &Project, id: &str) -> Vec<ScoreId> {
    [stored_id(project, id)].into_iter().chain(id.parse().ok()).collect()
}

impl Sender {
    /// `default_id` and `default_time` stand in where the body has none.
    pub fn read(
        &self,
        body: Value,
        default_id: Option<&str>,
        default_time: Option<Timestamp>,
    ) -> Result<Incoming, String> {
        let body: ScoreBody =
            serde_json::from_value(body).map_err(|error| format!("A score cannot be read: {error}."))?;
        let given = |id: Option<String>| id.filter(|id| !id.is_empty());
        let external_id = match given(body.id).or(default_id.map(str::to_owned)) {
            Some(id) => id,
            None => crate::access::random_hex::<16>().map_err(|error| error.message)?,
        };
        let created_at = body.timestamp.or(default_time).unwrap_or_else(Timestamp::now);
        let (mut target, mut run_id) =
            (ScoreTarget { start_time: created_at, ..ScoreTarget::default() }, None);
        match (given(body.trace_id), given(body.session_id), given(body.dataset_run_id)) {
            (Some(trace_id), ..) => {
                target.trace_id = TraceId::from_any(&trace_id);
                target.span_id = given(body.observation_id).map(|id| SpanId::from_any(&id));
            }
            (None, Some(session_id), _) => {
                (target.kind, target.session_id) = (TargetKind::Session, Some(session_id))
            }
            (None, None, Some(id)) if id.len() <= Project::MAX_BYTES => run_id = Some(id),
            _ => {
                return Err("A score needs a `traceId`, a `sessionId` or the `datasetRunId` of a run.".into());
            }
        }
        let (source, author) = match (body.source.as_deref(), &self.reviewer) {
            (Some("ANNOTATION"), Some(reviewer)) => {
                (ScoreSource::Human, body.author_user_id.or(Some(reviewer.clone())))
            }
            (Some("ANNOTATION"), None) => (ScoreSource::User, None),
            (Some("EVAL"), _) => (ScoreSource::Judge, None),
            _ => (ScoreSource::App, None),
        };
        let score = Score {
            id: stored_id(&self.project, &external_id),
            name: body.name.trim().to_owned(),
            target,
            explanation: given(body.comment),
            source,
            author,
            created_at,
            external_id: Some(external_id),
            metadata: body.metadata,
            ..valued(body.value, body.data_type.as_deref())?
        };
        check_score(&score).map_err(|error| error.to_string())?;
        Ok(Incoming { score, run_id })
    }

    /// Returns once they are on disk.
    pub async fn store(&self, state: &AppState, incoming: Vec<Incoming>) -> ApiResult<()> {
        let mut latest: HashMap<ScoreId, Score> = HashMap::new();
        for Incoming { score, run_id } in incoming {
            if let Some(run_id) = run_id {
                state.evals.put_run_score(&self.project, &run_id, score).await?;
            } else if latest.get(&score.id).is_none_or(|other| other.created_at <= score.created_at) {
                latest.insert(score.id, score);
            }
        }
        if !latest.is_empty() {
            state.evals.put_scores(&self.project, latest.into_values().collect()).await?;
        }
        Ok(())
    }
}

/// A score with only its value and its type.
fn valued(value: Value, stated_type: Option<&str>) -> Result<Score, String> {
    let unknown = |_| "`dataType` must be NUMERIC, BOOLEAN, CATEGORICAL, TEXT or CORRECTION.".to_owned();
    let data_type = match (stated_type, &value) {
        (Some(name), _) => name.to_lowercase().parse().map_err(unknown)?,
        (None, Value::String(_)) => ScoreType::Categorical,
        (None, Value::Bool(_)) => ScoreType::Boolean,
        (None, _) => ScoreType::Numeric,
    };
    let number = value.as_f64().or(value.as_bool().map(f64::from));
    let score = Score { data_type: Some(data_type), ..Score::default() };
    match (data_type, number, value) {
        (ScoreType::Numeric, Some(_), _) | (ScoreType::Boolean, Some(0.0 | 1.0), _) => {
            Ok(Score { value: number, ..score })
        }
        (ScoreType::Categorical, _, Value::String(label)) if is_name(&label) => {
            Ok(Score { label: Some(label), ..score })
        }
        (ScoreType::Categorical | ScoreType::Text | ScoreType::Correction, _, Value::String(text)) => {
            Ok(Score { text: Some(text), ..score })
        }
        (ScoreType::Numeric, ..) => Err("The `value` of a NUMERIC score must be a number.".into()),
        (ScoreType::Boolean, ..) => Err("The `value` of a BOOLEAN score must be 0 or 1.".into()),
        _ => Err(format!("The `value` of a {} score must be a text.", data_type.to_string().to_uppercase())),
    }
}

/// One score, or a list of which the good ones are kept.
async fn create(
    State(state): State<AppState>,
    sender: Sender,
    JsonBody(body): JsonBody<Value>,
) -> ApiResult<Response> {
    let Value::Array(bodies) = body else {
        let incoming = sender.read(body, None, None).map_err(ApiError::bad_request)?;
        let id = incoming.score.external_id.clone();
        sender.store(&state, vec![incoming]).await?;
        return Ok(Json(json!({"id": id})).into_response());
    };
    let (mut incoming, mut refusals) = (Vec::new(), Vec::new());
    for (position, body) in bodies.into_iter().enumerate() {
        let name: String = body["name"].as_str().unwrap_or_default().chars().take(100).collect();
        match sender.read(body, None, None) {
            Ok(score) => incoming.push(score),
            Err(cause) => refusals.push(format!("Score {} of the list, `{name}`: {cause}", position + 1)),
        }
    }
    let accepted = incoming.len();
    sender.store(&state, incoming).await?;
    let Some(first) = refusals.first().cloned() else {
        return Ok((StatusCode::ACCEPTED, Json(json!({"message": "Accepted"}))).into_response());
    };
    let errors: Vec<Value> = refusals.iter().map(|message| json!({"message": message})).collect();
    let answer = json!({"accepted": accepted, "rejected": errors.len(), "errors": errors});
    Ok((StatusCode::MULTI_STATUS, Extension(PartlyRefused(first)), Json(answer)).into_response())
}

pub(super) async fn find(state: &AppState, project: &Project, id: &str) -> ApiResult<Score> {
    let found = state.store.scores.with_ids(project, &ids_meant_by(project, id)).await?.pop();
    found.ok_or_else(|| ApiError::not_found(format!("Project `{project}` has no score `{id}`.")))
}

async fn remove(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(id): PathParams<String>,
) -> ApiResult<StatusCode> {
    state.evals.delete_score(&project, find(&state, &project, &id).await?.id).await?;
    Ok(StatusCode::NO_CONTENT)
}
