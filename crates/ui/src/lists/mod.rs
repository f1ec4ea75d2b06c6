//! The lists of sessions, traces and spans, and the ways in: `/` and `/search`.
//!
//! A list's rows come with the page. Its histogram and facets count every row, which takes longer, so `lists.js` asks
//! for them afterwards with `part=overview`.

pub(crate) mod drill_down;
mod entrances;
mod first_span;
mod overview;
mod page;
mod rows;
mod saved;
mod table;

use axum::Router;
use axum::extract::State;
use axum::routing::{get, post};
use spanledger_api::{AppState, QueryParams};
use spanledger_query::SelectionParams;
use spanledger_query::lists::{List, PageParams};

use crate::{Page, Section};

/// What differs between the three lists.
#[derive(Clone, Copy)]
struct Names {
    section: Section,
    title: &'static str,
    path: &'static str,
    one: &'static str,
    many: &'static str,
}

fn names(list: List) -> Names {
    let (section, title, path, one) = match list {
        List::Sessions => (Section::Sessions, "Sessions", "/sessions", "session"),
        List::Traces => (Section::Traces, "Traces", "/traces", "trace"),
        List::Spans => (Section::Spans, "Spans", "/spans", "span"),
    };
    Names { section, title, path, one, many: &path[1..] }
}

const LISTS: [List; 3] = [List::Sessions, List::Traces, List::Spans];

pub(crate) fn routes() -> Router<AppState> {
    let routes = Router::new()
        .route("/", get(entrances::home))
        .route("/search", get(entrances::search))
        .route("/saved-filters", post(saved::change));
    LISTS.into_iter().fold(routes, |routes, list| {
        let show = move |State(state): State<AppState>,
                         page: Page,
                         QueryParams(wanted): QueryParams<SelectionParams>,
                         QueryParams(paging): QueryParams<PageParams>,
                         origin: first_span::Origin| {
            page::show(page::ListRequest { state, page, list, wanted, paging, origin })
        };
        routes.route(names(list).path, get(show))
    })
}
