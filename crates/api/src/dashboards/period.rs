//! The stretch of time that a dashboard shows.

use spanledger_model::{Filter, Timestamp};
use spanledger_store::{Bucket, Dimension, Measure, MeasureQuery, Selection, Source, Store, TimeRange};

use super::shapes::{Mark, MarkKind};
use crate::ApiResult;

const MOST_BUCKETS: u32 = 62;
/// Of each kind. The newest are kept.
const MOST_MARKS: usize = 100;

pub(super) struct Period {
    pub from: Timestamp,
    pub to: Timestamp,
    /// `None` when nothing was recorded before `from`.
    pub previous_from: Option<Timestamp>,
    pub recorded: Option<TimeRange>,
    pub bucket: Bucket,
    pub starts: Vec<Timestamp>,
}

impl Period {
    /// An end that is left out is that of the project's telemetry, so that old data shows.
    pub fn new(selection: &Selection, recorded: Option<TimeRange>) -> Self {
        let now = Timestamp::now();
        let ends = recorded.unwrap_or(TimeRange::at(now));
        let last = selection.from.map_or(ends.last, |from| ends.last.max(now).max(from));
        let to = selection.to.unwrap_or_else(|| Bucket::Minute.end_of(last));
        let from = selection.from.unwrap_or_else(|| Bucket::Minute.start_of(ends.first.min(to)));
        let bucket = Bucket::fitting(to.since(from), MOST_BUCKETS);
        let previous_from = recorded.filter(|recorded| recorded.first < from).map(|_| from - to.since(from));
        Self { from, to, previous_from, recorded, bucket, starts: bucket.starts(from, to).collect() }
    }

    pub fn current(&self, selection: &Selection) -> Selection {
        Selection { from: Some(self.from), to: Some(self.to), ..selection.clone() }
    }

    pub fn previous(&self, selection: &Selection) -> Option<Selection> {
        Some(Selection { from: Some(self.previous_from?), to: Some(self.from), ..selection.clone() })
    }

    /// The releases and prompt versions whose first call ever lies in this period, in order of time.
    pub async fn marks(&self, store: &Store, selection: &Selection) -> ApiResult<Vec<Mark>> {
        let Some(recorded) = self.recorded else { return Ok(Vec::new()) };
        let until_now = Selection { from: None, to: Some(self.to), ..selection.clone() };
        let releases =
            MeasureQuery::new(Source::Calls, [Measure::FirstSeen]).by(Dimension::Release, MOST_MARKS);
        let (releases, prompts) = tokio::try_join!(
            store.measure(&until_now, &releases),
            store.prompt_versions(&until_now, &[Measure::FirstSeen], MOST_MARKS)
        )?;
        let releases = releases.groups.into_iter().filter_map(|group| {
            let (name, time) = (group.key?, group.figures.time(Measure::FirstSeen)?);
            Some(Mark {
                kind: MarkKind::Release,
                q: selection.filter.and(&Filter::term("release", &name)),
                name,
                time,
            })
        });
        let prompts = prompts.into_iter().filter_map(|prompt| {
            let q = selection.filter.and(&crate::prompts::terms(prompt.name.as_deref(), &prompt.version));
            let name = [prompt.name.or(prompt.owner), Some(prompt.version)]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join(" ");
            Some(Mark {
                kind: MarkKind::PromptVersion,
                name,
                time: prompt.figures.time(Measure::FirstSeen)?,
                q,
            })
        });
        // What was there when recording began is not new.
        let earliest = self.from.max(recorded.first + self.bucket.length());
        let mut marks: Vec<Mark> = releases.chain(prompts).filter(|mark| mark.time >= earliest).collect();
        marks.sort_by_key(|mark| mark.time);
        Ok(marks)
    }
}
