//! OpenLLMetry's instrumentations of vector stores, which add an event for each result of a query.

use spanledger_model::{Document, RawEvent, SpanKind};

use super::Dialect;
use super::reading::Reading;
use super::shared::AttributeIndex;

pub(super) const DIALECT: Dialect = Dialect {
    recognises: |reading| reading.raw.events.iter().any(is_result),
    kind: |_| Some(SpanKind::Retrieval),
    read,
};

fn is_result(event: &RawEvent) -> bool {
    event.name == "db.query.result" || event.name == "db.search.result"
}

fn read(reading: &mut Reading) {
    for event in reading.raw.events.iter().filter(|event| is_result(event)) {
        let result = AttributeIndex::new(&event.attributes);
        reading.span.documents.push(Document {
            id: result.label(&["db.query.result.id", "db.search.result.id"]),
            score: result.number(&["db.query.result.score", "db.search.result.score"]),
            text: result.str("db.query.result.document").map(|text| reading.texts.add(text)),
        });
    }
}
