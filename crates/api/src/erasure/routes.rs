use axum::Json;
use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use serde::Deserialize;
use spanledger_evals::CopiedCase;
use spanledger_model::{Project, TraceId};
use spanledger_store::ErasureTarget;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{CaseChoice, Erased, Until};
use crate::evals::{Items, items};
use crate::{ApiError, ApiResult, AppState, PathParams, Person, ProjectScope, QueryParams};

pub(crate) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new()
        .routes(routes!(erase_user))
        .routes(routes!(erase_session))
        .routes(routes!(erase_trace))
        .routes(routes!(list_copied_cases, erase_copied_cases))
        .routes(routes!(keep_copied_cases))
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum CaseFate {
    #[default]
    List,
    Erase,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Options {
    /// What becomes of the dataset cases that were made from the erased traces.
    #[serde(default)]
    #[param(inline)]
    dataset_cases: CaseFate,
    /// Answers only once the database's files are rewritten. Otherwise that happens in the background.
    #[serde(default)]
    wait_for_disk: bool,
}

struct Request {
    state: AppState,
    by: Person,
    project: Project,
    options: Options,
}

impl FromRequestParts<AppState> for Request {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &AppState) -> ApiResult<Self> {
        let (by, ProjectScope(project)) = (
            Person::from_request_parts(parts, state).await?,
            ProjectScope::from_request_parts(parts, state).await?,
        );
        let QueryParams(options) = QueryParams::from_request_parts(parts, state).await?;
        Ok(Self { state: state.clone(), by, project, options })
    }
}

impl Request {
    async fn erase(self, target: ErasureTarget) -> ApiResult<Json<Erased>> {
        let until = if self.options.wait_for_disk { Until::OffTheDisk } else { Until::Hidden };
        let erased = super::erase(&self.state, &self.by, self.project.clone(), target, until).await?;
        if self.options.dataset_cases == CaseFate::Erase {
            super::erase_cases(&self.state, &self.by, self.project, erased.dataset_cases.clone()).await?;
        }
        Ok(Json(erased))
    }
}

/// Erases a user's traces, with the scores, content and notifications that belong to them.
#[utoipa::path(delete, path = "/api/v1/users/{user_id}", params(Options), responses((status = OK, body = Erased)))]
async fn erase_user(request: Request, PathParams(user_id): PathParams<String>) -> ApiResult<Json<Erased>> {
    request.erase(ErasureTarget::User(user_id)).await
}

/// Erases a session's traces, with the scores, content and notifications that belong to them.
#[utoipa::path(delete, path = "/api/v1/sessions/{session_id}", params(Options), responses((status = OK, body = Erased)))]
async fn erase_session(
    request: Request,
    PathParams(session_id): PathParams<String>,
) -> ApiResult<Json<Erased>> {
    request.erase(ErasureTarget::Session(session_id)).await
}

/// Erases a trace, with the scores, content and notifications that belong to it.
#[utoipa::path(delete, path = "/api/v1/traces/{trace_id}", params(Options), responses((status = OK, body = Erased)))]
async fn erase_trace(request: Request, PathParams(trace_id): PathParams<TraceId>) -> ApiResult<Json<Erased>> {
    request.erase(ErasureTarget::Trace(trace_id)).await
}

/// The dataset cases that were made from erased traces, and wait for a choice.
#[utoipa::path(get, path = "/api/v1/erasures/cases", params(CaseChoice), responses((status = OK, body = Items<CopiedCase>)))]
async fn list_copied_cases(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    QueryParams(choice): QueryParams<CaseChoice>,
) -> ApiResult<Json<Items<CopiedCase>>> {
    Ok(items(choice.cases(&state, &project).await?))
}

/// Erases them from every version of their datasets, with the trials that runs made of them.
#[utoipa::path(delete, path = "/api/v1/erasures/cases", params(CaseChoice), responses((status = OK, body = Items<CopiedCase>)))]
async fn erase_copied_cases(
    State(state): State<AppState>,
    by: Person,
    ProjectScope(project): ProjectScope,
    QueryParams(choice): QueryParams<CaseChoice>,
) -> ApiResult<Json<Items<CopiedCase>>> {
    let cases = choice.cases(&state, &project).await?;
    super::erase_cases(&state, &by, project, cases.clone()).await?;
    Ok(items(cases))
}

/// Keeps them, and takes them off the list.
#[utoipa::path(post, path = "/api/v1/erasures/cases/keep", params(CaseChoice), responses((status = OK, body = Items<CopiedCase>)))]
async fn keep_copied_cases(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    QueryParams(choice): QueryParams<CaseChoice>,
) -> ApiResult<Json<Items<CopiedCase>>> {
    let cases = choice.cases(&state, &project).await?;
    state.evals.unlist_cases(&project, &cases).await?;
    Ok(items(cases))
}
