//! What each tool answers, before it is cut to size.

use serde_json::{Value, json};
use spanledger_query::lists::{self, PageParams};
use spanledger_query::usage::{UsageParameters, usage_report};
use spanledger_query::{Selection, SelectionParams, digest};

use super::{Search, SessionPage, Tools, UsageQuestion};
use crate::{ApiError, ApiResult};

const PAGE: usize = 10;
const USAGE_ROWS: usize = 25;

impl Tools {
    fn selection(&self, q: Option<String>, range: Option<String>) -> ApiResult<Selection> {
        Ok(SelectionParams { q, range, ..SelectionParams::default() }.selection(&self.project)?)
    }

    pub(super) async fn found_traces(&self, search: Search) -> ApiResult<Value> {
        let sort = search.sort.map(|sort| serde_json::from_value(sort.into())).transpose();
        let sort =
            sort.map_err(|error| ApiError::bad_request(format!("Bad `sort`: {error}.")))?.unwrap_or_default();
        let paging = PageParams {
            sort,
            limit: Some(PAGE.to_string()),
            cursor: search.cursor,
            ..PageParams::default()
        };
        Ok(json!(lists::traces(&self.state.reader, &self.selection(search.q, search.range)?, &paging).await?))
    }

    pub(super) async fn usage(&self, question: UsageQuestion) -> ApiResult<Value> {
        let parameters = UsageParameters { group_by: question.group_by, limit: Some(USAGE_ROWS) };
        Ok(json!(
            usage_report(&self.state.reader, &self.selection(question.q, question.range)?, &parameters)
                .await?
        ))
    }

    pub(super) async fn explanation(&self, session_id: &str) -> ApiResult<Value> {
        Ok(digest::explanation(&self.state.reader, &self.project, session_id).await?)
    }

    pub(super) async fn transcript(&self, page: SessionPage) -> ApiResult<Value> {
        Ok(digest::transcript(&self.state.reader, &self.project, &page.session_id, page.first_call).await?)
    }
}
