//! `spanledger export`: saves what the API's export streams.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use indicatif::{ProgressBar, ProgressStyle};

const FORMATS: [&str; 5] = ["parquet", "arrow", "csv", "jsonl", "otlp"];

#[derive(clap::Args)]
pub struct ExportArguments {
    #[arg(value_parser = ["spans", "calls", "scores"])]
    table: String,
    /// `otlp` is for spans, with their content, and `import` reads it [default: by the output's name, or jsonl]
    #[arg(long, value_parser = FORMATS)]
    format: Option<String>,
    /// [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// A filter, such as 'model:claude* cost>0.10'
    #[arg(long, short = 'q', allow_hyphen_values = true)]
    filter: Option<String>,
    /// The first instant, in RFC 3339
    #[arg(long)]
    from: Option<String>,
    /// The instant after the last, in RFC 3339
    #[arg(long)]
    to: Option<String>,
    #[arg(long)]
    project: Option<String>,
    /// The server
    #[arg(long, env = "SPANLEDGER_URL", default_value = "http://127.0.0.1:4318")]
    url: url::Url,
    /// An API key that may read
    #[arg(long, env = "SPANLEDGER_API_KEY", hide_env_values = true)]
    key: Option<String>,
}

pub async fn run(arguments: ExportArguments) -> anyhow::Result<()> {
    let ExportArguments { table, format, output, filter, from, to, project, url, key } = arguments;
    let format = format.or_else(|| format_of(output.as_deref()?));
    let request =
        reqwest::Client::new().get(format!("{}/api/v1/export/{table}", url.as_str().trim_end_matches('/')));
    let request =
        request.query(&[("format", format), ("q", filter), ("from", from), ("to", to), ("project", project)]);
    let response = key.iter().fold(request, reqwest::RequestBuilder::bearer_auth).send().await;
    let response =
        response.with_context(|| format!("cannot reach a server at {url}. Start one, or pass --url"))?;
    if !response.status().is_success() {
        let status = response.status();
        let body: serde_json::Value = response.json().await.unwrap_or_default();
        bail!(
            "the server answered {status}. {}",
            body["error"]["message"].as_str().unwrap_or("Check --url.")
        );
    }
    let Some(path) = output else { return copy(response, std::io::stdout()).await };
    // The file gets its name only once it is whole.
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut file = tempfile::NamedTempFile::new_in(folder)
        .with_context(|| format!("cannot write in {}", folder.display()))?;
    copy(response, &mut file).await?;
    file.persist(&path).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(())
}

/// `spans.otlp.jsonl` is OTLP.
fn format_of(path: &Path) -> Option<String> {
    let name = path.file_name()?.to_str()?.to_lowercase();
    name.split('.').skip(1).find(|part| FORMATS.contains(part)).map(str::to_owned)
}

async fn copy(mut response: reqwest::Response, mut output: impl Write) -> anyhow::Result<()> {
    let progress = ProgressBar::new_spinner().with_style(ProgressStyle::with_template("{spinner} {bytes}")?);
    while let Some(chunk) =
        response.chunk().await.context("the export was interrupted. The server's log has the cause")?
    {
        output.write_all(&chunk)?;
        progress.inc(chunk.len() as u64);
    }
    progress.finish_and_clear();
    Ok(output.flush()?)
}
