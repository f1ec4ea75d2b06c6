//! The step at which a session opens when a filter has found it.

use spanledger_model::filter::{Expression, Field, Mark, Measure, Pattern, Term};
use spanledger_model::{Call, ContentHash, Event, EventKind, Filter, Finding, Money, Timestamp};

use super::{Session, Step, search_session};
use crate::{Reader, Result};

/// A failure or a finding says more about where to look than a model or an agent, which many steps have.
const TELLING: u32 = 3;
const MAX_PHRASES_TRIED: usize = 8;

pub struct FirstMatch {
    pub step: Step,
    /// The phrase that the filter looks for, and the text that holds it.
    pub phrase: Option<(String, ContentHash)>,
}

/// The earliest of the steps that meet the most of the filter. Steps before `from` come last.
pub async fn first_match(
    reader: &Reader,
    session: &Session,
    filter: &Filter,
    from: Option<Timestamp>,
) -> Result<Option<FirstMatch>> {
    let terms = wanted_terms(filter);
    let mut best: Option<((bool, u32), Step)> = None;
    for step in session.steps.iter().copied() {
        let findings: Vec<&Finding> = session
            .findings
            .iter()
            .filter(|finding| session.spans_of(step).iter().any(|id| finding.span_ids.contains(id)))
            .collect();
        let (start, own): (Timestamp, u32) = match step {
            Step::Turn(_) => continue,
            Step::Call(index) => {
                let call = &session.calls[index];
                (call.start, terms.iter().map(|term| weight_in_call(term, call)).sum())
            }
            Step::Event(index) => {
                let event = &session.events[index];
                (event.start, terms.iter().map(|term| weight_in_event(term, event)).sum())
            }
        };
        let as_evidence = terms.iter().filter(|term| findings.iter().any(|finding| is_about(term, finding)));
        let rank = (from.is_none_or(|from| start >= from), own + TELLING * as_evidence.count() as u32);
        let counts = rank.1 > 0 || (from.is_some() && matches!(step, Step::Call(_)));
        if counts && best.is_none_or(|(known, _)| rank > known) {
            best = Some((rank, step));
        }
    }
    let by_terms = best.map(|(_, step)| FirstMatch { step, phrase: None });
    if best.is_some_and(|((_, weight), _)| weight >= TELLING) {
        return Ok(by_terms);
    }
    let pieces = filter.searches().into_iter().flat_map(Pattern::pieces);
    let mut phrases: Vec<&String> =
        pieces.filter(|piece| spanledger_model::Phrase::is_valid(piece)).collect();
    phrases.sort_by_key(|phrase| std::cmp::Reverse(phrase.len()));
    for phrase in phrases.into_iter().take(MAX_PHRASES_TRIED) {
        if let Some(first) = search_session(reader, session, phrase).await?.sightings.into_iter().next() {
            return Ok(Some(FirstMatch { step: first.step, phrase: Some((phrase.clone(), first.hash)) }));
        }
    }
    Ok(by_terms)
}

/// Without those that the filter rules out.
fn wanted_terms(filter: &Filter) -> Vec<&Term> {
    let (mut terms, mut waiting) = (Vec::new(), Vec::from_iter(filter.expression()));
    while let Some(expression) = waiting.pop() {
        match expression {
            Expression::All(parts) | Expression::Any(parts) => waiting.extend(parts),
            Expression::Term(term) => terms.push(term),
            Expression::Not(_) => {}
        }
    }
    terms
}

fn has(value: &Option<String>, pattern: &Pattern) -> bool {
    value.as_deref().is_some_and(|value| pattern.matches(value))
}

fn is_about(term: &Term, finding: &Finding) -> bool {
    match term {
        Term::Has(Mark::Finding) => true,
        Term::Match(Field::Finding, kind) => kind.matches(finding.kind.into()),
        Term::Match(Field::Subject, subject) => subject.matches(&finding.subject),
        _ => false,
    }
}

fn weight_in_call(term: &Term, call: &Call) -> u32 {
    let (holds, weight) = match term {
        Term::Has(Mark::Unpriced) => (call.cost.is_none(), TELLING),
        Term::Compare(Measure::Avoidable, ..) => (call.avoidable > Money::ZERO, TELLING),
        Term::Match(Field::Cache, outcome) => (outcome.matches(call.cache.outcome.into()), TELLING),
        Term::Match(Field::Response, id) => (has(&call.facts.response_id, id), TELLING),
        Term::Match(Field::Notice, wanted) => {
            (call.notices.iter().any(|notice| wanted.matches(notice.into())), TELLING)
        }
        Term::Match(Field::Segment, kind) => {
            (call.segments.iter().any(|segment| kind.matches(segment.kind.into())), 1)
        }
        Term::Match(Field::Model, model) => (has(&call.model, model), 1),
        Term::Match(Field::Provider, provider) => (has(&call.provider, provider), 1),
        Term::Match(Field::Agent, agent) => (has(&call.context.agent, agent), 1),
        Term::Match(Field::Prompt, name) => (has(&call.context.prompt_name, name), 1),
        Term::Match(Field::PromptVersion, version) => (has(&call.context.prompt_version, version), 1),
        _ => (false, 0),
    };
    if holds { weight } else { 0 }
}

fn weight_in_event(term: &Term, event: &Event) -> u32 {
    use EventKind::{Error, Fallback, GuardrailHit, Retry, ToolCall};
    let says = |words: &Pattern| {
        let message = event.message.as_deref().unwrap_or_default().to_lowercase();
        words.pieces().iter().all(|piece| message.contains(&piece.to_lowercase()))
    };
    let (holds, weight) = match (term, event.kind) {
        (Term::Failed | Term::Has(Mark::Error), Error)
        | (Term::Has(Mark::Retry), Retry | Fallback)
        | (Term::Has(Mark::Fallback), Fallback)
        | (Term::Has(Mark::Guardrail), GuardrailHit) => (true, TELLING),
        (Term::Failed | Term::Has(Mark::Error | Mark::ToolError), ToolCall) => (event.failed, TELLING),
        (Term::Match(Field::Guardrail, name), GuardrailHit) => (name.matches(&event.name), TELLING),
        (Term::Match(Field::Error, words), _) => (event.message.is_some() && says(words), TELLING),
        (Term::Search(words), _) => {
            ((event.message.is_some() && says(words)) || words.matches(&event.name), 2)
        }
        (Term::Has(Mark::Tool), ToolCall) => (true, 1),
        (Term::Match(Field::Tool | Field::Name, name), _) => (name.matches(&event.name), 2),
        (Term::Match(Field::Mcp, server), _) => (has(&event.mcp_server, server), 2),
        (Term::Match(Field::Agent, agent), _) => (has(&event.agent, agent), 1),
        _ => (false, 0),
    };
    if holds { weight } else { 0 }
}
