use std::time::Duration;

use serde::Serialize;
use spanledger_model::{Project, Timestamp};
use spanledger_store::{Selection, TimeRange};
use utoipa::ToSchema;

use super::List;
use crate::{Reader, Result};

const MAX_BARS: u64 = 90;
const BAR_SECONDS: [u64; 13] =
    [1, 5, 15, 30, 60, 300, 600, 1800, 3600, 2 * 3600, 3 * 3600, 6 * 3600, 12 * 3600];
const SECONDS_PER_DAY: u64 = 86_400;
const ENOUGH_ROWS_FOR_FACETS: u64 = 50_000;
const MAX_FACET_VALUES: usize = 20;

#[derive(Default, Serialize, ToSchema)]
pub struct Histogram {
    /// The rows of the whole list.
    pub count: u64,
    /// In order of time, with no gap.
    pub bars: Vec<HistogramBar>,
}

#[derive(Serialize, ToSchema)]
pub struct HistogramBar {
    pub from: Timestamp,
    pub to: Timestamp,
    pub count: u64,
    /// The part of `count` that failed.
    pub failed: u64,
}

#[derive(Serialize, ToSchema)]
pub struct Facet {
    /// A field of the filter language.
    pub field: String,
    /// The 20 most common.
    pub values: Vec<FacetValue>,
    /// How many values are left out.
    pub other_values: usize,
}

#[derive(Serialize, ToSchema)]
pub struct FacetValue {
    pub value: String,
    pub count: u64,
}

#[derive(Serialize, ToSchema)]
pub struct Facets {
    pub items: Vec<Facet>,
    /// In a list of over 50,000 rows, only the latest are counted: those from this instant on.
    pub counted_from: Option<Timestamp>,
}

impl Histogram {
    /// Where the latest bars that hold enough rows begin, unless that takes them all.
    fn start_of_latest(&self, enough: u64) -> Option<Timestamp> {
        let mut rows = 0;
        for bar in self.bars.iter().rev() {
            rows += bar.count;
            if rows >= enough {
                return (rows < self.count).then_some(bar.from);
            }
        }
        None
    }
}

fn bar_width(length: Duration) -> Duration {
    let least = length.as_secs().div_ceil(MAX_BARS);
    let round = BAR_SECONDS.into_iter().find(|seconds| *seconds >= least);
    Duration::from_secs(round.unwrap_or_else(|| least.next_multiple_of(SECONDS_PER_DAY)))
}

/// Where `from` or `to` is left out, it reaches as far as the project's traces.
pub async fn histogram(reader: &Reader, list: List, selection: &Selection) -> Result<Histogram> {
    let Some(extent) = reader.store.lists.extent(&selection.project).await? else {
        return Ok(Histogram::default());
    };
    let first = selection.from.unwrap_or(extent.first);
    let open_end = if selection.from.is_some() { extent.last.max(Timestamp::now()) } else { extent.last };
    let last = selection.to.map_or(open_end, |_| selection.starts().last);
    let width = bar_width(last.since(first));
    let step = width.as_nanos() as i64;
    let counted = reader.store.lists.histogram(list.into(), selection, width).await?;
    let last = counted.last().map_or(last, |bar| last.max(bar.start));
    let bar = |from: Timestamp| {
        let found =
            counted.binary_search_by_key(&from, |bar| bar.start).ok().map(|position| counted[position]);
        let (count, failed) = found.map_or((0, 0), |bar| (bar.count, bar.failed));
        HistogramBar { from, to: from + width, count, failed }
    };
    let bars = (first.0 / step..=last.0 / step).map(|number| bar(Timestamp(number * step))).collect();
    Ok(Histogram { count: counted.iter().map(|bar| bar.count).sum(), bars })
}

/// `counted` is the histogram of the same list.
pub async fn facets(
    reader: &Reader,
    list: List,
    selection: &Selection,
    counted: &Histogram,
) -> Result<Facets> {
    let counted_from = counted.start_of_latest(ENOUGH_ROWS_FOR_FACETS);
    let latest = Selection { from: counted_from.or(selection.from), ..selection.clone() };
    let facet = |facet: spanledger_store::Facet| Facet {
        field: facet.field,
        other_values: facet.values.len().saturating_sub(MAX_FACET_VALUES),
        values: (facet.values.into_iter().take(MAX_FACET_VALUES))
            .map(|found| FacetValue { value: found.value, count: found.count })
            .collect(),
    };
    Ok(Facets {
        items: reader.store.lists.facets(list.into(), &latest).await?.into_iter().map(facet).collect(),
        counted_from,
    })
}

/// From the start of the project's first trace to that of its last.
pub async fn extent(reader: &Reader, project: &Project) -> Result<Option<TimeRange>> {
    Ok(reader.store.lists.extent(project).await?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn facets_count_the_latest_bars_of_a_long_list() {
        let bar =
            |from, count| HistogramBar { from: Timestamp(from), to: Timestamp(from + 1), count, failed: 0 };
        let histogram = Histogram { count: 9, bars: vec![bar(0, 0), bar(1, 4), bar(2, 3), bar(3, 2)] };
        assert_eq!(
            [5, 6, 10].map(|enough| histogram.start_of_latest(enough)),
            [Some(Timestamp(2)), None, None]
        );
    }
}
