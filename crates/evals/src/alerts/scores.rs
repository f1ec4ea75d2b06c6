//! The metric `score`.

use std::collections::BTreeSet;
use std::time::Duration;

use spanledger_model::{Project, Scale, Score, ScoreSource};
use spanledger_store::{ScoreGroup, ScoreGrouping, ScoreQuery, Selection};

use super::Alert;
use super::evaluate::Figure;
use crate::review::GRADERS;
use crate::text::listed;
use crate::{Evals, Result};

/// A score of older traffic, as a backfill gives, says nothing of the present.
const SCORED_WITHIN: Duration = Duration::from_secs(86_400);
const SHARES: Scale = Scale([0.0, 1.0]);
const NAMES_LISTED: usize = 20;

impl Evals {
    /// By when the scores were given, since a session is graded long after it began.
    pub(super) async fn score_figure(&self, alert: &Alert, window: &Selection) -> Result<Figure> {
        let query = ScoreQuery {
            // With the alert's own filter, since any other would leave out the scores whose traces have not come.
            selection: Selection {
                project: window.project.clone(),
                from: window.from.map(|from| from - SCORED_WITHIN),
                to: None,
                filter: alert.filter.clone(),
            },
            without_eval_traffic: !alert.filter.names_traffic(),
            name: alert.score.clone(),
            rule: alert.rule.clone(),
            created: window.from.zip(window.to),
            ..ScoreQuery::default()
        };
        let (mut sum, mut samples, mut errors) = (0.0, 0, 0);
        for group in watched(self.store.scores.groups(&query, ScoreGrouping::Nothing).await?) {
            let (part, of) = match alert.label.as_deref() {
                Some(label) => share_of(&group, label),
                None if group.moments.count == 0 => share_of(&group, Score::PASS),
                None => (group.moments.mean * group.moments.count as f64, group.moments.count),
            };
            (sum, samples, errors) = (sum + part, samples + of, errors + group.errors);
        }
        Ok(Figure { value: (samples > 0).then(|| sum / samples as f64), samples: Some(samples), errors })
    }

    /// Why the alert may not watch what was meant.
    pub(super) async fn score_warning(&self, project: &Project, alert: &Alert) -> Result<Option<String>> {
        let Some(name) = alert.score.as_deref() else { return Ok(None) };
        let named = self.known_scores(project, Some(name)).await?;
        if !named.is_empty() {
            return Ok(warning(alert, name, &named));
        }
        let all = self.known_scores(project, None).await?;
        let names = some_of(all.iter().map(|score| &score.name).collect());
        Ok(Some(format!(
            "No score is named `{name}` yet, so this alert cannot fire. The project has: {names}."
        )))
    }

    /// Of one name, or all.
    async fn known_scores(&self, project: &Project, name: Option<&str>) -> Result<Vec<Known>> {
        let query = ScoreQuery { name: name.map(str::to_owned), ..ScoreQuery::of_project(project) };
        let (groups, rules) = tokio::try_join!(
            async { Ok(self.store.scores.groups(&query, ScoreGrouping::Nothing).await?) },
            self.shared.rules.list(&self.store.documents, Some(project))
        )?;
        let mut known: Vec<Known> = groups.into_iter().map(Known::from).collect();
        for rule in rules.into_iter().map(|found| found.definition) {
            known.extend(rule.graders.iter().map(|grader| Known {
                name: grader.name().to_owned(),
                rule: Some(rule.name.clone()),
                labels: grader.marking.labels.clone().unwrap_or_default(),
                has_numbers: grader.marking.labels.is_none(),
                has_verdicts: grader.marking.decides(),
                range: grader.marking.scale.or(Some(SHARES)),
            }));
        }
        known.retain(|score| name.is_none_or(|name| score.name == name));
        Ok(known)
    }
}

/// An edit may have changed the scale, so an earlier version's scores don't add up with those of the latest.
/// People who check a grader score the same traffic again, which must not count twice.
fn watched(mut groups: Vec<ScoreGroup>) -> Vec<ScoreGroup> {
    if groups.iter().any(|group| GRADERS.contains(&group.source)) {
        groups.retain(|group| group.source != ScoreSource::Human);
    }
    let is_outdated = |group: &ScoreGroup| {
        groups.iter().any(|other| {
            (other.source, &other.rule) == (group.source, &group.rule) && other.last_given > group.last_given
        })
    };
    groups.iter().filter(|group| !is_outdated(group)).cloned().collect()
}

/// How many have the label, and of how many.
fn share_of(group: &ScoreGroup, label: &str) -> (f64, u64) {
    if let Some(passed) = Score::verdict_of_label(label) {
        return (if passed { group.passes } else { group.failures } as f64, group.passes + group.failures);
    }
    let with_label = group.labels.iter().filter(|(known, _)| known.to_lowercase() == label.to_lowercase());
    (with_label.map(|(_, count)| *count as f64).sum(), group.labels.iter().map(|(_, count)| count).sum())
}

/// A score that was given, or that a rule will give.
struct Known {
    name: String,
    rule: Option<String>,
    labels: Vec<String>,
    has_numbers: bool,
    has_verdicts: bool,
    /// Where its numbers lie, if that is known.
    range: Option<Scale>,
}

impl From<ScoreGroup> for Known {
    fn from(group: ScoreGroup) -> Self {
        Self {
            name: group.name,
            rule: group.rule,
            labels: group.labels.into_iter().map(|(label, _)| label).collect(),
            has_numbers: group.moments.count > 0,
            has_verdicts: group.passes + group.failures > 0,
            range: group.scale.or(group.moments.is_binary.then_some(SHARES)),
        }
    }
}

fn some_of(names: BTreeSet<&String>) -> String {
    listed(names.into_iter().take(NAMES_LISTED))
}

fn warning(alert: &Alert, name: &str, named: &[Known]) -> Option<String> {
    let rules: BTreeSet<&String> = named.iter().filter_map(|score| score.rule.as_ref()).collect();
    let watched = || named.iter().filter(|score| alert.rule.is_none() || score.rule == alert.rule);
    let labels: BTreeSet<&String> = watched().flat_map(|score| &score.labels).collect();
    let has_verdicts = watched().any(|score| score.has_verdicts);
    let is_known = |label: &str| match Score::verdict_of_label(label) {
        Some(_) => has_verdicts,
        None => labels.iter().any(|known| known.to_lowercase() == label.to_lowercase()),
    };
    let is_off =
        |limit: &f64| watched().all(|score| score.range.is_some_and(|range| !range.contains(*limit)));
    let off_scale =
        alert.above.into_iter().chain(alert.below).find(is_off).zip(watched().find_map(|score| score.range));
    if let (Some((limit, range)), None) = (off_scale, &alert.label) {
        return Some(format!("The mean of `{name}` is from {range}, so {limit} is no limit for it."));
    }
    Some(match (&alert.rule, &alert.label) {
        (Some(rule), _) if !rules.contains(rule) => {
            format!("The rule `{rule}` gives no score `{name}`. These do: {}.", some_of(rules))
        }
        (_, Some(label)) if !is_known(label) => {
            format!("No score `{name}` has the label `{label}` yet. Its labels are: {}.", some_of(labels))
        }
        (_, None) if !labels.is_empty() && !has_verdicts && !watched().any(|score| score.has_numbers) => {
            format!(
                "The score `{name}` has labels and no mean, so this alert cannot fire. Choose a label: {}.",
                some_of(labels)
            )
        }
        (None, _) if rules.len() > 1 => format!(
            "The rules {} all give a score `{name}`, and this alert mixes them. Choose a rule.",
            some_of(rules)
        ),
        _ => return None,
    })
}
