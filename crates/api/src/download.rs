//! Answers that are files.

use axum::Json;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use spanledger_evals::FileFormat;
use utoipa::{IntoParams, ToSchema};

pub fn download(name: &str, format: FileFormat, file: Vec<u8>) -> Response {
    let (media_type, extension) = match format {
        FileFormat::Csv => ("text/csv; charset=utf-8", "csv"),
        FileFormat::Jsonl => ("application/jsonl", "jsonl"),
    };
    let stem = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
    let disposition = format!("attachment; filename=\"{stem}.{extension}\"");
    ([(header::CONTENT_TYPE, media_type.to_owned()), (header::CONTENT_DISPOSITION, disposition)], file)
        .into_response()
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TableFormat {
    #[default]
    Json,
    Csv,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Format {
    #[serde(default)]
    #[param(inline)]
    pub format: TableFormat,
}

impl Format {
    /// `name` is the CSV file's.
    pub fn answer<T: Serialize>(&self, name: &str, value: T, to_csv: impl FnOnce(&T) -> Vec<u8>) -> Response {
        match self.format {
            TableFormat::Json => Json(value).into_response(),
            TableFormat::Csv => download(name, FileFormat::Csv, to_csv(&value)),
        }
    }
}
