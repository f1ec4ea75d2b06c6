//! The one query behind dashboards and alerts.

use std::collections::BTreeMap;

use spanledger_model::Timestamp;

use super::relation::{Demands, GroupRow, Relation};
use super::{Bucket, Dimension, Measure, Source};
use crate::sql::Sql;
use crate::{Measures, Result, Selection, StoreError};

#[derive(Clone, Debug, PartialEq)]
pub struct MeasureQuery {
    pub source: Source,
    /// Groups are ranked by the first.
    pub measures: Vec<Measure>,
    pub bucket: Option<Bucket>,
    pub dimension: Option<Dimension>,
    /// The most groups to return.
    pub limit: usize,
    /// Returns only the groups with these keys. The empty key stands for an absent value.
    pub keys: Option<Vec<String>>,
    /// Adds up only this part of the rows.
    pub part: Option<KeySelection>,
    /// Leaves out the groups that add nothing to any measure.
    pub hides_empty_groups: bool,
}

/// The rows with some keys of a dimension, or with all the others. The empty key stands for an absent value.
#[derive(Clone, Debug, PartialEq)]
pub struct KeySelection {
    pub dimension: Dimension,
    pub keys: Vec<String>,
    pub is_excluded: bool,
}

impl MeasureQuery {
    /// The totals alone.
    pub fn new(source: Source, measures: impl IntoIterator<Item = Measure>) -> Self {
        let measures = measures.into_iter().collect();
        Self {
            source,
            measures,
            bucket: None,
            dimension: None,
            limit: 0,
            keys: None,
            part: None,
            hides_empty_groups: false,
        }
    }

    pub fn by(self, dimension: Dimension, limit: usize) -> Self {
        Self { dimension: Some(dimension), limit, ..self }
    }

    pub fn is_valid(&self) -> bool {
        let fits = |dimension: Option<&Dimension>| {
            dimension.is_none_or(|dimension| self.source.has(dimension))
                && self.measures.iter().all(|measure| measure.applies(self.source, dimension))
        };
        !self.measures.is_empty()
            && fits(self.dimension.as_ref())
            && self.part.as_ref().is_none_or(|part| fits(Some(&part.dimension)))
    }

    fn sql(&self, mut relation: Relation) -> Sql {
        let figures = Measure::as_floats(&self.measures, &mut relation);
        let mut grouped = relation.grouped(self.bucket, &figures, self.keys.as_deref());
        if self.dimension.is_none() {
            return grouped;
        }
        if let Some(keys) = &self.keys {
            grouped = grouped.then("HAVING all_keys OR group_key IN CAST(?, 'Array(String)')").bind_all(keys);
        } else if self.hides_empty_groups {
            let has_value = |(place, measure): (usize, &Measure)| match measure.is_count_or_sum() {
                true => format!("figures[{}] != 0", place + 1),
                false => format!("isFinite(figures[{}])", place + 1),
            };
            let conditions: Vec<String> = self.measures.iter().enumerate().map(has_value).collect();
            grouped = grouped.then(format!("HAVING all_keys OR {}", conditions.join(" OR ")));
        }
        // The whole comes first, and one group too many shows that there are more.
        let kept = self.limit + 2;
        let weight = "if(all_times, ifNotFinite(figures[1], -inf), -inf)";
        if self.bucket.is_none() {
            return grouped.then(format!("ORDER BY all_keys DESC, {weight} DESC, group_key LIMIT {kept}"));
        }
        Sql::new(format!(
            "SELECT * EXCEPT weight FROM (SELECT *, max({weight}) OVER (PARTITION BY all_keys, group_key) AS weight FROM ("
        ))
        .append(grouped)
        .then(format!(
            ")) QUALIFY dense_rank() OVER (ORDER BY all_keys DESC, weight DESC, group_key) <= {kept}
             ORDER BY all_keys DESC, weight DESC, group_key"
        ))
    }
}

/// The values of some measures.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Figures(Vec<(Measure, f64)>);

impl Figures {
    pub(super) fn new(measures: &[Measure], values: &[f64]) -> Self {
        Self(measures.iter().copied().zip(values.iter().copied()).collect())
    }

