//! Totals, split by time or by any dimension of calls.

use serde::{Deserialize, Serialize};
use spanledger_store::{Bucket, Grouping, Selection, Source, UsageKey};
use utoipa::{IntoParams, ToSchema};

use crate::{QueryError, Reader, Result, wire};

const DEFAULT_ROWS: usize = 10_000;
const MAX_ROWS: usize = 100_000;
const REMAINDER_KEY: &str = "(other)";

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct UsageParameters {
    /// `hour`, `day`, `week` or `month` in UTC; `model`, `provider`, `service`, `release`, `environment`, `user`,
    /// `session`, `agent`, `tool`, `mcp_server`, `segment`, `prompt_version`, `prompt_name` or `cache_outcome`; or
    /// `attr.KEY`. Without it there are no rows.
    pub group_by: Option<String>,
    /// The most expensive keys to list: 10,000 unless given, and at most 100,000. One more row holds all the others.
    pub limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub struct UsageReport {
    pub totals: wire::Totals,
    /// They add up to `totals`. In order of time, or the most expensive first.
    pub rows: Vec<UsageRow>,
}

#[derive(Serialize, ToSchema)]
pub struct UsageRow {
    /// A value, the start of a stretch of time, or null where the value is absent.
    pub key: Option<String>,
    /// This row holds all the keys beyond `limit`. Its key is `(other)`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_remainder: bool,
    pub totals: wire::Totals,
}

pub async fn usage_report(
    reader: &Reader,
    selection: &Selection,
    parameters: &UsageParameters,
) -> Result<UsageReport> {
    let group_by = parameters.group_by.as_deref().map(str::trim).filter(|name| !name.is_empty());
    let grouping = group_by.map(grouping).transpose()?;
    let limit = row_limit(parameters.limit, DEFAULT_ROWS, MAX_ROWS)?;
    let report = reader.store.measures.usage(selection, grouping.as_ref(), limit).await?;
    let row = |(key, totals): (UsageKey, spanledger_model::Totals)| UsageRow {
        is_remainder: key == UsageKey::Remainder,
        key: match key {
            UsageKey::Time(start) => Some(start.to_string()),
            UsageKey::Value(value) => Some(value),
            UsageKey::Absent => None,
            UsageKey::Remainder => Some(REMAINDER_KEY.to_owned()),
        },
        totals: totals.into(),
    };
    Ok(UsageReport { totals: report.totals.into(), rows: report.rows.into_iter().map(row).collect() })
}

pub(crate) fn row_limit(asked: Option<usize>, default: usize, most: usize) -> Result<usize> {
    match asked.unwrap_or(default) {
        limit if (1..=most).contains(&limit) => Ok(limit),
        limit => Err(QueryError::invalid(format!("`limit` is {limit}. Give a number from 1 to {most}."))),
    }
}

fn grouping(name: &str) -> Result<Grouping> {
    let bucket = match name.to_ascii_lowercase().as_str() {
        "hour" => Some(Bucket::Hour),
        "day" | "date" | "time" => Some(Bucket::Day),
        "week" => Some(Bucket::Week),
        "month" => Some(Bucket::Month),
        _ => None,
    };
    let dimension = || name.parse().ok().filter(|dimension| Source::Calls.has(dimension)).map(Grouping::By);
    bucket.map(Grouping::Time).or_else(dimension).ok_or_else(|| {
        let names: Vec<String> = Source::Calls.dimensions().iter().map(ToString::to_string).collect();
        QueryError::invalid(format!(
            "`group_by` cannot be `{name}`. Use one of hour, day, week, month, {}, or attr.KEY for an attribute.",
            names.join(", ")
        ))
    })
}
