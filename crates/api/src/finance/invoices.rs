use axum::Json;
use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::Response;
use serde::Deserialize;
use spanledger_finance::{Invoice, InvoiceFilter, MAX_INVOICE_BYTES, Reconciliation};
use spanledger_query::SelectionParams;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::download::Format;
use crate::evals::{Items, items};
use crate::{ApiError, ApiResult, AppState, PathParams, ProjectScope, QueryParams, Selected};

pub(super) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new()
        .routes(routes!(list_invoices, add_invoice))
        .layer(DefaultBodyLimit::max(MAX_INVOICE_BYTES))
        .routes(routes!(invoice, delete_invoice))
        .routes(routes!(reconciliation))
}

/// The uploaded exports, the latest first.
#[utoipa::path(get, path = "/api/v1/invoices", responses((status = OK, body = Items<Invoice>)))]
async fn list_invoices(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
) -> ApiResult<Json<Items<Invoice>>> {
    Ok(items(state.finance.invoices(&project).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Upload {
    /// What to call it, such as the file's name.
    name: Option<String>,
}

/// Takes OpenAI's or Anthropic's usage or cost export, as CSV or as the JSON of their admin APIs. The body is the file.
#[utoipa::path(post, path = "/api/v1/invoices", params(Upload), request_body(content = String, content_type = "text/csv"), responses((status = OK, body = Invoice)))]
async fn add_invoice(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    QueryParams(upload): QueryParams<Upload>,
    headers: HeaderMap,
    file: Result<Bytes, BytesRejection>,
) -> ApiResult<Json<Invoice>> {
    if headers.get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"multipart/")) {
        return Err(ApiError::bad_request(
            "Send the file itself as the body, such as with `curl --data-binary @FILE`.",
        ));
    }
    let file = file.map_err(|refusal| {
        let message =
            format!("The file did not arrive whole. It may have up to {} MiB.", MAX_INVOICE_BYTES >> 20);
        ApiError::new(refusal.status(), "bad_request", message)
    })?;
    Ok(Json(state.finance.add_invoice(&project, upload.name.as_deref(), file.into()).await?))
}

/// One export beside what was traced. `q` narrows the traces.
#[utoipa::path(get, path = "/api/v1/invoices/{id}", params(SelectionParams, InvoiceFilter, Format), responses((status = OK, body = Reconciliation)))]
async fn invoice(
    State(state): State<AppState>,
    Selected(selection): Selected,
    PathParams(id): PathParams<String>,
    QueryParams(filter): QueryParams<InvoiceFilter>,
    QueryParams(format): QueryParams<Format>,
) -> ApiResult<Response> {
    let report = state.finance.reconcile_one(&selection, &id, &filter).await?;
    Ok(format.answer("reconciliation", report, Reconciliation::to_csv))
}

/// Deletes an upload.
#[utoipa::path(delete, path = "/api/v1/invoices/{id}", responses((status = NO_CONTENT)))]
async fn delete_invoice(
    State(state): State<AppState>,
    ProjectScope(project): ProjectScope,
    PathParams(id): PathParams<String>,
) -> ApiResult<StatusCode> {
    state.finance.delete_invoice(&project, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// All uploads together beside what was traced. Where they overlap, the latest counts.
#[utoipa::path(get, path = "/api/v1/reconciliation", params(SelectionParams, InvoiceFilter, Format), responses((status = OK, body = Reconciliation)))]
async fn reconciliation(
    State(state): State<AppState>,
    Selected(selection): Selected,
    QueryParams(filter): QueryParams<InvoiceFilter>,
    QueryParams(format): QueryParams<Format>,
) -> ApiResult<Response> {
    Ok(format.answer(
        "reconciliation",
        state.finance.reconcile_all(&selection, &filter).await?,
        Reconciliation::to_csv,
    ))
}
