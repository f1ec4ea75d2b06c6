//! New versions, moves of labels, and deletions. Changes to one prompt take turns, also between servers.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use spanledger_model::{Project, Template, TemplateMessage, Timestamp};
use spanledger_query::prompts::SeenVersion;
use spanledger_store::Lock;
use utoipa::ToSchema;

use super::memory::Entry;
use super::stored::{HEADS, Head, StoredMove, StoredVersion, VERSIONS};
use super::{LATEST, RegisteredVersion, Registry, WantedVersion};
use crate::error::{check_name, require};
use crate::{EvalError, Result};

/// Of a version's text, config and message together.
pub const MAX_PROMPT_BYTES: usize = 4 << 20;
const MAX_HISTORY: usize = 1000;
const MAX_LABELS: usize = 1000;
const MAX_TAGS: usize = 100;
const MAX_VERSION: u32 = 1_000_000_000;
/// With this, a prompt in Langfuse includes another.
const PROMPT_REFERENCE: &str = "@@@langfusePrompt:";

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewVersion {
    pub name: String,
    pub prompt: Template,
    #[serde(default)]
    pub config: Value,
    /// They move to this version.
    #[serde(default)]
    pub labels: Vec<String>,
    /// They replace the prompt's tags. Left out, those stay.
    pub tags: Option<Vec<String>>,
    pub message: Option<String>,
    /// The next number, if left out. A version that has this number already must have the same prompt and config.
    pub version: Option<u32>,
    /// Makes no new version if one has the same prompt and config. The labels move to that one.
    #[serde(default)]
    pub unless_known: bool,
    #[serde(skip)]
    pub seen_as: Option<SeenVersion>,
}

impl NewVersion {
    pub fn of(name: &str, prompt: Template) -> Self {
        Self {
            name: name.to_owned(),
            prompt,
            config: Value::Null,
            labels: Vec::new(),
            tags: None,
            message: None,
            version: None,
            unless_known: false,
            seen_as: None,
        }
    }

    fn check(&self) -> Result<()> {
        check_name("a prompt", &self.name)?;
        self.labels.iter().try_for_each(|label| check_label(label))?;
        self.tags.iter().flatten().try_for_each(|tag| check_name("a tag", tag))?;
        require!(self.tags.iter().flatten().count() <= MAX_TAGS, "A prompt may have up to {MAX_TAGS} tags.");
        require!(
            self.version.is_none_or(|number| (1..=MAX_VERSION).contains(&number)),
            "`version` must be from 1 to {MAX_VERSION}."
        );
        let text = self.prompt.to_lines();
        let bytes = text.len() + self.config.to_string().len() + self.message.as_ref().map_or(0, String::len);
        require!(
            bytes <= MAX_PROMPT_BYTES,
            "A version may have up to {} MiB, with its config and message.",
            MAX_PROMPT_BYTES >> 20
        );
        require!(!text.trim().is_empty(), "The prompt is empty. Give it a text or a message.");
        require!(
            !text.contains(PROMPT_REFERENCE),
            "A prompt cannot include another with `{PROMPT_REFERENCE}`. Put the other prompt's text in its place."
        );
        let Template::Chat(messages) = &self.prompt else { return Ok(()) };
        messages.iter().try_for_each(|message| match message {
            TemplateMessage::Message { role, .. } => check_name("a role", role),
            TemplateMessage::Placeholder { placeholder } => check_name("a placeholder", placeholder),
        })
    }
}

fn check_label(label: &str) -> Result<()> {
    check_name("a label", label)?;
    require!(!label.contains(','), "A label cannot hold a comma.");
    Ok(())
}

impl Head {
    fn move_label(&mut self, label: &str, to: Option<u32>, author: &str) {
        let from = match to {
            Some(number) => self.labels.insert(label.to_owned(), number),
            None => self.labels.remove(label),
        };
        if from != to {
            let (label, author) = (label.to_owned(), author.to_owned());
            self.history.push(StoredMove { label, from, to, author, time: Timestamp::now() });
        }
    }
}

/// A prompt as it is stored, which nobody else can change meanwhile.
struct Editing {
    before: std::sync::Arc<Entry>,
    head: Head,
    _lock: Lock,
}

impl Registry {
    /// Also says whether the version is new.
    pub async fn add_version(
        &self,
        project: &Project,
        author: &str,
        mut new: NewVersion,
    ) -> Result<(RegisteredVersion, bool)> {
        new.check()?;
        if new.config.is_null() {
            new.config = Value::Object(Default::default());
        }
        let (name, mut editing) = (new.name.as_str(), self.edit(project, &new.name).await?);
        let known = known_number(&editing.before, &new)?;
        let number = known.or(new.version).unwrap_or(editing.head.highest_version + 1);
        for label in new.labels.iter().filter(|label| *label != LATEST) {
            editing.head.move_label(label, Some(number), author);
        }
        if let Some(tags) = new.tags {
            editing.head.tags = tags;
        }
        if known.is_none() {
            let key = format!("{:032x}", fastrand::u128(..));
            let stored = StoredVersion {
                template: new.prompt,
                config: new.config,
                message: new.message.filter(|message| !message.is_empty()),
                author: author.to_owned(),
                created_at: Timestamp::now(),
                seen_as: new.seen_as,
            };
            self.documents.put(VERSIONS, Some(project), &key, &stored).await?;
            editing.head.versions.insert(number, key);
            editing.head.highest_version = editing.head.highest_version.max(number);
        }
        self.save(project, author, name, &mut editing).await?;
        Ok((self.fetch(project, name, &WantedVersion::number(number))?, known.is_none()))
    }

