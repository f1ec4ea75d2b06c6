//! The headings that sort a list, and the links that page it.

use leptos::prelude::*;
use spanledger_query::lists::{List, Order, PageParams, Sort};

use super::names;
use crate::{Page, format, widgets};

/// How far back "Previous page" reaches, which bounds the length of the URL.
const MAX_TRAIL: usize = 20;

/// `cursor` holds this page's cursor, then those of the pages before it. A last empty one stands for forgotten ones.
fn trail(page: &Page) -> Vec<&str> {
    page.parameter("cursor").map_or(Vec::new(), |cursors| cursors.split('.').collect())
}

pub(super) fn current_cursor(page: &Page) -> Option<&str> {
    trail(page).first().copied()
}

fn plain(class: &'static str, label: String) -> AnyView {
    view! { <th scope="col" class=class>{label}</th> }.into_any()
}

/// Sessions in the order of a last column.
pub(super) fn with_shares(rows: Vec<AnyView>) -> AnyView {
    let headings = [
        ("when", "Last active"),
        ("what", "Session"),
        ("who", "Service and user"),
        ("model", "Model"),
        ("number", "Tokens"),
        ("number", "Cost"),
        ("number", "Duration"),
        ("number share", "Of the figure"),
    ];
    let headings = Vec::from(headings.map(|(class, label)| plain(class, label.to_owned())));
    view! { <table class="table list-table"><thead><tr>{headings}</tr></thead><tbody>{rows}</tbody></table> }
        .into_any()
}

pub(super) fn table(
    page: &Page,
    list: List,
    paging: &PageParams,
    rows: Vec<AnyView>,
    next_cursor: Option<String>,
) -> AnyView {
    let sorted = |sort, label| sorting_heading(page, paging, sort, label);
    let (time, who) = match list {
        List::Sessions => ("Last active", "Service and user"),
        List::Traces => ("Started", "Service and user"),
        List::Spans => ("Started", "Kind"),
    };
    let headings = vec![
        sorted(Sort::Time, time),
        plain("what", format::label(names(list).one)),
        plain("who", who.into()),
        plain("model", "Model".into()),
        sorted(Sort::Tokens, "Tokens"),
        sorted(Sort::Cost, "Cost"),
        sorted(Sort::Duration, "Duration"),
    ];
    let lists_calls = list == List::Spans && matches!(paging.sort, Sort::Cost | Sort::Tokens);
    view! {
        <table class="table list-table"><thead><tr>{headings}</tr></thead><tbody>{rows}</tbody></table>
        {pager(page, next_cursor, lists_calls)}
    }
    .into_any()
}

fn sorting_heading(page: &Page, paging: &PageParams, sort: Sort, label: &'static str) -> AnyView {
    let (name, class) = match sort {
        Sort::Time => ("", "when"),
        Sort::Cost => ("cost", "number"),
        Sort::Tokens => ("tokens", "number"),
        Sort::Duration => ("duration", "number"),
    };
    let order = (paging.sort == sort).then_some(paging.order);
    let target = page
        .here()
        .without("cursor")
        .with("sort", name)
        .with_some("order", (order == Some(Order::Desc)).then_some("asc"));
    let aria_sort = order.map(|order| if order == Order::Asc { "ascending" } else { "descending" });
    view! { <th scope="col" class=class aria-sort=aria_sort><a href=target.href()>{label}</a></th> }
        .into_any()
}

fn pager(page: &Page, next_cursor: Option<String>, lists_calls: bool) -> AnyView {
    let first = page
        .parameter("cursor")
        .map(|_| widgets::link("button", &page.here().without("cursor"), "First page"));
    let trail = trail(page);
    let previous = trail.get(1..).filter(|earlier| earlier.first() != Some(&"")).map(|earlier| {
        let target = page.here().with("cursor", earlier.join(".")).href();
        view! { <a class="button" id="previous-page" href=target data-key="p" data-key-help="Previous page">"Previous page"</a> }.into_any()
    });
    let next = match next_cursor {
        Some(cursor) => {
            let kept = trail.iter().copied().take(MAX_TRAIL).chain((trail.len() > MAX_TRAIL).then_some(""));
            let cursors: Vec<&str> = [cursor.as_str()].into_iter().chain(kept).collect();
            let target = page.here().with("cursor", cursors.join(".")).href();
            view! { <a class="button" id="next-page" href=target data-key="n" data-key-help="Next page">"Next page"</a> }.into_any()
        }
        None => widgets::span("muted", "End of the list"),
    };
    let note = lists_calls
        .then(|| widgets::span("muted", "Only calls have tokens and a cost, so other spans are left out."));
    view! { <nav class="pager row" aria-label="Pages">{note}<span class="push"></span>{first}{previous}{next}</nav> }
        .into_any()
}
