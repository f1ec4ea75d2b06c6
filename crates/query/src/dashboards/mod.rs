//! Dashboards: declarative files, turned into figures. `docs/dashboards.md` has the format.

mod catalog;
mod changes;
mod download;
mod drill_down;
mod events;
mod file;
mod panels;
mod period;
mod saved;
mod scans;
mod shapes;
pub(crate) mod terms;

use std::collections::BTreeSet;

pub use drill_down::{DrillDown, DrillDownParams, SessionShare, drill_down};
use futures_util::{StreamExt, TryStreamExt, stream};
pub use panels::hides_null_key;
pub use saved::{SavedView, remove_view, save_view};
pub use shapes::*;
use spanledger_cpu::compute;
use spanledger_model::Project;
use spanledger_store::{Measure, MeasureQuery, Selection, Source, TimeRange};

use self::catalog::Entry;
use self::panels::Plan;
use self::period::Period;
use self::scans::Scans;
use crate::{QueryError, Reader, Result};

const PANELS_AT_ONCE: usize = 3;

async fn entries(reader: &Reader, project: &Project) -> Result<Vec<Entry>> {
    let folder = reader.dashboards_dir.clone();
    let mut entries = compute(move || catalog::load(folder.as_deref())).await?;
    saved::add_saved_views(reader, project, &mut entries).await?;
    Ok(entries)
}

pub async fn list(reader: &Reader, project: &Project) -> Result<Vec<DashboardSummary>> {
    let summary = |entry: Entry| DashboardSummary {
        title: entry.title(),
        description: entry.definition.as_ref().ok().and_then(|definition| definition.description.clone()),
        name: entry.name,
        is_built_in: entry.is_built_in,
        error: entry.definition.err(),
    };
    Ok(entries(reader, project).await?.into_iter().map(summary).collect())
}

pub async fn render(reader: &Reader, name: &str, asked: &Selection) -> Result<Dashboard> {
    let entry = entries(reader, &asked.project).await?.into_iter().find(|entry| entry.name == name).ok_or_else(|| {
        QueryError::not_found(format!(
            "There is no dashboard `{name}`. To add it, save a view to it from Explore, or put `{name}.toml` in `dashboards_dir`."
        ))
    })?;
    let title = entry.title();
    let definition = entry.definition.map_err(QueryError::BadDashboard)?;
    let reader = &reader.for_one_request();
    let measures = &reader.store.measures;
    let (selection, recorded) =
        &tokio::try_join!(measures.live_unless_asked(asked), measures.activity(&asked.project))?;
    let period = Period::new(selection, *recorded);

    let mut scans = Scans::default();
    let shown = shown_by(&definition.panels, period.current(selection));
    let unpriced = scans.ask(&shown, MeasureQuery::new(Source::Calls, [Measure::UnpricedCalls]));
    let plans = definition.panels.iter().map(|panel| Plan::new(panel, &period, selection, &mut scans));
    let plans: Vec<Plan> = plans.collect::<Result<_>>()?;
    let ((), marks) = tokio::try_join!(scans.run(&reader.store), period.marks(&reader.store, selection))?;
    let contents: Vec<_> = plans.iter().map(|plan| plan.content(reader, &scans)).collect();
    let contents: Vec<Content> = stream::iter(contents).buffered(PANELS_AT_ONCE).try_collect().await?;

    let filters: Vec<String> = plans.iter().map(Plan::filter).collect();
    let panel = |((panel, filter), content): ((file::Panel, String), Content)| Panel {
        filter,
        title: panel.title,
        description: panel.description,
        width: panel.width,
        is_pinned: panel.pinned,
        is_saved: panel.is_saved,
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
        leaves_out_evals: selection.filter != asked.filter,
        unpriced_calls: panels::unpriced_calls(&scans.answer(unpriced).whole),
        panels: definition.panels.into_iter().zip(filters).zip(contents).map(panel).collect(),
    })
}

/// Narrows the selection to what at least one panel shows.
fn shown_by(panels: &[file::Panel], mut selection: Selection) -> Selection {
    if panels.iter().all(|panel| !panel.filter.is_empty()) {
        let filters: BTreeSet<String> = panels.iter().map(|panel| format!("({})", panel.filter)).collect();
        let any = Vec::from_iter(filters).join(" OR ");
        if let Ok(filter) = selection.filter.and(&format!("({any})")).parse() {
            selection.filter = filter;
        }
    }
    selection
}

/// From the project's first call to its last.
pub async fn activity(reader: &Reader, project: &Project) -> Result<Option<TimeRange>> {
    Ok(reader.store.measures.activity(project).await?)
}
