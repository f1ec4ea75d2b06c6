//! People's review of transcripts, and how well graders agree with it.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use spanledger_cpu::compute;
use spanledger_model::{Project, Score, ScoreSource, ScoreTarget, TargetKind, Timestamp, TraceLedger};
use spanledger_query::statistics::{cohens_kappa, mean};
use spanledger_store::{AlreadyGraded, Prompts, ScoreQuery, Selection, TargetSearch};
use utoipa::ToSchema;

use crate::{Estimate, Evals, Result, TargetRef, Transcript};

const MAX_COMPARED: usize = 20_000;
const GRADERS: [ScoreSource; 2] = [ScoreSource::Judge, ScoreSource::Code];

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

#[derive(Debug, Serialize, ToSchema)]
pub struct Calibration {
    pub name: String,
    /// The share of the targets on which the grader and the person agree.
    pub agreement: Estimate,
    /// Cohen's kappa. Null while both have only ever given one and the same answer.
    pub kappa: Option<f64>,
    pub table: Vec<AnswerPair>,
    pub disagreements: Vec<Disagreement>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct AnswerPair {
    pub grader: String,
    pub human: String,
    pub count: u64,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Disagreement {
    pub grader: Score,
    pub human: Score,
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
        pool: ReviewPool,
        skip: usize,
    ) -> Result<ReviewQueue> {
        if pool == ReviewPool::Graded {
            let name = Some(name.to_owned());
            let query = ScoreQuery {
                selection,
                name,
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
            ..self.search(selection, TargetKind::Trace)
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

    /// Pairs each target's latest score by a grader with its latest by a person.
    pub async fn calibration(&self, selection: Selection, name: &str) -> Result<Calibration> {
        let query = ScoreQuery { selection, name: Some(name.to_owned()), ..ScoreQuery::default() };
        let of_people = ScoreQuery { sources: vec![ScoreSource::Human], ..query.clone() };
        let human = self.store.scores.list(&of_people, None, MAX_COMPARED).await?;
        let trace_ids = Some(human.iter().map(|score| score.target.trace_id).collect());
        let of_graders = ScoreQuery { sources: GRADERS.into(), trace_ids, ..query };
        Ok(calibrate(name, self.store.scores.list(&of_graders, None, 5 * MAX_COMPARED).await?, human))
    }
}

fn latest_by_target(mut scores: Vec<Score>) -> HashMap<String, (String, Score)> {
    scores.sort_by_key(|score| score.created_at);
    scores.into_iter().filter_map(|score| Some((score.target.key(), (score.category()?, score)))).collect()
}

fn calibrate(name: &str, graded: Vec<Score>, human: Vec<Score>) -> Calibration {
    let mut graded = latest_by_target(graded);
    let (mut answers, mut disagreements) = (Vec::new(), Vec::new());
    for (key, (human_answer, human)) in latest_by_target(human) {
        let Some((grader_answer, grader)) = graded.remove(&key) else { continue };
        if grader_answer != human_answer {
            disagreements.push(Disagreement { grader, human });
        }
        answers.push((grader_answer, human_answer));
    }
    answers.sort();
    disagreements.sort_by_key(|pair| std::cmp::Reverse(pair.human.created_at));
    let agreeing = mean(answers.iter().map(|(grader, human)| f64::from(grader == human)));
    let count = |same: &[(String, String)]| AnswerPair {
        grader: same[0].0.clone(),
        human: same[0].1.clone(),
        count: same.len() as u64,
    };
    Calibration {
        name: name.to_owned(),
        agreement: Estimate::of_share(agreeing.unwrap_or(0.0), answers.len() as u64),
        kappa: cohens_kappa(&answers),
        table: answers.chunk_by(PartialEq::eq).map(count).collect(),
        disagreements,
    }
}
