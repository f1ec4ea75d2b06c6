use spanledger_collector::{BoxFuture, Sink, Unavailable};
use spanledger_model::Batch;
use spanledger_store::Ingest;

pub struct StoreSink(pub Ingest);

impl Sink for StoreSink {
    /// Any failure asks for a retry, because exporters drop a batch on any other answer.
    fn store(&self, batch: Batch) -> BoxFuture<'_, Result<(), Unavailable>> {
        Box::pin(async move { self.0.write(batch).await.map_err(|error| Unavailable(error.to_string())) })
    }
}
