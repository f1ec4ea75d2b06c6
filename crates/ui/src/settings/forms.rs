//! The parts that the forms of this page share.

use leptos::prelude::*;

use crate::Page;
pub(super) use crate::forms::hidden;
use crate::widgets;

pub(super) fn card(title: &'static str, explanation: &str, body: Vec<AnyView>) -> AnyView {
    view! {
        <section class="card">
            <div class="card-head"><h2>{title}</h2></div>
            <div class="card-body stack"><p class="muted">{widgets::prose(explanation)}</p>{body}</div>
        </section>
    }
    .into_any()
}

pub(super) fn form(page: &Page, path: &str, fields: Vec<AnyView>, button: &'static str) -> AnyView {
    view! {
        <form class="fields" method="post" action=page.link(path).href()>
            {fields}<button class="button" type="submit">{button}</button>
        </form>
    }
    .into_any()
}

/// A form that asks before it is sent.
pub(super) fn final_form(
    page: &Page,
    path: &str,
    fields: Vec<AnyView>,
    button: &'static str,
    question: String,
) -> AnyView {
    view! {
        <form class="fields" method="post" action=page.link(path).href() data-confirm=question>
            {fields}<button class="button" type="submit">{button}</button>
        </form>
    }
    .into_any()
}

pub(super) fn text(label: &'static str, name: &'static str, value: &str) -> AnyView {
    view! { <label class="field">{label}<input type="text" name=name value=value.to_owned() required/></label> }.into_any()
}

/// `purpose` is `current-password` or `new-password`.
pub(super) fn password(label: &'static str, name: &'static str, purpose: &'static str) -> AnyView {
    view! { <label class="field">{label}<input type="password" name=name autocomplete=purpose required/></label> }.into_any()
}

pub(super) fn choice(label: &'static str, name: &'static str, values: &'static [&'static str]) -> AnyView {
    let options: Vec<AnyView> =
        values.iter().map(|value| view! { <option>{*value}</option> }.into_any()).collect();
    view! { <label class="field">{label}<select name=name>{options}</select></label> }.into_any()
}

pub(super) fn row(cells: Vec<AnyView>) -> AnyView {
    let cells: Vec<AnyView> = cells.into_iter().map(|cell| view! { <td>{cell}</td> }.into_any()).collect();
    view! { <tr>{cells}</tr> }.into_any()
}
