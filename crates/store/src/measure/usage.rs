//! Whole totals, in integers, for each key of a grouping.

use spanledger_model::{Money, Timestamp, Totals};

use super::relation::{Demands, GroupRow};
use super::{Bucket, Dimension};
use crate::{Measures, Result, Selection};

/// In the order of [`totals_of`].
pub(super) const TOTALS: [&str; 16] = [
    "cost",
    "input_tokens",
    "spans",
    "model_calls",
    "tool_calls",
    "retries",
    "guardrail_hits",
    "errors",
    "cache_read_tokens",
    "cache_write_tokens",
    "output_tokens",
    "reasoning_tokens",
    "cache_reported_tokens",
    "avoidable",
    "unpriced_calls",
    "calls_without_usage",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Grouping {
    Time(Bucket),
    /// One that [`super::Source::Calls`] has.
    By(Dimension),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum UsageKey {
    Time(Timestamp),
    Value(String),
    Absent,
    /// All the keys beyond the limit.
    Remainder,
}

/// Where there is a grouping, the rows add up to the totals.
#[derive(Clone, Debug, Default)]
pub struct UsageReport {
    pub totals: Totals,
    /// In order of time, or the most expensive first.
    pub rows: Vec<(UsageKey, Totals)>,
}

impl Measures {
    /// Keeps the `limit` most expensive keys, and folds the others into one more row.
    pub async fn usage(
        &self,
        selection: &Selection,
        grouping: Option<&Grouping>,
        limit: usize,
    ) -> Result<UsageReport> {
        let (bucket, dimension) = match grouping {
            Some(Grouping::Time(bucket)) => (Some(*bucket), None),
            Some(Grouping::By(dimension)) => (None, Some(dimension)),
            None => (None, None),
        };
        let mut relation =
            self.relation(selection, Demands { dimension, bucket, ..Demands::default() }).await?;
        let sums = TOTALS.map(|column| format!("toInt64({})", relation.sum(column)));
        let sql = relation
            .grouped(bucket, &sums)
            .then("HAVING arrayExists(figure -> figure != 0, figures)")
            .then("ORDER BY all_times AND all_keys DESC, figures[1] DESC, figures[2] DESC, group_key, group_time LIMIT ?")
            .bind(limit + 1);
        let rows: Vec<GroupRow<i64>> = self.database.fetch_all(sql).await?;
        let Some((whole, groups)) = rows.split_first() else { return Ok(UsageReport::default()) };
        let mut report = UsageReport { totals: totals_of(&whole.figures), rows: Vec::new() };
        if grouping.is_none() {
            return Ok(report);
        }
        let mut remainder = whole.figures.clone();
        for row in groups {
            remainder.iter_mut().zip(&row.figures).for_each(|(left, part)| *left -= part);
            let key = match bucket {
                Some(_) => UsageKey::Time(Timestamp(row.group_time)),
                None if row.group_key.is_empty() => UsageKey::Absent,
                None => UsageKey::Value(row.group_key.clone()),
            };
            report.rows.push((key, totals_of(&row.figures)));
        }
        if bucket.is_some() {
            report.rows.sort_by(|left, right| left.0.cmp(&right.0));
        }
        if remainder.iter().any(|left| *left != 0) {
            report.rows.push((UsageKey::Remainder, totals_of(&remainder)));
        }
        Ok(report)
    }
}

fn totals_of(sums: &[i64]) -> Totals {
    let sum = |position: usize| sums.get(position).copied().unwrap_or(0);
    let count = |position: usize| u64::try_from(sum(position)).unwrap_or(0);
    Totals {
        cost: Money(sum(0)),
        input_tokens: count(1),
        spans: count(2),
        model_calls: count(3),
        tool_calls: count(4),
        retries: count(5),
        guardrail_hits: count(6),
        errors: count(7),
        cache_read_tokens: count(8),
        cache_write_tokens: count(9),
        output_tokens: count(10),
        reasoning_tokens: count(11),
        cache_reported_tokens: count(12),
        avoidable: Money(sum(13)),
        unpriced_calls: count(14),
        calls_without_usage: count(15),
    }
}
