use spanledger_model::{Case, Grade, Money, Trial};

use super::*;

/// Each letter is a trial that passed, failed, crashed or could not be graded.
fn report(cases: &[(&str, &str)]) -> RunReport {
    let trial = |id: &str, letter| Trial {
        case_id: id.into(),
        duration_ms: 100.0,
        cost_usd: Some(Money(10)),
        output: "<b> & \u{1b}".into(),
        error: (letter == 'c').then(|| "crashed".into()),
        grades: vec![Grade {
            passed: (letter != '?').then_some(letter != 'f'),
            reason: "\"why\"".into(),
            ..Grade::default()
        }],
        ..Trial::default()
    };
    let trials =
        cases.iter().flat_map(|(id, letters)| letters.chars().map(|letter| trial(id, letter))).collect();
    let cases = cases.iter().map(|(id, _)| Case { id: id.to_string(), ..Case::default() }).collect();
    RunReport::new(Run { trials: 4, ..Run::default() }, cases, trials)
}

#[test]
fn a_crash_fails_and_an_undecided_trial_is_left_out() {
    let summary = report(&[("a", "ppfc"), ("b", "ppp?")]).summary;
    assert_eq!((summary.pass_rate.mean, summary.app_errors, summary.ungraded), (Some(0.75), 1, 1));
    let PassRates { pass_at_k, pass_all_k, .. } = summary.by_k[1];
    assert!((pass_at_k - 11.0 / 12.0).abs() < 1e-12 && (pass_all_k - 7.0 / 12.0).abs() < 1e-12);
    assert_eq!((summary.by_k[3].cases, summary.cost_usd), (1, Some(Money(80))));
}

#[test]
fn new_easy_cases_hide_no_regression() {
    let baseline = report(&[("a", "pppp"), ("b", "ffff"), ("gone", "pppp")]);
    let run = report(&[("new", "pppp"), ("b", "ffff"), ("a", "ppff")]);
    let comparison = Comparison::new(&run, &baseline);
    let changes: Vec<String> =
        comparison.cases.iter().map(|case| format!("{} {}", case.case_id, case.change)).collect();
    assert_eq!(changes, ["a regressed", "new new", "gone missing", "b unchanged"]);
    let breaches = |max_regression| {
        Thresholds { max_regression: Some(max_regression), ..Thresholds::default() }
            .breaches(&run, Some(&comparison))
    };
    assert_eq!(breaches(0.2), ["The pass rate fell by 25.0 points; the limit is 20.0 points."]);
    assert!(breaches(0.25).is_empty());
}

#[test]
fn runs_with_nothing_in_common_do_not_pass() {
    let run = report(&[("a", "p")]);
    let comparison = Comparison::new(&run, &report(&[("b", "p")]));
    assert!(Thresholds::default().breaches(&run, Some(&comparison))[0].contains("cannot be compared"));
}

#[test]
fn junit_tells_failures_from_errors_and_escapes_text() {
    let xml = junit(&report(&[("a", "pf"), ("b", "p?"), ("c", "pp")]), &["Worse.".into()], |_| "link".into());
    assert!(xml.contains(r#"tests="4" failures="2" errors="1""#), "{xml}");
    assert!(xml.contains("&#60;b&#62; &#38; \u{fffd}") && xml.contains("&#34;why&#34;"), "{xml}");
}
