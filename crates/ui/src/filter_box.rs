//! The field for a filter. `assets/filter-box.js` completes and checks what is typed into it.

use leptos::prelude::*;
use spanledger_api::ApiError;
use spanledger_model::{Filter, FilterError};

use crate::{Page, widgets};

const EXAMPLE: &str = "Search, or filter: model:claude* cost>0.10 has:error \"refund policy\"";

/// A form that sets `q` on the current page, and points at the mistake in it if there is one.
pub fn filter_box(page: &Page) -> AnyView {
    let text = page.parameter("q").unwrap_or_default();
    let mistake = text.parse::<Filter>().err();
    let mistake = mistake.as_ref();
    let input = view! {
        <input
            id="filter" name="q" value=text.to_owned() placeholder=EXAMPLE autocomplete="off" spellcheck="false"
            role="combobox" aria-label="Filter" aria-expanded="false" aria-controls="suggestions"
            aria-describedby="filter-mistake" aria-invalid=mistake.map(|_| "true")
            data-main-search="" data-completion=page.link("/api/v1/filter/completion").href()
        />
    };
    view! {
        <form class="filter-box" role="search" aria-label="Filter" action=page.path().to_owned()>
            {page.here().without("q").without("cursor").hidden_fields()}
            {input.into_any()}
            <ul id="suggestions" role="listbox" aria-label="Suggestions" hidden></ul>
            <div id="filter-mistake" role="status">{mistake.map(|mistake| pointed(text, mistake))}</div>
        </form>
    }
    .into_any()
}

/// What stands under the box and the time picker, in place of the page's content, when its address has a mistake.
pub(crate) fn refusal(page: &Page, error: &ApiError) -> AnyView {
    if page.parameter("q").is_some_and(|text| text.parse::<Filter>().is_err()) {
        return widgets::empty("This filter cannot be used", "Fix the marked part, or clear the filter.");
    }
    widgets::empty("This view cannot be shown", &error.message)
}

fn pointed(text: &str, mistake: &FilterError) -> AnyView {
    let part = |start: usize, end: usize| text.chars().take(end).skip(start).collect::<String>();
    let (before, wrong, after) =
        (part(0, mistake.start), part(mistake.start, mistake.end), part(mistake.end, usize::MAX));
    view! { <pre>{before}<mark>{wrong}</mark>{after}</pre><p>{widgets::prose(&mistake.message)}</p> }
        .into_any()
}
