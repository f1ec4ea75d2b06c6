//! One version of a prompt as a TOML file.

use std::path::PathBuf;

use anyhow::{Context, bail};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use spanledger_evals::{LATEST, NewVersion, RegisteredVersion};
use spanledger_model::{Template, TemplateMessage};

/// Some file system forbids each of these.
const FORBIDDEN: [char; 8] = ['\\', ':', '*', '?', '"', '<', '>', '|'];
const MAX_SEGMENT_BYTES: usize = 200;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct PromptFile {
    name: String,
    version: Option<u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    labels: Vec<String>,
    tags: Option<Vec<String>>,
    message: Option<String>,
    text: Option<String>,
    /// A table, or JSON in a string.
    config: Option<Value>,
    messages: Option<Vec<FileMessage>>,
}

/// A table, so that a mistake in it gets a message with its line.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct FileMessage {
    role: Option<String>,
    content: Option<String>,
    placeholder: Option<String>,
}

impl FileMessage {
    fn of(message: TemplateMessage) -> Self {
        match message {
            TemplateMessage::Message { role, content } => {
                Self { role: Some(role), content: Some(content), placeholder: None }
            }
            TemplateMessage::Placeholder { placeholder } => {
                Self { role: None, content: None, placeholder: Some(placeholder) }
            }
        }
    }

    fn read(self, number: usize) -> anyhow::Result<TemplateMessage> {
        match (self.role, self.content, self.placeholder) {
            (Some(role), Some(content), None) => Ok(TemplateMessage::Message { role, content }),
            (None, None, Some(placeholder)) => Ok(TemplateMessage::Placeholder { placeholder }),
            _ => bail!("message {number} needs a `role` and a `content`, or else only a `placeholder`"),
        }
    }
}

/// A file with the version's number stands for that version, and one without for whatever is edited into it.
pub fn write(version: RegisteredVersion, with_number: bool) -> anyhow::Result<String> {
    let (text, messages) = match version.prompt {
        Template::Text(text) => (Some(text), None),
        Template::Chat(messages) => (None, Some(messages.into_iter().map(FileMessage::of).collect())),
    };
    // TOML has no null, and does not keep the order of a schema's keys.
    let is_plain =
        |value: &Value| value.is_string() || value.is_boolean() || value.is_f64() || value.is_i64();
    let config = match version.config.as_object() {
        Some(members) if members.is_empty() => None,
        Some(members) if members.values().all(is_plain) => Some(version.config),
        _ => Some(format!("{:#}\n", version.config).into()),
    };
    let file = PromptFile {
        name: version.name,
        version: with_number.then_some(version.version),
        labels: version.labels.into_iter().filter(|label| label != LATEST).collect(),
        tags: Some(version.tags).filter(|tags| !tags.is_empty()),
        message: version.message.filter(|_| with_number),
        text,
        config,
        messages,
    };
    Ok(toml::to_string(&file)?)
}

pub fn read(text: &str) -> anyhow::Result<NewVersion> {
    // Git may give a file other line endings, and that is no edit. A carriage return of the prompt itself is escaped.
    let file: PromptFile = toml::from_str(&text.replace("\r\n", "\n"))?;
    let template = match (file.text, file.messages) {
        (Some(text), None) => Template::Text(text),
        (None, Some(messages)) => Template::Chat(
            messages
                .into_iter()
                .zip(1..)
                .map(|(message, number)| message.read(number))
                .collect::<Result<_, _>>()?,
        ),
        _ => bail!("a prompt has either `text`, above all tables, or `[[messages]]`"),
    };
    for key in ["labels", "tags"] {
        let is_misplaced = file.config.as_ref().is_some_and(|config| config[key].is_array());
        anyhow::ensure!(
            !is_misplaced,
            "`{key}` stands below `[config]`, which makes it a part of the config. Move it above"
        );
    }
    let config = match file.config {
        Some(Value::String(json)) => {
            serde_json::from_str(&json).context("`config` must be a table, or JSON in a string")?
        }
        table => table.unwrap_or_default(),
    };
    Ok(NewVersion {
        config,
        labels: file.labels,
        tags: file.tags,
        message: file.message,
        version: file.version,
        unless_known: true,
        ..NewVersion::of(&file.name, template)
    })
}

/// Each `/` of the name makes a folder. No name leads out of the folder that this is joined to.
pub fn path_of(name: &str, suffix: &str) -> PathBuf {
    let segment = |segment: &str| {
        let allowed = segment[..segment.floor_char_boundary(MAX_SEGMENT_BYTES)].replace(FORBIDDEN, "_");
        if allowed.is_empty() || allowed.starts_with('.') { format!("_{allowed}") } else { allowed }
    };
    format!("{}{suffix}.toml", Vec::from_iter(name.split('/').map(segment)).join("/")).into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_version_reads_back_the_same_also_with_other_line_endings() {
        let texts = ["\n{{a}}\r\n\"\"\" ''' \\n\t\u{1b}\n", "one\r\ntwo", "plain"];
        let configs = [
            json!({}),
            json!({"model": "m", "top_p": 1.0}),
            json!({"z": null, "a": {"y": [1, "x"], "b": 2}}),
            json!("x"),
        ];
        for (text, config) in texts.into_iter().flat_map(|text| configs.clone().map(|config| (text, config)))
        {
            for prompt in
                [json!(text), json!([{"role": "user", "content": text}, {"placeholder": "history"}])]
            {
                let version: RegisteredVersion = serde_json::from_value(json!({
                    "name": "a/b", "version": 3, "prompt": prompt, "config": config, "variables": [], "placeholders": [],
                    "labels": ["latest", "production"], "tags": [], "author": "x", "created_at": "2026-03-01T00:00:00Z",
                }))
                .unwrap();
                let file = write(version.clone(), false).unwrap();
                for file in [file.replace('\n', "\r\n"), file] {
                    let new = read(&file).unwrap();
                    assert_eq!(
                        (new.prompt, new.labels),
                        (version.prompt.clone(), vec!["production".to_owned()]),
                        "{file}"
                    );
                    assert_eq!(if new.config.is_null() { json!({}) } else { new.config }, config, "{file}");
                }
            }
        }
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, cause) in [
            ("text = 'x'\n[config]\nlabels = ['production']", "Move it above"),
            ("[config]\ntext = 'x'", "above all tables"),
            ("[[messages]]\nplaceholder = 'h'\n[[messages]]\nrole = 'user'", "message 2 needs"),
        ] {
            let message = read(&format!("name = 'p'\n{text}")).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }

    #[test]
    fn no_name_leaves_the_folder() {
        assert_eq!(path_of("/../a:b/客服", "").to_str(), Some("_/_../a_b/客服.toml"));
    }
}
