//! The field for a filter. `assets/filter-box.js` completes and checks what is typed into it.

use leptos::prelude::*;
use spanledger_model::FilterError;

use crate::{Page, widgets};

const EXAMPLE: &str = "Search, or filter: model:claude* cost>0.10 has:error \"refund policy\"";

/// A form that sets `q` on the current page, and points at the mistake in it if there is one.
pub fn filter_box(page: &Page, mistake: Option<&FilterError>) -> AnyView {
    let text = page.parameter("q").unwrap_or_default();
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

fn pointed(text: &str, mistake: &FilterError) -> AnyView {
    let part = |start: usize, end: usize| text.chars().take(end).skip(start).collect::<String>();
    let (before, wrong, after) =
        (part(0, mistake.start), part(mistake.start, mistake.end), part(mistake.end, usize::MAX));
    view! { <pre>{before}<mark>{wrong}</mark>{after}</pre><p>{widgets::prose(&mistake.message)}</p> }
        .into_any()
}
