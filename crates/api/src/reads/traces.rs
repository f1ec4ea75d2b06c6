//! One trace, and one of its spans or calls.

use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use spanledger_model::{SpanId, TraceId};
use spanledger_query::replay::{
    self, CallContent, PromptChanges, RequestFormat, Session, SpanRecord, SpanTree, TreeQuery, span_tree,
};
use spanledger_query::{TraceDetail, trace_detail};
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::PageQuery;
use crate::{ApiResult, AppState, PathParams, ProjectScope, QueryParams};

pub(crate) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new()
        .routes(routes!(trace))
        .routes(routes!(call_content))
        .routes(routes!(call_changes))
        .routes(routes!(span_record))
        .routes(routes!(call_request))
        .routes(routes!(trace_tree))
}

/// A trace with its spans and calls.
#[utoipa::path(get, path = "/api/v1/traces/{trace_id}", responses((status = OK, body = TraceDetail)))]
async fn trace(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(trace_id): PathParams<TraceId>,
) -> ApiResult<Json<TraceDetail>> {
    Ok(Json(trace_detail(&state.reader, &project, trace_id).await?))
}

/// A call with the whole text of its prompt and reply.
#[utoipa::path(
    get, path = "/api/v1/traces/{trace_id}/calls/{call_id}", responses((status = OK, body = CallContent)),
    params(("trace_id" = String, Path), ("call_id" = String, Path))
)]
async fn call_content(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(ids): PathParams<(TraceId, SpanId)>,
) -> ApiResult<Json<CallContent>> {
    Ok(Json(replay::call_content(&state.reader, &project, ids).await?))
}

/// How a call's prompt differs from the one that it could have reused, else from the call before it.
#[utoipa::path(
    get, path = "/api/v1/traces/{trace_id}/calls/{call_id}/changes", responses((status = OK, body = PromptChanges)),
    params(("trace_id" = String, Path), ("call_id" = String, Path), PageQuery)
)]
async fn call_changes(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(ids): PathParams<(TraceId, SpanId)>,
    QueryParams(query): QueryParams<PageQuery>,
) -> ApiResult<Json<PromptChanges>> {
    Ok(Json(replay::call_changes(&state.reader, &project, ids, query.page).await?))
}

/// A span with all its attributes, events and links.
#[utoipa::path(
    get, path = "/api/v1/traces/{trace_id}/spans/{span_id}", responses((status = OK, body = SpanRecord)),
    params(("trace_id" = String, Path), ("span_id" = String, Path))
)]
async fn span_record(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams((trace_id, span_id)): PathParams<(TraceId, SpanId)>,
) -> ApiResult<Json<SpanRecord>> {
    Ok(Json(replay::span_record(&state.reader, &project, trace_id, span_id).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct RequestQuery {
    /// By default, that of the call's model.
    #[param(inline)]
    format: Option<RequestFormat>,
}

/// The call as a request body for a provider's API. Earlier reasoning is left out.
#[utoipa::path(
    get, path = "/api/v1/traces/{trace_id}/calls/{call_id}/request", responses((status = OK, body = Object)),
    params(("trace_id" = String, Path), ("call_id" = String, Path), RequestQuery)
)]
async fn call_request(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(ids): PathParams<(TraceId, SpanId)>,
    QueryParams(query): QueryParams<RequestQuery>,
) -> ApiResult<Response> {
    let body = replay::request_body(&state.reader, &project, ids, query.format).await?;
    Ok(([(header::CONTENT_TYPE, "application/json")], body).into_response())
}

/// A trace's spans in depth-first order, each with the tokens and cost beneath it.
#[utoipa::path(
    get, path = "/api/v1/traces/{trace_id}/tree", responses((status = OK, body = SpanTree)),
    params(("trace_id" = String, Path), TreeQuery)
)]
async fn trace_tree(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(trace_id): PathParams<TraceId>,
    QueryParams(query): QueryParams<TreeQuery>,
) -> ApiResult<Json<SpanTree>> {
    let trace = Session::of_trace(&state.reader, &project, trace_id).await?;
    let spans = trace.load_spans(&state.reader).await?;
    Ok(Json(span_tree(&state.reader, &trace, &spans, &query).await?))
}
