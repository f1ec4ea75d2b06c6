use std::ops::Range;

use axum::Json;
use serde_json::{Value, json};

use crate::{ApiError, ApiResult};

const DEFAULT_LIMIT: u32 = 50;
const MAX_LIMIT: u32 = 1000;

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PageParams {
    pub page: Option<u32>,
    pub limit: Option<u32>,
    #[serde(rename = "project")]
    _project: Option<serde::de::IgnoredAny>,
}

#[derive(Clone, Copy)]
pub(super) struct Paging {
    page: u32,
    limit: u32,
}

impl Paging {
    pub fn new(page: Option<u32>, limit: Option<u32>) -> ApiResult<Self> {
        let (page, limit) = (page.unwrap_or(1), limit.unwrap_or(DEFAULT_LIMIT));
        if page == 0 || !(1..=MAX_LIMIT).contains(&limit) {
            return Err(ApiError::bad_request(format!(
                "`page` counts from 1, and `limit` must be from 1 to {MAX_LIMIT}."
            )));
        }
        Ok(Self { page, limit })
    }

    pub fn rows(self) -> Range<usize> {
        let (page, limit) = (self.page as usize, self.limit as usize);
        (page - 1) * limit..page * limit
    }

    pub fn answer(self, data: Vec<Value>, total: usize) -> Json<Value> {
        let Self { page, limit } = self;
        let pages = total.div_ceil(limit as usize);
        Json(
            json!({"data": data, "meta": {"page": page, "limit": limit, "totalItems": total, "totalPages": pages}}),
        )
    }

    /// Of a whole list.
    pub fn answer_from<T>(self, all: Vec<T>, write: impl Fn(T) -> Value) -> Json<Value> {
        let (total, rows) = (all.len(), self.rows());
        self.answer(all.into_iter().skip(rows.start).take(rows.len()).map(write).collect(), total)
    }
}
