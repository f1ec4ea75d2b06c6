//! Stored texts by their hashes, and a phrase within them.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use foldhash::{HashMap, HashSet};
use spanledger_cpu::compute;
use spanledger_model::{ContentHash, Phrase, Project};

use crate::{QueryError, Reader, Result};

/// SVG is absent, since it can hold scripts.
const IMAGE_TYPES: [&str; 5] = ["image/png", "image/jpeg", "image/gif", "image/webp", "image/avif"];

pub async fn load_text(reader: &Reader, project: &Project, hash: ContentHash) -> Result<Arc<str>> {
    let text = reader.store.contents.named_text(project, hash).await?;
    text.ok_or_else(|| {
        QueryError::not_found(format!(
            "Project `{project}` has no text `{hash}`. It may have expired or been erased."
        ))
    })
}

const REDACTION_MARKER: &str = "[REDACTED:";
const TEXTS_PER_READ: usize = 500;
const EXCERPT_CONTEXT_BYTES: usize = 80;
const PASSAGE_CONTEXT_BYTES: usize = 3_000;

#[derive(Default)]
pub(super) struct TextMatches {
    /// What stands before the phrase, the phrase, and what follows.
    pub excerpts: HashMap<ContentHash, [String; 3]>,
    /// The texts that are not kept.
    pub missing: HashSet<ContentHash>,
    /// Those in which a value was replaced by a marker.
    pub redacted: HashSet<ContentHash>,
}

pub(super) async fn compile(phrase: &str) -> Result<Phrase> {
    let phrase = phrase.to_owned();
    let limits = || {
        QueryError::invalid(format!(
            "Search for 1 to {} characters, not only spaces.",
            Phrase::MAX_CHARACTERS
        ))
    };
    compute(move || Phrase::new(&phrase)).await?.ok_or_else(limits)
}

pub(super) async fn find_in_texts(
    reader: &Reader,
    project: &Project,
    mut hashes: Vec<ContentHash>,
    phrase: &Phrase,
) -> Result<TextMatches> {
    let mut matches = TextMatches::default();
    // In the order of the table, so that each read takes a stretch of its own.
    hashes.sort_unstable_by_key(|hash| hash.0);
    for hashes in hashes.chunks(TEXTS_PER_READ) {
        let texts = reader.store.contents.texts(project, hashes.iter().copied()).await?;
        matches.missing.extend(hashes.iter().filter(|hash| !texts.contains_key(hash)));
        let phrase = phrase.clone();
        let search = move || {
            for (hash, text) in texts {
                if let Some(found) = phrase.find(&text) {
                    matches.excerpts.insert(hash, found.in_context(EXCERPT_CONTEXT_BYTES).map(str::to_owned));
                } else if text.contains(REDACTION_MARKER) {
                    matches.redacted.insert(hash);
                }
            }
            matches
        };
        matches = compute(search).await?;
    }
    Ok(matches)
}

/// A few pages of a text: what stands before the phrase, the phrase, and what follows.
pub async fn passage_around(
    reader: &Reader,
    project: &Project,
    hash: ContentHash,
    phrase: &str,
) -> Result<Option<[String; 3]>> {
    let (phrase, text) = tokio::try_join!(compile(phrase), load_text(reader, project, hash))?;
    Ok(compute(move || Some(phrase.find(&text)?.in_context(PASSAGE_CONTEXT_BYTES).map(str::to_owned)))
        .await?)
}

/// Whether this is, or begins, a `data:` URL that a browser can safely show.
pub fn is_image(address: &str) -> bool {
    split_image(address).is_some()
}

fn split_image(address: &str) -> Option<(&'static str, &str)> {
    let (stated, data) = address.strip_prefix("data:")?.split_once(";base64,")?;
    Some((image_type(stated)?, data))
}

/// `None` unless a browser can safely show content of this type.
pub fn image_type(stated: &str) -> Option<&'static str> {
    let stated = if stated == "image/jpg" { "image/jpeg" } else { stated };
    IMAGE_TYPES.into_iter().find(|known| stated.eq_ignore_ascii_case(known))
}

fn decode_image(address: &str) -> Option<(&'static str, Vec<u8>)> {
    let (media_type, data) = split_image(address)?;
    Some((media_type, STANDARD_NO_PAD.decode(data.trim_end().trim_end_matches('=')).ok()?))
}

/// The media type and the bytes of a text that is a `data:` URL.
pub async fn load_image(
    reader: &Reader,
    project: &Project,
    hash: ContentHash,
) -> Result<(&'static str, Vec<u8>)> {
    let address = load_text(reader, project, hash).await?;
    let image = compute(move || decode_image(&address)).await?;
    let not_an_image =
        || QueryError::not_found("This text is not a PNG, JPEG, GIF, WebP or AVIF image in base64.");
    image.ok_or_else(not_an_image)
}
