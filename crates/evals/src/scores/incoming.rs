//! A score as it is sent, and its checks.

use serde::Deserialize;
use spanledger_model::{
    Project, Scale, Score, ScoreId, ScoreSource, ScoreTarget, SpanId, TargetKind, Timestamp, TraceId,
};
use utoipa::ToSchema;

use crate::error::{check_name, require};
use crate::{EvalError, Result};

const MAX_EXPLANATION_LENGTH: usize = 100_000;

#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewScore {
    pub name: String,
    pub trace_id: Option<TraceId>,
    pub span_id: Option<SpanId>,
    /// Scores the whole session, when there is no `trace_id`.
    pub session_id: Option<String>,
    /// A number, or `true` for 1 and `false` for 0.
    #[serde(deserialize_with = "number_or_flag")]
    pub value: Option<f64>,
    pub label: Option<String>,
    /// The lowest and the highest value, such as `[1, 5]`. With it, 1 is not taken for a pass.
    pub scale: Option<Scale>,
    /// Whether this number or label passes.
    pub passed: Option<bool>,
    pub explanation: Option<String>,
    /// Why your grader could not decide. Such a score has no value, and counts in no mean.
    pub error: Option<String>,
    pub grader_version: Option<String>,
    /// On a person's score, the rule whose grader it answers. Left out, it answers all graders of this name.
    pub rule: Option<String>,
    pub source: ScoreSource,
    /// Tells apart scores of one name, source and target. Without it, a later one replaces the earlier.
    pub key: Option<String>,
}

impl NewScore {
    /// With a target that holds only its ids.
    pub(super) fn checked(self, project: &Project, person: &str) -> Result<Score> {
        let created_at = Timestamp::now();
        let target = ScoreTarget { start_time: created_at, ..ScoreTarget::default() };
        // The id must not depend on whether the trace had arrived, which decides whether a span is known as a call.
        let (place, target) = match (self.trace_id, self.session_id) {
            (Some(trace_id), _) => (
                format!("{trace_id}:{}", self.span_id.unwrap_or_default()),
                ScoreTarget { trace_id, span_id: self.span_id, ..target },
            ),
            (None, session_id @ Some(_)) => {
                let target = ScoreTarget { kind: TargetKind::Session, session_id, ..target };
                (target.key(), target)
            }
            (None, None) => return Err(EvalError::Invalid("Give a `trace_id` or a `session_id`.".into())),
        };
        let author = (self.source == ScoreSource::Human).then(|| person.to_owned());
        require!(
            self.rule.is_none() || author.is_some(),
            "Only a score with the source `human` takes a `rule`."
        );
        let key = self.key.or_else(|| self.explanation.clone().filter(|_| self.name == Score::NOTE));
        let mut parts = vec![
            "api",
            &place,
            &self.name,
            self.source.into(),
            author.as_deref().unwrap_or(""),
            key.as_deref().unwrap_or(""),
        ];
        parts.extend(self.rule.as_deref());
        let score = Score {
            id: ScoreId::of(project, &parts),
            name: self.name,
            target,
            value: self.value,
            label: self.label,
            scale: self.scale,
            passed: self.passed,
            explanation: self.explanation,
            error: self.error,
            source: self.source,
            author,
            rule: self.rule,
            grader_version: self.grader_version,
            created_at,
            ..Score::default()
        };
        check_score(&score).map(|()| score)
    }
}

fn number_or_flag<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    let value = Option::<serde_json::Value>::deserialize(deserializer)?;
    let read = |value: serde_json::Value| value.as_f64().or(value.as_bool().map(f64::from));
    let refusal = || serde::de::Error::custom("expected a number, true or false. Send a category as `label`");
    value.map(|value| read(value).ok_or_else(refusal)).transpose()
}

pub fn check_score(score: &Score) -> Result<()> {
    check_name("a score", &score.name)?;
    score.label.iter().try_for_each(|label| check_name("a label", label))?;
    score
        .rule
        .iter()
        .chain(&score.grader_version)
        .try_for_each(|name| check_name("a rule or a grader's version", name))?;
    let texts = || score.explanation.iter().chain(&score.text).chain(&score.error);
    let has_result = score.value.is_some() || score.label.is_some() || score.passed.is_some();
    require!(
        has_result || texts().next().is_some(),
        "A score needs a `value`, a `label` or an `explanation`."
    );
    require!(
        !has_result || score.error.is_none(),
        "A score with an `error` has no `value`, `label` or `passed`."
    );
    if let Some(scale) = score.scale {
        require!(scale.is_valid(), "Write `scale` as the lowest and the highest number, such as [1, 5].");
        require!(
            score.value.is_none_or(|value| scale.contains(value)),
            "`value` must be on the scale from {scale}."
        );
    }
    require!(
        score.value.is_none_or(|value| value.abs() <= Score::MAX_VALUE),
        "`value` must be a number within ±{:e}.",
        Score::MAX_VALUE
    );
    let metadata_bytes = score.metadata.as_ref().map_or(0, |metadata| metadata.to_string().len());
    require!(
        texts().map(String::len).chain([metadata_bytes]).all(|bytes| bytes <= MAX_EXPLANATION_LENGTH),
        "A score's `explanation`, text and metadata may each have up to {MAX_EXPLANATION_LENGTH} bytes."
    );
    Ok(())
}
