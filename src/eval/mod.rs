//! `spanledger eval run`: runs a dataset against the user's app, and has the server grade each trial.
//!
//! The exit status is 0 for a pass, 1 when a threshold is passed, and 2 when the run could not be made or graded.

mod app;
mod report;
mod server;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail};
use futures_util::{StreamExt, TryStreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};
use spanledger_evals::{NewRun, NewTrial, Run, Thresholds, graders_from_text, junit};
use spanledger_model::{Case, Project};

use self::app::App;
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

#[derive(clap::Args)]
pub struct RunArguments {
    /// The dataset on the server
    #[arg(long, value_name = "NAME")]
    dataset: String,
    /// Its version [default: the latest]
    #[arg(long, value_name = "NUMBER", conflicts_with = "cases")]
    dataset_version: Option<u32>,
    /// First make the dataset hold exactly the cases of this CSV or JSON Lines file
    #[arg(long, value_name = "FILE")]
    cases: Option<PathBuf>,
    /// A TOML file of [[graders]] [default: the dataset's, or else an exact match]
    #[arg(long, value_name = "FILE")]
    graders: Option<PathBuf>,
    /// A name for this run, such as the branch
    #[arg(long)]
    name: Option<String>,
    /// How often each case is tried
    #[arg(long, short = 'n', default_value_t = 1)]
    trials: u32,
    /// How many trials run at a time
    #[arg(long, default_value = "4")]
    concurrency: NonZeroUsize,
    /// A trial that takes longer fails
    #[arg(long, value_name = "SECONDS", default_value = "300", value_parser = seconds)]
    timeout: Duration,
    /// How long to wait for the app's last spans [default: 0 for a command, 6 for an endpoint]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    trace_wait: Option<Duration>,
    /// The run to compare with: an id, a name (its latest run) or `latest`
    #[arg(long, value_name = "RUN")]
    baseline: Option<String>,
    /// Fail if the pass rate falls by more than this from the baseline's: 0.05 or 5% is five points [default: 0]
    #[arg(long, value_name = "SHARE", value_parser = rate, requires = "baseline")]
    max_regression: Option<f64>,
    /// Fail if the cost rises by more than this share of the baseline's
    #[arg(long, value_name = "SHARE", value_parser = share, requires = "baseline")]
    max_cost_increase: Option<f64>,
    /// Fail if the mean latency rises by more than this share of the baseline's
    #[arg(long, value_name = "SHARE", value_parser = share, requires = "baseline")]
    max_latency_increase: Option<f64>,
    /// Fail if the pass rate is below this
    #[arg(long, value_name = "SHARE", value_parser = rate)]
    min_pass_rate: Option<f64>,
    /// Write the result as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// The server
    #[arg(long, env = "SPANLEDGER_URL", default_value = "http://127.0.0.1:4318")]
    url: url::Url,
    /// The project of the dataset and of the app's traces
    #[arg(long)]
    project: Option<Project>,
    /// An API key that may read and write
    #[arg(long, env = "SPANLEDGER_API_KEY", hide_env_values = true)]
    key: Option<String>,
    /// POST each case to this URL as {"input": …}, in place of a command
    #[arg(long, value_name = "URL", conflicts_with = "command", required_unless_present = "command")]
    endpoint: Option<url::Url>,
    /// A header for the endpoint
    #[arg(long, value_name = "NAME: VALUE", requires = "endpoint")]
    header: Vec<String>,
    /// The app. It reads a case's input from standard input, and writes its answer to standard output
    #[arg(last = true)]
    command: Vec<String>,
}

fn seconds(text: &str) -> Result<Duration, String> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.ok_or_else(|| "write a number of seconds".into())
}

fn share(text: &str) -> Result<f64, String> {
    let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
    let share = number.trim().parse::<f64>().ok().filter(|number| number.is_finite() && *number >= 0.0);
    share.map(|number| number / whole).ok_or_else(|| "write a share, such as 0.05 or 5%".into())
}

