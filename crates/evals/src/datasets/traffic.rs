//! Cases from traffic. The recorded answer goes into the metadata, since it may be the very failure to fix.

use std::collections::HashSet;

use futures_util::{StreamExt, stream};
use spanledger_model::{Case, Project, ScoreTarget, TargetKind, TextRef, Trace, TraceLedger};
use spanledger_store::{Prompts, ScoreQuery, Selection};

use super::conversation::{Conversation, text_of};
use super::{DatasetChange, Merge, id_of_input};
use crate::error::require;
use crate::{EvalError, Evals, Result, TargetRef, Transcript};

const MAX_FROM_TRAFFIC: usize = 1000;
const READ_AT_ONCE: usize = 4;
/// The earlier turns whose prompts are read, to learn what was retrieved for them.
const MAX_TURNS_READ: usize = 50;

impl Evals {
    pub async fn case_from(&self, project: &Project, reference: &TargetRef) -> Result<Case> {
        let missing = "No user message was recorded there, so there is no input. Turn on content capture.";
        self.captured(project, reference).await?.ok_or_else(|| EvalError::Invalid(missing.into()))
    }

    /// Adds the latest complete traces that match.
    pub async fn add_traces(
        &self,
        selection: Selection,
        name: &str,
        author: &str,
        limit: usize,
    ) -> Result<DatasetChange> {
        check_limit(limit)?;
        let search = self.search(self.store.measures.live_unless_asked(&selection).await?, TargetKind::Trace);
        let (matching, targets) =
            tokio::try_join!(self.store.targets.count(&search), self.store.targets.find(&search, 0, limit))?;
        require!(!targets.is_empty(), "No complete trace matches. Widen the filter or the time.");
        self.add_targets(&selection.project, name, author, &targets, matching).await
    }

    /// Adds what the latest matching scores are about.
    pub async fn add_scored(
        &self,
        query: &ScoreQuery,
        name: &str,
        author: &str,
        limit: usize,
    ) -> Result<DatasetChange> {
        check_limit(limit)?;
        let (matching, scores) = tokio::try_join!(
            self.store.scores.count_targets(query),
            self.store.scores.latest_of_targets(query, limit)
        )?;
        require!(!scores.is_empty(), "No score matches. Widen the filter or the time.");
        let targets: Vec<ScoreTarget> = scores.into_iter().map(|score| score.target).collect();
        self.add_targets(&query.selection.project, name, author, &targets, matching).await
    }

    async fn add_targets(
        &self,
        project: &Project,
        name: &str,
        author: &str,
        targets: &[ScoreTarget],
        matching: u64,
    ) -> Result<DatasetChange> {
        let references: Vec<TargetRef> = targets.iter().map(TargetRef::from).collect();
        let capture = |reference| async move { self.captured(project, &reference).await };
        let mut captured = stream::iter(references).map(capture).buffered(READ_AT_ONCE);
        let (mut edits, mut inputs) = (Vec::new(), HashSet::new());
        let (mut gone, mut without_question, mut repeated) = (0, 0, 0);
        while let Some(outcome) = captured.next().await {
            match outcome {
                Ok(Some(case)) if inputs.insert(id_of_input(&case.input)) => edits.push(case.into()),
                Ok(Some(_)) => repeated += 1,
                Ok(None) => without_question += 1,
                Err(EvalError::NotFound(_)) => gone += 1,
                Err(error) => return Err(error),
            }
        }
        let causes = [
            (without_question, "no recorded question"),
            (repeated, "a repeated question"),
            (gone, "a trace that is not here"),
            (matching.saturating_sub(targets.len() as u64), "the limit"),
        ];
        let warnings: Vec<String> = causes
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, cause)| format!("Left out for {cause}: {count}."))
            .collect();
        let mut change = self.change_cases(project, name, author, edits, Merge::AddNew).await?;
        change.warnings.extend(warnings);
        Ok(change)
    }

    /// A session gives its last turn. `None` where no question was recorded.
    async fn captured(&self, project: &Project, reference: &TargetRef) -> Result<Option<Case>> {
        let (target, mut ledgers) = self.locate(project, reference, Prompts::Load).await?;
        let Some(position) =
            ledgers.iter().rposition(|ledger| ledger.trace.question.is_some() || !ledger.calls.is_empty())
        else {
            return Ok(None);
        };
        let ledger = ledgers.swap_remove(position);
        let earlier = self.earlier_turns(project, &ledger).await?;
        let latest = Vec::from_iter(earlier.iter().rev().take(MAX_TURNS_READ).map(|trace| trace.trace_id));
        let latest = self.store.ledgers.traces(project, &latest, Prompts::Load).await?;
        let mut hashes = Transcript::hashes(std::slice::from_ref(&ledger));
        hashes.extend(
            earlier.iter().flat_map(|trace| [trace.question, trace.answer]).flatten().map(|text| text.hash),
        );
        let spans = self.store.spans.thin(project, &[ledger.trace.trace_id]).await?;
        let root_input = spans.iter().find(|span| span.parent_span_id.is_none()).and_then(|root| root.input);
        hashes.extend(root_input.map(|text| text.hash));
        let texts = self.store.contents.texts(project, hashes).await?;
        let text = |reference: Option<TextRef>| texts.get(&reference?.hash).map(|text| &**text);

        let conversation =
            Conversation::new(&earlier, latest.iter().chain([&ledger]).flat_map(|turn| &turn.calls), &texts);
        let scored_call = ledger
            .calls
            .iter()
            .find(|call| target.kind == TargetKind::Call && Some(call.id) == target.span_id);
        let (question, answer) = match scored_call {
            Some(call) => {
                (conversation.asked(call).map(|(_, words)| words), Transcript::of_call(call, &texts).output)
            }
            None => (
                conversation.question_of(&ledger.calls, text(root_input)),
                text(ledger.trace.answer).map(str::to_owned),
            ),
        };
        let Some(question) = question.or_else(|| text_of(ledger.trace.question()?, &texts)) else {
            return Ok(None);
        };
        let call = scored_call.or_else(|| conversation.answering_call(&ledger.calls, question));
        let recorded = answer.filter(|answer| !answer.is_empty());
        Ok(Some(Case {
            input: conversation.input(question, call),
            metadata: recorded
                .map(|answer| ("recorded_output".to_owned(), answer.into()))
                .into_iter()
                .collect(),
            trace_id: Some(ledger.trace.trace_id),
            ..Case::default()
        }))
    }

    async fn earlier_turns(&self, project: &Project, ledger: &TraceLedger) -> Result<Vec<Trace>> {
        let Some(session_id) = &ledger.trace.context.session_id else { return Ok(Vec::new()) };
        let session = self.store.ledgers.session(project, session_id, Prompts::Skip).await?;
        Ok(session
            .into_iter()
            .map(|other| other.trace)
            .filter(|other| other.start < ledger.trace.start)
            .collect())
    }
}

fn check_limit(limit: usize) -> Result<()> {
    require!((1..=MAX_FROM_TRAFFIC).contains(&limit), "The limit must be from 1 to {MAX_FROM_TRAFFIC}.");
    Ok(())
}
