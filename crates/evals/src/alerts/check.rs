//! Refuses an alert that could never fire.

use super::{Alert, AlertMetric, Webhooks};
use crate::error::check_name;
use crate::{EvalError, Result};

const MAX_WINDOW_SECONDS: u32 = 31 * 86_400;

/// One mistake, in the terms of the keys and in those of the form, which has percentages.
pub struct Mistake {
    pub of_keys: &'static str,
    pub of_form: &'static str,
}

impl Alert {
    pub(crate) fn check(&self, webhooks: &Webhooks) -> Result<()> {
        check_name("an alert", &self.name)?;
        if let Some(mistake) = self.mistake() {
            return Err(EvalError::Invalid(mistake.of_keys.into()));
        }
        webhooks.check_names(&self.webhooks)
    }

    /// Earlier releases took these, so they are no mistakes.
    pub(super) fn limit_warning(&self) -> Option<String> {
        let is_negative = self.metric != AlertMetric::Score && self.below.is_some_and(|below| below <= 0.0);
        let warning = match self.above.zip(self.below) {
            Some((above, below)) if above < below => {
                "Every value is above the one limit or below the other, so this alert always fires."
            }
            _ if is_negative => "This figure is never below 0, so that limit cannot fire.",
            _ => return None,
        };
        Some(warning.into())
    }

    pub fn mistake(&self) -> Option<Mistake> {
        use AlertMetric::{CacheHitRate, ErrorRate, Findings, Score, Silence};
        let (metric, limits) = (self.metric, [self.above, self.below, self.rises_by, self.falls_by]);
        let limit_count = limits.iter().flatten().count();
        let is_rate = matches!(metric, CacheHitRate | ErrorRate) || self.label.is_some();
        let same = |message| (message, message);
        let (of_keys, of_form) = match () {
            () if !(1..=MAX_WINDOW_SECONDS).contains(&self.window_seconds) => {
                same("The window must be from 1 second to 31 days.")
            }
            () if self.score.is_some() != (metric == Score) => (
                "Set `score` to a score's name with the metric `score`, and only then.",
                "Fill in “Score” with the name of the score to watch.",
            ),
            () if metric != Score && (self.label.is_some() || self.rule.is_some()) => {
                same("`label` and `rule` go with the metric `score`.")
            }
            () if self.finding.is_some() && metric != Findings => {
                same("`finding` goes with the metric `findings`.")
            }
            () if !limits.iter().flatten().all(|limit| limit.is_finite()) => {
                same("A limit must be a number.")
            }
            () if metric == Silence && limit_count > 0 => (
                "The metric `silence` takes a window and no limit.",
                "Silence needs only a window. Empty “Above”, “Below”, “Rises by” and “Falls by”.",
            ),
            () if limit_count == 0 && !matches!(metric, Silence | Findings) => (
                "Set `above`, `below`, `rises_by` or `falls_by`.",
                "Fill in “Above”, “Below”, “Rises by” or “Falls by”.",
            ),
            () if metric.is_for_each() && (self.above.is_none() || limit_count > 1) => (
                "A metric of each session or user takes only `above`.",
                "For each session or user, fill in only “Above”.",
            ),
            () if self.rises_by.is_some_and(|share| share <= 0.0) => {
                ("`rises_by` is a share above 0. Write 20% as 0.2.", "“Rises by” must be above 0%.")
            }
            () if self.falls_by.is_some_and(|share| share <= 0.0 || share > 1.0) => (
                "`falls_by` is a share above 0 and up to 1. Write 20% as 0.2.",
                "“Falls by” must be above 0% and at most 100%, which is a fall to zero.",
            ),
            () if is_rate && self.above.iter().chain(&self.below).any(|rate| *rate > 1.0) => (
                "A rate is from 0 to 1. Write 5% as 0.05.",
                "For a rate, “Above” and “Below” are from 0 to 1. Write 5% as 0.05.",
            ),
            () => return None,
        };
        Some(Mistake { of_keys, of_form })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alert_that_could_never_fire_is_refused() {
        let webhooks = Webhooks::new(Default::default(), "http://localhost").unwrap();
        for (text, cause) in [
            ("metric = 'cost'", "Set `above`"),
            ("metric = 'error_rate'\nabove = 5", "Write 5% as 0.05"),
            ("metric = 'score'\nbelow = 0.5", "Set `score`"),
            ("metric = 'score'\nscore = 'tone'\nlabel = 'rude'\nabove = 5", "Write 5% as 0.05"),
            ("metric = 'user_cost'\nrises_by = 1", "only `above`"),
            ("metric = 'silence'\nwebhooks = ['ops']", "no webhook `ops`"),
        ] {
            let alert: Alert = toml::from_str(&format!("name = 'a'\n{text}")).unwrap();
            assert!(alert.check(&webhooks).unwrap_err().to_string().contains(cause), "{text}");
        }
    }
}
