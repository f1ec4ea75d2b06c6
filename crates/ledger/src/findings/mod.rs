//! Waste and trouble in each trace.
//!
//! A finding holds only the cost that falls on its own trace's calls, and names its instance the same way in every
//! trace, so a session's findings join to the same result in whatever groups its traces are settled.

mod context;
mod kept;
mod replies;
mod report;
mod retries;
mod retrieval;
#[cfg(test)]
mod tests;
mod tool_results;
mod unused_tools;

use context::SecretScanner;
pub(crate) use kept::unchanged_calls;
use replies::ReplyJudge;
use report::TraceFindings;
use spanledger_model::{AvoidableShare, CacheDiagnosis, Finding, TextSource, TraceLedger};
use tool_results::{ToolJudge, ToolSpans};
pub use unused_tools::{ToolUsage, unused_tools};

use crate::Ledger;
use crate::cache::Diagnoser;
use crate::timeline::{CallTimeline, TimelineEntry};

pub(crate) struct Explanation {
    /// The diagnosis and the avoidable cost of each call, in their order.
    calls: Vec<(CacheDiagnosis, Vec<AvoidableShare>)>,
    findings: Vec<Finding>,
}

impl Explanation {
    pub(crate) fn write_to(self, ledger: &mut TraceLedger) {
        for (call, explained) in ledger.calls.iter_mut().zip(self.calls) {
            (call.cache, call.avoidable_shares) = explained;
            call.avoidable = call.avoidable_shares.iter().map(|share| share.cost).sum();
        }
        ledger.findings = self.findings;
        ledger.add_up();
    }
}

pub(crate) struct Explainer<'t, 'a> {
    rules: &'t Ledger,
    timeline: &'t CallTimeline<'a>,
    texts: &'t dyn TextSource,
    diagnoser: Diagnoser<'t, 'a>,
    tools: ToolJudge<'t>,
    replies: ReplyJudge<'t>,
    secrets: SecretScanner<'t>,
}

impl<'t, 'a> Explainer<'t, 'a> {
    pub(crate) fn new(rules: &'t Ledger, timeline: &'t CallTimeline<'a>, texts: &'t dyn TextSource) -> Self {
        Self {
            rules,
            timeline,
            texts,
            diagnoser: Diagnoser::new(timeline, texts),
            tools: ToolJudge::new(texts, rules.findings.oversized_tool_result_tokens),
            replies: ReplyJudge::new(texts),
            secrets: SecretScanner::new(texts),
        }
    }

    /// `stored` is the same ledger as it was last settled, where its texts have expired since.
    pub(crate) fn explain(&mut self, ledger: &TraceLedger, stored: Option<&TraceLedger>) -> Explanation {
        let entries: Vec<&TimelineEntry> =
            ledger.calls.iter().map(|call| self.timeline.entry(call.reference())).collect();
        let tool_spans = ToolSpans::of(&ledger.events);
        let mut report = TraceFindings::new(self.rules, ledger, stored);
        let diagnoses: Vec<_> =
            entries.iter().map(|entry| self.explain_call(entry, &tool_spans, &mut report)).collect();
        self.tools.judge(&entries, &tool_spans, &mut report);
        retries::find_storms(&ledger.events, &entries, &mut report);
        retrieval::find_unused(&entries, self.texts, &mut report);
        report.restore_lost();
        let calls = diagnoses.into_iter().zip(entries.iter().map(|entry| report.avoidable(entry))).collect();
        Explanation { calls, findings: report.into_findings() }
    }

    fn explain_call(
        &mut self,
        entry: &TimelineEntry<'a>,
        tool_spans: &ToolSpans,
        report: &mut TraceFindings,
    ) -> CacheDiagnosis {
        let verdict = match report.kept.as_ref().and_then(|kept| Some((kept, kept.stored_call(entry.call)?)))
        {
            Some((kept, stored)) => {
                self.diagnoser.reprice(entry, &stored.cache, kept.has_reported_miss(entry.call))
            }
            None => self.diagnoser.diagnose(entry),
        };
        if let Some(waste) = verdict.finding.and_then(|finding| report.add_on(entry.call, finding)) {
            waste.uncached = verdict.avoidable;
        }
        if let Some(finding) = context::near_limit(entry, self.rules.findings.context_near_limit_percent) {
            report.add_on(entry.call, finding);
        }
        self.secrets.scan(entry, self.timeline.before_in_session(entry).next(), report);
        self.replies.judge(entry.call, tool_spans, report);
        verdict.diagnosis
    }
}
