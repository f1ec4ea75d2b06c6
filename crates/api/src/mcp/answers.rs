//! What each tool answers, before it is cut to size.

use serde_json::{Value, json};
use spanledger_query::lists::{self, PageParams};
use spanledger_query::usage::{UsageParameters, usage_report};
use spanledger_query::what_if::{self, Changes};
use spanledger_query::{Selection, SelectionParams, digest};

use super::{Search, SessionPage, Tools, UsageQuestion, WhatIfQuestion};
use crate::{ApiError, ApiResult};

const PAGE: usize = 10;
const USAGE_ROWS: usize = 25;

impl Tools {
    fn selection(&self, q: Option<String>, range: Option<String>) -> ApiResult<Selection> {
        Ok(SelectionParams { q, range, ..SelectionParams::default() }.selection(&self.project)?)
    }

    pub(super) async fn found_traces(&self, search: Search) -> ApiResult<Value> {
        let sort = choice("sort", search.sort)?.unwrap_or_default();
        let paging = PageParams {
            sort,
            limit: Some(PAGE.to_string()),
            cursor: search.cursor,
            ..PageParams::default()
        };
        Ok(json!(lists::traces(&self.state.reader, &self.selection(search.q, search.range)?, &paging).await?))
    }

    pub(super) async fn usage(&self, question: UsageQuestion) -> ApiResult<Value> {
        let parameters = UsageParameters { group_by: question.group_by, limit: Some(USAGE_ROWS), tz: None };
        Ok(json!(
            usage_report(&self.state.reader, &self.selection(question.q, question.range)?, &parameters)
                .await?
        ))
    }

    pub(super) async fn savings(&self, question: WhatIfQuestion) -> ApiResult<Value> {
        let (reader, selection) = (&self.state.reader, self.selection(question.q, question.range)?);
        let changes = Changes {
            model: question.model,
            cache_lifetime: choice("cache_lifetime", question.cache_lifetime)?,
            fix_cache_misses: question.fix_cache_misses.unwrap_or_default(),
            max_tool_result_tokens: question.max_tool_result_tokens,
            without_tools: question.without_tools.unwrap_or_default(),
            compact_at_tokens: question.compact_at_tokens,
            summary_tokens: None,
            service_tier: choice("service_tier", question.service_tier)?,
        };
        if changes == Changes::default() {
            return Ok(json!(what_if::rank(reader, &selection).await?));
        }
        Ok(json!(what_if::what_if(reader, &selection, &changes).await?))
    }

    pub(super) async fn explanation(&self, session_id: &str) -> ApiResult<Value> {
        Ok(digest::explanation(&self.state.reader, &self.project, session_id).await?)
    }

    pub(super) async fn transcript(&self, page: SessionPage) -> ApiResult<Value> {
        Ok(digest::transcript(&self.state.reader, &self.project, &page.session_id, page.first_call).await?)
    }
}

/// A variant of an enum, by its name in JSON.
fn choice<T: serde::de::DeserializeOwned>(argument: &str, name: Option<String>) -> ApiResult<Option<T>> {
    let chosen = name.map(|name| serde_json::from_value(name.into())).transpose();
    chosen.map_err(|error| ApiError::bad_request(format!("Bad `{argument}`: {error}.")))
}
