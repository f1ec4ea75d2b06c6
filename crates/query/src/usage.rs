//! Totals, split by time and by dimensions of calls.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use spanledger_model::{Money, Project, Timestamp, Zone};
use spanledger_store::{Bucket, Dimension, Grouping, Selection, Source, UsageKey, ValueSource};
use utoipa::{IntoParams, ToSchema};

use crate::dashboards::terms;
use crate::selection::given;
use crate::spreadsheet::{csv_file, dollars, guarded, headings};
use crate::{QueryError, Reader, Result, wire};

const DEFAULT_ROWS: usize = 10_000;
const MAX_ROWS: usize = 100_000;
pub const MAX_GROUPINGS: usize = 3;
const MAX_OFFERED_ATTRIBUTES: usize = 300;
const REMAINDER_KEY: &str = "(other)";
const BUCKETS: [Bucket; 4] = [Bucket::Hour, Bucket::Day, Bucket::Week, Bucket::Month];

#[derive(Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct UsageParameters {
    /// Up to three, with commas between them: `hour`, `day`, `week` or `month`; `model`, `provider`, `service`,
    /// `release`, `environment`, `user`, `session`, `agent`, `tool`, `mcp_server`, `segment`, `prompt_version`,
    /// `prompt_name` or `cache_outcome`; or `attr.KEY`. Without it there are no rows.
    pub group_by: Option<String>,
    /// The time zone in which days, weeks and months begin, such as `Europe/Berlin`. UTC unless given.
    #[serde(alias = "time_zone", alias = "timezone")]
    pub tz: Option<String>,
    /// The most expensive rows to list: 10,000 unless given, and at most 100,000. One more row holds all the others.
    pub limit: Option<usize>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct UsageReport {
    pub group_by: Vec<String>,
    pub time_zone: Zone,
    pub totals: wire::Totals,
    /// They add up to `totals`. By each key in turn: in order of time, or the most expensive first.
    pub rows: Vec<UsageRow>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct UsageRow {
    /// The first of `keys`.
    pub key: Option<String>,
    /// One for each grouping: a value, the start of a stretch of time, or null where the value is absent.
    pub keys: Vec<Option<String>>,
    /// This row holds all the keys beyond `limit`. Its keys are `(other)`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_remainder: bool,
    pub totals: wire::Totals,
    /// The keys as people read them: a month is `2026-03`.
    #[serde(skip)]
    pub labels: Vec<Option<String>>,
    /// Its calls. `None` where no filter finds just those.
    #[serde(skip)]
    pub calls: Option<RowCalls>,
}

/// A filter and a stretch of time.
#[derive(Clone, Debug)]
pub struct RowCalls {
    pub q: String,
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
}

pub async fn usage_report(
    reader: &Reader,
    selection: &Selection,
    parameters: &UsageParameters,
) -> Result<UsageReport> {
    let groupings = groupings(given(&parameters.group_by).unwrap_or_default())?;
    let zone = time_zone(given(&parameters.tz).unwrap_or_default())?;
    let limit = row_limit(parameters.limit, DEFAULT_ROWS, MAX_ROWS)?;
    let mut report = reader.store.measures.usage(selection, &groupings, &zone, limit).await?;
    sort_by_each_key(&mut report.rows);
    let mut rows: Vec<UsageRow> =
        report.rows.iter().map(|row| describe(row, &groupings, selection, &zone)).collect();
    rows.extend(report.remainder.map(|totals| {
        let keys = vec![Some(REMAINDER_KEY.to_owned()); groupings.len()];
        UsageRow {
            key: keys[0].clone(),
            labels: keys.clone(),
            keys,
            is_remainder: true,
            totals: totals.into(),
            calls: None,
        }
    }));
    Ok(UsageReport {
        group_by: groupings.iter().map(name_of).collect(),
        time_zone: zone,
        totals: report.totals.into(),
        rows,
    })
}

/// The rows come the most expensive first, which also decides between equal sums.
fn sort_by_each_key(rows: &mut [spanledger_store::UsageRow]) {
    let mut sums: HashMap<Vec<UsageKey>, (Money, usize)> = HashMap::default();
    for (position, row) in rows.iter().enumerate() {
        for depth in 1..=row.keys.len() {
            sums.entry(row.keys[..depth].to_vec()).or_insert((Money::ZERO, position)).0 += row.totals.cost;
        }
    }
    rows.sort_by_cached_key(|row| {
        let rank = |depth: usize| match row.keys[depth] {
            UsageKey::Time(start) => (start.0, Reverse(Money::ZERO), 0),
            _ => {
                let (cost, position) = sums[&row.keys[..=depth]];
                (0, Reverse(cost), position)
            }
        };
        (0..row.keys.len()).map(rank).collect::<Vec<_>>()
    });
}

fn describe(
    row: &spanledger_store::UsageRow,
    groupings: &[Grouping],
    selection: &Selection,
    zone: &Zone,
) -> UsageRow {
    let (mut keys, mut labels, mut terms) = (Vec::new(), Vec::new(), Vec::new());
    let (mut from, mut to, mut is_findable) = (selection.from, selection.to, true);
    for (grouping, key) in groupings.iter().zip(&row.keys) {
        let value = match key {
            UsageKey::Value(value) => Some(value.clone()),
            UsageKey::Time(_) | UsageKey::Absent => None,
        };
        match (grouping, key) {
            (Grouping::Time(bucket), UsageKey::Time(start)) => {
                let local = zone.local(*start);
                let (pattern, end) = match bucket {
                    Bucket::Month => ("%Y-%m", zone.month_of(local.date()).1),
                    Bucket::Hour => ("%Y-%m-%d %H:%M", *start + bucket.length()),
                    _ => ("%Y-%m-%d", zone.instant(local.start_of_day().saturating_add(bucket.length()))),
                };
                keys.push(Some(zone.write(*start)));
                labels.push(Some(local.strftime(pattern).to_string()));
                (from, to) = (from.max(Some(*start)), Some(to.map_or(end, |to| to.min(end))));
                continue;
            }
            (Grouping::By(dimension), _) => {
                let term = key_term(grouping, value.as_deref());
                is_findable &= !dimension.splits_calls() && !term.is_empty();
                terms.push(term);
            }
            (Grouping::Time(_), _) => {}
        }
        labels.push(value.clone());
        keys.push(value);
    }
    UsageRow {
        key: keys.first().cloned().flatten(),
        keys,
        labels,
        is_remainder: false,
        totals: row.totals.into(),
        calls: is_findable.then(|| RowCalls { q: selection.filter.and(&terms.join(" ")), from, to }),
    }
}

impl UsageReport {
    /// With no grouping, it has one row: the totals.
    pub fn to_csv(&self) -> Vec<u8> {
        let figures = [
            "cost_usd",
            "model_calls",
            "unpriced_calls",
            "input_tokens",
            "cache_read_tokens",
            "cache_write_tokens",
            "output_tokens",
            "reasoning_tokens",
            "tool_calls",
            "avoidable_usd",
        ];
        let names: Vec<&str> = self.group_by.iter().map(String::as_str).chain(figures).collect();
        let cells = |keys: Vec<String>, totals: &wire::Totals| {
            let usage = totals.usage;
            let tokens = [
                usage.input_tokens,
                usage.cache_read_tokens,
                usage.cache_write_tokens,
                usage.output_tokens,
                usage.reasoning_tokens,
            ];
            let counts = [totals.model_calls, totals.unpriced_calls]
                .into_iter()
                .chain(tokens.map(Option::unwrap_or_default));
            let counts = counts.chain([totals.tool_calls]).map(|count| count.to_string());
            keys.into_iter()
                .chain([dollars(totals.cost_usd)])
                .chain(counts)
                .chain([dollars(totals.avoidable_usd)])
                .collect()
        };
        let row = |row: &UsageRow| {
            let key = |(name, key): (&String, &Option<String>)| match key.as_deref().unwrap_or_default() {
                time if is_time(name) => time.to_owned(),
                text => guarded(text).into_owned(),
            };
            cells(self.group_by.iter().zip(&row.keys).map(key).collect(), &row.totals)
        };
        let whole = self.group_by.is_empty().then(|| cells(Vec::new(), &self.totals));
        csv_file([headings(&names)].into_iter().chain(self.rows.iter().map(row)).chain(whole))
    }
}

pub(crate) fn row_limit(asked: Option<usize>, default: usize, most: usize) -> Result<usize> {
    match asked.unwrap_or(default) {
        limit if (1..=most).contains(&limit) => Ok(limit),
        limit => Err(QueryError::invalid(format!("`limit` is {limit}. Give a number from 1 to {most}."))),
    }
}

pub fn time_zone(name: &str) -> Result<Zone> {
    name.parse().map_err(|error| QueryError::invalid(format!("{error}.")))
}

/// The filter's term for one key of a grouping. It is empty for a time.
pub fn key_term(grouping: &Grouping, key: Option<&str>) -> String {
    match grouping {
        Grouping::By(dimension) => terms::with_key(Source::Calls, dimension, key),
        Grouping::Time(_) => String::new(),
    }
}

fn is_time(name: &str) -> bool {
    BUCKETS.iter().any(|bucket| bucket.to_string() == name)
}

fn name_of(grouping: &Grouping) -> String {
    match grouping {
        Grouping::Time(bucket) => bucket.to_string(),
        Grouping::By(dimension) => dimension.to_string(),
    }
}

/// All that calls can be grouped by, with the attributes that the project has lately had.
pub async fn offered_groupings(reader: &Reader, project: &Project) -> Result<Vec<String>> {
    let keys =
        reader.store.lists.common_values(project, &ValueSource::AttributeKeys, "", MAX_OFFERED_ATTRIBUTES);
    let mut keys = keys.await?;
    keys.sort();
    let attributes = keys.into_iter().map(Dimension::Attribute);
    let dimensions =
        Source::Calls.dimensions().into_iter().filter(|by| *by != Dimension::Finding).chain(attributes);
    Ok(BUCKETS.iter().rev().map(ToString::to_string).chain(dimensions.map(|by| by.to_string())).collect())
}

pub fn groupings(names: &str) -> Result<Vec<Grouping>> {
    let mut groupings: Vec<Grouping> = Vec::new();
    for name in names.split(',').map(str::trim).filter(|name| !name.is_empty()) {
        let next = grouping(name)?;
        if groupings.contains(&next) {
            return Err(QueryError::invalid(format!("`group_by` has `{name}` twice. Take one out.")));
        }
        groupings.push(next);
    }
    if groupings.len() > MAX_GROUPINGS {
        return Err(QueryError::invalid(format!("`group_by` takes at most {MAX_GROUPINGS} keys.")));
    }
    let splits =
        |grouping: &&Grouping| matches!(grouping, Grouping::By(dimension) if dimension.splits_calls());
    if let [first, second, ..] = groupings.iter().filter(splits).collect::<Vec<_>>()[..] {
        return Err(QueryError::invalid(format!(
            "`{}` and `{}` each divide a call in their own way. Group by one of them.",
            name_of(first),
            name_of(second)
        )));
    }
    Ok(groupings)
}

fn grouping(name: &str) -> Result<Grouping> {
    let bucket = match name.to_ascii_lowercase().as_str() {
        "date" | "time" => Some(Bucket::Day),
        name => BUCKETS.into_iter().find(|bucket| bucket.to_string() == name),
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
