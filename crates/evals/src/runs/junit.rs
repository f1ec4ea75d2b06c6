//! A run as JUnit XML: a test for each case, and one for the thresholds.

use spanledger_model::Trial;

use super::{CaseResult, RunReport};

/// XML 1.0 cannot hold most control characters in any form.
fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for letter in text.chars() {
        match letter {
            '&' | '<' | '>' | '"' | '\n' | '\r' | '\t' => {
                escaped.push_str(&format!("&#{};", u32::from(letter)))
            }
            '\0'..' ' | '\u{fffe}' | '\u{ffff}' => escaped.push(char::REPLACEMENT_CHARACTER),
            _ => escaped.push(letter),
        }
    }
    escaped
}

struct Test {
    name: String,
    seconds: f64,
    /// The element's name, and its message.
    fault: Option<(&'static str, String)>,
    output: String,
}

fn test_of(result: &CaseResult, link: &impl Fn(spanledger_model::TraceId) -> String) -> Test {
    let cause = result.fault().unwrap_or_else(|| "No trial was run.".into());
    let fault = if result.passes < result.graded {
        Some(("failure", format!("{} of {} trials passed. {cause}", result.passes, result.graded)))
    } else {
        (result.trials.is_empty() || result.trials.iter().any(Trial::is_ungraded)).then_some(("error", cause))
    };
    Test {
        name: result.case.id.clone(),
        seconds: result.trials.iter().map(|trial| trial.duration_ms / 1000.0).sum(),
        fault,
        output: result
            .telling_trial()
            .map(|trial| format!("{}\n{}", link(trial.trace_id), trial.output))
            .unwrap_or_default(),
    }
}

/// `link` gives the address of a trace's page.
pub fn junit(
    report: &RunReport,
    breaches: &[String],
    link: impl Fn(spanledger_model::TraceId) -> String,
) -> String {
    let mut tests: Vec<Test> = report.cases.iter().map(|result| test_of(result, &link)).collect();
    let fault = (!breaches.is_empty()).then(|| ("failure", breaches.join(" ")));
    tests.push(Test { name: "thresholds".into(), seconds: 0.0, fault, output: String::new() });
    let count = |element| {
        tests.iter().filter(|test| test.fault.as_ref().is_some_and(|(name, _)| *name == element)).count()
    };
    let suite = escaped(&report.run.dataset);
    let totals = format!(
        r#"name="{suite}" tests="{}" failures="{}" errors="{}" time="{:.3}""#,
        tests.len(),
        count("failure"),
        count("error"),
        tests.iter().map(|test| test.seconds).sum::<f64>()
    );
    let mut lines = vec![
        r#"<?xml version="1.0" encoding="UTF-8"?>"#.to_owned(),
        format!("<testsuites {totals}>"),
        format!("  <testsuite {totals}>"),
    ];
    for Test { name, seconds, fault, output } in &tests {
        lines.push(format!(
            r#"    <testcase classname="{suite}" name="{}" time="{seconds:.3}">"#,
            escaped(name)
        ));
        lines.extend(
            fault
                .iter()
                .map(|(element, message)| format!(r#"      <{element} message="{}"/>"#, escaped(message))),
        );
        lines.push(format!("      <system-out>{}</system-out>\n    </testcase>", escaped(output)));
    }
    lines.push("  </testsuite>\n</testsuites>\n".into());
    lines.join("\n")
}
