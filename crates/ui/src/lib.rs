//! Pages, rendered on the server by Leptos. A page shows what a function of `spanledger-query` or `spanledger-evals` returns.
//!
//! # A page
//!
//! ```text
//! async fn things(State(state): State<AppState>, page: Page) -> ApiResult<Response> {
//!     let things = spanledger_query::things(&state.reader, &page.project).await?;
//!     let body = view! { <a href=page.link("/things").segment(id).with("tab", "raw").href()>…</a> };
//!     Ok(page.render(Section::Sessions, "Things", &["things.css", "things.js"], body.into_any()))
//! }
//! ```
//!
//! Any `ApiError`, an extractor's too, becomes an error page. [`format`] writes numbers and [`widgets`] has the shared
//! parts. `assets/base.css` holds the design tokens and `assets/components.css` the shared classes. A new CSS or JS
//! file goes into the table in `shell/assets.rs`.
//!
//! # Invariants
//!
//! - All state is in the URL, and every link is made by [`Page`], so that it keeps the project.
//! - A control that changes something goes through [`Page::for_writers`].
//! - The Content-Security-Policy forbids inline scripts and `style` attributes. Use classes and SVG attributes.
//! - Leptos does not escape the children of `<textarea>`. Use [`widgets::text_area`].
//!
//! # Behaviour that markup switches on
//!
//! | Attribute | Effect |
//! |---|---|
//! | `data-swap="id id"` on a link, a GET form or an ancestor | Replaces those elements from the new URL, with no reload. Empty opts out. See [`Page::wants`]. |
//! | `data-sets="name name"` beside `data-swap` | Takes only these parameters from the link or form, and the rest from the current URL. |
//! | `data-base="URL"` beside `data-swap` | Its links change in the current URL only what they change in this one. |
//! | `data-reveal="name"` | Is scrolled into view when it first appears under this name. |
//! | `data-live="5"` on an element with an id | Replaces it from the current URL every five seconds, unless its `data-version` is the same. |
//! | `data-load="URL"` on `<details>` | On first opening, fills its `[data-slot]` with that URL's `<main>` or [`fragment`]. |
//! | `data-more` on a link | Puts the [`fragment`] at its URL in its place, or in that of the ancestor that its value selects. |
//! | `data-keep-scroll` on an element with an id | Keeps its scroll position across swaps. |
//! | `data-row` | `j`, `k` and the arrows move over these, and Enter follows the row's first link. |
//! | `data-key="n"` with `data-key-help="…"` | The key clicks the element, and `?` lists it. |
//! | `data-tip="text"` | A tooltip, on hover and on focus. It may have several lines. |
//! | `data-copy="text"`, `data-copy-from="id"`, `data-copy-url="URL"` | A button that copies. |
//! | `data-submit` on a form control | Submits its form on change. |
//! | `data-confirm="question"` on a form | Asks before it is sent. |
//! | `data-result` on a form | A page in answer gives its `#result`. That and the input outlast Back and reload. |
//!
//! `forms.js` sends every POST form, so that a refusal shows within the form and nothing typed is lost. A handler
//! answers with a redirect or an `ApiError`.
//!
//! A page's own module may import `swap.js`, `keys.js` and `dom.js`. `onRender` in `swap.js` runs a function now and
//! after every swap.

pub mod charts;
mod compare;
mod content;
mod dashboards;
mod evals;
pub mod filter_box;
mod finance;
pub mod format;
mod forms;
mod langfuse_links;
mod lists;
mod playground;
mod prompts;
mod replay;
mod settings;
mod settling;
mod shell;
pub mod time_picker;
mod trace;
pub mod widgets;

use axum::Router;
use axum::middleware::{from_fn, from_fn_with_state};
pub use shell::{Link, Page, Section, fragment};
use spanledger_api::AppState;
use spanledger_api::access::require_credentials;

pub fn router(state: AppState) -> Router {
    Router::new()
        .merge(evals::routes())
        .merge(finance::routes())
        .merge(langfuse_links::routes())
        .merge(lists::routes())
        .merge(compare::routes())
        .merge(content::routes())
        .merge(replay::routes())
        .merge(settings::routes())
        .merge(shell::routes())
        .merge(trace::routes())
        .merge(dashboards::routes())
        .merge(prompts::routes())
        .merge(playground::routes())
        // Pages go above this line, so that the layer covers them.
        .fallback(shell::no_such_page)
        .method_not_allowed_fallback(shell::wrong_method)
        .layer(from_fn_with_state(state.access.clone(), require_credentials))
        .layer(from_fn(shell::finish_response))
        .with_state(state)
}
