//! Records, packed into requests of a size that suits the server.

use std::io;

use spanledger_collector::{Signal, TranscriptSpan};
use spanledger_model::RawSpan;

const PARCEL_BYTES: usize = 4 << 20;
const PARCEL_RECORDS: usize = 4_000;
const PARCELS_BETWEEN_WAITS: usize = 3;

pub enum Parcel {
    Otlp(Signal, Vec<RawSpan>),
    /// Its prompts refer to each other, so they are written only once it is known which spans go together.
    Transcript(Vec<TranscriptSpan>),
}

/// Transcripts are stored faster than they are settled, and a backlog must be read from the disk again, which costs
/// time and memory. So their sender waits for the ledger now and then.
#[derive(Default)]
pub struct Pacing {
    parcels: usize,
}

impl Pacing {
    pub fn waits_before(&mut self, parcel: &Parcel) -> bool {
        let is_transcript = matches!(parcel, Parcel::Transcript(_));
        self.parcels += usize::from(is_transcript);
        is_transcript && self.parcels.is_multiple_of(PARCELS_BETWEEN_WAITS)
    }
}

/// Fails when nobody takes parcels any more.
pub type Deliver<'a> = Box<dyn FnMut(Parcel) -> io::Result<()> + Send + 'a>;

struct OpenParcel<T> {
    records: Vec<T>,
    /// Estimated from the size of what the records were read from.
    bytes: usize,
}

impl<T> Default for OpenParcel<T> {
    fn default() -> Self {
        Self { records: Vec::new(), bytes: 0 }
    }
}

impl<T> OpenParcel<T> {
    fn is_full(&self) -> bool {
        self.bytes >= PARCEL_BYTES || self.records.len() >= PARCEL_RECORDS
    }

    fn take(&mut self) -> Option<Vec<T>> {
        Some(std::mem::take(self).records).filter(|records| !records.is_empty())
    }
}

pub struct Packer<'a> {
    deliver: Deliver<'a>,
    spans: OpenParcel<RawSpan>,
    log_records: OpenParcel<RawSpan>,
    transcripts: OpenParcel<TranscriptSpan>,
    transcript_weight: usize,
}

impl<'a> Packer<'a> {
    pub fn new(deliver: Deliver<'a>) -> Self {
        let (spans, log_records, transcripts) = Default::default();
        Self { deliver, spans, log_records, transcripts, transcript_weight: 0 }
    }

    pub fn add_otlp(&mut self, signal: Signal, records: Vec<RawSpan>, bytes: usize) -> io::Result<()> {
        let bytes_each = bytes / records.len().max(1);
        let parcel = if signal == Signal::Logs { &mut self.log_records } else { &mut self.spans };
        for record in records {
            parcel.records.push(record);
            parcel.bytes += bytes_each;
            if parcel.is_full() {
                (self.deliver)(Parcel::Otlp(signal, std::mem::take(parcel).records))?;
            }
        }
        Ok(())
    }

    /// `bytes` were read since the last of these calls.
    pub fn add_transcript(&mut self, spans: Vec<TranscriptSpan>, bytes: usize) -> io::Result<()> {
        let bytes_each = bytes / spans.len().max(1);
        for span in spans {
            if self.transcripts.is_full()
                || self.transcript_weight + span.weight() > TranscriptSpan::MAX_WEIGHT_PER_REQUEST
            {
                self.deliver_transcripts()?;
            }
            self.transcript_weight += span.weight();
            self.transcripts.bytes += bytes_each;
            self.transcripts.records.push(span);
        }
        Ok(())
    }

    fn deliver_transcripts(&mut self) -> io::Result<()> {
        self.transcript_weight = 0;
        self.transcripts.take().map_or(Ok(()), |spans| (self.deliver)(Parcel::Transcript(spans)))
    }

    pub fn flush(&mut self) -> io::Result<()> {
        for (signal, parcel) in [(Signal::Traces, &mut self.spans), (Signal::Logs, &mut self.log_records)] {
            if let Some(records) = parcel.take() {
                (self.deliver)(Parcel::Otlp(signal, records))?;
            }
        }
        self.deliver_transcripts()
    }
}
