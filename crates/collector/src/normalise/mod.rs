//! From spans and log records as they were received to spans in our own terms.

mod log_ids;
mod prompt_bases;
mod reread;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use foldhash::HashSet;
pub(crate) use prompt_bases::MAX_COPIED_BLOCKS;
pub use reread::reread;
use spanledger_model::{Batch, ContentHash, Context, Project, RawSource, RawSpan, Record, Span};

use self::log_ids::LogIds;
use crate::DIALECTS_REVISION;
use crate::dialects::{self, Reading, TextReader, TokenCache, add_labels, context_of_resource, sort_labels};

/// Reads one request's spans or log records. Log records that are not about LLMs are left out.
pub fn normalise(project: Project, raws: Vec<RawSpan>, tokens: &TokenCache) -> Batch {
    let mut log_ids = LogIds::new(project.clone());
    let mut texts = TextReader::new(project, tokens);
    let mut resource: Option<Resource> = None;
    let mut records = Vec::with_capacity(raws.len());
    for raw in raws {
        let Some(mut span) = read(&raw, &mut texts, &mut log_ids) else { continue };
        add_labels(&mut span.attributes, &raw.attributes);
        resource.take_if(|known| !Arc::ptr_eq(&known.source, &raw.source));
        resource.get_or_insert_with(|| Resource::of(&raw.source)).complete(&mut span);
        records.push(Record { span, raw });
    }
    // A dialect may read two accounts of a prompt and keep one.
    let used: HashSet<ContentHash> = records.iter().flat_map(|record| record.span.text_hashes()).collect();
    let mut texts = texts.into_set();
    texts.retain(|hash| used.contains(&hash));
    prompt_bases::complete_prompts(&mut records);
    Batch { records, texts, revision: DIALECTS_REVISION }
}

fn read(raw: &RawSpan, texts: &mut TextReader, log_ids: &mut LogIds) -> Option<Span> {
    let mut reading = Reading::new(raw, texts);
    if raw.log_body.is_none() {
        dialects::read(&mut reading);
        return Some(reading.finish());
    }
    let place = dialects::read_log(&mut reading)?;
    let mut span = reading.finish();
    log_ids.assign(&mut span, raw, place);
    Some(span)
}

/// What the spans of one resource share.
struct Resource {
    source: Arc<RawSource>,
    context: Context,
    labels: Vec<(String, String)>,
}

impl Resource {
    fn of(source: &Arc<RawSource>) -> Self {
        let mut labels = Vec::new();
        add_labels(&mut labels, &source.resource);
        Self { source: Arc::clone(source), context: context_of_resource(source), labels }
    }

    fn complete(&self, span: &mut Span) {
        let (own, shared) = (&mut span.context, &self.context);
        for (own, shared) in [
            (&mut own.service, &shared.service),
            (&mut own.release, &shared.release),
            (&mut own.environment, &shared.environment),
            (&mut own.session_id, &shared.session_id),
            (&mut own.user_id, &shared.user_id),
        ] {
            if own.is_none() {
                own.clone_from(shared);
            }
        }
        own.traffic = own.traffic.max(shared.traffic);
        span.attributes.extend(self.labels.iter().cloned());
        sort_labels(&mut span.attributes);
    }
}
