//! Graders give a pass or a failure, a number or a label, with a reason. One that lacks what it needs gives an error, never a failure.

mod activity;
mod answer;
mod judge;
mod marking;
mod own;
mod recording;
mod spec;
#[cfg(test)]
mod tests;
mod verdict;

use std::collections::HashSet;
use std::sync::Arc;

pub use marking::{Answers, Marking};
pub(crate) use own::GraderEndpoint;
pub use own::{CommandResult, GraderEndpointConfig, GraderInput};
use spanledger_cpu::compute;
use spanledger_model::{Case, Grade, Project};
pub use spec::{
    Check, CommandSpec, GraderSpec, JudgeSpec, LimitsSpec, Rubric, ToolOrder, ToolPattern, ToolsSpec,
    graders_from_text, graders_to_text,
};

use self::judge::Judge;
use crate::error::{check_name, require};
use crate::provider::Endpoints;
use crate::text::listed;
use crate::{EvalError, Result, Transcript};

const MAX_GRADERS: usize = 50;
const MAX_REASON_LENGTH: usize = 4000;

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
    pub command_results: Vec<CommandResult>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Setting {
    /// There is no case to take an expected answer from.
    Traffic,
    /// The server runs them, or keeps them for later runs.
    Dataset,
    /// The caller brought them, and runs the commands among them.
    Run,
}

enum Method {
    Code(CodeCheck),
    Judge(Judge),
    Command,
    Http(Arc<GraderEndpoint>),
}

/// A grader that is checked and ready to run.
pub(crate) struct Grader {
    pub name: String,
    pub version: String,
    pub marking: Marking,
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
            let method = method(spec, setting, endpoints)
                .map_err(|cause| EvalError::Invalid(format!("Grader `{name}`: {cause}")))?;
            let model = if let Method::Judge(judge) = &method { Some(judge.model.as_str()) } else { None };
            Ok(Self {
                name: name.to_owned(),
                version: spec.version(model),
                marking: spec.marking.clone(),
                method,
            })
        };
        specs.iter().map(prepare).collect()
    }

    /// It calls a model or a server.
    pub fn is_remote(&self) -> bool {
        matches!(self.method, Method::Judge(_) | Method::Http(_))
    }

    /// The model of a judge that has no price.
    pub fn unpriced_model(&self) -> Option<&str> {
        let Method::Judge(judge) = &self.method else { return None };
        Some(judge.model.as_str()).filter(|model| !judge.endpoint.has_price(model))
    }

    pub async fn grade(&self, project: &Project, subject: &Arc<Subject>) -> Result<Grade> {
        let (mut judge, mut cost_usd) = (None, None);
        let outcome = match &self.method {
            Method::Code(check) => {
                let (check, subject) = (check.clone(), subject.clone());
                let verdict = compute(move || check(&subject)).await?;
                verdict.map(|(passed, reason)| Grade { passed: Some(passed), reason, ..Grade::default() })
            }
            Method::Judge(asked) => {
                let outcome;
                (outcome, cost_usd) = asked.ask(project, &self.name, subject).await;
                judge = Some(asked.model.clone());
                outcome
            }
            Method::Command => match subject.command_results.iter().find(|result| result.name == self.name) {
                None => Err("The trial came without this command's result.".into()),
                Some(CommandResult { error: Some(error), .. }) => Err(error.clone()),
                Some(result) => own::read_reply(&result.printed, &self.marking),
            },
            Method::Http(endpoint) => {
                let reply = endpoint.ask(&GraderInput::from(&**subject)).await;
                reply.and_then(|reply| own::read_reply(&reply, &self.marking))
            }
        };
        let grade = outcome.unwrap_or_else(|reason| Grade { reason, ..Grade::default() });
        Ok(Grade { name: self.name.clone(), judge, cost_usd, ..grade })
    }
}

fn method(
    GraderSpec { check, marking, .. }: &GraderSpec,
    setting: Setting,
    endpoints: &Endpoints,
) -> Result<Method, String> {
    marking.check()?;
    if *marking != Marking::default()
        && !matches!(check, Check::Judge(_) | Check::Command(_) | Check::Http { .. })
    {
        return Err("only the types `judge`, `command` and `http` take a `scale` or `labels`.".into());
    }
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
        Check::Judge(spec) => return Judge::new(&spec, marking, endpoints).map(Method::Judge),
        Check::Command(spec) => return command(&spec, setting),
        Check::Http { endpoint, .. } => {
            let known = listed(endpoints.graders.keys());
            let unknown =
                || format!("the server's configuration has no [evals.graders.{endpoint}]. It has: {known}.");
            return endpoints.graders.get(&endpoint).cloned().map(Method::Http).ok_or_else(unknown);
        }
    }))
}

/// A command that the server kept would let anyone who can edit it run code on other people's machines.
fn command(spec: &CommandSpec, setting: Setting) -> Result<Method, String> {
    let mistake = match setting {
        Setting::Traffic => "the server never runs a command. Serve it over HTTP, and use the type `http`.",
        Setting::Dataset => {
            "the server neither runs nor keeps a command. Put it in a file for `spanledger eval run --graders`."
        }
        Setting::Run if spec.command.first().is_none_or(String::is_empty) => {
            r#"write `command` as a list, such as ["python3", "grade.py"]."#
        }
        Setting::Run if spec.timeout().is_none() => "`timeout_seconds` must be above 0.",
        Setting::Run => return Ok(Method::Command),
    };
    Err(mistake.into())
}

pub(crate) fn needs_a_case(check: &Check) -> bool {
    match check {
        Check::Exact { expected, .. } | Check::Contains { expected, .. } | Check::Fuzzy { expected, .. } => {
            expected.is_none()
        }
        Check::Number { expected, .. } => expected.is_none(),
        Check::Tools(spec) => spec.expected.is_none() && spec.forbidden.is_empty(),
        Check::Regex { .. }
        | Check::JsonSchema { .. }
        | Check::Limits(_)
        | Check::Judge(_)
        | Check::Command(_)
        | Check::Http { .. } => false,
    }
}
