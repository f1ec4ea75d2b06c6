//! The CSS, scripts and icon, embedded in the binary. Their URLs hold a hash of them all, so they are cached for good.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use axum::http::header;
use axum::response::{IntoResponse, Response};
use spanledger_api::{ApiError, ApiResult, PathParams};

macro_rules! embed {
    ($($name:literal,)*) => { &[$(($name, include_str!(concat!("../../assets/", $name))),)*] };
}

/// The files in `assets/`, in alphabetical order.
const ASSETS: &[(&str, &str)] = embed![
    "app.js",
    "base.css",
    "charts.css",
    "charts.js",
    "compare.css",
    "components.css",
    "content.css",
    "controls.css",
    "dashboards.css",
    "dom.js",
    "evals.css",
    "evals.js",
    "filter-box.js",
    "finance.css",
    "finance.js",
    "forms.js",
    "icon.svg",
    "keys.js",
    "lists.css",
    "lists.js",
    "place.js",
    "playground.css",
    "playground.js",
    "prompts.css",
    "replay.css",
    "replay.js",
    "select.js",
    "settings.css",
    "swap.js",
    "time-picker.js",
    "tooltips.js",
    "trace.css",
    "trace.js",
    "workbench.css",
];

static VERSION: LazyLock<String> = LazyLock::new(|| {
    let mut hasher = DefaultHasher::new();
    ASSETS.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
});

pub(super) fn url(name: &str) -> String {
    format!("/assets/{}/{name}", *VERSION)
}

pub(super) async fn serve(PathParams((version, name)): PathParams<(String, String)>) -> ApiResult<Response> {
    let found = ASSETS.iter().find(|(known, _)| *known == name);
    let (_, body) = found.ok_or_else(|| ApiError::not_found("There is no such file. Reload the page."))?;
    let content_type = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    // During an upgrade, a page may come from one server and its files from another.
    let caching = if version == *VERSION { "public, max-age=31536000, immutable" } else { "no-store" };
    Ok(([(header::CONTENT_TYPE, content_type), (header::CACHE_CONTROL, caching)], *body).into_response())
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_file_is_embedded() {
        for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/assets")).unwrap() {
            let name = entry.unwrap().file_name().into_string().unwrap();
            assert!(
                name == "tsconfig.json" || super::ASSETS.iter().any(|(known, _)| *known == name),
                "{name}"
            );
        }
    }
}
