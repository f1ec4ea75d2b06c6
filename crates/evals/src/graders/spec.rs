//! Graders as users write them, in TOML or JSON.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use spanledger_model::{ContentHash, Money, Project};
use utoipa::ToSchema;

use super::Marking;

const VERSION_DIGITS: usize = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GraderSpec {
    /// The name of its scores. Left out, it is the judge's rubric, the HTTP grader's endpoint or the type.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(flatten)]
    pub marking: Marking,
    #[serde(flatten)]
    pub check: Check,
}

impl GraderSpec {
    pub fn name(&self) -> &str {
        let default = match &self.check {
            Check::Judge(JudgeSpec { rubric: Some(rubric), .. }) => rubric.into(),
            Check::Http { endpoint, .. } => endpoint.as_str(),
            check => check.into(),
        };
        self.name.as_deref().unwrap_or(default)
    }

    /// Whether a score's name is only a type of grader, such as `contains`, and so means another thing in each rule.
    pub fn is_type_name(name: &str) -> bool {
        <Check as strum::VariantNames>::VARIANTS.contains(&name)
    }

    /// A hash of all that decides its grades. `model` is the one that a judge asks.
    pub(super) fn version(&self, model: Option<&str>) -> String {
        let text = serde_json::json!([Self { name: None, ..self.clone() }, model]).to_string();
        ContentHash::of(&Project::default(), text.as_bytes()).to_string()[..VERSION_DIGITS].to_owned()
    }
}

impl From<Check> for GraderSpec {
    fn from(check: Check) -> Self {
        Self { name: None, marking: Marking::default(), check }
    }
}

/// Where `expected` is left out, it is that of the dataset's case.
#[serde_with::skip_serializing_none]
#[derive(
    Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema, strum::IntoStaticStr, strum::VariantNames,
)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
#[strum(serialize_all = "snake_case")]
pub enum Check {
    Exact {
        expected: Option<String>,
        #[serde(default)]
        ignore_case: bool,
    },
    Contains {
        expected: Option<String>,
        #[serde(default)]
        ignore_case: bool,
        /// Pass when it is not there.
        #[serde(default)]
        absent: bool,
    },
    Regex {
        pattern: String,
        #[serde(default)]
        absent: bool,
    },
    Fuzzy {
        expected: Option<String>,
        /// From 0 to 1; 0.8 if left out.
        min_similarity: Option<f64>,
    },
    Number {
        expected: Option<f64>,
        #[serde(default)]
        tolerance: f64,
        /// As a share of the expected number.
        #[serde(default)]
        relative_tolerance: f64,
    },
    JsonSchema {
        schema: Value,
    },
    Tools(ToolsSpec),
    Limits(LimitsSpec),
    Judge(JudgeSpec),
    Command(CommandSpec),
    Http {
        /// A name under `[evals.graders]` in the server's configuration.
        endpoint: String,
        /// Change it when the code behind the endpoint changes, so that a backfill grades again.
        version: Option<String>,
    },
}

/// The server never runs it. Whoever makes the run does, and sends what it printed with each trial.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CommandSpec {
    /// The program and its arguments.
    pub command: Vec<String>,
    /// 60 if left out.
    pub timeout_seconds: Option<f64>,
}

impl CommandSpec {
    /// `None` unless it is a length of time above zero.
    pub fn timeout(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.timeout_seconds.unwrap_or(60.0))
            .ok()
            .filter(|timeout| !timeout.is_zero())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ToolsSpec {
    /// Left out, it is `expected_tools` in the case's metadata.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected: Option<Vec<ToolPattern>>,
    pub forbidden: Vec<ToolPattern>,
    pub order: ToolOrder,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, deny_unknown_fields, expecting = "a tool's name, or a table with `name` and `arguments`")]
pub enum ToolPattern {
    Name(String),
    /// The call must have these arguments, and may have more.
    WithArguments {
        name: String,
        arguments: Option<Value>,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ToolOrder {
    #[default]
    Any,
    /// Other calls may lie between.
    InOrder,
    /// These calls and no others.
    Exact,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LimitsSpec {
    /// Model calls.
    pub max_steps: Option<u64>,
    pub max_tool_calls: Option<u64>,
    /// How often one tool may be called with the same arguments.
    pub max_repeats: Option<u64>,
    pub max_latency_ms: Option<f64>,
    pub max_cost_usd: Option<Money>,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct JudgeSpec {
    /// A name from the server's configuration. It may be left out where there is only one.
    pub endpoint: Option<String>,
    /// In place of the endpoint's own.
    pub model: Option<String>,
    pub rubric: Option<Rubric>,
    /// Your own rubric, or an addition to a built-in one.
    pub instructions: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Rubric {
    Correctness,
    Groundedness,
    Trajectory,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct GraderFile {
    #[serde(default)]
    graders: Vec<GraderSpec>,
}

/// Reads `[[graders]]` tables, or the same as a JSON object.
pub fn graders_from_text(text: &str) -> crate::Result<Vec<GraderSpec>> {
    let text = text.trim_start_matches('\u{feff}');
    let file: Result<GraderFile, String> = match text.trim_start().starts_with('{') {
        true => serde_json::from_str(text).map_err(|error| error.to_string()),
        false => toml::from_str(text).map_err(|error| error.to_string()),
    };
    Ok(file
        .map_err(|error| crate::EvalError::Invalid(format!("The graders cannot be read. {error}")))?
        .graders)
}

/// TOML, or JSON for the graders that TOML cannot hold, such as one with a null in it.
pub fn graders_to_text(graders: &[GraderSpec]) -> String {
    if graders.is_empty() {
        return String::new();
    }
    let file = GraderFile { graders: graders.to_vec() };
    let is_faithful = |text: &String| graders_from_text(text).is_ok_and(|read| read == graders);
    toml::to_string(&file)
        .ok()
        .filter(is_faithful)
        .unwrap_or_else(|| format!("{:#}", serde_json::json!(file)))
}
