//! Graders give a pass or a failure with its reason. One that lacks what it needs gives an error, never a failure.

mod activity;
mod answer;
mod judge;
mod spec;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::sync::Arc;

use spanledger_cpu::compute;
use spanledger_model::{Case, Grade, Project};
pub use spec::{
    Check, GraderSpec, JudgeSpec, LimitsSpec, Rubric, ToolOrder, ToolPattern, ToolsSpec, graders_from_text,
    graders_to_text,
};

use self::judge::Judge;
use crate::error::{check_name, require};
use crate::provider::Endpoints;
use crate::{EvalError, Result, Transcript};

const MAX_GRADERS: usize = 50;

/// Whether it passed and why, or why that cannot be told.
type Verdict = Result<(bool, String), String>;
type CodeCheck = Arc<dyn Fn(&Subject) -> Verdict + Send + Sync>;

/// What is graded.
#[derive(Default)]
pub(crate) struct Subject {
    pub transcript: Transcript,
    pub case: Option<Case>,
    /// As the caller timed it, which wins over the trace.
    pub duration_ms: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Setting {
    /// There is no case to take an expected answer from.
    Traffic,
    Dataset,
}

enum Method {
    Code(CodeCheck),
    Judge(Judge),
}

/// A grader that is checked and ready to run.
pub(crate) struct Grader {
    pub name: String,
    method: Method,
}

impl Grader {
    pub fn prepare_all(specs: &[GraderSpec], setting: Setting, endpoints: &Endpoints) -> Result<Vec<Self>> {
        require!((1..=MAX_GRADERS).contains(&specs.len()), "Give 1 to {MAX_GRADERS} graders.");
        let mut names = HashSet::new();
        let prepare = |spec| {
            let name = GraderSpec::name(spec);
            check_name("a grader", name)?;
            require!(names.insert(name), "Two graders are named `{name}`. Give each its own `name`.");
            let method = method(&spec.check, setting, endpoints)
                .map_err(|cause| EvalError::Invalid(format!("Grader `{name}`: {cause}")))?;
            Ok(Self { name: name.to_owned(), method })
        };
        specs.iter().map(prepare).collect()
    }

    pub async fn grade(&self, project: &Project, subject: &Arc<Subject>) -> Result<Grade> {
        let named = Grade { name: self.name.clone(), ..Grade::default() };
        let (verdict, grade) = match &self.method {
            Method::Code(check) => {
                let (check, subject) = (check.clone(), subject.clone());
                (compute(move || check(&subject)).await?, named)
            }
            Method::Judge(judge) => {
                let (verdict, cost_usd) = judge.ask(project, &self.name, subject).await;
                (verdict, Grade { judge: Some(judge.model.clone()), cost_usd, ..named })
            }
        };
        let (passed, reason) =
            verdict.map_or_else(|cause| (None, cause), |(passed, why)| (Some(passed), why));
        Ok(Grade { passed, reason, ..grade })
    }
}

fn method(check: &Check, setting: Setting, endpoints: &Endpoints) -> Result<Method, String> {
    if setting == Setting::Traffic && needs_a_case(check) {
        return Err("set `expected`, because live traffic has no case to take it from.".into());
    }
    Ok(Method::Code(match check.clone() {
        Check::Exact { expected, ignore_case } => answer::exact(expected, ignore_case),
        Check::Contains { expected, ignore_case, absent } => answer::contains(expected, ignore_case, absent),
        Check::Regex { pattern, absent } => answer::regex(&pattern, absent)?,
        Check::Fuzzy { expected, min_similarity } => answer::fuzzy(expected, min_similarity)?,
        Check::Number { expected, tolerance, relative_tolerance } => {
            answer::number(expected, tolerance, relative_tolerance)?
        }
        Check::JsonSchema { schema } => answer::json_schema(&schema)?,
        Check::Tools(spec) => activity::tools(spec),
        Check::Limits(spec) => activity::limits(spec)?,
        Check::Judge(spec) => return Judge::new(&spec, endpoints).map(Method::Judge),
    }))
}

fn needs_a_case(check: &Check) -> bool {
    match check {
        Check::Exact { expected, .. } | Check::Contains { expected, .. } | Check::Fuzzy { expected, .. } => {
            expected.is_none()
        }
        Check::Number { expected, .. } => expected.is_none(),
        Check::Tools(spec) => spec.expected.is_none() && spec.forbidden.is_empty(),
        Check::Regex { .. } | Check::JsonSchema { .. } | Check::Limits(_) | Check::Judge(_) => false,
    }
}
