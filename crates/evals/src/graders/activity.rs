//! Checks on the work behind an answer: the tools that it used, and what it took.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use super::{CodeCheck, LimitsSpec, Subject, ToolOrder, ToolPattern, ToolsSpec, Verdict};
use crate::text::excerpt;
use crate::{Activity, ToolUse};

impl Subject {
    fn activity(&self) -> Result<&Activity, String> {
        let missing =
            "No trace arrived. The app must continue the trace that TRACEPARENT names, and export it.";
        self.transcript.activity.as_ref().ok_or_else(|| missing.into())
    }

    /// A spreadsheet's cell holds them as JSON, or as names between commas.
    fn expected_tools(&self) -> Result<Option<Vec<ToolPattern>>, String> {
        let listed = self.case.as_ref().and_then(|case| case.metadata.get("expected_tools"));
        let read = |listed: &Value| match listed.as_str().map(str::trim) {
            Some(text) if text.starts_with('[') => serde_json::from_str(text),
            Some(text) => Ok(text.split(',').map(|name| ToolPattern::Name(name.trim().into())).collect()),
            None => serde_json::from_value(listed.clone()),
        };
        listed
            .map(read)
            .transpose()
            .map_err(|error| format!("The case's `expected_tools` cannot be read: {error}."))
    }
}

impl ToolPattern {
    fn parts(&self) -> (&str, Option<&Value>) {
        match self {
            Self::Name(name) => (name, None),
            Self::WithArguments { name, arguments } => (name, arguments.as_ref()),
        }
    }

    fn matches(&self, used: &ToolUse) -> bool {
        let (name, arguments) = self.parts();
        name == used.name
            && arguments
                .is_none_or(|wanted| used.arguments.as_ref().is_some_and(|given| is_part_of(wanted, given)))
    }

    fn describe(&self) -> String {
        let (name, arguments) = self.parts();
        arguments.map_or_else(|| format!("`{name}`"), |arguments| format!("`{name}` with {arguments}"))
    }
}

fn is_part_of(wanted: &Value, given: &Value) -> bool {
    match (wanted, given) {
        (Value::Object(wanted), Value::Object(given)) => {
            wanted.iter().all(|(key, part)| given.get(key).is_some_and(|whole| is_part_of(part, whole)))
        }
        (Value::Number(wanted), Value::Number(given)) if wanted.is_f64() || given.is_f64() => {
            wanted.as_f64() == given.as_f64()
        }
        _ => wanted == given,
    }
}

pub(super) fn tools(spec: ToolsSpec) -> CodeCheck {
    Arc::new(move |subject| {
        let uses = &subject.activity()?.tool_uses;
        let expected =
            if spec.expected.is_some() { spec.expected.clone() } else { subject.expected_tools()? };
        if expected.is_none() && spec.forbidden.is_empty() {
            return Err("Neither the grader nor the case's `expected_tools` names a tool.".into());
        }
        for (name, arguments) in expected.iter().flatten().chain(&spec.forbidden).map(ToolPattern::parts) {
            if arguments.is_some() && uses.iter().any(|used| used.name == name && used.arguments.is_none()) {
                return Err(format!("The arguments of `{name}` were not recorded."));
            }
        }
        let forbidden = spec.forbidden.iter().find(|pattern| uses.iter().any(|used| pattern.matches(used)));
        let fault = forbidden.map(|pattern| format!("{} is forbidden.", pattern.describe()));
        let fault = fault.or_else(|| missing_tool(&expected?, uses, spec.order));
        let names: Vec<&str> = uses.iter().map(|used| used.name.as_str()).collect();
        let called = if names.is_empty() { "nothing".into() } else { names.join(", ") };
        let called = format!("Called: {}.", excerpt(&called, 300));
        Ok((fault.is_none(), fault.map_or(called.clone(), |fault| format!("{fault} {called}"))))
    })
}

fn missing_tool(expected: &[ToolPattern], uses: &[ToolUse], order: ToolOrder) -> Option<String> {
    if order == ToolOrder::Any {
        let mut holders = vec![None; uses.len()];
        let mut unmatched = (0..expected.len())
            .filter(|pattern| !assign(*pattern, expected, uses, &mut holders, &mut vec![false; uses.len()]));
        return unmatched.next().map(|pattern| format!("{} was not called.", expected[pattern].describe()));
    }
    let mut rest = uses.iter();
    if let Some(pattern) = expected.iter().find(|pattern| !rest.any(|used| pattern.matches(used))) {
        return Some(format!("{} was not called in the expected order.", pattern.describe()));
    }
    (order == ToolOrder::Exact && uses.len() != expected.len())
        .then(|| format!("Expected {} tool calls, got {}.", expected.len(), uses.len()))
}

/// Gives a pattern a call of its own, moving others where needed: a loose pattern must not take the only call that fits
/// a strict one.
fn assign(
    pattern: usize,
    expected: &[ToolPattern],
    uses: &[ToolUse],
    holders: &mut [Option<usize>],
    tried: &mut [bool],
) -> bool {
    for (index, used) in uses.iter().enumerate() {
        if !expected[pattern].matches(used) || std::mem::replace(&mut tried[index], true) {
            continue;
        }
        if holders[index].is_none_or(|holder| assign(holder, expected, uses, holders, tried)) {
            holders[index] = Some(pattern);
            return true;
        }
    }
    false
}

pub(super) fn limits(spec: LimitsSpec) -> Result<CodeCheck, String> {
    if spec == LimitsSpec::default() {
        return Err(
            "set one of `max_steps`, `max_tool_calls`, `max_repeats`, `max_latency_ms` and `max_cost_usd`."
                .into(),
        );
    }
    Ok(Arc::new(move |subject| check_limits(&spec, subject)))
}

fn check_limits(spec: &LimitsSpec, subject: &Subject) -> Verdict {
    let count = |limit: Option<u64>| limit.map(|limit| limit as f64);
    let activity = subject.activity();
    let measure = |read: fn(&Activity) -> f64| activity.clone().map(read);
    let latency = subject.duration_ms.map_or_else(|| measure(|activity| activity.duration_ms), Ok);
    let measures = [
        ("steps", measure(|activity| activity.model_calls as f64), count(spec.max_steps)),
        ("tool calls", measure(|activity| activity.tool_uses.len() as f64), count(spec.max_tool_calls)),
        ("repeats of one tool call", measure(most_repeats), count(spec.max_repeats)),
        ("ms", latency.map(f64::round), spec.max_latency_ms),
        ("USD", measure(|activity| activity.cost_usd.usd()), spec.max_cost_usd.map(|cost| cost.usd())),
    ];
    let (mut exceeded, mut kept) = (Vec::new(), Vec::new());
    for (unit, value, limit) in measures {
        let Some(limit) = limit else { continue };
        let value = value?;
        if value > limit { &mut exceeded } else { &mut kept }.push(format!("{value} {unit} (limit {limit})"));
    }
    if !exceeded.is_empty() {
        return Ok((false, format!("Over: {}.", exceeded.join(", "))));
    }
    if spec.max_cost_usd.is_some() && activity?.unpriced_calls > 0 {
        return Err("The cost is unknown, because a call has no price.".into());
    }
    Ok((true, format!("Within: {}.", kept.join(", "))))
}

fn most_repeats(activity: &Activity) -> f64 {
    let mut counts: HashMap<_, u32> = HashMap::new();
    for used in activity.tool_uses.iter().filter(|used| used.arguments.is_some()) {
        *counts.entry((&used.name, &used.arguments)).or_default() += 1;
    }
    counts.into_values().max().unwrap_or(0).into()
}
