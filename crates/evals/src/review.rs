//! People's review of transcripts.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use spanledger_cpu::compute;
use spanledger_model::{Project, Score, ScoreSource, ScoreTarget, TargetKind, Timestamp, TraceLedger};
use spanledger_store::{AlreadyGraded, Prompts, ScoreGrouping, ScoreQuery, Selection, TargetSearch};
use utoipa::ToSchema;

use crate::{Answers, Evals, Result, TargetRef, Transcript};

pub(crate) const GRADERS: [ScoreSource; 2] = [ScoreSource::Judge, ScoreSource::Code];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReviewPool {
    /// What a grader has scored under this name, shuffled, so that the calibration rests on a fair sample.
    #[default]
    Graded,
    /// Any complete trace, newest first.
    Traces,
}

/// It holds no grader's verdict, which would sway the reviewer.
#[derive(Debug, Serialize, ToSchema)]
pub struct ReviewQueue {
    pub waiting: u64,
    pub next: Option<ScoreTarget>,
}

impl Evals {
    pub async fn transcript(
        &self,
        project: &Project,
        reference: &TargetRef,
    ) -> Result<(ScoreTarget, Transcript)> {
        let (target, ledgers) = self.locate(project, reference, Prompts::Load).await?;
        let transcript = self.read_transcript(project, &target, ledgers).await?;
        Ok((target, transcript))
    }

    pub(crate) async fn read_transcript(
        &self,
        project: &Project,
        target: &ScoreTarget,
        mut ledgers: Vec<TraceLedger>,
    ) -> Result<Transcript> {
        let call_id = target.span_id.filter(|_| target.kind == TargetKind::Call);
        ledgers
            .iter_mut()
            .for_each(|ledger| ledger.calls.retain(|call| call_id.is_none_or(|id| call.id == id)));
        let texts = self.store.contents.texts(project, Transcript::hashes(&ledgers)).await?;
        let transcript = compute(move || match call_id.and_then(|_| ledgers.first()?.calls.first()) {
            Some(call) => Transcript::of_call(call, &texts),
            None => Transcript::of_traces(&ledgers, &texts),
        });
        Ok(transcript.await?)
    }

    /// What no person has scored under `name` yet, after passing over `skip` of it.
    pub async fn review_queue(
        &self,
        selection: Selection,
        name: &str,
        rule: Option<String>,
        pool: ReviewPool,
        skip: usize,
    ) -> Result<ReviewQueue> {
        if pool == ReviewPool::Graded {
            let name = Some(name.to_owned());
            let query = ScoreQuery {
                selection,
                name,
                rule,
                sources: GRADERS.into(),
                unreviewed: true,
                ..ScoreQuery::default()
            };
            let (waiting, mut next) = tokio::try_join!(
                self.store.scores.count_targets(&query),
                self.store.scores.shuffled(&query, skip, 1)
            )?;
            return Ok(ReviewQueue { waiting, next: next.pop().map(|score| score.target) });
        }
        let search = TargetSearch {
            skip: AlreadyGraded::ByPerson(name.to_owned()),
            ..self.search(self.store.measures.live_unless_asked(&selection).await?, TargetKind::Trace)
        };
        let (waiting, mut next) =
            tokio::try_join!(self.store.targets.count(&search), self.store.targets.find(&search, skip, 1))?;
        Ok(ReviewQueue { waiting, next: next.pop() })
    }

    /// Every complete target of the selection.
    pub(crate) fn search(&self, selection: Selection, kind: TargetKind) -> TargetSearch {
        TargetSearch {
            selection,
            kind,
            sample_rate: 1.0,
            session_quiet: self.shared.session_quiet,
            completed_since: Timestamp::MIN,
            settled_since: Timestamp::MIN,
            skip: AlreadyGraded::Nothing,
        }
    }

    /// What a person chooses from: what a rule's grader of this name gives, or else what the scores of this name hold.
    pub async fn answers_for(&self, project: &Project, name: &str, rule: Option<&str>) -> Result<Answers> {
        let rules = self.shared.rules.list(&self.store.documents, Some(project)).await?;
        let rules = rules
            .iter()
            .map(|found| &found.definition)
            .filter(|known| rule.is_none_or(|rule| rule == known.name));
        if let Some(grader) = rules.flat_map(|rule| &rule.graders).find(|grader| grader.name() == name) {
            return Ok(grader.marking.answers());
        }
        let query = ScoreQuery { name: Some(name.to_owned()), ..ScoreQuery::of_project(project) };
        let groups = self.store.scores.groups(&query, ScoreGrouping::Nothing).await?;
        if let Some(scale) =
            groups.iter().filter(|group| group.scale.is_some()).max_by_key(|group| group.last_given)
        {
            return Ok(Answers::Scale(scale.scale));
        }
        if groups
            .iter()
            .any(|group| !group.moments.is_binary && group.passes + group.failures < group.moments.count)
        {
            return Ok(Answers::Scale(None));
        }
        let are_binary = !groups.is_empty() && groups.iter().all(|group| group.moments.is_binary);
        let labels: BTreeSet<String> =
            groups.into_iter().flat_map(|group| group.labels).map(|(label, _)| label).collect();
        let are_verdicts = labels.iter().all(|label| Score::verdict_of_label(label).is_some());
        Ok(match (are_verdicts, are_binary) {
            (true, true) => Answers::PassFail,
            (true, false) => Answers::Any,
            (false, _) => Answers::SeenLabels(labels.into_iter().collect()),
        })
    }
}