    /// [`Measure::FirstSeen`] or [`Measure::LastSeen`], to the millisecond.
    pub fn time(&self, measure: Measure) -> Option<Timestamp> {
        self.get(measure).map(|seconds| Timestamp((seconds * 1e3).round() as i64 * 1_000_000))
    }

    /// `None` where it is unknown, as a rate or a percentile of nothing is. A sum or count of nothing is zero.
    pub fn get(&self, measure: Measure) -> Option<f64> {
        let value = self.0.iter().find(|(held, _)| *held == measure).map(|(_, value)| *value);
        value.filter(|value| value.is_finite()).or(measure.is_count_or_sum().then_some(0.0))
    }

    pub fn set(&mut self, measure: Measure, value: Option<f64>) {
        self.0.retain(|(held, _)| *held != measure);
        self.0.extend(value.map(|value| (measure, value)));
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MeasuredGroup {
    /// `None` for an absent value, and for the whole.
    pub key: Option<String>,
    pub figures: Figures,
    /// By the start of the bucket. One with no rows is left out.
    pub over_time: BTreeMap<Timestamp, Figures>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Measured {
    pub whole: MeasuredGroup,
    /// The largest first.
    pub groups: Vec<MeasuredGroup>,
    /// The limit left some groups out. `whole` still holds them.
    pub has_more: bool,
}

impl Measures {
    /// Check a user's choice with [`Source::has`] and [`Measure::applies`] first. For the period before, ask again
    /// with that selection: the two share no rows.
    pub async fn measure(&self, selection: &Selection, query: &MeasureQuery) -> Result<Measured> {
        if !query.is_valid() {
            return Err(StoreError::Internal(format!("these do not go together: {query:?}")));
        }
        let MeasureQuery { source, measures, bucket, dimension, part, .. } = query;
        let demands = Demands {
            source: *source,
            dimension: dimension.as_ref(),
            further: &[],
            part: part.as_ref(),
            bucket: *bucket,
            measures,
        };
        let (relation, mut narrowed) = (self.relation(selection, demands).await?, query.clone());
        if dimension.as_ref().is_some_and(Dimension::may_have_many_keys)
            && bucket.is_some()
            && query.keys.is_none()
        {
            // Cutting every user's figures by time takes far longer than ranking the users first.
            let ranking = MeasureQuery { bucket: None, ..query.clone() }.sql(relation.clone());
            let ranked: Vec<GroupRow<f64>> = self.database.fetch_all(ranking).await?;
            narrowed.keys =
                Some(ranked.into_iter().filter(|row| !row.all_keys).map(|row| row.group_key).collect());
        }
        let rows: Vec<GroupRow<f64>> = self.database.fetch_all(narrowed.sql(relation)).await?;
        let mut measured = Measured::default();
        for rows in rows
            .chunk_by(|left, right| (left.all_keys, &left.group_key) == (right.all_keys, &right.group_key))
        {
            let group = group_of(rows, &query.measures);
            if rows[0].all_keys {
                measured.whole = group;
            } else {
                measured.groups.push(group);
            }
        }
        measured.has_more = measured.groups.len() > query.limit;
        measured.groups.truncate(query.limit);
        Ok(measured)
    }

    /// Leaves out eval traffic unless the filter names it. A project that has none keeps its filter, and so its links.
    pub async fn live_unless_asked(&self, selection: &Selection) -> Result<Selection> {
        let marked = Sql::new("SELECT 1 FROM traces WHERE project = ? AND traffic = 'eval' LIMIT 1");
        if selection.filter.names_traffic()
            || self.database.fetch_all::<u8>(marked.bind(&selection.project)).await?.is_empty()
        {
            return Ok(selection.clone());
        }
        Ok(Selection { filter: selection.filter.live_unless_asked(), ..selection.clone() })
    }
}

/// `rows` have one key.
fn group_of(rows: &[GroupRow<f64>], measures: &[Measure]) -> MeasuredGroup {
    let key = super::present(rows[0].group_key.clone());
    let mut group = MeasuredGroup { key, ..MeasuredGroup::default() };
    for row in rows {
        let figures = Figures::new(measures, &row.figures);
        if row.all_times {
            group.figures = figures;
        } else {
            group.over_time.insert(Timestamp(row.group_time), figures);
        }
    }
    group
}
