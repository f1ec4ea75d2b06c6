use axum::response::{IntoResponse, Redirect, Response};
use leptos::prelude::*;
use spanledger_api::{ApiResult, AppState};
use spanledger_query::lists::{self, List, Listed, PageParams};
use spanledger_query::settling::settling_report;
use spanledger_query::{Selection, SelectionParams, TimeRange};

use super::{LISTS, drill_down, entrances, first_span, names, overview, rows, saved, table};
use crate::filter_box::{filter_box, refusal};
use crate::time_picker::{at_any_time, time_picker};
use crate::{Page, widgets};

const ASSETS: [&str; 2] = ["lists.css", "lists.js"];
const LIVE_SECONDS: u32 = 2;

pub(super) struct ListRequest {
    pub state: AppState,
    pub page: Page,
    pub list: List,
    pub wanted: SelectionParams,
    pub paging: PageParams,
    pub origin: first_span::Origin,
}

/// A mistake in the address shows under the controls that can fix it.
pub(super) async fn show(request: ListRequest) -> ApiResult<Response> {
    match list_page(&request).await {
        Err(error) if error.status.is_client_error() => {
            let body = frame(request.list, "list", controls(&request).await?, refusal(&request.page, &error));
            Ok((error.status, render(&request, body)).into_response())
        }
        outcome => outcome,
    }
}

async fn list_page(request: &ListRequest) -> ApiResult<Response> {
    let ListRequest { state, page, list, wanted, .. } = request;
    if *list == List::Sessions && page.parameter("measure").is_some() {
        let selection = wanted.selection(&page.project)?;
        let (controls, table) =
            tokio::try_join!(controls(request), drill_down::table(state, page, &selection))?;
        return Ok(render(request, frame(*list, "list", controls, table)));
    }
    if page.parameter("part") == Some("overview") {
        return overview::fragment(state, page, *list, &wanted.selection(&page.project)?).await;
    }
    let text = page.parameter("q").unwrap_or_default();
    if entrances::looks_like_an_id(text)
        && let Some(target) = entrances::jump(state, page, text).await?
    {
        return Ok(Redirect::to(&target.href()).into_response());
    }
    let selection = wanted.selection(&page.project)?;
    let (controls, listed) = tokio::try_join!(controls(request), listed_rows(request, &selection))?;
    let Listed { items, next_cursor } = listed;
    let banner = crate::settling::banner(page, &settling_report(&state.reader, &page.project).await?);
    let shown = if !items.is_empty() {
        table::table(page, *list, &request.paging, items, next_cursor)
    } else if let Some(extent) = lists::extent(&state.reader, &page.project).await? {
        nothing_found(page, *list, &selection, extent)
    } else {
        return Ok(render(
            request,
            (banner, first_span::guide(state, page, &request.origin).await?).into_any(),
        ));
    };
    Ok(render(request, frame(*list, "controls rows", controls, results(page, (banner, shown).into_any()))))
}

fn render(request: &ListRequest, body: AnyView) -> Response {
    let names = names(request.list);
    request.page.render(names.section, names.title, &ASSETS, body)
}

async fn listed_rows(request: &ListRequest, selection: &Selection) -> ApiResult<Listed<AnyView>> {
    fn viewed<Row>(listed: Listed<Row>, view: impl Fn(Row) -> AnyView) -> Listed<AnyView> {
        Listed { items: listed.items.into_iter().map(view).collect(), next_cursor: listed.next_cursor }
    }
    let ListRequest { state, page, paging, .. } = request;
    let paging = &PageParams {
        cursor: table::current_cursor(page).map(str::to_owned),
        limit: paging.limit.clone(),
        ..*paging
    };
    let writer = rows::RowWriter::new(page, &selection.filter, None);
    Ok(match request.list {
        List::Sessions => {
            viewed(lists::sessions(&state.reader, selection, paging).await?, |row| writer.session(&row, None))
        }
        List::Traces => {
            viewed(lists::traces(&state.reader, selection, paging).await?, |row| writer.trace(&row))
        }
        List::Spans => viewed(lists::spans(&state.reader, selection, paging).await?, |row| writer.span(&row)),
    })
}

/// `panels` are the elements that its links and forms replace.
fn frame(list: List, panels: &'static str, controls: AnyView, below: AnyView) -> AnyView {
    view! {
        <div id="list" data-swap=panels data-title=names(list).title>
            <h1 class="visually-hidden">{names(list).title}</h1>
            {controls}
            {below}
        </div>
    }
    .into_any()
}

async fn controls(request: &ListRequest) -> ApiResult<AnyView> {
    let ListRequest { state, page, list, .. } = request;
    let saved = if page.wants("controls") || page.wants("list") {
        lists::saved_filters(&state.reader, &page.project).await?
    } else {
        Vec::new()
    };
    let same_selection = |path: &str| {
        let kept = ["q", "range", "from", "to", "sort", "order", "live"].into_iter();
        kept.fold(page.link(path), |link, name| link.with_some(name, page.parameter(name)))
    };
    let other_lists =
        LISTS.map(|other| (names(other).title.to_owned(), same_selection(names(other).path), other == *list));
    let compare = page.link("/compare").with_some("q", page.parameter("q"));
    let compare = (*list == List::Sessions).then(|| widgets::link("button", &compare, "Compare"));
    Ok(view! {
        <div id="controls">
            {widgets::choices("switch", "List", other_lists)}
            {filter_box(page)}
            {saved::menu(page, *list, &saved)}
            {time_picker(page, "all")}
            {page.parameter("measure").is_none().then(|| live_switch(page))}
            {compare}
        </div>
    }
    .into_any())
}

fn is_live(page: &Page) -> bool {
    page.parameter("live").is_some() && page.parameter("cursor").is_none()
}

fn live_switch(page: &Page) -> AnyView {
    let target = match is_live(page) {
        true => page.here().without("live"),
        false => page.here().without("cursor").without("to").with("live", 1),
    };
    view! {
        <a class="button" id="live" href=target.href() aria-current=is_live(page).then_some("true") data-key="l" data-key-help="Follow new rows, or stop">
            "Live"
        </a>
    }
    .into_any()
}

fn results(page: &Page, shown: AnyView) -> AnyView {
    view! {
        <div class="list-body">
            <aside id="facets" aria-label="Facets"></aside>
            <div id="histogram" class="card"></div>
            <div id="rows" class="card" data-live=is_live(page).then_some(LIVE_SECONDS)>{shown}</div>
        </div>
    }
    .into_any()
}

/// Says where the data is, so that an old recording never looks like an empty project.
fn nothing_found(page: &Page, list: List, selection: &Selection, extent: TimeRange) -> AnyView {
    let is_timed = selection.from.or(selection.to).is_some();
    let ways_out = [
        is_timed.then(|| widgets::link("button", &at_any_time(page.here()), "Look at all time")),
        (!selection.filter.is_empty()).then(|| {
            widgets::link("button", &page.here().without("q").without("cursor"), "Clear the filter")
        }),
        page.parameter("cursor")
            .map(|_| widgets::link("button", &page.here().without("cursor"), "First page")),
    ];
    let has_search = !selection.filter.searches().is_empty();
    let hint =
        has_search.then(|| widgets::prose(" A search finds whole words; `refund*` finds `refunded` too."));
    view! {
        <div class="empty">
            <h2>{format!("No {} match", names(list).many)}</h2>
            <p>"This project has traces from " {widgets::time(extent.first)} " to " {widgets::time(extent.last)} "." {hint}</p>
            <div class="row">{Vec::from(ways_out)}</div>
        </div>
    }
    .into_any()
}
