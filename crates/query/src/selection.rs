//! The parameters that lists and dashboards share: a filter and a stretch of time.

use std::time::Duration;

use serde::Deserialize;
use spanledger_model::{Project, Timestamp};
use spanledger_store::{Bucket, Selection};
use utoipa::IntoParams;

use crate::{QueryError, Result};

/// How far a sender's clock may be ahead for its spans to be in a range that ends now.
const CLOCK_TOLERANCE: Duration = Duration::from_secs(5 * 60);

/// Where a range such as `24h` ends.
pub(crate) fn end_of_range(now: Timestamp) -> Timestamp {
    Bucket::Minute.end_of(now + CLOCK_TOLERANCE)
}

/// An empty parameter counts as left out, since that is what a form sends.
#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SelectionParams {
    /// A filter, such as `model:claude* cost>0.10 "refund policy"`.
    pub q: Option<String>,
    /// The first instant, in RFC 3339.
    pub from: Option<String>,
    /// The instant after the last, in RFC 3339.
    pub to: Option<String>,
    /// In place of `from`, a length of time up to `to` or now: `15m`, `24h`, `7d` or `all`.
    pub range: Option<String>,
}

pub(crate) fn given(parameter: &Option<String>) -> Option<&str> {
    parameter.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

impl SelectionParams {
    pub fn selection(&self, project: &Project) -> Result<Selection> {
        let (from, to) = self.times()?;
        let filter = self.q.as_deref().unwrap_or_default().parse()?;
        Ok(Selection { project: project.clone(), from, to, filter })
    }

    /// `from` and `to`.
    pub fn times(&self) -> Result<(Option<Timestamp>, Option<Timestamp>)> {
        let mut to = given(&self.to).map(|text| instant("to", text)).transpose()?;
        let from = match (given(&self.from), given(&self.range)) {
            (Some(text), _) => Some(instant("from", text)?),
            (None, None | Some("all")) => None,
            (None, Some(range)) => {
                let (now, length) = (Timestamp::now(), length(range)?);
                let from = to.unwrap_or(now) - length;
                // A span from a wrong clock, years ahead, is not in the last hour.
                to = to.or(Some(end_of_range(now)));
                Some(from)
            }
        };
        if from.zip(to).is_some_and(|(from, to)| from > to) {
            return Err(QueryError::invalid("`from` is later than `to`. Swap them."));
        }
        Ok((from, to))
    }
}

fn instant(name: &str, text: &str) -> Result<Timestamp> {
    // A `+` that was not encoded arrives as a space.
    let with_plus = text.rsplit_once(' ').map(|(time, offset)| format!("{time}+{offset}"));
    text.parse().ok().or_else(|| with_plus?.parse().ok()).ok_or_else(|| {
        QueryError::invalid(format!("`{name}` is not an RFC 3339 time. Write it as `2026-03-01T09:30:00Z`."))
    })
}

fn length(range: &str) -> Result<Duration> {
    let seconds = [('m', 60), ('h', 3600), ('d', 86_400)].into_iter().find_map(|(unit, seconds)| {
        Some(u64::from(range.strip_suffix(unit)?.parse::<u32>().ok()?) * seconds)
    });
    seconds.map(Duration::from_secs).ok_or_else(|| {
        QueryError::invalid("`range` is not a length of time. Write it as `15m`, `24h`, `7d` or `all`.")
    })
}
