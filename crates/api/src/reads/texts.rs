//! Stored texts, images and other media.

use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use spanledger_model::ContentHash;
use spanledger_query::replay::{Medium, image_type, load_image, load_medium, load_text};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::{ApiResult, AppState, PathParams, ProjectScope};

pub(crate) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new()
        .routes(routes!(stored_text))
        .routes(routes!(stored_image))
        .routes(routes!(stored_medium))
}

/// Traced content, which a browser must never run.
fn inert(content_type: &str, body: Vec<u8>) -> Response {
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
    Ok(inert(
        "text/plain; charset=utf-8",
        load_text(&state.reader, &project, hash).await?.as_bytes().to_vec(),
    ))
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
    let (media_type, bytes) = load_image(&state.reader, &project, hash).await?;
    Ok(inert(media_type, bytes))
}

/// An image, a recording or a file that was uploaded through the Langfuse API.
#[utoipa::path(
    get, path = "/api/v1/media/{id}", params(("id" = String, Path)),
    responses((status = OK, content_type = "application/octet-stream"))
)]
async fn stored_medium(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(id): PathParams<String>,
) -> ApiResult<Response> {
    Ok(medium_response(load_medium(&state.reader, &project, &id).await?))
}

/// Anything but a plain image is a download.
pub(crate) fn medium_response(Medium { content_type, bytes }: Medium) -> Response {
    match image_type(&content_type) {
        Some(image_type) => inert(image_type, bytes),
        None => ([(header::CONTENT_DISPOSITION, "attachment")], inert(&content_type, bytes)).into_response(),
    }
}
