//! The findings of a trace whose texts have expired. What was found while they were there stays, at today's prices.

use foldhash::HashMap;
use spanledger_model::{BlockKind, Call, Finding, FindingKind, Money, SegmentKind, SpanId, TraceLedger};

use super::report::MAX_EVIDENCE;

pub(crate) struct Kept<'s> {
    findings: &'s [Finding],
    /// By id, each call that is as it was: now, and as stored.
    calls: HashMap<SpanId, (&'s Call, &'s Call)>,
}

/// The stored form of each call whose prompt, reply and usage have not changed.
pub(crate) fn unchanged_calls<'s>(ledger: &TraceLedger, stored: &'s TraceLedger) -> Vec<Option<&'s Call>> {
    let by_id: HashMap<SpanId, &Call> = stored.calls.iter().map(|call| (call.id, call)).collect();
    let stored_form = |call: &Call| {
        let old = *by_id.get(&call.id)?;
        ((&old.usage, &old.prompt, &old.reply) == (&call.usage, &call.prompt, &call.reply)).then_some(old)
    };
    ledger.calls.iter().map(stored_form).collect()
}

/// Whether it takes texts to tell if such a finding applies.
fn needs_texts(kind: FindingKind) -> bool {
    use FindingKind::{
        ErrorLoop, InvalidToolCall, Refusal, RepeatedToolCall, SecretInContext, UnusedRetrieval,
    };
    matches!(
        kind,
        RepeatedToolCall | ErrorLoop | UnusedRetrieval | SecretInContext | Refusal | InvalidToolCall
    )
}

impl<'s> Kept<'s> {
    pub fn new(ledger: &'s TraceLedger, stored: &'s TraceLedger) -> Self {
        let pairs = ledger.calls.iter().zip(unchanged_calls(ledger, stored));
        let calls = pairs.filter_map(|(call, old)| Some((call.id, (call, old?)))).collect();
        Self { findings: &stored.findings, calls }
    }

    pub fn stored_call(&self, call: &Call) -> Option<&'s Call> {
        self.calls.get(&call.id).map(|(_, stored)| *stored)
    }

    pub fn stored_finding(&self, finding: &Finding) -> Option<&'s Finding> {
        self.findings.iter().find(|stored| (stored.kind, stored.instance) == (finding.kind, finding.instance))
    }

    pub fn has_finding(&self, kind: FindingKind, tool: &str) -> bool {
        self.findings.iter().any(|stored| stored.kind == kind && stored.tool.as_deref() == Some(tool))
    }

    pub fn has_reported_miss(&self, call: &Call) -> bool {
        let cites_it =
            |stored: &Finding| stored.span_ids.contains(&call.id) || stored.span_ids.len() >= MAX_EVIDENCE;
        self.findings.iter().any(|stored| stored.kind == FindingKind::CacheMiss && cites_it(stored))
    }

    /// Whether the texts, while they were there, showed that this is no finding.
    pub fn rules_out(&self, finding: &Finding) -> bool {
        let is_on_kept_call = finding.span_ids.last().is_some_and(|call| self.calls.contains_key(call));
        needs_texts(finding.kind) && is_on_kept_call && self.stored_finding(finding).is_none()
    }

    /// The stored findings that cannot be found again, priced anew.
    pub fn lost(&self, found: &[Finding]) -> Vec<Finding> {
        let is_found = |stored: &Finding| {
            found.iter().any(|new| (new.kind, new.instance) == (stored.kind, stored.instance))
        };
        let lost = self.findings.iter().filter(|stored| needs_texts(stored.kind) && !is_found(stored));
        lost.map(|stored| Finding { wasted: self.price(stored), ..stored.clone() }).collect()
    }

    /// The calls that a finding cites: now, and as stored.
    pub fn evidence(&self, finding: &Finding) -> Vec<(&'s Call, &'s Call)> {
        finding.span_ids.iter().filter_map(|span_id| self.calls.get(span_id)).copied().collect()
    }

    fn price(&self, finding: &Finding) -> Option<Money> {
        let evidence = self.evidence(finding);
        let calls = evidence.iter().map(|(call, _)| *call);
        match finding.kind {
            _ if evidence.iter().all(|(call, stored)| call.cost == stored.cost) => finding.wasted,
            FindingKind::SecretInContext => None,
            FindingKind::Refusal => calls.map(|call| call.cost).sum(),
            FindingKind::InvalidToolCall => {
                calls.map(|call| Some(Money(call.output_cost?.0 / tool_calls(call).max(1) as i64))).sum()
            }
            FindingKind::UnusedRetrieval => scaled(finding.wasted?, &evidence, SegmentKind::Retrieved),
            _ => scaled(finding.wasted?, &evidence, SegmentKind::ToolResults),
        }
    }
}

pub(super) fn tool_calls(call: &Call) -> usize {
    call.reply.iter().filter(|block| block.kind == BlockKind::ToolCall).count()
}

/// Which tokens were wasted is no longer known, so their cost follows that of their kind of segment.
fn scaled(wasted: Money, evidence: &[(&Call, &Call)], kind: SegmentKind) -> Option<Money> {
    let cost_in = |call: &Call| -> Option<Money> {
        call.segments.iter().filter(|segment| segment.kind == kind).map(|segment| segment.cost).sum()
    };
    let now: Money = evidence.iter().map(|(call, _)| cost_in(call)).sum::<Option<_>>()?;
    let before: Money = evidence.iter().map(|(_, stored)| cost_in(stored)).sum::<Option<_>>()?;
    (before > Money::ZERO)
        .then(|| Money((i128::from(wasted.0) * i128::from(now.0) / i128::from(before.0)) as i64))
}
