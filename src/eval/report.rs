//! A run's result, for the terminal.

use spanledger_evals::{
    Baseline, BaselineChoice, CaseChangeKind, CaseResult, Comparison, Estimate, Run, RunReport, RunSummary,
};

use crate::api_client::ApiClient;

const CASES_SHOWN: usize = 20;
const MAX_LINE_LENGTH: usize = 240;

pub fn describe(
    server: &ApiClient,
    report: &RunReport,
    comparison: Option<&(Comparison, Baseline)>,
    breaches: &[String],
) -> String {
    let RunReport { run, summary, cases, .. } = report;
    let mut lines = vec![format!(
        "Run {} of {} version {}: {} cases, {} trials\n",
        run.id, run.dataset, run.dataset_version, summary.cases, summary.trials
    )];
    lines.extend(figures(summary, run));
    let failing = cases.iter().filter(|case| case.fault().is_some());
    lines.extend(case_lines(server, "Not passed", failing.map(|case| (case, score(case))).collect()));
    let mut page = server.page(&["evals", "runs", &run.id]);
    if let Some((comparison, baseline)) = comparison {
        lines.extend(changes(server, comparison, baseline));
        page.query_pairs_mut().append_pair("baseline", &comparison.baseline.id);
    }
    lines.push(format!("\n{page}"));
    lines.extend(breaches.iter().map(|breach| format!("FAILED: {breach}")));
    lines.join("\n")
}

fn interval(estimate: Estimate, write: impl Fn(f64) -> String) -> String {
    let range = estimate
        .low
        .zip(estimate.high)
        .map(|(low, high)| format!(" (95% interval {} to {})", write(low), write(high)));
    estimate.mean.map_or("unknown".into(), |mean| write(mean) + &range.unwrap_or_default())
}

fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

fn figures(summary: &RunSummary, run: &Run) -> Vec<String> {
    let (mut lines, trials) = (Vec::new(), run.trials);
    let ungraded = (summary.ungraded > 0)
        .then(|| format!("{} of {} trials could not be graded", summary.ungraded, summary.trials));
    if run.has_verdicts() {
        let of_part = if ungraded.is_some() { ", of the graded trials only" } else { "" };
        lines.push(format!("  pass rate  {}{of_part}", interval(summary.pass_rate, percent)));
    }
    lines.extend(ungraded.map(|ungraded| format!("  unknown    {ungraded}")));
    for score in run.telling(&summary.scores) {
        lines.push(format!(
            "  score      {}  {}",
            score.name,
            interval(score.estimate, |mean| score.written(mean))
        ));
    }
    for rates in summary.by_k.iter().filter(|rates| matches!(rates.k, 1..=5 | 10 | 100) || rates.k == trials)
    {
        let k = rates.k;
        lines.push(format!(
            "  pass@{k:<4}  {:<7} pass^{k:<4}  {}",
            percent(rates.pass_at_k),
            percent(rates.pass_all_k)
        ));
    }
    lines.push(match (summary.cost_usd, summary.trials_without_cost) {
        (None, _) => "  cost       unknown: no trial's trace has priced calls".into(),
        (Some(cost), 0) => format!("  cost       ${:.4}", cost.usd()),
        (Some(cost), missing) => {
            format!("  cost       at least ${:.4}; unknown for {missing} trials", cost.usd())
        }
    });
    lines.extend(
        (summary.judge_cost_usd.0 > 0).then(|| format!("  judges     ${:.4}", summary.judge_cost_usd.usd())),
    );
    let latency = summary.latency_p50_ms.zip(summary.latency_p95_ms);
    lines.extend(latency.map(|(median, slow)| format!("  latency    p50 {median:.0} ms, p95 {slow:.0} ms")));
    lines
}

fn score(case: &CaseResult) -> String {
    format!("{}/{}", case.passes, case.graded)
}

/// What the app wrote must not move the cursor or begin a line that a CI runner obeys.
fn one_line(text: &str) -> String {
    text.chars().map(|letter| if letter.is_control() { ' ' } else { letter }).take(MAX_LINE_LENGTH).collect()
}

fn case_lines(server: &ApiClient, title: &str, cases: Vec<(&CaseResult, String)>) -> Vec<String> {
    let mut lines = Vec::from_iter((!cases.is_empty()).then(|| format!("\n{title} ({}):", cases.len())));
    for (case, score) in cases.iter().take(CASES_SHOWN) {
        lines.push(format!("  - {}  {score}  {}", case.case.id, one_line(&case.fault().unwrap_or_default())));
        lines.extend(case.telling_trial().map(|trial| format!("    {}", server.trace_page(trial.trace_id))));
    }
    lines.extend((cases.len() > CASES_SHOWN).then(|| format!("  and {} more", cases.len() - CASES_SHOWN)));
    lines
}

fn choice(Baseline { run, chosen_by, failed_since }: &Baseline) -> String {
    let why = match chosen_by {
        BaselineChoice::Id => "the run with this id",
        BaselineChoice::Pinned => "the pinned run",
        BaselineChoice::LatestPassed if run.gate.as_ref().is_some_and(|gate| !gate.had_thresholds) => {
            "the latest run that passed, which was held to no threshold"
        }
        BaselineChoice::LatestPassed => "the latest run that passed",
        BaselineChoice::LatestUnchecked => "the latest run that is not known to have failed",
    };
    let skipped =
        if *failed_since > 0 { format!("; later runs that failed: {failed_since}") } else { String::new() };
    format!("{why}, from {}{skipped}", run.created_at.to_jiff().strftime("%Y-%m-%d %H:%M UTC"))
}

fn changes(server: &ApiClient, comparison: &Comparison, baseline: &Baseline) -> Vec<String> {
    use CaseChangeKind::{Changed, Improved, Missing, New, Regressed, Unchanged};
    let kinds = if comparison.run.has_verdicts() { &[Regressed, Improved][..] } else { &[Changed] };
    let counts = kinds.iter().chain(&[Unchanged, New, Missing]);
    let counts = Vec::from_iter(counts.map(|change| format!("{} {change}", comparison.count(*change))));
    let mut lines = vec![
        format!("\nAgainst {} ({}): {}", baseline.run.name, baseline.run.id, counts.join(", ")),
        format!("  baseline   {}", choice(baseline)),
    ];
    lines.extend(comparison.caveats.iter().map(|caveat| format!("  note       {caveat}")));
    let points = |change: f64| format!("{:+.1} points", change * 100.0);
    if comparison.run.has_verdicts() {
        lines.push(format!("  pass rate  {}", interval(comparison.pass_rate_change, points)));
    }
    for score in comparison.run.telling(&comparison.score_changes) {
        let write = |change| if score.is_share { points(change) } else { format!("{change:+.2}") };
        lines.push(format!("  score      {}  {}", score.name, interval(score.estimate, write)));
    }
    for (name, change) in [("cost", comparison.cost_change), ("latency", comparison.latency_change)] {
        lines.extend(change.map(|change| format!("  {name:<9}  {:+.1}%", change * 100.0)));
    }
    let regressed = comparison.cases.iter().filter(|case| case.change == Regressed);
    let regressed = regressed.filter_map(|case| case.run.as_ref().zip(case.baseline.as_ref()));
    lines.extend(case_lines(
        server,
        "Regressed",
        regressed.map(|(now, before)| (now, format!("{} to {}", score(before), score(now)))).collect(),
    ));
    lines
}
