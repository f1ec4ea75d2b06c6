//! Streams a project's data out, in constant memory. A failure midway breaks the connection, so that a part of an
//! export never passes for the whole.

use axum::body::Body;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, TryStreamExt};
use serde::Deserialize;
use spanledger_collector::{Encoding, encode_logs, encode_traces};
use spanledger_model::RawSpan;
use spanledger_query::SelectionParams;
use spanledger_store::{ExportTable, TableFormat};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::{ApiError, ApiResult, AppState, PathParams, QueryParams, Selected};

pub(crate) fn routes() -> OpenApiRouter<AppState> {
    OpenApiRouter::new().routes(routes!(export))
}

#[derive(Clone, Copy, PartialEq, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum Exported {
    Spans,
    Calls,
    Scores,
}

#[derive(Clone, Copy, Default, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum ExportFormat {
    Parquet,
    /// Arrow's IPC stream.
    Arrow,
    Csv,
    #[default]
    Jsonl,
    /// The spans and log records of whole traces as they were received, in lines of OTLP/JSON.
    Otlp,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct FormatParameter {
    #[serde(default)]
    #[param(inline)]
    format: ExportFormat,
}

/// Spans, calls or scores as a file.
#[utoipa::path(get, path = "/api/v1/export/{table}", params(("table" = inline(Exported), Path), SelectionParams, FormatParameter), responses((status = OK)))]
async fn export(
    State(state): State<AppState>,
    Selected(selection): Selected,
    PathParams(exported): PathParams<Exported>,
    QueryParams(FormatParameter { format }): QueryParams<FormatParameter>,
) -> ApiResult<Response> {
    let table = match exported {
        Exported::Spans => ExportTable::Spans,
        Exported::Calls => ExportTable::Calls,
        Exported::Scores => ExportTable::Scores,
    };
    let rows = |format| state.store.transfer.export(&selection, table, format).map(StreamExt::boxed);
    let (chunks, content_type, extension) = match format {
        ExportFormat::Parquet => (rows(TableFormat::Parquet)?, "application/vnd.apache.parquet", "parquet"),
        ExportFormat::Arrow => (rows(TableFormat::Arrow)?, "application/vnd.apache.arrow.stream", "arrows"),
        ExportFormat::Csv => (rows(TableFormat::Csv)?, "text/csv; charset=utf-8", "csv"),
        ExportFormat::Jsonl => (rows(TableFormat::JsonLines)?, "application/jsonl", "jsonl"),
        ExportFormat::Otlp if exported != Exported::Spans => {
            return Err(ApiError::bad_request(
                "Only `spans` can be exported as `otlp`. Choose another format.",
            ));
        }
        ExportFormat::Otlp => {
            let lines =
                state.store.transfer.export_raw_spans(selection.clone()).and_then(move |spans| async move {
                    Ok(spanledger_cpu::compute(move || encode_otlp(spans)).await?.into())
                });
            (lines.boxed(), "application/jsonl", "otlp.jsonl")
        }
    };
    // Waiting for the first chunk lets an early failure have its proper status.
    let (first, rest) = chunks.into_future().await;
    let rest = rest.inspect_err(|error| tracing::warn!(%error, "an export was interrupted"));
    let body = Body::from_stream(futures_util::stream::iter(first.transpose()?.map(Ok)).chain(rest));
    let disposition = format!("attachment; filename=\"{exported}.{extension}\"");
    Ok(([(header::CONTENT_TYPE, content_type), (header::CONTENT_DISPOSITION, &disposition)], body)
        .into_response())
}

/// A line for the spans and a line for the log records, as the OpenTelemetry Collector's file exporter writes them.
fn encode_otlp(records: Vec<RawSpan>) -> Vec<u8> {
    let (logs, spans): (Vec<_>, Vec<_>) = records.into_iter().partition(|record| record.log_body.is_some());
    let spans = (!spans.is_empty()).then(|| encode_traces(&spans, Encoding::Json));
    let logs = (!logs.is_empty()).then(|| encode_logs(&logs, Encoding::Json));
    spans.into_iter().chain(logs).flat_map(|line| [line, vec![b'\n']]).collect::<Vec<_>>().concat()
}
