//! Retrieved passages that no reply draws on. This is a guess, by the words that they share.

use std::sync::LazyLock;

use foldhash::HashSet;
use spanledger_model::{BlockKind, Call, Finding, FindingKind, Money, Segment, SegmentKind, TextSource};

use super::report::TraceFindings;
use crate::text::words;
use crate::timeline::TimelineEntry;
use crate::wording::{grouped, shortened};

/// Every search returns a little that is of no use.
const MIN_UNUSED_TOKENS: u64 = 200;
/// A passage was used if the replies have this many of its terms, or a quarter of their own from it.
const TERMS_THAT_SHOW_USE: usize = 3;
const MIN_TERM_BYTES: usize = 4;

static COMMON_TERMS: LazyLock<HashSet<u64>> = LazyLock::new(|| {
    let common = "about after also been before being both could does each from have here into just like made make many \
        more most much must only other over same should some such than that their them then there these they this those \
        through under very want were what when where which while will with within without would your";
    words(common).into_iter().map(|word| word.hash).collect()
});

pub(super) fn find_unused(entries: &[&TimelineEntry], texts: &dyn TextSource, report: &mut TraceFindings) {
    let calls: Vec<&Call> = entries.iter().map(|entry| entry.call).collect();
    let Some(first) = calls.iter().position(|call| passages(call).next().is_some()) else {
        return;
    };
    let Some(answer) = AnswerTerms::of(&calls[first..], texts) else {
        return;
    };
    let mut judged = HashSet::default();
    let mut unused: Vec<(&str, u64)> = Vec::new();
    for (call, label, passage) in
        calls.iter().flat_map(|call| passages(call).map(move |(label, passage)| (call, label, passage)))
    {
        if judged.insert(label)
            && text_of(call, passage, texts).is_some_and(|text| !answer.draws_on(label, &text))
        {
            unused.push((label, passage.tokens));
        }
    }
    let tokens: u64 = unused.iter().map(|(_, tokens)| tokens).sum();
    if tokens < MIN_UNUSED_TOKENS {
        return;
    }
    let labels: Vec<&str> = unused.iter().map(|(label, _)| *label).collect();
    let message = format!(
        "The answer appears not to use {} of {} retrieved passages ({} tokens): {}. This is an estimate based on word overlap.",
        labels.len(),
        judged.len(),
        grouped(tokens),
        shortened(&labels.join(", "))
    );
    let labels: HashSet<&str> = labels.into_iter().collect();
    for call in calls {
        let carried: Vec<_> = passages(call).filter(|(label, _)| labels.contains(label)).collect();
        if !carried.is_empty() {
            report.add_on(call, finding(&message, carried.iter().map(|(_, passage)| passage.cost).sum()));
        }
    }
}

fn finding(message: &str, wasted: Option<Money>) -> Finding {
    Finding {
        kind: FindingKind::UnusedRetrieval,
        subject: "retrieved passages".to_owned(),
        message: message.to_owned(),
        fix: "Retrieve fewer passages, set a minimum score, or rerank them first.".to_owned(),
        wasted,
        is_guess: true,
        ..Finding::default()
    }
}

fn passages(call: &Call) -> impl Iterator<Item = (&str, &Segment)> {
    let retrieved = call
        .segments
        .iter()
        .filter(|segment| segment.kind == SegmentKind::Retrieved && !segment.parts.is_empty());
    retrieved.map(|segment| (segment.label.as_deref().unwrap_or("unnamed"), segment))
}

fn text_of(call: &Call, passage: &Segment, texts: &dyn TextSource) -> Option<String> {
    let mut joined = String::new();
    for part in &passage.parts {
        let text = texts.text(call.prompt.get(part.block as usize)?.text.hash)?;
        joined.push_str(
            part.bytes.map_or(Some(&*text), |(start, end)| text.get(start as usize..end as usize))?,
        );
        joined.push('\n');
    }
    Some(joined)
}

struct AnswerTerms {
    text: String,
    terms: HashSet<u64>,
}

impl AnswerTerms {
    /// `None` until the model has answered in words, or if any of a reply is missing.
    fn of(calls: &[&Call], texts: &dyn TextSource) -> Option<Self> {
        let last = calls.iter().rfind(|call| !call.is_embedding)?;
        let has = |kind| last.reply.iter().any(|block| block.kind == kind);
        if !has(BlockKind::Text) || has(BlockKind::ToolCall) {
            return None;
        }
        let blocks = calls.iter().flat_map(|call| &call.reply).filter(|block| block.kind != BlockKind::Media);
        // All are asked for before any is missed, so that the caller can fetch them at once.
        let replies: Vec<_> =
            blocks.map(|block| texts.text(block.text.hash).filter(|_| !block.cut)).collect();
        let text = replies.into_iter().collect::<Option<Vec<_>>>()?.join("\n");
        let terms = terms(&text);
        (!terms.is_empty()).then_some(Self { text, terms })
    }

    fn draws_on(&self, label: &str, passage: &str) -> bool {
        let shared = terms(passage).intersection(&self.terms).count();
        let is_cited = label.len() >= MIN_TERM_BYTES && self.text.contains(label);
        is_cited || shared >= TERMS_THAT_SHOW_USE || shared * 4 >= self.terms.len()
    }
}

/// The longer words and the numbers, and the pairs of characters in a script without spaces.
fn terms(text: &str) -> HashSet<u64> {
    let words = words(text);
    let is_telling = |word: &&crate::text::Word| {
        let is_number = text.as_bytes()[word.bytes.start].is_ascii_digit() && word.bytes.len() > 1;
        !word.is_ideograph
            && (is_number || word.bytes.len() >= MIN_TERM_BYTES)
            && !COMMON_TERMS.contains(&word.hash)
    };
    let pairs = words.windows(2).filter(|pair| pair[0].is_ideograph && pair[1].is_ideograph);
    let pairs = pairs.map(|pair| pair[0].hash << 32 | pair[1].hash);
    words.iter().filter(is_telling).map(|word| word.hash).chain(pairs).collect()
}
