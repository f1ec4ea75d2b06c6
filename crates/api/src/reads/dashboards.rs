//! Dashboards, usage, findings and notices.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use spanledger_model::FindingKind;
use spanledger_query::SelectionParams;
use spanledger_query::dashboards::{Dashboard, DashboardSummary, DrillDown, DrillDownParams, list, render};
use spanledger_query::findings::{self, FindingGroups};
use spanledger_query::libraries::{Libraries, list_libraries};
use spanledger_query::notices::{Notices, list_notices};
use spanledger_query::usage::{UsageParameters, UsageReport, usage_report};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::{ApiResult, AppState, PathParams, QueryParams, Selected};

pub(crate) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new()
        .routes(routes!(dashboards))
        .routes(routes!(dashboard))
        .routes(routes!(drill_down))
        .routes(routes!(usage))
        .routes(routes!(findings))
        .routes(routes!(notices))
        .routes(routes!(libraries))
}

#[derive(Serialize, ToSchema)]
struct DashboardList {
    items: Vec<DashboardSummary>,
}

/// The built-in dashboards, and those in `dashboards_dir`.
#[utoipa::path(get, path = "/api/v1/dashboards", responses((status = OK, body = DashboardList)))]
async fn dashboards(State(state): State<AppState>) -> ApiResult<Json<DashboardList>> {
    Ok(Json(DashboardList { items: list(&state.reader).await? }))
}

/// A dashboard with the figures of all its panels.
#[utoipa::path(get, path = "/api/v1/dashboards/{name}", params(SelectionParams), responses((status = OK, body = Dashboard)))]
async fn dashboard(
    State(state): State<AppState>,
    Selected(selection): Selected,
    PathParams(name): PathParams<String>,
) -> ApiResult<Json<Dashboard>> {
    Ok(Json(render(&state.reader, &name, &selection).await?))
}

/// A dashboard's figure by session.
#[utoipa::path(get, path = "/api/v1/drill-down", params(SelectionParams, DrillDownParams), responses((status = OK, body = DrillDown)))]
async fn drill_down(
    State(state): State<AppState>,
    Selected(selection): Selected,
    QueryParams(parameters): QueryParams<DrillDownParams>,
) -> ApiResult<Json<DrillDown>> {
    Ok(Json(spanledger_query::dashboards::drill_down(&state.reader, &selection, &parameters).await?))
}

/// Totals, and their parts by one grouping.
#[utoipa::path(get, path = "/api/v1/usage", params(SelectionParams, UsageParameters), responses((status = OK, body = UsageReport)))]
async fn usage(
    State(state): State<AppState>,
    Selected(selection): Selected,
    QueryParams(parameters): QueryParams<UsageParameters>,
) -> ApiResult<Json<UsageReport>> {
    Ok(Json(usage_report(&state.reader, &selection, &parameters).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct FindingsParameters {
    /// Only findings of this kind.
    #[param(inline)]
    kind: Option<FindingKind>,
    /// 100 unless given, and at most 1,000.
    limit: Option<usize>,
}

/// Waste and errors across sessions: cache misses by cause and place, unused tools, and every other finding.
#[utoipa::path(get, path = "/api/v1/findings", params(SelectionParams, FindingsParameters), responses((status = OK, body = FindingGroups)))]
async fn findings(
    State(state): State<AppState>,
    Selected(selection): Selected,
    QueryParams(parameters): QueryParams<FindingsParameters>,
) -> ApiResult<Json<FindingGroups>> {
    Ok(Json(findings::of_kind(&state.reader, &selection, parameters.kind, parameters.limit).await?))
}

/// Unpriced models and instrumentation problems, each with the setting that fixes it.
#[utoipa::path(get, path = "/api/v1/notices", params(SelectionParams), responses((status = OK, body = Notices)))]
async fn notices(State(state): State<AppState>, Selected(selection): Selected) -> ApiResult<Json<Notices>> {
    Ok(Json(list_notices(&state.reader, &selection).await?))
}

/// The instrumentation libraries seen, with what each gave and the setting that gives more.
#[utoipa::path(get, path = "/api/v1/libraries", params(SelectionParams), responses((status = OK, body = Libraries)))]
async fn libraries(
    State(state): State<AppState>,
    Selected(selection): Selected,
) -> ApiResult<Json<Libraries>> {
    Ok(Json(list_libraries(&state.reader, &selection).await?))
}