fn rate(text: &str) -> Result<f64, String> {
    Some(share(text)?)
        .filter(|rate| *rate <= 1.0)
        .ok_or_else(|| "a pass rate is at most 1. Write 5% as 0.05 or 5%".into())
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

async fn run_dataset(arguments: &RunArguments) -> anyhow::Result<u8> {
    let (server, app) = (
        ApiClient::new(&arguments.url, arguments.project.clone(), arguments.key.clone())?,
        App::new(arguments)?,
    );
    let (run, baseline) = start(&server, arguments).await?;
    let cases = server.cases(&run).await?;
    let trials = run_trials(&app, &run, &cases, arguments.concurrency.get()).await?;
    let usual_wait = if arguments.endpoint.is_some() { SERVICE_EXPORT_DELAY } else { Duration::ZERO };
    tokio::time::sleep(arguments.trace_wait.unwrap_or(usual_wait)).await;
    server.wait_until_settled().await?;

    let progress = progress_bar("Grading", trials.len());
    let graded =
        stream::iter(&trials).map(|trial| server.add_trial(&run, trial)).buffer_unordered(GRADED_AT_ONCE);
    graded.inspect(|_| progress.inc(1)).try_collect::<()>().await?;
    progress.finish_and_clear();

    let report = server.finish(&run).await?;
    let comparison = match &baseline {
        Some(baseline) => Some(server.compare(&run, baseline).await?),
        None => None,
    };
    let thresholds = Thresholds {
        min_pass_rate: arguments.min_pass_rate,
        max_regression: arguments.max_regression.unwrap_or(0.0),
        max_cost_increase: arguments.max_cost_increase,
        max_latency_increase: arguments.max_latency_increase,
    };
    let breaches = thresholds.breaches(&report.summary, comparison.as_ref());
    println!("{}", report::describe(&server, &report, comparison.as_ref(), &breaches));
    if let Some(path) = &arguments.junit {
        let xml = junit(&report, &breaches, |trace_id| server.trace_page(trace_id));
        path.parent()
            .map_or(Ok(()), std::fs::create_dir_all)
            .and_then(|()| std::fs::write(path, xml))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    let summary = &report.summary;
    if summary.app_errors == summary.trials {
        bail!("the app failed in every trial");
    }
    if summary.ungraded > 0 && (breaches.is_empty() || summary.pass_rate.mean.is_none()) {
        bail!("{} of {} trials could not be graded", summary.ungraded, summary.trials);
    }
    Ok(if breaches.is_empty() { 0 } else { REGRESSED })
}

/// Finds every mistake that it can before the app is run, since that costs money.
async fn start(server: &ApiClient, arguments: &RunArguments) -> anyhow::Result<(Run, Option<Run>)> {
    let read =
        |path: &PathBuf| std::fs::read(path).with_context(|| format!("cannot read {}", path.display()));
    let mut graders = Vec::new();
    if let Some(path) = &arguments.graders {
        graders = graders_from_text(&String::from_utf8_lossy(&read(path)?))
            .with_context(|| path.display().to_string())?;
        anyhow::ensure!(!graders.is_empty(), "{} has no [[graders]] table", path.display());
    }
    let mut dataset_version = arguments.dataset_version;
    if let Some(path) = &arguments.cases {
        let change = server
            .import(&arguments.dataset, read(path)?)
            .await
            .with_context(|| path.display().to_string())?;
        change.warnings.iter().for_each(|warning| eprintln!("{}: {warning}", path.display()));
        dataset_version = Some(change.version);
    }
    let baseline = match &arguments.baseline {
        Some(wanted) => Some(server.baseline(&arguments.dataset, wanted).await?),
        None => None,
    };
    let (dataset, name, trials) = (arguments.dataset.clone(), arguments.name.clone(), Some(arguments.trials));
    Ok((
        server.start(&NewRun { dataset, dataset_version, name, trials, graders, synthetic: false }).await?,
        baseline,
    ))
}

async fn run_trials(
    app: &App,
    run: &Run,
    cases: &[Case],
    concurrency: usize,
) -> anyhow::Result<Vec<NewTrial>> {
    let progress = progress_bar("Running", cases.len() * run.trials as usize);
    let wanted = (1..=run.trials).flat_map(|number| cases.iter().map(move |case| (case, number)));
    let trials =
        stream::iter(wanted).map(|(case, number)| app.try_case(case, number)).buffer_unordered(concurrency);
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
