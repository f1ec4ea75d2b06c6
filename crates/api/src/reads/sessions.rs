//! One session: its calls, transcript, tool calls and search.

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use spanledger_query::replay::{
    Comparison, ContextCost, Session, SessionSearch, ToolUses, Transcript, compare_sessions, context_cost,
    search_session, tool_uses, transcript,
};
use spanledger_query::{SessionDetail, session_detail};
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::PageQuery;
use crate::{ApiResult, AppState, PathParams, ProjectScope, QueryParams};

pub(crate) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new()
        .routes(routes!(session))
        .routes(routes!(session_comparison))
        .routes(routes!(session_context_cost))
        .routes(routes!(session_search))
        .routes(routes!(session_tool_calls))
        .routes(routes!(session_transcript))
}

/// A session with its calls in order of start. A trace with no session id is a session under its trace id.
#[utoipa::path(get, path = "/api/v1/sessions/{session_id}", responses((status = OK, body = SessionDetail)))]
async fn session(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(session_id): PathParams<String>,
) -> ApiResult<Json<SessionDetail>> {
    Ok(Json(session_detail(&state.reader, &project, session_id).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct CompareQuery {
    /// A session id.
    a: String,
    b: String,
    /// Of the turns, counted from one.
    page: Option<usize>,
    /// Of the changes between the first prompts.
    part_page: Option<usize>,
}

/// Two sessions side by side.
#[utoipa::path(get, path = "/api/v1/compare", params(CompareQuery), responses((status = OK, body = Comparison)))]
async fn session_comparison(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    QueryParams(query): QueryParams<CompareQuery>,
) -> ApiResult<Json<Comparison>> {
    let (a, b) = tokio::try_join!(
        Session::load(&state.reader, &project, &query.a),
        Session::load(&state.reader, &project, &query.b)
    )?;
    Ok(Json(compare_sessions(&state.reader, [&a, &b], query.page, query.part_page).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct SearchQuery {
    /// A phrase, in any case.
    find: String,
}

/// Where a phrase entered a session's context, which calls carried it, and when it was dropped.
#[utoipa::path(
    get, path = "/api/v1/sessions/{session_id}/search", responses((status = OK, body = SessionSearch)),
    params(("session_id" = String, Path), SearchQuery)
)]
async fn session_search(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(session_id): PathParams<String>,
    QueryParams(query): QueryParams<SearchQuery>,
) -> ApiResult<Json<SessionSearch>> {
    let session = Session::load_alone(&state.reader, &project, &session_id).await?;
    Ok(Json(search_session(&state.reader, &session, &query.find).await?))
}

/// A session's tool calls, with the beginnings of their arguments and results.
#[utoipa::path(
    get, path = "/api/v1/sessions/{session_id}/tool-calls", responses((status = OK, body = ToolUses)),
    params(("session_id" = String, Path), PageQuery)
)]
async fn session_tool_calls(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(session_id): PathParams<String>,
    QueryParams(query): QueryParams<PageQuery>,
) -> ApiResult<Json<ToolUses>> {
    let session = Session::load_alone(&state.reader, &project, &session_id).await?;
    Ok(Json(tool_uses(&state.reader, &session, query.page).await?))
}

/// A session as a conversation, with the beginning of each text.
#[utoipa::path(
    get, path = "/api/v1/sessions/{session_id}/transcript", responses((status = OK, body = Transcript)),
    params(("session_id" = String, Path), PageQuery)
)]
async fn session_transcript(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(session_id): PathParams<String>,
    QueryParams(query): QueryParams<PageQuery>,
) -> ApiResult<Json<Transcript>> {
    let session = Session::load_alone(&state.reader, &project, &session_id).await?;
    Ok(Json(transcript(&state.reader, &session, query.page).await?))
}

/// What each file, command output, tool, skill and memory file in a session's context cost, over all its calls.
#[utoipa::path(
    get, path = "/api/v1/sessions/{session_id}/context-cost", responses((status = OK, body = ContextCost)),
    params(("session_id" = String, Path), PageQuery)
)]
async fn session_context_cost(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(session_id): PathParams<String>,
    QueryParams(query): QueryParams<PageQuery>,
) -> ApiResult<Json<ContextCost>> {
    let session = Session::load_alone(&state.reader, &project, &session_id).await?;
    Ok(Json(context_cost(&state.reader, &session, query.page).await?))
}
