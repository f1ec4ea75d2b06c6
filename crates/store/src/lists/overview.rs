//! Counts all the rows of a list: by time for its histogram, and by value for its facets.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use spanledger_model::{Filter, Timestamp};

use super::List;
use crate::filter::Table;
use crate::sql::Sql;
use crate::{Lists, Result, Selection};

const METADATA: &str = "metadata";
const MAX_METADATA_FACETS: usize = 8;

/// A filter's field, and the values that a trace has for it.
const TRACE_FACETS: [(&str, &str); 12] = [
    (
        "has",
        "arrayFilter((mark, holds) -> holds, ['error', 'retry', 'fallback', 'guardrail', 'finding', 'unpriced'],
            [errors > 0, retries > 0, has(event_kinds, 'fallback'), guardrail_hits > 0, notEmpty(finding_kinds),
             unpriced_calls > 0])",
    ),
    ("model", "models"),
    ("service", "[service]"),
    ("agent", "agents"),
    ("tool", "tools"),
    ("finding", "finding_kinds"),
    ("guardrail", "guardrails"),
    ("environment", "[environment]"),
    ("release", "[release]"),
    ("tag", "tags"),
    ("document", "documents"),
    (METADATA, "metadata"),
];
const SPAN_FACETS: [(&str, &str); 4] = [
    ("kind", "[kind]"),
    ("status", "[if(failed = 1, 'error', 'ok')]"),
    ("model", "[model]"),
    ("tool", "[tool]"),
];

#[derive(Clone, Copy, Debug)]
pub struct Bar {
    pub start: Timestamp,
    pub count: u64,
    pub failed: u64,
}

#[derive(Clone, Debug)]
pub struct Facet {
    pub field: String,
    /// The commonest first.
    pub values: Vec<FacetValue>,
}

#[derive(Clone, Debug)]
pub struct FacetValue {
    pub value: String,
    pub count: u64,
}

#[derive(clickhouse::Row, Deserialize)]
struct BarRow {
    bar: i64,
    rows: u64,
    failures: u64,
}

#[derive(clickhouse::Row, Deserialize)]
struct FacetsRow {
    facets: Vec<(Vec<String>, Vec<u64>)>,
}

impl Lists {
    /// The bars that are not empty, in order. They begin at multiples of `width`.
    pub async fn histogram(&self, list: List, selection: &Selection, width: Duration) -> Result<Vec<Bar>> {
        let failed = match list {
            List::Sessions => "sum(errors) > 0",
            List::Traces => "errors > 0",
            List::Spans => "failed = 1",
        };
        let Some(rows) = self.list_rows(list, selection).await? else { return Ok(Vec::new()) };
        let width = width.as_nanos() as i64;
        let sql = Sql::new(format!(
            "SELECT toInt64(intDiv(began, ?)) AS bar, count() AS rows, countIf(has_failed) AS failures
            FROM (SELECT {failed} AS has_failed,"
        ));
        let sql = sql.bind(width).append(rows).then(") GROUP BY bar ORDER BY bar");
        let rows: Vec<BarRow> = self.database.fetch_all(sql).await?;
        let bar =
            |row: BarRow| Bar { start: Timestamp(row.bar * width), count: row.rows, failed: row.failures };
        Ok(rows.into_iter().map(bar).collect())
    }

    /// A facet with no value is left out.
    pub async fn facets(&self, list: List, selection: &Selection) -> Result<Vec<Facet>> {
        let Some(rows) = self.list_rows(list, selection).await? else { return Ok(Vec::new()) };
        let facets: &[(&str, &str)] = if list == List::Spans { &SPAN_FACETS } else { &TRACE_FACETS };
        let each = |part: &dyn Fn(&str, &str) -> String| {
            facets.iter().map(|(field, values)| part(field, values)).collect::<Vec<_>>().join(", ")
        };
        let values = each(&|field, values| match list {
            List::Sessions => format!("arrayDistinct(groupArrayArray({values})) AS of_{field}"),
            List::Traces | List::Spans => format!("{values} AS of_{field}"),
        });
        let counts = each(&|field, _| {
            format!(
                "sumMap(CAST(of_{field}, 'Array(String)'), arrayWithConstant(length(of_{field}), weight))"
            )
        });
        // Rows are much alike, and counting their kinds first is far quicker than adding each to the maps.
        let names = each(&|field, _| format!("of_{field}"));
        let sql = Sql::new(format!(
            "SELECT [{counts}] AS facets FROM (SELECT {names}, count() AS weight FROM (SELECT {values},"
        ));
        let row: FacetsRow =
            self.database.fetch_one(sql.append(rows).then(format!(") GROUP BY {names})"))).await?;
        let mut found = Vec::new();
        for ((field, _), (values, counts)) in facets.iter().zip(row.facets) {
            let present = values.into_iter().zip(counts).filter(|(value, _)| !value.is_empty());
            let mut values: Vec<FacetValue> =
                present.map(|(value, count)| FacetValue { value, count }).collect();
            values.sort_by_key(|value| Reverse(value.count));
            match *field {
                METADATA => found.extend(metadata_facets(values)),
                _ if values.is_empty() => {}
                field => found.push(Facet { field: field.to_owned(), values }),
            }
        }
        Ok(found)
    }

    /// `… AS began FROM …`, the end of a select list and what follows it. `None` when there is surely no row.
    async fn list_rows(&self, list: List, selection: &Selection) -> Result<Option<Sql>> {
        let table = match list {
            List::Sessions => return self.selected_sessions(selection).await,
            List::Traces => Table::Traces,
            List::Spans => Table::Spans,
        };
        Ok(Some(
            Sql::new(format!("start AS began FROM {} FINAL WHERE", table.name()))
                .append(selection.condition(table)),
        ))
    }
}

/// One for each key, those with the fewest values first, since a key whose values never repeat is an id.
fn metadata_facets(entries: Vec<FacetValue>) -> Vec<Facet> {
    let mut by_key: BTreeMap<String, Vec<FacetValue>> = BTreeMap::new();
    for FacetValue { value, count } in entries {
        if let Some((key, value)) = value.split_once('\n') {
            by_key.entry(key.to_owned()).or_default().push(FacetValue { value: value.to_owned(), count });
        }
    }
    let field = |key: &str| format!("attr.{}", Filter::quote(&format!("metadata.{key}")));
    let mut facets: Vec<Facet> =
        by_key.into_iter().map(|(key, values)| Facet { field: field(&key), values }).collect();
    facets.sort_by_key(|facet| facet.values.len());
    facets.truncate(MAX_METADATA_FACETS);
    facets
}
