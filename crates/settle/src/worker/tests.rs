use spanledger_model::{Project, TraceId};
use spanledger_store::{FailureCause, Share, TimeRange};

use super::*;

/// A queue in memory, and a ledger that is a list of the traces that were settled.
#[derive(Default)]
struct Fake {
    now: Timestamp,
    epoch: u64,
    queue: Vec<Change>,
    settled: Vec<Task>,
    passes: usize,
    bad: HashSet<TraceId>,
    is_down: bool,
    is_down_after_waiting: bool,
    loses_lease_in_pass: bool,
    /// How many more passes a large trace needs.
    slices: HashMap<TraceId, usize>,
    history_steps: usize,
}

impl Fake {
    fn answer(&self) -> Result<()> {
        if self.is_down { Err(StoreError::Unavailable("down".into()).into()) } else { Ok(()) }
    }
}

impl Backend for Fake {
    fn now(&self) -> Timestamp {
        self.now
    }

    fn tenure(&self) -> Option<Tenure> {
        Some(Tenure { epoch: self.epoch, share: Share::ALL })
    }

    fn still_holds(&self, tenure: Tenure) -> bool {
        tenure.epoch == self.epoch
    }

    async fn take_over(&mut self, _: Tenure) -> Result<Vec<Change>> {
        Ok(self.queue.iter().filter(|change| change.setback.is_some()).cloned().collect())
    }

    async fn waiting(&mut self, _: Tenure) -> Result<Vec<Change>> {
        self.is_down = self.is_down_after_waiting;
        Ok(self.queue.iter().filter(|change| change.setback.is_none()).cloned().collect())
    }

    async fn settle(&mut self, _: Tenure, tasks: &[Task]) -> Result<Vec<Task>> {
        self.passes += 1;
        self.answer()?;
        self.epoch += u64::from(std::mem::take(&mut self.loses_lease_in_pass));
        if tasks.iter().any(|task| self.bad.contains(&task.key.trace_id)) {
            return Err(StoreError::OutOfMemory("too large".into()).into());
        }
        let mut unfinished = Vec::new();
        for task in tasks {
            match self.slices.get_mut(&task.key.trace_id).filter(|left| **left > 0) {
                Some(left) => {
                    *left -= 1;
                    unfinished.push(task.clone());
                }
                None => self.settled.push(task.clone()),
            }
        }
        Ok(unfinished)
    }

    async fn add(&mut self, changes: &[Change]) -> Result<()> {
        self.queue.extend_from_slice(changes);
        Ok(())
    }

    async fn finish(&mut self, ids: &[ChangeId]) -> Result<()> {
        self.answer()?;
        self.queue.retain(|change| !ids.contains(&change.id));
        Ok(())
    }

    async fn advance_history(&mut self, _: Tenure) -> Result<bool> {
        self.history_steps += 1;
        Ok(false)
    }
}

fn id(number: u128) -> TraceId {
    TraceId(number.to_be_bytes())
}

fn change(numbers: impl IntoIterator<Item = u128>, start: i64) -> Change {
    Change::new(Project::default(), numbers.into_iter().map(id).collect(), TimeRange::at(Timestamp(start)), 1)
}

fn worker(queue: Vec<Change>, bad: impl IntoIterator<Item = u128>) -> Worker<Fake> {
    Worker::new(Fake { queue, bad: bad.into_iter().map(id).collect(), now: Timestamp(1), ..Fake::default() })
}

async fn retry(worker: &mut Worker<Fake>) {
    worker.backend.now = worker.backend.now + worker.time_to_next_retry();
    worker.round().await.unwrap();
}

fn setback(worker: &Worker<Fake>) -> Setback {
    let [only] = &worker.backend.queue[..] else { panic!("{:?}", worker.backend.queue) };
    only.setback.unwrap()
}

