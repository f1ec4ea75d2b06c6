//! Dashboards, usage, findings and notices.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use spanledger_evals::FileFormat;
use spanledger_model::FindingKind;
use spanledger_query::SelectionParams;
use spanledger_query::dashboards::{
    Dashboard, DashboardSummary, DrillDown, DrillDownParams, SavedView, list, remove_view, render, save_view,
};
use spanledger_query::findings::{self, FindingGroups};
use spanledger_query::libraries::{Libraries, list_libraries};
use spanledger_query::notices::{Notices, list_notices};
use spanledger_query::usage::{UsageParameters, UsageReport, usage_report};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::download::{Format, TableFormat, download};
use crate::{ApiResult, AppState, JsonBody, PathParams, ProjectScope, QueryParams, Selected};

pub(crate) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new()
        .routes(routes!(dashboards))
        .routes(routes!(dashboard))
        .routes(routes!(add_view))
        .routes(routes!(delete_view))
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

/// The built-in dashboards, those in `dashboards_dir`, and those made of saved views.
#[utoipa::path(get, path = "/api/v1/dashboards", responses((status = OK, body = DashboardList)))]
async fn dashboards(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
) -> ApiResult<Json<DashboardList>> {
    Ok(Json(DashboardList { items: list(&state.reader, &project).await? }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct PanelParameter {
    /// With `format=csv`, the table to download, counted from one among all panels.
    panel: Option<usize>,
}

/// A dashboard with the figures of all its panels.
#[utoipa::path(get, path = "/api/v1/dashboards/{name}", params(SelectionParams, Format, PanelParameter), responses((status = OK, body = Dashboard)))]
async fn dashboard(
    State(state): State<AppState>,
    Selected(selection): Selected,
    PathParams(name): PathParams<String>,
    QueryParams(Format { format }): QueryParams<Format>,
    QueryParams(PanelParameter { panel }): QueryParams<PanelParameter>,
) -> ApiResult<Response> {
    let dashboard = render(&state.reader, &name, &selection).await?;
    Ok(match format {
        TableFormat::Json => Json(dashboard).into_response(),
        TableFormat::Csv => {
            download(&name, FileFormat::Csv, dashboard.panel_as_csv(panel.unwrap_or_default())?)
        }
    })
}

/// Saves a view of usage to a dashboard, and makes the dashboard if there is none.
#[utoipa::path(post, path = "/api/v1/dashboards/{name}/views", request_body = SavedView, responses((status = NO_CONTENT)))]
async fn add_view(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(name): PathParams<String>,
    JsonBody(view): JsonBody<SavedView>,
) -> ApiResult<StatusCode> {
    save_view(&state.reader, &project, &name, view).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Removes a saved view from a dashboard.
#[utoipa::path(delete, path = "/api/v1/dashboards/{name}/views/{title}", responses((status = NO_CONTENT)))]
async fn delete_view(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams((name, title)): PathParams<(String, String)>,
) -> ApiResult<StatusCode> {
    remove_view(&state.reader, &project, &name, &title).await?;
    Ok(StatusCode::NO_CONTENT)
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

/// Totals, and their parts by up to three groupings.
#[utoipa::path(get, path = "/api/v1/usage", params(SelectionParams, UsageParameters, Format), responses((status = OK, body = UsageReport)))]
async fn usage(
    State(state): State<AppState>,
    Selected(selection): Selected,
    QueryParams(parameters): QueryParams<UsageParameters>,
    QueryParams(format): QueryParams<Format>,
) -> ApiResult<Response> {
    Ok(format.answer(
        "usage",
        usage_report(&state.reader, &selection, &parameters).await?,
        UsageReport::to_csv,
    ))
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
