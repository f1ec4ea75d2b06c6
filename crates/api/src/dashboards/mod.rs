//! Dashboards: declarative files, turned into figures. `docs/dashboards.md` has the format.

mod catalog;
mod changes;
mod file;
mod panels;
mod period;
mod scans;
mod shapes;
mod terms;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
pub use shapes::*;
use spanledger_store::{Measure, MeasureQuery, Selection, Source};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::catalog::Entry;
use self::panels::Plan;
use self::period::Period;
use self::scans::Scans;
use crate::{ApiError, ApiResult, AppState, PathParams, Selected, SelectionParams};

const PANELS_AT_ONCE: usize = 3;

pub(crate) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new().routes(routes!(dashboards)).routes(routes!(dashboard))
}

#[derive(Serialize, ToSchema)]
struct DashboardList {
    items: Vec<DashboardSummary>,
}

/// The built-in dashboards, and those in `dashboards_dir`.
#[utoipa::path(get, path = "/api/v1/dashboards", responses((status = OK, body = DashboardList)))]
async fn dashboards(State(state): State<AppState>) -> ApiResult<Json<DashboardList>> {
    Ok(Json(DashboardList { items: list(&state).await? }))
}

/// A dashboard with the figures of all its panels.
#[utoipa::path(get, path = "/api/v1/dashboards/{name}", params(SelectionParams), responses((status = OK, body = Dashboard)))]
async fn dashboard(
    State(state): State<AppState>,
    Selected(selection): Selected,
    PathParams(name): PathParams<String>,
) -> ApiResult<Json<Dashboard>> {
    render(&state, &name, &selection).await.map(Json)
}

async fn entries(state: &AppState) -> ApiResult<Vec<Entry>> {
    let folder = state.dashboards_dir.clone();
    tokio::task::spawn_blocking(move || catalog::load(folder.as_deref())).await.map_err(ApiError::internal)
}

pub async fn list(state: &AppState) -> ApiResult<Vec<DashboardSummary>> {
    let summary = |entry: Entry| DashboardSummary {
        title: entry.title(),
        description: entry.definition.as_ref().ok().and_then(|definition| definition.description.clone()),
        name: entry.name,
        is_built_in: entry.is_built_in,
        error: entry.definition.err(),
    };
    Ok(entries(state).await?.into_iter().map(summary).collect())
}

pub async fn render(state: &AppState, name: &str, selection: &Selection) -> ApiResult<Dashboard> {
    let entry = entries(state).await?.into_iter().find(|entry| entry.name == name).ok_or_else(|| {
        ApiError::not_found(format!(
            "There is no dashboard `{name}`. To add it, put `{name}.toml` in `dashboards_dir`."
        ))
    })?;
    let title = entry.title();
    let definition = entry
        .definition
        .map_err(|mistake| ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, "bad_dashboard", mistake))?;
    let period = Period::new(selection, state.store.activity(&selection.project).await?);

    let mut scans = Scans::default();
    let unpriced =
        scans.ask(&period.current(selection), MeasureQuery::new(Source::Calls, [Measure::UnpricedCalls]));
    let plans = definition.panels.iter().map(|panel| Plan::new(panel, &period, selection, &mut scans));
    let plans: Vec<Plan> = plans.collect::<ApiResult<_>>()?;
    let ((), marks) = tokio::try_join!(scans.run(&state.store), period.marks(&state.store, selection))?;
    let contents: Vec<_> = plans.iter().map(|plan| plan.content(state, &scans)).collect();
    let contents: Vec<Content> = stream::iter(contents).buffered(PANELS_AT_ONCE).try_collect().await?;

    let panel = |(panel, content): (file::Panel, Content)| Panel {
        title: panel.title,
        description: panel.description,
        width: panel.width,
        content,
    };
    Ok(Dashboard {
        name: entry.name,
        title,
        description: definition.description,
        from: period.from,
        to: period.to,
        previous_from: period.previous_from,
        first_recorded: period.recorded.map(|recorded| recorded.first),
        last_recorded: period.recorded.map(|recorded| recorded.last),
        bucket: period.bucket,
        bucket_starts: period.starts,
        marks,
        unpriced_calls: scans.answer(unpriced).whole.figures.get(Measure::UnpricedCalls).unwrap_or_default()
            as u64,
        panels: definition.panels.into_iter().zip(contents).map(panel).collect(),
    })
}
