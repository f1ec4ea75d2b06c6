//! The findings of one trace as they are gathered, and the cost that they show to be avoidable.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use spanledger_model::{AvoidableShare, Call, Finding, FindingKind, Money, SpanId, Timestamp, TraceLedger};

use super::kept::{Kept, tool_calls};
use crate::Ledger;
use crate::segments::overlap;
use crate::stable_hash::StableHash;
use crate::timeline::TimelineEntry;
use crate::wording::without_secrets;

/// A trace's finding names at most this many spans.
pub(super) const MAX_EVIDENCE: usize = 100;

/// What one finding shows that one call need not have paid.
#[derive(Clone, Default)]
pub(super) struct Waste {
    kind: FindingKind,
    subject: String,
    /// The positions of tokens that need not have been sent.
    pub(super) needless: Vec<Range<u64>>,
    /// The positions of tokens that could have been read from the cache.
    pub(super) uncached: Range<u64>,
    pub(super) is_output_needless: bool,
    pub(super) is_all_needless: bool,
}

pub(super) struct TraceFindings<'r> {
    rules: &'r Ledger,
    ledger: &'r TraceLedger,
    /// Where the trace's texts have expired.
    pub(super) kept: Option<Kept<'r>>,
    findings: Vec<Finding>,
    /// By the id of the call.
    waste: HashMap<SpanId, Vec<Waste>>,
}

impl<'r> TraceFindings<'r> {
    pub(super) fn new(rules: &'r Ledger, ledger: &'r TraceLedger, stored: Option<&'r TraceLedger>) -> Self {
        let kept = stored.map(|stored| Kept::new(ledger, stored));
        Self { rules, ledger, kept, findings: Vec::new(), waste: HashMap::default() }
    }

    /// Whether the finding stands, and is not muted. Without an instance of its own, its subject tells it apart.
    pub(super) fn add(&mut self, start: Timestamp, agent: Option<&str>, mut finding: Finding) -> bool {
        if self.rules.mutes(finding.kind, finding.tool.as_deref(), agent) {
            return false;
        }
        if finding.instance == 0 {
            finding.instance = StableHash::of(&finding.subject).finish();
        }
        if let Some(kept) = &self.kept {
            if kept.rules_out(&finding) {
                return false;
            }
            // The stored words may quote a text that is gone.
            if let Some(stored) = kept.stored_finding(&finding) {
                (finding.message, finding.fix) = (stored.message.clone(), stored.fix.clone());
            }
        }
        let agent = agent.map(str::to_owned);
        self.findings.push(Finding { trace_id: self.ledger.trace.trace_id, start, agent, ..finding });
        true
    }

    /// Adds a finding with the call as its last evidence. Unless it is muted, gives the call's waste to add to.
    pub(super) fn add_on(&mut self, call: &Call, mut finding: Finding) -> Option<&mut Waste> {
        finding.span_ids.push(call.id);
        self.add(call.start, call.context.agent.as_deref(), finding).then(|| self.waste_of(call))
    }

    /// Adds the stored findings that cannot be found again.
    pub(super) fn restore_lost(&mut self) {
        let Some(kept) = self.kept.take() else { return };
        for finding in kept.lost(&self.findings) {
            let (kind, agent, evidence) = (finding.kind, finding.agent.clone(), kept.evidence(&finding));
            if self.add(finding.start, agent.as_deref(), finding) && kind == FindingKind::InvalidToolCall {
                for (call, _) in evidence {
                    self.waste_of(call).is_output_needless |= tool_calls(call) == 1;
                }
            }
        }
    }

    /// What the finding that was added last shows of this call.
    pub(super) fn waste_of(&mut self, call: &Call) -> &mut Waste {
        let finding = self.findings.last().expect("a finding was added");
        let wastes = self.waste.entry(call.id).or_default();
        let known =
            wastes.iter().position(|waste| waste.kind == finding.kind && waste.subject == finding.subject);
        let index = known.unwrap_or_else(|| {
            wastes.push(Waste { kind: finding.kind, subject: finding.subject.clone(), ..Waste::default() });
            wastes.len() - 1
        });
        &mut wastes[index]
    }

    /// The call's avoidable cost, by finding.
    pub(super) fn avoidable(&mut self, entry: &TimelineEntry) -> Vec<AvoidableShare> {
        let (Some(wastes), Some(mut left)) = (self.waste.remove(&entry.call.id), entry.call.cost) else {
            return Vec::new();
        };
        let mut shares = Vec::new();
        for (waste, cost) in wastes.iter().zip(costs_of(&wastes, entry)) {
            let cost = cost.min(left);
            if cost > Money::ZERO {
                left = left - cost;
                shares.push(AvoidableShare {
                    kind: waste.kind,
                    subject: without_secrets(&waste.subject),
                    cost,
                });
            }
        }
        shares
    }

    pub(super) fn into_findings(mut self) -> Vec<Finding> {
        self.findings.sort_by_key(|finding| (finding.start, finding.kind, finding.instance));
        let mut findings = Finding::merge(self.findings);
        for finding in &mut findings {
            let mut seen = HashSet::default();
            for span_id in std::mem::take(&mut finding.span_ids) {
                if seen.insert(span_id) {
                    finding.span_ids.push(span_id);
                }
            }
            finding.span_ids.truncate(MAX_EVIDENCE);
            finding.message = without_secrets(&finding.message);
            finding.subject = without_secrets(&finding.subject);
        }
        findings
    }
}

/// A token counts once, at what was paid for it. One that is needless is not also a cache miss.
fn costs_of(wastes: &[Waste], entry: &TimelineEntry) -> Vec<Money> {
    let mut costs = vec![Money::ZERO; wastes.len()];
    if let Some(index) = wastes.iter().position(|waste| waste.is_all_needless) {
        costs[index] = entry.call.cost.unwrap_or_default();
        return costs;
    }
    let Some(bill) = entry.bill() else { return costs };
    let mut needless: Vec<(usize, Range<u64>)> = Vec::new();
    for (index, waste) in wastes.iter().enumerate() {
        costs[index] = bill.premium_of(waste.uncached.clone());
        needless.extend(waste.needless.iter().map(|tokens| (index, tokens.clone())));
    }
    needless.sort_by_key(|(_, tokens)| tokens.start);
    let miss = wastes.iter().enumerate().find(|(_, waste)| !waste.uncached.is_empty());
    let mut counted_to = 0;
    for (index, tokens) in needless {
        let tokens = tokens.start.max(counted_to)..tokens.end.max(counted_to);
        counted_to = tokens.end;
        costs[index] += bill.cost_of(tokens.clone());
        if let Some((miss, Waste { uncached, .. })) = miss {
            let both = tokens.start.max(uncached.start);
            costs[miss] = costs[miss] - bill.premium_of(both..both + overlap(&tokens, uncached));
        }
    }
    if let Some(index) = wastes.iter().position(|waste| waste.is_output_needless) {
        costs[index] += bill.output;
    }
    costs
}
