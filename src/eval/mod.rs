//! `spanledger eval run`: runs a dataset against the user's app, and has the server grade each trial.
//!
//! The exit status is 0 for a pass, 1 when a threshold is exceeded, and 2 when the run could not be made or graded.

mod app;
mod arguments;
mod graders;
mod process;
mod report;
mod server;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail};
use futures_util::{StreamExt, TryStreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};
use spanledger_evals::{Baseline, FinishRun, NewRun, NewTrial, Run, graders_from_text, junit};
use spanledger_model::Case;

use self::app::App;
use self::arguments::RunArguments;
use self::graders::CommandGrader;
use crate::api_client::ApiClient;

const REGRESSED: u8 = 1;
const COULD_NOT_RUN: u8 = 2;
const GRADED_AT_ONCE: usize = 8;
/// OpenTelemetry's batch exporters send every five seconds.
const SERVICE_EXPORT_DELAY: Duration = Duration::from_secs(6);

#[derive(clap::Subcommand)]
pub enum EvalCommand {
    /// Run a dataset against a command or an HTTP endpoint, and compare the result with a baseline
    Run(Box<RunArguments>),
}

pub async fn run(EvalCommand::Run(arguments): EvalCommand) -> anyhow::Result<ExitCode> {
    // Dropping the trials that are under way ends their processes.
    let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    let outcome = tokio::select! {
        outcome = run_dataset(&arguments) => outcome,
        _ = tokio::signal::ctrl_c() => Err(anyhow::anyhow!("interrupted")),
        _ = terminate.recv() => Err(anyhow::anyhow!("terminated")),
    };
    Ok(ExitCode::from(outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        COULD_NOT_RUN
    })))
}

/// A run that has been started.
struct Started {
    run: Run,
    baseline: Option<Baseline>,
    commands: Vec<CommandGrader>,
}

async fn run_dataset(arguments: &RunArguments) -> anyhow::Result<u8> {
    let mut server = ApiClient::new(&arguments.url, arguments.project.clone(), arguments.key.clone())?;
    let app = App::new(arguments)?;
    server.learn_project_of_key().await?;
    let Started { run, baseline, commands } = start(&server, arguments).await?;
    let cases = server.cases(&run).await?;
    let trials = run_trials(&server, &app, &run, &cases, arguments.concurrency.get()).await?;
    let usual_wait = if arguments.endpoint.is_some() { SERVICE_EXPORT_DELAY } else { Duration::ZERO };
    tokio::time::sleep(arguments.trace_wait.unwrap_or(usual_wait)).await;
    server.wait_until_settled().await?;

    let progress = progress_bar("Grading", trials.len());
    let at_once = if commands.is_empty() { GRADED_AT_ONCE } else { arguments.concurrency.get() };
    let graded =
        stream::iter(trials).map(|trial| grade(&server, &run, &commands, trial)).buffer_unordered(at_once);
    graded.inspect(|_| progress.inc(1)).try_collect::<()>().await?;
    progress.finish_and_clear();

    let baseline_id = baseline.as_ref().map(|baseline| baseline.run.id.clone());
    let report =
        server.finish(&run, &FinishRun { baseline: baseline_id, thresholds: arguments.thresholds() }).await?;
    let comparison = match baseline {
        Some(baseline) => Some((server.compare(&run, &baseline.run).await?, baseline)),
        None => None,
    };
    let gate = report.run.gate.clone().context("the server is too old to check a run. Upgrade it")?;
    println!("{}", report::describe(&server, &report, comparison.as_ref(), &gate.breaches));
    if let Some(path) = &arguments.junit {
        let faults = Vec::from_iter(gate.breaches.iter().chain(&gate.problem).cloned());
        let xml = junit(&report, &faults, |trace_id| server.trace_page(trace_id));
        path.parent()
            .map_or(Ok(()), std::fs::create_dir_all)
            .and_then(|()| std::fs::write(path, xml))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    let summary = &report.summary;
    let has_result = summary.app_errors < summary.trials && summary.ungraded < summary.trials;
    match gate.problem {
        Some(problem) if gate.breaches.is_empty() || !has_result => bail!("{problem}"),
        _ => Ok(if gate.passed { 0 } else { REGRESSED }),
    }
}

async fn grade(
    server: &ApiClient,
    run: &Run,
    commands: &[CommandGrader],
    mut trial: NewTrial,
) -> anyhow::Result<()> {
    if !commands.is_empty() && trial.error.is_none() {
        let input = server.grader_input(run, &trial).await?;
        for command in commands {
            trial.command_results.push(command.grade(&input).await);
        }
    }
    server.add_trial(run, &trial).await
}

/// Finds every mistake that it can before the app is run, since that costs money.
async fn start(server: &ApiClient, arguments: &RunArguments) -> anyhow::Result<Started> {
    let read =
        |path: &PathBuf| std::fs::read(path).with_context(|| format!("cannot read {}", path.display()));
    let mut graders = Vec::new();
    if let Some(path) = &arguments.graders {
        graders = graders_from_text(&String::from_utf8_lossy(&read(path)?))
            .with_context(|| path.display().to_string())?;
        anyhow::ensure!(!graders.is_empty(), "{} has no [[graders]] table", path.display());
    }
    let commands = CommandGrader::among(&graders)?;
    let baseline = match &arguments.baseline {
        Some(wanted) => Some(server.baseline(&arguments.dataset, wanted).await?),
        None => None,
    };
    let mut dataset_version = arguments.dataset_version;
    if let Some(path) = &arguments.cases {
        let change = server
            .import(&arguments.dataset, read(path)?)
            .await
            .with_context(|| path.display().to_string())?;
        change.warnings.iter().for_each(|warning| eprintln!("{}: {warning}", path.display()));
        dataset_version = Some(change.version);
    }
    let (dataset, name, trials) = (arguments.dataset.clone(), arguments.name.clone(), Some(arguments.trials));
    let run = server
        .start(&NewRun { dataset, dataset_version, name, trials, graders, ..NewRun::default() })
        .await?;
    if let Err(mistake) = arguments.thresholds().check(&run, baseline.is_some()) {
        server.delete(&run).await?;
        bail!(mistake);
    }
    Ok(Started { run, baseline, commands })
}

async fn run_trials(
    server: &ApiClient,
    app: &App,
    run: &Run,
    cases: &[Case],
    concurrency: usize,
) -> anyhow::Result<Vec<NewTrial>> {
    let progress = progress_bar("Running", cases.len() * run.trials as usize);
    let wanted = (1..=run.trials).flat_map(|number| cases.iter().map(move |case| (case, number)));
    let attempt = async |(case, number)| {
        let trial = app.try_case(&run.id, case, number).await?;
        // Grading marks it too, so a failure here must not cost the trials that were paid for.
        let _ = server.mark_trial(run, &trial).await;
        Ok(trial)
    };
    let trials = stream::iter(wanted).map(&attempt).buffer_unordered(concurrency);
    let trials = trials.inspect(|_| progress.inc(1)).try_collect().await;
    progress.finish_and_clear();
    trials
}

/// Where there is no terminal, as in CI, one line stands in for the bar.
fn progress_bar(verb: &'static str, trials: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len} trials, {eta} left")
        .expect("the template is valid");
    let progress = ProgressBar::new(trials as u64).with_style(style).with_message(verb);
    if progress.is_hidden() {
        eprintln!("{verb} {trials} trials");
    }
    progress.tick();
    progress
}
