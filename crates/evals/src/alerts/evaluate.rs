//! Measures an alert's figure, and says it in words.

use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use spanledger_model::{Filter, Project, Timestamp};
use spanledger_store::{Dimension, Measure, MeasureQuery, Selection, Source};

use super::{Alert, AlertMetric};
use crate::definitions::Found;
use crate::{EvalError, Evals, Result};

/// The most sessions or users that one alert watches at a time: those with the largest figures.
const MAX_SUBJECTS: usize = 50;

#[derive(Default)]
pub(super) struct Reading {
    pub subject: Option<String>,
    pub value: Option<f64>,
    /// `None` leaves the state as it is.
    pub fires: Option<bool>,
    pub message: String,
    pub path: String,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Figure {
    pub value: Option<f64>,
    /// `None` for a sum, which needs no least number of samples.
    pub samples: Option<u64>,
    /// The scores that are errors.
    pub errors: u64,
}

impl Evals {
    /// The largest first, for a metric of each session or user.
    pub(super) async fn read_alert(&self, found: &Found<Alert>) -> Result<Vec<Reading>> {
        let Found { project, definition: alert, since } = found;
        let (now, window) = (Timestamp::now(), Duration::from_secs(alert.window_seconds.into()));
        let filter = alert.narrowed_filter()?;
        let selection =
            Selection { project: project.clone(), from: Some(now - window), to: Some(now), filter };
        let selection = self.store.measures.live_unless_asked(&selection).await?;
        if alert.metric == AlertMetric::Silence {
            // Nothing could be heard before the alert was made, or while the server was down.
            let listening_since = since.unwrap_or_default().max(self.shared.started_at);
            let is_silent =
                !self.store.targets.has_received(project, &selection.filter, now - window).await?;
            let message = format!(
                "{} in the last {}.",
                if is_silent { "No span arrived" } else { "Spans arrived" },
                alert.window()
            );
            let fires = (!is_silent || now.since(listening_since) >= window).then_some(is_silent);
            return Ok(vec![Reading {
                fires,
                message,
                path: alert.evidence(&selection, None),
                ..Reading::default()
            }]);
        }
        let mut before = None;
        if alert.rises_by.or(alert.falls_by).is_some() {
            let earlier = Selection { from: Some(now - 2 * window), to: selection.from, ..selection.clone() };
            before = self.figures(alert, &earlier).await?.pop().map(|(_, figure)| figure);
        }
        let read = |(subject, figure): (Option<String>, Figure)| {
            let (fires, message) = alert.assess(subject.as_deref(), figure, before.unwrap_or_default());
            Reading {
                path: alert.evidence(&selection, subject.as_deref()),
                subject,
                value: figure.value,
                fires,
                message,
            }
        };
        Ok(self.figures(alert, &selection).await?.into_iter().map(read).collect())
    }

