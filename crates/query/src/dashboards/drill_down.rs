//! A dashboard's figure by session. It adds up the same rows as the figure, so the two cannot disagree.

use serde::{Deserialize, Serialize};
use spanledger_store::{Dimension, KeySelection, Measure, MeasureQuery, Selection, Source};
use utoipa::{IntoParams, ToSchema};

use super::panels::unpriced_calls;
use super::shapes::Column;
use super::{events, terms};
use crate::lists::SessionRow;
use crate::replay::Paging;
use crate::{QueryError, Reader, Result};

const PAGE_SIZE: usize = 50;
const MAX_PAGES: usize = 200;

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default)]
pub struct DrillDownParams {
    /// As in a dashboard's file.
    pub measure: String,
    /// `calls`, if left out.
    pub source: Option<String>,
    /// With `keys`, only a part of the rows counts.
    pub group_by: Option<String>,
    /// A JSON array. The empty string stands for an absent value.
    pub keys: Option<String>,
    /// Counts all keys but those.
    pub except: bool,
    /// Of 50 sessions each, counted from one, and at most 200.
    pub page: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub struct DrillDown {
    #[serde(flatten)]
    pub column: Column,
    pub value: Option<f64>,
    /// The calls that a `cost` leaves out.
    pub unpriced_calls: u64,
    /// The largest first. Where the measure is a sum, those of all pages add up to `value`.
    pub items: Vec<SessionShare>,
    /// Its `total` counts up to the first row of the next page.
    pub paging: Paging,
    /// The filter that finds the place in each session.
    pub q: String,
    #[serde(skip)]
    pub part: Option<KeySelection>,
}

#[derive(Serialize, ToSchema)]
pub struct SessionShare {
    pub value: Option<f64>,
    pub unpriced_calls: u64,
    /// With the totals of the whole session.
    pub session: SessionRow,
}

impl DrillDownParams {
    fn query(&self) -> Result<MeasureQuery> {
        let unknown = |name: &str| QueryError::invalid(format!("`{name}` is not one that a dashboard has."));
        let measure: Measure = self.measure.parse().map_err(|_| unknown("measure"))?;
        let source = self.source.as_deref().map(str::parse).transpose().map_err(|_| unknown("source"))?;
        let dimension: Option<Dimension> =
            self.group_by.as_deref().map(str::parse).transpose().map_err(|_| unknown("group_by"))?;
        let keys: Vec<String> = serde_json::from_str(self.keys.as_deref().unwrap_or("[]"))
            .map_err(|_| QueryError::invalid("`keys` takes a JSON array of strings."))?;
        let measure = if measure == Measure::ErrorRate { Measure::Errors } else { measure };
        let (source, measure) = events::origin(source.unwrap_or_default(), measure, dimension.as_ref());
        let tells_of_gaps =
            measure == Measure::Cost && Measure::UnpricedCalls.applies(source, dimension.as_ref());
        let measures = [measure].into_iter().chain(tells_of_gaps.then_some(Measure::UnpricedCalls));
        let query = MeasureQuery {
            part: dimension.map(|dimension| KeySelection { dimension, keys, is_excluded: self.except }),
            hides_empty_groups: true,
            ..MeasureQuery::new(source, measures).by(Dimension::Session, self.page() * PAGE_SIZE)
        };
        if !query.is_valid() {
            return Err(QueryError::invalid("`measure`, `source` and `group_by` don't go together."));
        }
        Ok(query)
    }

    fn page(&self) -> usize {
        self.page.unwrap_or(1).clamp(1, MAX_PAGES)
    }
}

pub async fn drill_down(
    reader: &Reader,
    selection: &Selection,
    params: &DrillDownParams,
) -> Result<DrillDown> {
    let query = params.query()?;
    let selection = &reader.store.measures.live_unless_asked(selection).await?;
    let (measure, source) = (query.measures[0], query.source);
    let measured = reader.store.measures.measure(selection, &query).await?;
    let goes_on = measured.has_more && params.page() < MAX_PAGES;
    let paging = Paging::new(measured.groups.len() + usize::from(goes_on), PAGE_SIZE, Some(params.page()));
    let groups = &measured.groups[paging.range()];
    let ids: Vec<String> = groups.iter().filter_map(|group| group.key.clone()).collect();
    let share = |session: SessionRow| {
        let group = groups.iter().find(|group| group.key.as_ref() == Some(&session.session_id))?;
        Some(SessionShare {
            value: group.figures.get(measure),
            unpriced_calls: unpriced_calls(group),
            session,
        })
    };
    let sessions = reader.store.lists.named_sessions(selection, &ids).await?;
    let q = match &query.part {
        Some(KeySelection { dimension, keys, is_excluded: false }) if keys.len() == 1 => {
            let key = Some(keys[0].as_str()).filter(|key| !key.is_empty());
            terms::of_key(&selection.filter, source, measure, dimension, key)
        }
        _ => terms::of_measure(&selection.filter, source, measure),
    };
    Ok(DrillDown {
        column: Column {
            measure,
            unit: measure.unit(),
            source: if source == Source::Events { Source::Calls } else { source },
        },
        value: measured.whole.figures.get(measure),
        unpriced_calls: unpriced_calls(&measured.whole),
        items: sessions.into_iter().map(SessionRow::from).filter_map(share).collect(),
        paging,
        q,
        part: query.part,
    })
}