    pub async fn move_labels(
        &self,
        project: &Project,
        author: &str,
        name: &str,
        labels: &[String],
        version: u32,
    ) -> Result<RegisteredVersion> {
        labels.iter().try_for_each(|label| check_label(label))?;
        require!(
            !labels.iter().any(|label| label == LATEST),
            "`{LATEST}` is always on the newest version. Use another label."
        );
        let (mut editing, wanted) = (self.edit(project, name).await?, WantedVersion::number(version));
        editing.before.find(project, name, &wanted)?;
        for label in labels {
            editing.head.move_label(label, Some(version), author);
        }
        self.save(project, author, name, &mut editing).await?;
        self.fetch(project, name, &wanted)
    }

    pub async fn remove_label(&self, project: &Project, author: &str, name: &str, label: &str) -> Result<()> {
        require!(label != LATEST, "`{LATEST}` is always on the newest version, and cannot be removed.");
        let mut editing = self.edit(project, name).await?;
        editing.before.find(project, name, &WantedVersion::labelled(label))?;
        editing.head.move_label(label, None, author);
        self.save(project, author, name, &mut editing).await
    }

    /// With their labels. Where nothing is wanted, all versions go.
    pub async fn delete(
        &self,
        project: &Project,
        author: &str,
        name: &str,
        wanted: &WantedVersion,
    ) -> Result<()> {
        let mut editing = self.edit(project, name).await?;
        let is_all = wanted.version.is_none() && wanted.label.is_none();
        let latest = WantedVersion::labelled(LATEST);
        let chosen = editing.before.find(project, name, if is_all { &latest } else { wanted })?;
        let goes = |number: u32| is_all || number == chosen;
        editing.head.versions.retain(|number, _| !goes(*number));
        for (label, _) in editing.before.head.labels.iter().filter(|(_, number)| goes(**number)) {
            editing.head.move_label(label, None, author);
        }
        if editing.head.versions.is_empty() {
            editing.head.tags.clear();
        }
        self.save(project, author, name, &mut editing).await?;
        for (_, key) in editing.before.head.versions.iter().filter(|(number, _)| goes(**number)) {
            self.documents.delete(VERSIONS, Some(project), key).await?;
        }
        Ok(())
    }

    async fn edit(&self, project: &Project, name: &str) -> Result<Editing> {
        let lock = self.locks.lock(project, &[format!("prompt {name}")]).await?;
        let before = self.memory.reload(project, name).await?;
        Ok(Editing { head: before.head.clone(), before, _lock: lock })
    }

    async fn save(&self, project: &Project, author: &str, name: &str, editing: &mut Editing) -> Result<()> {
        let head = &mut editing.head;
        if *head == editing.before.head {
            return Ok(());
        }
        require!(
            head.labels.len() <= MAX_LABELS,
            "A prompt may have up to {MAX_LABELS} labels. Remove some."
        );
        head.history.drain(..head.history.len().saturating_sub(MAX_HISTORY));
        head.updated_at = Timestamp::now();
        self.documents.put(HEADS, Some(project), name, head).await?;
        let before = &editing.before.head.labels;
        for label in std::collections::BTreeSet::from_iter(before.keys().chain(head.labels.keys())) {
            let place =
                |number: Option<&u32>| number.map_or("none".to_owned(), |number| format!("version {number}"));
            let (from, to) = (place(before.get(label)), place(head.labels.get(label)));
            if from != to {
                let subject = format!("`{label}` of `{name}`: from {from} to {to}");
                self.audit
                    .record(author, spanledger_store::AuditAction::LabelMoved, Some(project), &subject)
                    .await;
            }
        }
        self.memory.reload(project, name).await.map(drop)
    }
}

/// The version that `new` only repeats.
fn known_number(entry: &Entry, new: &NewVersion) -> Result<Option<u32>> {
    let (name, kind) = (&new.name, new.prompt.kind());
    if let Some(other) = entry.versions.values().next().map(|stored| stored.template.kind()) {
        require!(
            other == kind,
            "`{name}` is a {other} prompt, and its apps could not read a {kind} one. Use another name."
        );
    }
    let is_same = |stored: &StoredVersion| stored.template == new.prompt && stored.config == new.config;
    let Some(number) = new.version else {
        let same = entry.versions.iter().rfind(|(_, stored)| new.unless_known && is_same(stored));
        return Ok(same.map(|(number, _)| *number));
    };
    match entry.versions.get(&number) {
        Some(stored) if !is_same(stored) => Err(EvalError::Conflict(format!(
            "Version {number} of `{name}` has another prompt or config, and a version never changes. Leave out `version` to add a new one."
        ))),
        stored => Ok(stored.map(|_| number)),
    }
}