    async fn figures(&self, alert: &Alert, selection: &Selection) -> Result<Vec<(Option<String>, Figure)>> {
        use AlertMetric::*;
        let (source, measure, dimension) = match alert.metric {
            Score | Silence => return Ok(vec![(None, self.score_figure(alert, selection).await?)]),
            Cost => (Source::Calls, Measure::Cost, None),
            ErrorRate => (Source::Calls, Measure::ErrorRate, None),
            Latency => (Source::Calls, Measure::LatencyP95, None),
            CacheHitRate => (Source::Calls, Measure::CacheHitRate, None),
            SessionCost => (Source::Calls, Measure::Cost, Some(Dimension::Session)),
            SessionCalls => (Source::Calls, Measure::ModelCalls, Some(Dimension::Session)),
            UserCost => (Source::Calls, Measure::Cost, Some(Dimension::User)),
            UserCalls => (Source::Calls, Measure::ModelCalls, Some(Dimension::User)),
            Findings => (Source::Findings, Measure::Count, None),
        };
        let sampled_from: &[Measure] = match alert.metric {
            ErrorRate => &[Measure::ModelCalls, Measure::ToolCalls, Measure::Errors],
            Latency | CacheHitRate => &[Measure::ModelCalls],
            _ => &[],
        };
        let query = MeasureQuery::new(source, [measure].into_iter().chain(sampled_from.iter().copied()));
        let figure = |figures: &spanledger_store::Figures| {
            let samples = sampled_from.iter().filter_map(|count| figures.get(*count)).reduce(f64::max);
            // Where every call fails unbilled there are errors and no calls: the worst case, and no unknown one.
            let all_failed = (alert.metric == ErrorRate && samples > Some(0.0)).then_some(1.0);
            Figure {
                value: figures.get(measure).or(all_failed),
                samples: samples.map(|count| count as u64),
                errors: 0,
            }
        };
        let Some(dimension) = dimension else {
            return Ok(vec![(
                None,
                figure(&self.store.measures.measure(selection, &query).await?.whole.figures),
            )]);
        };
        let groups = self.store.measures.measure(selection, &query.by(dimension, MAX_SUBJECTS)).await?.groups;
        Ok(groups
            .iter()
            .filter(|group| group.key.is_some())
            .map(|group| (group.key.clone(), figure(&group.figures)))
            .collect())
    }
}

impl Alert {
    fn narrowed_filter(&self) -> Result<Filter> {
        let kind = self.finding.map(|kind| format!("finding:{kind}")).unwrap_or_default();
        self.filter
            .and(&kind)
            .parse()
            .map_err(|error| EvalError::Invalid(format!("The filter has a mistake {error}")))
    }

    /// `15 min`
    pub fn window(&self) -> String {
        let units = [(86_400, "d"), (3600, "h"), (60, "min")];
        let (size, unit) =
            units.into_iter().find(|(size, _)| self.window_seconds.is_multiple_of(*size)).unwrap_or((1, "s"));
        format!("{} {unit}", self.window_seconds / size)
    }

    /// A value of its metric, with the unit.
    pub fn amount(&self, value: f64) -> String {
        use AlertMetric::*;
        match self.metric {
            Cost | SessionCost | UserCost if value >= 1.0 => format!("${value:.2}"),
            Cost | SessionCost | UserCost => format!("${value:.4}"),
            Score if self.label.is_none() => format!("{value:.2}"),
            ErrorRate | CacheHitRate | Score => format!("{:.1}%", value * 100.0),
            Latency => format!("{value:.0} ms"),
            SessionCalls | UserCalls | Findings | Silence => format!("{value:.0}"),
        }
    }

    fn figure_name(&self, subject: Option<&str>) -> String {
        use AlertMetric::*;
        let subject = subject.unwrap_or_default();
        match self.metric {
            Score => match (self.score.as_deref().unwrap_or_default(), &self.label) {
                (score, Some(label)) => format!("The share of {label} in {score}"),
                (score, None) => format!("The mean of {score}"),
            },
            Cost => "The cost".into(),
            ErrorRate => "The error rate".into(),
            Latency => "The p95 latency".into(),
            CacheHitRate => "The cache hit rate".into(),
            SessionCost => format!("The cost of session {subject}"),
            SessionCalls => format!("The number of calls of session {subject}"),
            UserCost => format!("The cost of user {subject}"),
            UserCalls => format!("The number of calls of user {subject}"),
            Findings => format!(
                "The number of {}findings",
                self.finding.map(|kind| format!("{kind} ")).unwrap_or_default()
            ),
            Silence => "The number of spans".into(),
        }
    }

