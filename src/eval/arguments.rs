use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use spanledger_evals::Thresholds;
use spanledger_model::Project;

#[derive(clap::Args)]
pub struct RunArguments {
    /// The dataset on the server
    #[arg(long, value_name = "NAME")]
    pub dataset: String,
    /// Its version [default: the latest]
    #[arg(long, value_name = "NUMBER", conflicts_with = "cases")]
    pub dataset_version: Option<u32>,
    /// First make the dataset hold exactly the cases of this CSV or JSON Lines file
    #[arg(long, value_name = "FILE")]
    pub cases: Option<PathBuf>,
    /// A TOML file of [[graders]] [default: the dataset's, or else an exact match]
    #[arg(long, value_name = "FILE")]
    pub graders: Option<PathBuf>,
    /// A name for this run, such as the branch
    #[arg(long)]
    pub name: Option<String>,
    /// How often each case is tried
    #[arg(long, short = 'n', default_value_t = 1)]
    pub trials: u32,
    /// How many trials run at a time
    #[arg(long, default_value = "4")]
    pub concurrency: NonZeroUsize,
    /// A trial that takes longer fails
    #[arg(long, value_name = "SECONDS", default_value = "300", value_parser = seconds)]
    pub timeout: Duration,
    /// How long to wait for the app's last spans [default: 0 for a command, 6 for an endpoint]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub trace_wait: Option<Duration>,
    /// The run to compare with: an id, a name (its pinned run, or else its latest that passed) or `latest`
    #[arg(long, value_name = "RUN")]
    pub baseline: Option<String>,
    /// Fail if the pass rate falls by more than this from the baseline's: 0.05 or 5% is five points [default: 0]
    #[arg(long, value_name = "SHARE", value_parser = rate, requires = "baseline")]
    pub max_regression: Option<f64>,
    /// Fail if the cost rises by more than this share of the baseline's
    #[arg(long, value_name = "SHARE", value_parser = share, requires = "baseline")]
    pub max_cost_increase: Option<f64>,
    /// Fail if the mean latency rises by more than this share of the baseline's
    #[arg(long, value_name = "SHARE", value_parser = share, requires = "baseline")]
    pub max_latency_increase: Option<f64>,
    /// Fail if the pass rate is below this
    #[arg(long, value_name = "SHARE", value_parser = rate)]
    pub min_pass_rate: Option<f64>,
    /// Fail if a grader's mean, or the share of a label, is below this: helpfulness=4 or tone:polite=90%
    #[arg(long, value_name = "NAME=NUMBER", value_parser = score_limit)]
    pub min_score: Vec<(String, f64)>,
    /// Fail if it is above this
    #[arg(long, value_name = "NAME=NUMBER", value_parser = score_limit)]
    pub max_score: Vec<(String, f64)>,
    /// Fail if it falls by more than this from the baseline's
    #[arg(long, value_name = "NAME=NUMBER", value_parser = score_limit, requires = "baseline")]
    pub max_score_drop: Vec<(String, f64)>,
    /// Write the result as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// The server
    #[arg(long, env = "SPANLEDGER_URL", default_value = "http://127.0.0.1:4318")]
    pub url: url::Url,
    /// The project of the dataset and of the app's traces
    #[arg(long)]
    pub project: Option<Project>,
    /// An API key that may read and write
    #[arg(long, env = "SPANLEDGER_API_KEY", hide_env_values = true)]
    pub key: Option<String>,
    /// POST each case to this URL as {"input": …}, in place of a command
    #[arg(long, value_name = "URL", conflicts_with = "command", required_unless_present = "command")]
    pub endpoint: Option<url::Url>,
    /// A header for the endpoint
    #[arg(long, value_name = "NAME: VALUE", requires = "endpoint")]
    pub header: Vec<String>,
    /// The app. It reads a case's input from standard input, and writes its answer to standard output
    #[arg(last = true)]
    pub command: Vec<String>,
}

impl RunArguments {
    pub fn thresholds(&self) -> Thresholds {
        Thresholds {
            min_pass_rate: self.min_pass_rate,
            max_regression: self.max_regression,
            max_cost_increase: self.max_cost_increase,
            max_latency_increase: self.max_latency_increase,
            min_scores: self.min_score.iter().cloned().collect(),
            max_scores: self.max_score.iter().cloned().collect(),
            max_score_drops: self.max_score_drop.iter().cloned().collect(),
        }
    }
}

fn score_limit(text: &str) -> Result<(String, f64), String> {
    let read = |(name, limit): (&str, &str)| {
        let number =
            limit.strip_prefix('-').map_or_else(|| share(limit), |size| share(size).map(|size| -size));
        Some((name.to_owned(), number.ok()?))
    };
    text.rsplit_once('=')
        .and_then(read)
        .ok_or_else(|| "write a name and a number, such as helpfulness=4 or tone:rude=5%".into())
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
