//! Whole totals, in integers, for each combination of the keys of some groupings.

use serde::Deserialize;
use spanledger_model::{Money, Timestamp, Totals, Zone};

use super::calendar::Calendar;
use super::relation::{Demands, Relation};
use super::{Bucket, Dimension};
use crate::sql::Sql;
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

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum UsageKey {
    /// The start of a stretch of time.
    Time(Timestamp),
    Value(String),
    Absent,
}

#[derive(Clone, Debug)]
pub struct UsageRow {
    /// One for each grouping.
    pub keys: Vec<UsageKey>,
    pub totals: Totals,
}

/// Where there is a grouping, the rows and the remainder add up to the totals.
#[derive(Clone, Debug, Default)]
pub struct UsageReport {
    pub totals: Totals,
    /// The most expensive first.
    pub rows: Vec<UsageRow>,
    /// Of all the keys beyond the limit.
    pub remainder: Option<Totals>,
}

#[derive(clickhouse::Row, Deserialize)]
struct SumRow {
    keys: Vec<String>,
    figures: Vec<i64>,
}

impl Measures {
    /// Keeps the `limit` most expensive rows. At most one grouping may [split calls](Dimension::splits_calls).
    pub async fn usage(
        &self,
        selection: &Selection,
        groupings: &[Grouping],
        zone: &Zone,
        limit: usize,
    ) -> Result<UsageReport> {
        let calendar = Calendar::new(zone, selection.starts());
        let (mut dimensions, mut bucket) = (Vec::new(), None);
        for grouping in groupings {
            match grouping {
                Grouping::By(dimension) => dimensions.push(dimension.clone()),
                Grouping::Time(_) => bucket = Some(calendar.finest_cut()),
            }
        }
        let demands = Demands { further: &dimensions, bucket, ..Demands::default() };
        let mut relation = self.relation(selection, demands).await?;
        let sums = TOTALS.map(|column| format!("toInt64({})", relation.sum(column))).join(", ");
        let key = |grouping: &Grouping| match grouping {
            Grouping::Time(bucket) => Sql::new(calendar.sql(*bucket)),
            Grouping::By(dimension) => relation.key(dimension),
        };
        let whole_first = if groupings.is_empty() { "" } else { "grouping(key_0) DESC," };
        let sql = grouped(groupings.iter().map(key).collect(), &sums, &relation)
            .then("HAVING arrayExists(figure -> figure != 0, figures)")
            .then(format!("ORDER BY {whole_first} figures[1] DESC, figures[2] DESC, keys LIMIT ?"))
            .bind(limit + 1);
        let rows: Vec<SumRow> = self.database.fetch_all(sql).await?;
        let Some((whole, groups)) = rows.split_first() else { return Ok(UsageReport::default()) };
        let mut report = UsageReport { totals: totals_of(&whole.figures), ..UsageReport::default() };
        let mut remainder = whole.figures.clone();
        let read_key = |(grouping, key): (&Grouping, &String)| match grouping {
            Grouping::Time(bucket) => {
                UsageKey::Time(calendar.start(*bucket, key.parse().unwrap_or_default()))
            }
            Grouping::By(_) if key.is_empty() => UsageKey::Absent,
            Grouping::By(_) => UsageKey::Value(key.clone()),
        };
        for row in groups {
            remainder.iter_mut().zip(&row.figures).for_each(|(left, part)| *left -= part);
            let keys = groupings.iter().zip(&row.keys).map(read_key).collect();
            report.rows.push(UsageRow { keys, totals: totals_of(&row.figures) });
        }
        if !groupings.is_empty() && remainder.iter().any(|left| *left != 0) {
            report.remainder = Some(totals_of(&remainder));
        }
        Ok(report)
    }
}

/// Selects a [`SumRow`] for each combination of the keys, and one for the whole.
fn grouped(keys: Vec<Sql>, sums: &str, relation: &Relation) -> Sql {
    if keys.is_empty() {
        let select = Sql::new(format!("SELECT emptyArrayString() AS keys, [{sums}] AS figures"));
        return relation.query(select, Sql::default());
    }
    let names: Vec<String> = (0..keys.len()).map(|position| format!("key_{position}")).collect();
    let as_texts: Vec<String> = names.iter().map(|name| format!("CAST({name}, 'String')")).collect();
    let named = keys.into_iter().zip(&names).map(|(key, name)| key.then(format!("AS {name}")));
    let select = Sql::new("WITH")
        .append(Sql::join(named, ","))
        .then(format!("SELECT [{}] AS keys, [{sums}] AS figures", as_texts.join(", ")));
    relation.query(select, Sql::new(format!("GROUP BY GROUPING SETS (({}), ())", names.join(", "))))
}

pub(super) fn totals_of(sums: &[i64]) -> Totals {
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