    fn assess(&self, subject: Option<&str>, now: Figure, before: Figure) -> (Option<bool>, String) {
        let (name, window) = (self.figure_name(subject), self.window());
        let is_enough = |figure: &Figure| figure.samples.is_none_or(|samples| samples >= self.min_samples);
        let Some(value) = now.value else {
            // A grader that is down is no recovery.
            if now.errors > 0 {
                return (
                    None,
                    format!("{name} is unknown: all {} scores of the last {window} are errors.", now.errors),
                );
            }
            return (Some(false), format!("{name} has no data in the last {window}."));
        };
        let sample = now.samples.map(|samples| format!(" (n = {samples})")).unwrap_or_default();
        let fact = format!("{name} is {} over the last {window}{sample}", self.amount(value));
        if !is_enough(&now) {
            return (None, format!("{fact}, too few to tell."));
        }
        let has_no_limit = [self.above, self.below, self.rises_by, self.falls_by].iter().all(Option::is_none);
        let above = self.above.or(has_no_limit.then_some(0.0)).filter(|limit| value > *limit);
        let earlier = before.value.filter(|earlier| is_enough(&before) && *earlier > 0.0).filter(|earlier| {
            self.rises_by.is_some_and(|share| value >= earlier * (1.0 + share))
                || self.falls_by.is_some_and(|share| value <= earlier * (1.0 - share))
        });
        let breach = (above.map(|limit| format!("above {}", self.amount(limit))))
            .or(self
                .below
                .filter(|limit| value < *limit)
                .map(|limit| format!("below {}", self.amount(limit))))
            .or(earlier.map(|earlier| format!("against {} in the {window} before", self.amount(earlier))));
        (Some(breach.is_some()), breach.map_or(format!("{fact}."), |breach| format!("{fact}, {breach}.")))
    }

    fn evidence(&self, selection: &Selection, subject: Option<&str>) -> String {
        use AlertMetric::*;
        let encoded = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
        let subject = subject.unwrap_or_default();
        let (path, terms, sort) = match self.metric {
            Score => (
                format!("/evals/scores/{}", encoded(self.score.as_deref().unwrap_or_default())),
                String::new(),
                "",
            ),
            SessionCost | SessionCalls => (format!("/sessions/{}", encoded(subject)), String::new(), ""),
            UserCost | UserCalls => ("/sessions".into(), Filter::term("user", subject), "cost"),
            Cost => ("/sessions".into(), String::new(), "cost"),
            ErrorRate => ("/traces".into(), "status:error".into(), ""),
            Latency => ("/traces".into(), String::new(), "duration"),
            CacheHitRate => ("/dashboards/cache".into(), String::new(), ""),
            Findings if self.finding.is_none() => ("/dashboards/waste".into(), String::new(), ""),
            Findings | Silence => ("/traces".into(), String::new(), ""),
        };
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(
            (selection.project != Project::default()).then(|| ("project", selection.project.as_str())),
        );
        query.extend_pairs(self.rule.iter().map(|rule| ("rule", rule)));
        if !matches!(self.metric, SessionCost | SessionCalls) {
            let filter = selection.filter.and(&terms);
            query.extend_pairs(
                [("q", filter.as_str()), ("sort", sort)].into_iter().filter(|(_, value)| !value.is_empty()),
            );
        }
        if !matches!(self.metric, SessionCost | SessionCalls | Silence | Score) {
            query.extend_pairs(
                [("from", selection.from), ("to", selection.to)]
                    .map(|(name, time)| (name, time.unwrap_or_default().to_string())),
            );
        }
        format!("{path}?{}", query.finish()).trim_end_matches('?').to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_needs_enough_samples_in_both_windows() {
        let alert =
            Alert { metric: AlertMetric::Latency, rises_by: Some(0.5), min_samples: 10, ..Alert::default() };
        let figure = |value, samples| Figure { value: Some(value), samples: Some(samples), errors: 0 };
        let (fires, message) = alert.assess(None, figure(300.0, 20), figure(200.0, 10));
        assert_eq!(
            message,
            "The p95 latency is 300 ms over the last 15 min (n = 20), against 200 ms in the 15 min before."
        );
        assert_eq!(fires, Some(true));
        assert_eq!(alert.assess(None, figure(299.0, 20), figure(200.0, 10)).0, Some(false));
        assert_eq!(alert.assess(None, figure(900.0, 20), figure(200.0, 9)).0, Some(false));
        assert_eq!(alert.assess(None, figure(900.0, 9), figure(200.0, 10)).0, None);
    }
}
