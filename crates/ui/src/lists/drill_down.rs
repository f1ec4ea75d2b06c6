//! The sessions behind a dashboard's figure, each with its part of it.

use leptos::prelude::*;
use spanledger_api::{ApiResult, AppState};
use spanledger_query::dashboards::{DrillDown, DrillDownParams, drill_down};
use spanledger_query::{KeySelection, Measure, Selection, Source};

use super::rows::RowWriter;
use crate::dashboards::names;
use crate::dashboards::panels::figure;
use crate::widgets::{self, div, span};
use crate::{Link, Page, format};

pub(crate) fn link(
    page: &Page,
    filter: &str,
    source: Source,
    measure: Measure,
    part: Option<&KeySelection>,
) -> Link {
    let link = page.link("/sessions").with("q", filter).with("measure", measure);
    let link = link.with_some("source", Some(source).filter(|source| *source != Source::Calls));
    let Some(part) = part else { return link };
    link.with("group_by", &part.dimension)
        .with("keys", serde_json::json!(part.keys))
        .with_some("except", part.is_excluded.then_some(true))
}

pub(super) async fn table(state: &AppState, page: &Page, selection: &Selection) -> ApiResult<AnyView> {
    let text = |name| page.parameter(name).map(str::to_owned);
    let params = DrillDownParams {
        measure: text("measure").unwrap_or_default(),
        source: text("source"),
        group_by: text("group_by"),
        keys: text("keys"),
        except: page.parameter("except") == Some("true"),
        // As a cursor, it is dropped when the filter or the time changes.
        page: page.parameter("cursor").and_then(|number| number.parse().ok()),
    };
    let found = drill_down(&state.reader, selection, &params).await?;
    let filter = found.q.parse()?;
    let writer = RowWriter::new(page, &filter, selection.from);
    let mut rows = Vec::new();
    for share in &found.items {
        let (value, text) = (
            share.value.map(|value| value.to_string()),
            figure(found.column, share.value, share.unpriced_calls),
        );
        let cell = view! { <td class="number share" data-share=value>{text}</td> };
        rows.push(writer.session(&share.session, Some(cell.into_any())));
    }
    let body = match rows.is_empty() {
        true => {
            widgets::empty("No session adds to this figure", "Choose a longer period, or change the filter.")
        }
        false => super::table::with_shares(rows),
    };
    let number = found.paging.page;
    let turn = |label, target: usize| {
        (1..=found.paging.pages)
            .contains(&target)
            .then(|| widgets::link("button", &page.here().with("cursor", target), label))
    };
    let note = span(
        "muted",
        "The last column is the session's part of the figure. The others are about the whole session.",
    );
    let pager = div(
        "pager",
        [Some(note), turn("Previous page", number - 1), turn("Next page", number + 1)].into_iter().flatten(),
    );
    Ok(div("stack", [head(&found), div("card", [body, pager])]))
}

fn head(found: &DrillDown) -> AnyView {
    let part = found.part.as_ref().and_then(|KeySelection { dimension, keys, is_excluded }| {
        let named = keys.iter().filter(|key| !is_excluded || !key.is_empty());
        let named: Vec<String> = named
            .map(|key| names::key(dimension, Some(key.as_str()).filter(|key| !key.is_empty())))
            .collect();
        let but = if *is_excluded { "all but " } else { "" };
        (!named.is_empty()).then(|| {
            format!("{}: {but}{}", names::dimension(dimension), format::excerpt(&named.join(", "), 300))
        })
    });
    view! {
        <div class="card card-body row">
            <h2 class="nowrap">{names::measure(found.column)}</h2>
            <strong id="figure" class="stat-value" data-figure=found.value.map(|value| value.to_string())>
                {figure(found.column, found.value, found.unpriced_calls)}
            </strong>
            {span("muted clip", part.unwrap_or_default())}
        </div>
    }
    .into_any()
}
