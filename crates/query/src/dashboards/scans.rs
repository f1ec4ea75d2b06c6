//! Lets panels share scans. Every panel says what it needs, needs of the same rows and grouping are joined, and each
//! panel then reads its part of the answer.

use futures_util::{StreamExt, TryStreamExt, stream};
use spanledger_store::{Measure, MeasureQuery, Measured, Selection, Store};

use crate::Result;

/// Each scan uses every core already.
const AT_ONCE: usize = 3;

#[derive(Default)]
pub(super) struct Scans {
    asked: Vec<(Selection, MeasureQuery)>,
    answers: Vec<Measured>,
}

/// Stands for an answer until [`Scans::run`] has fetched it.
#[derive(Clone, Copy)]
pub(super) struct Ticket(usize);

impl Scans {
    /// The answer may have more measures, buckets and groups than were asked for.
    pub fn ask(&mut self, selection: &Selection, query: MeasureQuery) -> Ticket {
        let ranking = |query: &MeasureQuery| query.dimension.clone().zip(query.measures.first().copied());
        let fits = |(rows, known): &(Selection, MeasureQuery)| {
            (rows.from, rows.to, &rows.filter) == (selection.from, selection.to, &selection.filter)
                && (known.source, ranking(known)) == (query.source, ranking(&query))
        };
        let Some(position) = self.asked.iter().position(fits) else {
            self.asked.push((selection.clone(), query));
            return Ticket(self.asked.len() - 1);
        };
        let (_, shared) = &mut self.asked[position];
        let new: Vec<Measure> =
            query.measures.into_iter().filter(|measure| !shared.measures.contains(measure)).collect();
        shared.measures.extend(new);
        shared.bucket = shared.bucket.or(query.bucket);
        shared.limit = shared.limit.max(query.limit);
        Ticket(position)
    }

    pub async fn run(&mut self, store: &Store) -> Result<()> {
        let scans: Vec<_> = self
            .asked
            .iter()
            .map(|(selection, query)| super::events::measure(store, selection, query))
            .collect();
        self.answers = stream::iter(scans).buffered(AT_ONCE).try_collect().await?;
        Ok(())
    }

    pub fn answer(&self, ticket: Ticket) -> &Measured {
        &self.answers[ticket.0]
    }
}
