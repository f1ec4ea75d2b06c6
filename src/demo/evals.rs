//! The demo's rules, dataset and runs. The answers are scripted, but the real graders score them. No score is a person's.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use spanledger_collector::Collector;
use spanledger_evals::{Dataset, Evals, FinishRun, Merge, NewRun, NewTrial, Rule};
use spanledger_ledger::count_tokens;
use spanledger_model::{Case, Project, RawSource, RawSpan, SpanId, Timestamp, TraceId, Value};
use spanledger_store::Store;

use super::conventions::texts;

const SCRIPT: &str = include_str!("scripts/evals.toml");
const TRIALS: u32 = 3;
const TRIAL_SEED: u64 = 11;
const INSTRUCTIONS: &str =
    "You are the support assistant of Fernway Outdoor. Answer from the shop's policy, briefly.";

#[derive(Deserialize)]
struct Script {
    rules: Vec<Rule>,
    dataset: Dataset,
    runs: Vec<ScriptedRun>,
    cases: Vec<ScriptedCase>,
}

#[derive(Deserialize)]
struct ScriptedRun {
    name: String,
    model: String,
    days_ago: u32,
    typical_ms: u32,
}

#[derive(Deserialize)]
struct ScriptedCase {
    id: String,
    input: String,
    expected: String,
    right: String,
    wrong: String,
    wrong_in: Vec<u32>,
}

/// Can be repeated: the traces are the same each time, and the runs of an earlier try are dropped. Returns their
/// spans.
pub async fn load_runs(
    evals: &Evals,
    store: &Store,
    collector: &Collector,
    project: &Project,
    week_end: Timestamp,
) -> anyhow::Result<Vec<RawSpan>> {
    let script: Script = toml::from_str(SCRIPT)?;
    let dataset = &script.dataset.name;
    let mut random = fastrand::Rng::with_seed(TRIAL_SEED);
    let (mut played, mut all_spans) = (Vec::new(), Vec::new());
    for (index, run) in script.runs.iter().enumerate() {
        let (trials, spans): (Vec<NewTrial>, Vec<RawSpan>) =
            play(run, index, &script.cases, week_end, &mut random).into_iter().unzip();
        all_spans.extend_from_slice(&spans);
        collector.ingest(project.clone(), spans).await?;
        played.push((run, trials));
    }
    super::wait_for_settling(store).await?;

    evals.put_dataset(project, script.dataset.clone().into()).await?;
    let case = |case: &ScriptedCase| Case {
        id: case.id.clone(),
        input: case.input.as_str().into(),
        expected: Some(case.expected.as_str().into()),
        ..Case::default()
    };
    evals
        .change_cases(
            project,
            dataset,
            "demo",
            script.cases.iter().map(case).map(Into::into).collect(),
            Merge::Import,
        )
        .await?;
    for earlier in evals.runs(project, Some(dataset)).await?.iter().filter(|run| run.synthetic) {
        evals.delete_run(project, &earlier.id).await?;
    }
    for (run, trials) in played {
        let name = Some(run.name.clone());
        let new = NewRun {
            dataset: dataset.clone(),
            name,
            trials: Some(TRIALS),
            synthetic: true,
            ..NewRun::default()
        };
        let run = evals.start_run(project, new).await?;
        futures_util::future::try_join_all(
            trials.into_iter().map(|trial| evals.add_trial(project, &run.id, trial)),
        )
        .await?;
        evals.finish_run(project, &run.id, FinishRun::default()).await?;
    }
    Ok(all_spans)
}

/// The backfill takes the traces that are complete already, and the rule the rest.
pub async fn start_rules(evals: &Evals, project: &Project) -> anyhow::Result<()> {
    for rule in toml::from_str::<Script>(SCRIPT)?.rules {
        let name = evals.put_rule(project, rule).await?.rule.name;
        evals.backfill(project, &name, None, None).await?;
    }
    Ok(())
}

fn play(
    run: &ScriptedRun,
    index: usize,
    cases: &[ScriptedCase],
    week_end: Timestamp,
    random: &mut fastrand::Rng,
) -> Vec<(NewTrial, RawSpan)> {
    let mut start_time = week_end - Duration::from_secs(86_400) * run.days_ago;
    let mut played = Vec::new();
    for (case, number) in cases.iter().flat_map(|case| (1..=TRIALS).map(move |number| (case, number))) {
        let duration =
            Duration::from_millis(random.u32(run.typical_ms * 2 / 3..run.typical_ms * 3 / 2).into());
        let trial = NewTrial {
            case_id: case.id.clone(),
            number,
            trace_id: TraceId(random.u128(1..).to_be_bytes()),
            root_span_id: Some(SpanId(random.u64(1..).to_be_bytes())),
            start_time,
            duration_ms: duration.as_millis() as f64,
            output: if number + case.wrong_in[index] > TRIALS { &case.wrong } else { &case.right }.clone(),
            ..NewTrial::default()
        };
        let span = RawSpan {
            span_id: SpanId(random.u64(1..).to_be_bytes()),
            end: start_time + duration,
            ..model_call(run, case, &trial)
        };
        start_time = span.end;
        played.push((trial, span));
    }
    played
}

fn model_call(run: &ScriptedRun, case: &ScriptedCase, trial: &NewTrial) -> RawSpan {
    let message =
        |role: &str, text: &str| json!({"role": role, "parts": [{"type": "text", "content": text}]});
    let mut attributes = texts([
        ("gen_ai.operation.name", "chat"),
        ("gen_ai.provider.name", "openai"),
        ("gen_ai.request.model", &run.model),
        (
            "gen_ai.input.messages",
            &json!([message("system", INSTRUCTIONS), message("user", &case.input)]).to_string(),
        ),
        ("gen_ai.output.messages", &json!([message("assistant", &trial.output)]).to_string()),
    ]);
    let tokens = [
        ("input", count_tokens(INSTRUCTIONS) + count_tokens(&case.input)),
        ("output", count_tokens(&trial.output)),
    ];
    attributes.extend(
        tokens.map(|(side, count)| (format!("gen_ai.usage.{side}_tokens"), Value::Int(count.into()))),
    );
    let mut resource =
        texts([("service.name", "support-bot-ci"), ("deployment.environment.name", "synthetic")]);
    resource.push(("spanledger.synthetic".into(), Value::Bool(true)));
    RawSpan {
        source: Arc::new(RawSource {
            resource,
            scope_name: "spanledger-demo".into(),
            ..RawSource::default()
        }),
        trace_id: trial.trace_id,
        parent_span_id: trial.root_span_id,
        name: format!("chat {}", run.model),
        start: trial.start_time,
        attributes,
        ..RawSpan::default()
    }
}
