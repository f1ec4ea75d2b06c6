//! A stored text by its hash.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use spanledger_model::{ContentHash, Project};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::compute;
use crate::{ApiError, ApiResult, AppState, PathParams, ProjectScope};

/// SVG is absent, since it can hold scripts.
const IMAGE_TYPES: [&str; 5] = ["image/png", "image/jpeg", "image/gif", "image/webp", "image/avif"];

pub(super) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new().routes(routes!(stored_text)).routes(routes!(stored_image))
}

pub async fn load_text(state: &AppState, project: &Project, hash: ContentHash) -> ApiResult<Arc<str>> {
    let text = state.store.texts(project, [hash]).await?.remove(&hash);
    text.ok_or_else(|| {
        ApiError::not_found(format!(
            "Project `{project}` has no text `{hash}`. It may have expired or been erased."
        ))
    })
}

/// Whether this is, or begins, a `data:` URL that a browser can safely show.
pub fn is_image(address: &str) -> bool {
    split_image(address).is_some()
}

fn split_image(address: &str) -> Option<(&'static str, &str)> {
    let (stated, data) = address.strip_prefix("data:")?.split_once(";base64,")?;
    Some((IMAGE_TYPES.into_iter().find(|known| stated.eq_ignore_ascii_case(known))?, data))
}

fn decode_image(address: &str) -> Option<(&'static str, Vec<u8>)> {
    let (media_type, data) = split_image(address)?;
    Some((media_type, STANDARD_NO_PAD.decode(data.trim_end().trim_end_matches('=')).ok()?))
}

/// Traced content, which a browser must never run.
fn inert(content_type: &'static str, body: Vec<u8>) -> Response {
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CONTENT_SECURITY_POLICY, "sandbox"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (headers, body).into_response()
}

/// A whole text, exactly as it is stored.
#[utoipa::path(
    get, path = "/api/v1/texts/{hash}", params(("hash" = String, Path)),
    responses((status = OK, body = String, content_type = "text/plain"))
)]
async fn stored_text(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(hash): PathParams<ContentHash>,
) -> ApiResult<Response> {
    Ok(inert("text/plain; charset=utf-8", load_text(&state, &project, hash).await?.as_bytes().to_vec()))
}

/// The image in a text that is a `data:` URL.
#[utoipa::path(
    get, path = "/api/v1/texts/{hash}/image", params(("hash" = String, Path)),
    responses((status = OK, content_type = "image/*"))
)]
async fn stored_image(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(hash): PathParams<ContentHash>,
) -> ApiResult<Response> {
    let address = load_text(&state, &project, hash).await?;
    let image = compute(move || decode_image(&address)).await?;
    let not_an_image =
        || ApiError::not_found("This text is not a PNG, JPEG, GIF, WebP or AVIF image in base64.");
    image.map(|(media_type, bytes)| inert(media_type, bytes)).ok_or_else(not_an_image)
}