#[tokio::test]
async fn a_bad_trace_is_set_aside_alone_and_settles_once_it_can() {
    let mut worker = worker(vec![change(1..=1000, 5)], [77]);
    worker.round().await.unwrap();
    assert_eq!(worker.backend.settled.len(), 999);
    assert!(!setback(&worker).is_set_aside());
    retry(&mut worker).await;
    retry(&mut worker).await;
    assert!(setback(&worker).is_set_aside() && setback(&worker).cause == FailureCause::TooLarge);

    // Its new spans wait with it, and cost the others no pass.
    worker.backend.queue.push(change([77, 2000], 9));
    let passes = worker.backend.passes;
    worker.round().await.unwrap();
    assert_eq!((worker.backend.passes - passes, setback(&worker).failures), (1, 3));

    worker.backend.bad.clear();
    retry(&mut worker).await;
    let last = worker.backend.settled.last().unwrap();
    assert_eq!(
        (last.key.trace_id, last.starts),
        (id(77), TimeRange { first: Timestamp(5), last: Timestamp(9) })
    );
    assert!(worker.backend.queue.is_empty());
}

#[tokio::test]
async fn many_bad_traces_take_bounded_rounds_and_hold_up_no_good_one_for_ever() {
    let mut worker = worker(vec![change(1..=400, 5)], (1..=400).step_by(10));
    worker.round().await.unwrap();
    assert!(worker.backend.passes <= 2 * MAX_FAILED_PASSES_PER_ROUND + 1, "{}", worker.backend.passes);
    for _ in 0..400 {
        retry(&mut worker).await;
    }
    assert_eq!((worker.backend.settled.len(), worker.backend.queue.len()), (360, 40));
}

#[tokio::test]
async fn no_trace_is_blamed_while_the_database_is_down() {
    let mut worker = worker(vec![change(1..=10, 5)], []);
    worker.backend.is_down_after_waiting = true;
    assert!(worker.round().await.is_err());
    assert!(worker.backend.passes == 1 && worker.backend.queue[0].setback.is_none());
    worker.backend.is_down_after_waiting = false;
    worker.round().await.unwrap();
    assert_eq!(worker.backend.settled.len(), 10);
}

#[tokio::test]
async fn a_restart_and_an_erasure_each_try_a_set_aside_trace_at_once() {
    let mut first = worker(vec![change([1], 5)], [1]);
    first.round().await.unwrap();
    retry(&mut first).await;
    retry(&mut first).await;
    let mut restarted = worker(first.backend.queue.clone(), []);
    restarted.round().await.unwrap();
    assert!(restarted.backend.queue.is_empty());

    first.backend.bad.clear();
    first.backend.queue.push(Change { redo_before: Timestamp(1), ..change([1], 5) });
    first.round().await.unwrap();
    assert!(first.backend.queue.is_empty());
}

#[tokio::test]
async fn a_pass_that_outlives_the_lease_is_asked_for_again() {
    let mut worker = worker(vec![change([1], 5)], []);
    worker.backend.loses_lease_in_pass = true;
    assert!(worker.round().await.unwrap_err().is_lease_lost());
    // The next owner finishes the change before this server's late rows land.
    worker.backend.queue.clear();
    worker.backend.settled.clear();
    worker.round().await.unwrap();
    assert!(worker.backend.settled[0].redo_before > Timestamp::MIN);
}

#[tokio::test]
async fn a_large_trace_keeps_its_place_and_history_waits_for_its_backlog() {
    let queued = change([1], 5).in_backlog();
    let mut worker = worker(vec![queued.clone()], []);
    worker.backend.slices.insert(id(1), 2);
    for number in [2, 3] {
        worker.backend.queue.push(change([number], 5));
        assert!(worker.round().await.unwrap().has_more);
        assert_eq!(worker.backend.settled.last().unwrap().key.trace_id, id(number));
        assert_eq!(
            (worker.backend.queue[0].id.queued_at, worker.backend.history_steps),
            (queued.id.queued_at, 0)
        );
    }
    assert!(!worker.round().await.unwrap().has_more);
    assert_eq!((worker.backend.queue.len(), worker.backend.history_steps), (0, 1));
}
