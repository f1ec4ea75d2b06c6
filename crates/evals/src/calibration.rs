//! How well one version of one grader agrees with people.

use std::collections::{BTreeSet, HashMap};

use serde::Serialize;
use spanledger_model::{Score, ScoreSource};
use spanledger_query::scores::ScoreKind;
use spanledger_query::statistics::{cohens_kappa, mean, weighted_kappa};
use spanledger_store::{ScoreGrouping, ScoreQuery, Selection};
use utoipa::ToSchema;

use crate::review::GRADERS;
use crate::{Estimate, Evals, Result};

const MAX_COMPARED: usize = 20_000;

#[derive(Debug, Serialize, ToSchema)]
pub struct Calibration {
    pub name: String,
    /// Whose grader this is about. Unless one was asked for, it is the first of `rules`.
    pub rule: Option<String>,
    /// All the rules that gave scores of this name.
    pub rules: Vec<String>,
    /// The rule's current one, or else the one that gave the latest score.
    pub grader_version: Option<String>,
    #[serde(rename = "type")]
    pub kind: ScoreKind,
    /// The share of the targets on which the grader and the person agree.
    pub agreement: Estimate,
    /// Cohen's kappa. Null while both have only ever given one and the same answer.
    pub kappa: Option<f64>,
    /// For a scale, with quadratic weights.
    pub weighted_kappa: Option<f64>,
    /// For a scale, the grader's number less the person's.
    pub difference: Option<Estimate>,
    /// Targets that both scored, but under an earlier version of the grader or with another type of answer.
    pub left_out: u64,
    pub table: Vec<AnswerPair>,
    pub disagreements: Vec<Disagreement>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct AnswerPair {
    pub grader: String,
    pub human: String,
    pub count: u64,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Disagreement {
    pub grader: Score,
    pub human: Score,
}

impl Evals {
    /// Pairs each target's latest score by the grader with its latest by a person.
    pub async fn calibration(
        &self,
        selection: Selection,
        name: &str,
        rule: Option<String>,
    ) -> Result<Calibration> {
        let query = ScoreQuery { selection, name: Some(name.to_owned()), ..ScoreQuery::default() };
        let of_people = ScoreQuery { sources: vec![ScoreSource::Human], ..query.clone() };
        let of_graders = ScoreQuery { sources: GRADERS.into(), ..query };
        let (mut human, groups) = tokio::try_join!(
            self.store.scores.list(&of_people, None, MAX_COMPARED),
            self.store.scores.groups(&of_graders, ScoreGrouping::Nothing)
        )?;
        let rules: BTreeSet<String> = groups.iter().filter_map(|group| group.rule.clone()).collect();
        let rule = rule.or(rules.first().cloned());
        let latest =
            groups.into_iter().filter(|group| group.rule == rule).max_by_key(|group| group.last_given);
        let mut grader_version = latest.and_then(|group| group.grader_version);
        // Scores from before versions were kept may be of the grader as it is now.
        if let Some((rule, _)) = rule.as_ref().zip(grader_version.as_ref()) {
            let current = self.grader_version(&of_graders.selection.project, rule, name).await?;
            grader_version = current.or(grader_version);
        }

        human.retain(|score| score.rule.is_none() || score.rule == rule);
        let trace_ids = Some(human.iter().map(|score| score.target.trace_id).collect());
        let reviewed = ScoreQuery { trace_ids, rule: rule.clone(), ..of_graders };
        let mut graded = latest_by_target(self.store.scores.list(&reviewed, None, 5 * MAX_COMPARED).await?);
        let pair = |(key, human)| Some((graded.remove(&key)?, human));
        let mut pairs: Vec<(Score, Score)> = latest_by_target(human).into_iter().filter_map(pair).collect();
        let scored_by_both = pairs.len() as u64;
        pairs.retain(|(grader, _)| grader.grader_version == grader_version);
        let compared = compare(pairs);
        Ok(Calibration {
            name: name.to_owned(),
            rule,
            rules: rules.into_iter().collect(),
            grader_version,
            left_out: scored_by_both - compared.agreement.samples,
            ..compared
        })
    }
}

fn latest_by_target(mut scores: Vec<Score>) -> HashMap<String, Score> {
    scores.retain(|score| score.value.is_some() || score.label.is_some() || score.passed.is_some());
    scores.sort_by_key(|score| score.created_at);
    scores.into_iter().map(|score| (score.target.key(), score)).collect()
}

/// A pass that is written as 1 is no point on a scale.
fn number(score: &Score) -> Option<f64> {
    score.value.filter(|_| score.label.as_deref().and_then(Score::verdict_of_label).is_none())
}

fn has_own_label(score: &Score) -> bool {
    score.label.as_deref().is_some_and(|label| Score::verdict_of_label(label).is_none())
}

/// People may have answered a grader of numbers or labels with passes and failures.
fn kind_of(pairs: &[(Score, Score)]) -> ScoreKind {
    let is_on_scale =
        |score: &Score| score.scale.is_some() || (score.label.is_none() && score.verdict().is_none());
    let are_numbers = |(grader, human): &(Score, Score)| {
        number(grader).zip(number(human)).is_some() && (is_on_scale(grader) || is_on_scale(human))
    };
    let are_labels = |(grader, human): &(Score, Score)| {
        grader.label.is_some()
            && (has_own_label(human) || (human.label.is_some() && grader.verdict().is_none()))
    };
    match () {
        () if pairs.iter().any(are_numbers) => ScoreKind::Scale,
        () if pairs.iter().any(are_labels) => ScoreKind::Label,
        () => ScoreKind::PassFail,
    }
}

fn compare(pairs: Vec<(Score, Score)>) -> Calibration {
    let kind = kind_of(&pairs);
    let answer = |score: &Score| match kind {
        ScoreKind::PassFail => score.verdict().map(|passed| Score::verdict_label(passed).to_owned()),
        ScoreKind::Scale => number(score).map(|number| number.to_string()),
        ScoreKind::Label => score.label.as_deref().map(str::to_lowercase),
    };
    let (mut answers, mut numbers, mut disagreements) = (Vec::new(), Vec::new(), Vec::new());
    for (grader, human) in pairs {
        let Some(both) = answer(&grader).zip(answer(&human)) else { continue };
        numbers.extend(grader.value.zip(human.value).filter(|_| kind == ScoreKind::Scale));
        if both.0 != both.1 {
            disagreements.push(Disagreement { grader, human });
        }
        answers.push(both);
    }
    answers.sort();
    disagreements.sort_by_key(|pair| std::cmp::Reverse(pair.human.created_at));
    let agreeing = mean(answers.iter().map(|(grader, human)| f64::from(grader == human)));
    let differences = Vec::from_iter(numbers.iter().map(|(grader, human)| grader - human));
    let count = |same: &[(String, String)]| AnswerPair {
        grader: same[0].0.clone(),
        human: same[0].1.clone(),
        count: same.len() as u64,
    };
    Calibration {
        name: String::new(),
        rule: None,
        rules: Vec::new(),
        grader_version: None,
        kind,
        agreement: Estimate::of_share(agreeing.unwrap_or(0.0), answers.len() as u64),
        kappa: cohens_kappa(&answers),
        weighted_kappa: weighted_kappa(&numbers),
        difference: (kind == ScoreKind::Scale).then(|| Estimate::of_values(&differences)),
        left_out: 0,
        table: answers.chunk_by(PartialEq::eq).map(count).collect(),
        disagreements,
    }
}
