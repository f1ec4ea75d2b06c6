//! `spanledger prompts`: the registry as files, for those who keep prompts in git.

mod file;

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Context;
use reqwest::{Method, StatusCode};
use spanledger_evals::{LATEST, NewVersion, PromptDetail, RegisteredPrompt, RegisteredVersion};
use spanledger_model::Project;

use crate::api_client::{ApiClient, Items, Refusal};
use crate::import::counted;

#[derive(clap::Args)]
pub struct PromptArguments {
    #[command(subcommand)]
    action: Action,
    /// The server
    #[arg(long, global = true, env = "SPANLEDGER_URL", default_value = "http://127.0.0.1:4318")]
    url: url::Url,
    /// The project. A key's project comes first [default: default]
    #[arg(long, global = true)]
    project: Option<Project>,
    /// An API key that may read, or for an import, write
    #[arg(long, global = true, env = "SPANLEDGER_API_KEY", hide_env_values = true)]
    key: Option<String>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Write a TOML file for each prompt
    Export {
        folder: PathBuf,
        /// The version to write
        #[arg(long, default_value = LATEST)]
        label: String,
        /// Write every version to a file of its own, with its number
        #[arg(long, conflicts_with = "label")]
        all_versions: bool,
    },
    /// Add the files that differ from every version as new versions, and move the labels that the files name
    Import {
        /// TOML files, or folders of them
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
    },
}

pub async fn run(arguments: PromptArguments) -> anyhow::Result<()> {
    let server = ApiClient::new(&arguments.url, arguments.project, arguments.key)?;
    match arguments.action {
        Action::Export { folder, label, all_versions } => {
            export(&server, &folder, (!all_versions).then_some(label)).await
        }
        Action::Import { paths } => import(&server, &paths).await,
    }
}

/// With no label, all versions.
async fn export(server: &ApiClient, folder: &Path, label: Option<String>) -> anyhow::Result<()> {
    let prompts: Items<RegisteredPrompt> =
        server.send(server.request(Method::GET, &["prompt-registry"])).await?;
    let mut taken = HashSet::new();
    for prompt in prompts.items {
        if let Some(label) = label.as_ref().filter(|label| !prompt.labels.contains_key(*label)) {
            eprintln!("`{}` is left out, since no version of it has the label `{label}`.", prompt.name);
            continue;
        }
        let detail: PromptDetail =
            server.send(server.request(Method::GET, &["prompt-registry", &prompt.name])).await?;
        for version in detail
            .versions
            .into_iter()
            .filter(|version| label.as_ref().is_none_or(|label| version.labels.contains(label)))
        {
            let mut suffix = if label.is_none() { format!(".v{}", version.version) } else { String::new() };
            // Some file systems take two names for one where only their case differs.
            while !taken.insert(file::path_of(&prompt.name.to_lowercase(), &suffix)) {
                suffix.push('_');
            }
            let (path, text) =
                (folder.join(file::path_of(&prompt.name, &suffix)), file::write(version, label.is_none())?);
            let written = std::fs::create_dir_all(path.parent().unwrap_or(folder))
                .and_then(|()| std::fs::write(&path, text));
            written.with_context(|| format!("cannot write {}", path.display()))?;
        }
    }
    anyhow::ensure!(!taken.is_empty(), "there is no such prompt to write. Check `--label` and `--project`");
    println!("Wrote {} to {}.", counted(taken.len() as u64, "file"), folder.display());
    Ok(())
}

/// Every file is read before anything is sent, so that a mistake in one changes nothing.
async fn import(server: &ApiClient, paths: &[PathBuf]) -> anyhow::Result<()> {
    let mut files = Vec::new();
    for path in paths {
        let is_shown = |entry: &walkdir::DirEntry| {
            entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
        };
        for entry in walkdir::WalkDir::new(path)
            .follow_links(true)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(is_shown)
        {
            let entry = entry.map_err(|error| anyhow::anyhow!("cannot read {}: {error}", path.display()))?;
            let is_toml =
                entry.path().extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
            if !entry.file_type().is_dir() && (is_toml || entry.depth() == 0) {
                let new =
                    read(entry.path()).with_context(|| format!("cannot read {}", entry.path().display()))?;
                files.push((entry.into_path(), new));
            }
        }
    }
    anyhow::ensure!(
        !files.is_empty(),
        "there is no `.toml` file there. `spanledger prompts export` writes some"
    );
    let mut holders = HashMap::new();
    for (path, new) in &files {
        for label in &new.labels {
            if let Some(other) = holders.insert((&new.name, label), path).filter(|other| *other != path) {
                let (name, other, path) = (&new.name, other.display(), path.display());
                anyhow::bail!(
                    "{other} and {path} both give `{name}` the label `{label}`. Change the name or the labels in one"
                );
            }
        }
    }
    files.sort_by_key(|(_, new)| (new.name.clone(), new.version.unwrap_or(u32::MAX)));
    let mut problems = 0;
    for (path, new) in files {
        match server.answer(server.request(Method::POST, &["prompt-registry"]).json(&new)).await {
            Ok(answer) => {
                let outcome = if answer.status() == StatusCode::CREATED { "is now" } else { "is already" };
                let RegisteredVersion { name, version, labels, .. } = server.read(answer).await?;
                let labels: String = labels.iter().map(|label| format!(", {label}")).collect();
                println!("{} {outcome} `{name}`, version {version}{labels}.", path.display());
            }
            Err(error) if Refusal::is_of_content(&error) => {
                problems += 1;
                eprintln!("{}: {error}", path.display());
            }
            Err(error) => return Err(error),
        }
    }
    anyhow::ensure!(
        problems == 0,
        "not everything was imported: see the {} above",
        counted(problems, "problem")
    );
    Ok(())
}

fn read(path: &Path) -> anyhow::Result<NewVersion> {
    let mut text = String::new();
    let mut decoded = encoding_rs_io::DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(std::fs::File::open(path)?);
    decoded.read_to_string(&mut text).context("save it as UTF-8")?;
    file::read(&text)
}
