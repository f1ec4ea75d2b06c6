//! The stretch of time that a dashboard shows.

use std::collections::HashSet;

use spanledger_model::{Filter, Timestamp};
use spanledger_store::{Bucket, Measure, Selection, Store, TimeRange, Version};

use super::shapes::{Mark, MarkKind};
use crate::Result;
use crate::selection::end_of_range;

const MAX_BUCKETS: u32 = 63;
/// Of each kind. The newest are kept.
const MAX_MARKS: usize = 100;
const VERSIONS_READ: usize = 2000;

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
        let to = match selection.to {
            None => Bucket::Minute.end_of(last),
            // A range allows for clocks that are ahead. Its chart reaches past now only if a span does.
            Some(to) if now < to && to <= end_of_range(now) => to.min(Bucket::Minute.end_of(last)),
            Some(to) => to,
        };
        let from = selection.from.unwrap_or_else(|| Bucket::Minute.start_of(ends.first.min(to)));
        let bucket = Bucket::fitting(to.since(from), MAX_BUCKETS);
        let previous_from = recorded.filter(|recorded| recorded.first < from).map(|_| from - to.since(from));
        Self { from, to, previous_from, recorded, bucket, starts: bucket.starts(from, to).collect() }
    }

    pub fn current(&self, selection: &Selection) -> Selection {
        Selection { from: Some(self.from), to: Some(self.to), ..selection.clone() }
    }

    pub fn previous(&self, selection: &Selection) -> Option<Selection> {
        Some(Selection { from: Some(self.previous_from?), to: Some(self.from), ..selection.clone() })
    }

    /// The releases and prompt versions that took over from another in this period, in order of time.
    pub async fn marks(&self, store: &Store, selection: &Selection) -> Result<Vec<Mark>> {
        let until_now = Selection { from: None, to: Some(self.to), ..selection.clone() };
        let uses = store.measures.first_uses(&until_now, VERSIONS_READ).await?;
        let of_kind = |kind, versions| successors(kind, versions, &selection.filter);
        let mut marks = [
            of_kind(MarkKind::Release, uses.releases),
            of_kind(MarkKind::PromptVersion, uses.prompt_versions),
        ]
        .concat();
        marks.retain(|mark| mark.time >= self.from);
        marks.sort_by_key(|mark| mark.time);
        Ok(marks)
    }
}

/// `versions` has the newest first. The first one of a service or a prompt changed nothing, and is left out.
fn successors(kind: MarkKind, versions: Vec<Version>, filter: &Filter) -> Vec<Mark> {
    let (mut families, mut marks) = (HashSet::new(), Vec::new());
    for Version { name, version, owner, figures } in versions.into_iter().rev() {
        let terms = match kind {
            MarkKind::PromptVersion => crate::prompts::terms(name.as_deref(), &version),
            MarkKind::Release => {
                format!(
                    "{} {}",
                    Filter::term("service", name.as_deref().unwrap_or_default()),
                    Filter::term("release", &version)
                )
            }
        };
        let family = name.or(owner).unwrap_or_default();
        let name = format!("{family} {version}").trim().to_owned();
        if !families.insert(family) {
            let time = figures.time(Measure::FirstSeen).unwrap_or_default();
            marks.push(Mark { kind, name, time, q: filter.and(&terms) });
        }
    }
    marks.split_off(marks.len().saturating_sub(MAX_MARKS))
}
