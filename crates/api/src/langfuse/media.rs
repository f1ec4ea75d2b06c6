//! A client asks where to upload a medium, puts it there, and then reports how that went.

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, FromRequest, Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use spanledger_model::{Project, TraceId};
use spanledger_query::replay::load_medium;
use spanledger_store::{Medium, MediumOwner};

use super::refusals::PartlyRefused;
use super::signed::{Grant, Origin, Upload};
use crate::reads::texts::medium_response;
use crate::{ApiError, ApiResult, AppState, JsonBody, PathParams, ProjectScope, QueryParams};

pub(super) const MAX_MEDIUM_BYTES: usize = 64 << 20;
const ID_CHARACTERS: usize = 22;
const MAX_TYPE_BYTES: usize = 200;

pub(super) fn routes() -> Router<AppState> {
    let content = get(download).put(upload).layer(DefaultBodyLimit::max(MAX_MEDIUM_BYTES));
    Router::new()
        .route("/api/public/media", post(announce))
        .route("/api/public/media/{id}", get(show).patch(report))
        .route("/api/public/media/{id}/content", content)
}

fn id_of(sha256: &[u8]) -> String {
    BASE64_URL_SAFE.encode(sha256)[..ID_CHARACTERS].to_owned()
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Announcement {
    trace_id: Option<String>,
    dataset_id: Option<String>,
    content_type: String,
    content_length: u64,
    sha256_hash: String,
}

/// A null address tells the client to upload nothing.
async fn announce(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    origin: Origin,
    JsonBody(medium): JsonBody<Announcement>,
) -> ApiResult<(StatusCode, Json<Value>)> {
    if medium.content_length > MAX_MEDIUM_BYTES as u64 {
        return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", "The medium is too large."));
    }
    let content_type = medium.content_type;
    let is_printable = content_type.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ');
    if !is_printable || !content_type.contains('/') || content_type.len() > MAX_TYPE_BYTES {
        return Err(ApiError::bad_request("`contentType` must be a media type, such as `image/png`."));
    }
    let hash = BASE64_STANDARD.decode(&medium.sha256_hash).ok().filter(|hash| hash.len() == 32);
    let id = id_of(&hash.ok_or_else(|| ApiError::bad_request("`sha256Hash` must be a SHA-256 in base64."))?);
    let (owner, is_wanted) = match (medium.trace_id, medium.dataset_id) {
        (Some(trace_id), _) => {
            (MediumOwner::Trace(TraceId::from_any(&trace_id)), state.collector.keeps_content(&project))
        }
        (None, Some(id)) if state.evals.dataset_with_id(&project, &id).await?.is_some() => {
            (MediumOwner::Dataset(id), true)
        }
        _ => {
            return Err(ApiError::bad_request(
                "A medium needs a `traceId`, or the `datasetId` of a dataset.",
            ));
        }
    };
    let mut address = None;
    if is_wanted && !state.store.media.is_kept_for(&project, &id, &owner).await? {
        address = Some(
            Grant::new(&project, &id, Some(Upload { owner, content_type })).address(&state, &origin).await?,
        );
    }
    Ok((StatusCode::CREATED, Json(json!({"mediaId": id, "uploadUrl": address}))))
}

#[derive(Deserialize)]
struct GrantParams {
    grant: String,
}

async fn upload(
    State(state): State<AppState>,
    QueryParams(params): QueryParams<GrantParams>,
    request: Request,
) -> ApiResult<()> {
    let Grant { project, id, upload, .. } = Grant::verify(&state, &params.grant).await?;
    let Upload { owner, content_type } = upload.ok_or_else(Grant::refusal)?;
    let body = async {
        let bytes = Bytes::from_request(request, &()).await;
        bytes.map_err(|refusal| {
            ApiError::new(refusal.status(), "bad_request", "The medium did not arrive whole.")
        })
    };
    let (bytes, _turn) = state.langfuse.large_bodies.read(body).await?;
    let (found_id, bytes) = spanledger_cpu::compute(move || (id_of(&Sha256::digest(&bytes)), bytes)).await?;
    if found_id != id {
        return Err(ApiError::bad_request("These bytes do not have the `sha256Hash` that was announced."));
    }
    Ok(state.store.media.put(&project, &id, &owner, Medium { content_type, bytes: bytes.into() }).await?)
}

async fn download(
    State(state): State<AppState>,
    QueryParams(params): QueryParams<GrantParams>,
) -> ApiResult<Response> {
    let grant = Grant::verify(&state, &params.grant).await?;
    // A key that only ingests can get leave to upload any id.
    if grant.upload.is_some() {
        return Err(Grant::refusal());
    }
    Ok(medium_response(load_medium(&state.reader, &grant.project, &grant.id).await?))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    upload_http_status: Option<u16>,
}

/// An upload counts once it is stored, so only a failure matters here. It becomes a notice.
async fn report(JsonBody(report): JsonBody<Report>) -> impl IntoResponse {
    let failure = report.upload_http_status.filter(|status| *status >= 300);
    let reason =
        failure.map(|status| format!("A client could not upload a medium, and got the status {status}."));
    (StatusCode::NO_CONTENT, reason.map(|reason| Extension(PartlyRefused(reason))), ())
}

/// `None` where the medium is not kept.
pub(super) async fn describe(
    state: &AppState,
    project: &Project,
    origin: &Origin,
    id: &str,
) -> ApiResult<Option<Value>> {
    let Some(facts) = state.store.media.facts(project, id).await? else { return Ok(None) };
    let grant = Grant::new(project, id, None);
    Ok(Some(json!({
        "mediaId": id,
        "contentType": facts.content_type,
        "contentLength": facts.length,
        "uploadedAt": facts.uploaded_at,
        "url": grant.address(state, origin).await?,
        "urlExpiry": grant.expires_at,
    })))
}

async fn show(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    origin: Origin,
    PathParams(id): PathParams<String>,
) -> ApiResult<Json<Value>> {
    let described = describe(&state, &project, &origin, &id).await?;
    described
        .map(Json)
        .ok_or_else(|| ApiError::not_found(format!("Project `{project}` has no medium `{id}`.")))
}
