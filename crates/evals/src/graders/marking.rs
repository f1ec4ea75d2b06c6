//! The three types of score, and what passes in each.

use std::collections::HashSet;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use spanledger_model::{Grade, Scale, Score};
use utoipa::ToSchema;

use crate::EvalError;
use crate::error::is_name;
use crate::text::{excerpt, listed};

const MAX_LABELS: usize = 50;

/// With neither `scale` nor `labels`, a grader gives a pass or a failure. With either and no `pass_` key, it only measures.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Marking {
    pub scale: Option<Scale>,
    /// The lowest number on the scale that passes.
    pub pass_min: Option<f64>,
    /// The highest number on the scale that passes.
    pub pass_max: Option<f64>,
    pub labels: Option<Vec<String>>,
    /// The labels that pass.
    pub pass_labels: Option<Vec<String>>,
}

/// What a judge or a person chooses from.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Answers {
    #[default]
    PassFail,
    /// `None` takes any number.
    Scale(Option<Scale>),
    Labels(Vec<String>),
    /// Those that were given so far. No grader lists them, so there may be others.
    SeenLabels(Vec<String>),
    /// Nothing says yet what type the score has.
    Any,
}

impl Marking {
    pub fn answers(&self) -> Answers {
        match (self.scale, &self.labels) {
            (Some(scale), _) => Answers::Scale(Some(scale)),
            (None, Some(labels)) => Answers::Labels(labels.clone()),
            (None, None) => Answers::PassFail,
        }
    }

    /// Whether its grades are passes and failures too.
    pub fn decides(&self) -> bool {
        self.answers() == Answers::PassFail
            || self.pass_min.or(self.pass_max).is_some()
            || self.pass_labels.is_some()
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let labels = self.labels.as_deref().unwrap_or_default();
        let distinct: HashSet<String> =
            labels.iter().filter(|label| is_name(label)).map(|label| label.to_lowercase()).collect();
        let mut limits = self.pass_min.iter().chain(&self.pass_max);
        let mistake = match self {
            Self { scale: Some(_), labels: Some(_), .. } => "set `scale` or `labels`, but not both.",
            Self { scale: Some(scale), .. } if !scale.is_valid() => {
                "write `scale` as the lowest and the highest number, such as [1, 5]."
            }
            Self { labels: Some(_), .. }
                if distinct.len() != labels.len() || !(2..=MAX_LABELS).contains(&labels.len()) =>
            {
                return Err(format!("`labels` needs 2 to {MAX_LABELS} different names."));
            }
            _ if !limits.all(|limit| self.scale.is_some_and(|scale| scale.contains(*limit))) => {
                "`pass_min` and `pass_max` need a `scale`, and must lie on it."
            }
            Self { pass_min: Some(min), pass_max: Some(max), .. } if min > max => {
                "`pass_min` is above `pass_max`, so nothing could pass."
            }
            Self { pass_labels: Some(passing), .. }
                if passing.is_empty() || !passing.iter().all(|label| labels.contains(label)) =>
            {
                "`pass_labels` must list some of the `labels`."
            }
            _ => return Ok(()),
        };
        Err(mistake.into())
    }

    /// An answer that does not fit is an error.
    pub(super) fn grade(
        &self,
        value: Option<f64>,
        label: Option<String>,
        reason: String,
    ) -> Result<Grade, String> {
        let mut grade = Grade { value, label, reason, ..Grade::default() };
        if let Some(labels) = &self.labels {
            let label = listed_label(labels, grade.label.as_deref().ok_or("The grader gave no `label`.")?)?;
            let passed = self.pass_labels.as_ref().map(|passing| passing.contains(&label));
            return Ok(Grade { passed, value: None, label: Some(label), ..grade });
        }
        if let Some(scale) = self.scale {
            let value = on_scale(scale, value.ok_or("The grader gave no number as its `value`.")?)?;
            let passes =
                self.pass_min.is_none_or(|min| value >= min) && self.pass_max.is_none_or(|max| value <= max);
            return Ok(Grade { passed: self.decides().then_some(passes), ..grade });
        }
        let said = grade.label.take_if(|label| Score::verdict_of_label(label).is_some());
        let passed = match (said.and_then(|label| Score::verdict_of_label(&label)), value) {
            (Some(passed), _) => passed,
            (None, Some(share @ 0.0..=1.0)) => share >= 0.5,
            (None, Some(value)) => {
                return Err(format!(
                    "The grader gave {value}, which is not from 0 to 1. Give it a `scale`, such as [1, 5]."
                ));
            }
            (None, None) => {
                return Err("The grader gave no `value`. If it gives only a label, list its `labels`.".into());
            }
        };
        Ok(Grade { passed: Some(passed), ..grade })
    }
}

fn listed_label(labels: &[String], given: &str) -> Result<String, String> {
    let found = labels.iter().find(|label| label.to_lowercase() == given.trim().to_lowercase());
    found
        .cloned()
        .ok_or_else(|| format!("“{}” is not one of the labels {}.", excerpt(given, 100), listed(labels)))
}

fn on_scale(scale: Scale, value: f64) -> Result<f64, String> {
    if scale.contains(value) { Ok(value) } else { Err(format!("{value} is not on the scale from {scale}.")) }
}

impl Answers {
    /// What a person typed or chose, as the value, the label and the scale of a score.
    pub fn read(&self, typed: &str) -> crate::Result<Score> {
        let number = typed.parse().ok().filter(|number: &f64| number.is_finite());
        let score = match (self, Score::verdict_of_label(typed), number) {
            (Self::Labels(labels), verdict, _)
                if verdict.is_none() || listed_label(labels, typed).is_ok() =>
            {
                listed_label(labels, typed).map(|label| Score { label: Some(label), ..Score::default() })
            }
            (_, Some(passed), _) => Ok(Score {
                value: Some(passed.into()),
                label: Some(Score::verdict_label(passed).into()),
                ..Score::default()
            }),
            (Self::Scale(Some(scale)), _, Some(number)) => on_scale(*scale, number).map(|value| Score {
                value: Some(value),
                scale: Some(*scale),
                ..Score::default()
            }),
            (Self::PassFail, ..) => {
                Err("This score is a pass or a fail. For another type, use another name.".into())
            }
            (Self::Any | Self::Scale(None), _, Some(_)) => Ok(Score { value: number, ..Score::default() }),
            (Self::Scale(_), ..) => {
                Err(format!("This score is a number, and “{}” is not.", excerpt(typed, 100)))
            }
            _ => Ok(Score { label: Some(typed.to_owned()), ..Score::default() }),
        };
        score.map_err(EvalError::Invalid)
    }
}

/// `1-5`, `1 to 5`, or labels between commas.
impl FromStr for Answers {
    type Err = EvalError;

    fn from_str(text: &str) -> crate::Result<Self> {
        let ends = text.split_once(" to ").or_else(|| text.rsplit_once(['-', '–']));
        let scale =
            ends.and_then(|(min, max)| Some(Scale([min.trim().parse().ok()?, max.trim().parse().ok()?])));
        let labels = scale.is_none().then(|| text.split(',').map(|label| label.trim().to_owned()).collect());
        let marking = Marking { scale, labels, ..Marking::default() };
        let advice = "Write the answers as a scale, such as `1-5`, or as different labels between commas.";
        marking.check().map(|()| marking.answers()).map_err(|_| EvalError::Invalid(advice.into()))
    }
}
