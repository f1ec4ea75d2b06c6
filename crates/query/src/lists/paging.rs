use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use spanledger_store::{self as store, Cursor, ListPage, PageRequest};
use utoipa::{IntoParams, ToSchema};

use crate::selection::given;
use crate::{QueryError, Result};

const DEFAULT_LIMIT: usize = 50;
const MAX_LIMIT: usize = 1000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Sort {
    #[default]
    #[serde(alias = "")]
    Time,
    Cost,
    Tokens,
    Duration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    Asc,
    #[default]
    #[serde(alias = "")]
    Desc,
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default)]
pub struct PageParams {
    #[param(inline)]
    pub sort: Sort,
    #[param(inline)]
    pub order: Order,
    /// Rows per page: 50 unless given, and at most 1,000.
    #[param(value_type = Option<u32>)]
    pub limit: Option<String>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Listed<Row> {
    pub items: Vec<Row>,
    /// Null on the last page.
    pub next_cursor: Option<String>,
}

impl PageParams {
    pub(super) fn request(&self) -> Result<PageRequest> {
        let limit = given(&self.limit)
            .map_or(Some(DEFAULT_LIMIT), |limit| limit.parse().ok().filter(|limit| *limit > 0));
        let limit = limit
            .ok_or_else(|| QueryError::invalid(format!("`limit` takes a number from 1 to {MAX_LIMIT}.")))?;
        let sort = match self.sort {
            Sort::Time => store::Sort::Time,
            Sort::Cost => store::Sort::Cost,
            Sort::Tokens => store::Sort::Tokens,
            Sort::Duration => store::Sort::Duration,
        };
        let ascending = self.order == Order::Asc;
        let read = |text: &str| {
            let cursor = URL_SAFE_NO_PAD
                .decode(text)
                .ok()
                .and_then(|json| serde_json::from_slice::<Cursor>(&json).ok());
            cursor.filter(|cursor| cursor.is_for(sort, ascending)).ok_or_else(|| {
                QueryError::invalid(
                    "`cursor` is not from a page in this order. Leave it out to get the first page.",
                )
            })
        };
        Ok(PageRequest {
            sort,
            ascending,
            limit: limit.min(MAX_LIMIT),
            after: given(&self.cursor).map(read).transpose()?,
        })
    }
}

impl<Row> Listed<Row> {
    pub(super) fn of<Stored: Into<Row>>(page: ListPage<Stored>) -> Result<Self> {
        let cursor = page
            .next
            .as_ref()
            .map(serde_json::to_vec)
            .transpose()
            .map_err(|error| QueryError::Internal(error.to_string()))?;
        let items = page.rows.into_iter().map(Into::into).collect();
        Ok(Self { items, next_cursor: cursor.map(|json| URL_SAFE_NO_PAD.encode(json)) })
    }
}
