use serde_json::{Value, json};

use super::active::ActiveSpan;
use super::common_span_methods;
use crate::Content;

/// One search for documents.
///
/// ```
/// use spanledger_sdk::{Document, RetrievalSpan};
///
/// let search = RetrievalSpan::start("handbook").query("refunds");
/// search.end_with([Document::new("refunds.md").score(0.83).text("Refunds take five days.")]);
/// ```
#[derive(Debug)]
#[must_use = "a span that is not ended is recorded as cancelled"]
pub struct RetrievalSpan {
    span: ActiveSpan,
}

impl RetrievalSpan {
    /// Starts a search of the index or store called `source`.
    pub fn start(source: impl Into<String>) -> Self {
        Self { span: ActiveSpan::start("retrieval", "gen_ai.data_source.id", source.into()) }
    }

    /// Records the query.
    pub fn query(self, text: &str) -> Self {
        self.span.set_text("gen_ai.retrieval.query.text", text);
        self
    }

    /// Ends the span with the retrieved documents.
    pub fn end_with<'a>(self, documents: impl IntoIterator<Item = Document<'a>>) {
        let documents: Value =
            documents.into_iter().map(|document| document.to_json(self.span.content())).collect();
        self.span.set("gen_ai.retrieval.documents", documents.to_string());
        self.end();
    }

    common_span_methods!();
}

/// A search result.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Document<'a> {
    id: &'a str,
    score: Option<f64>,
    text: Option<&'a str>,
}

impl<'a> Document<'a> {
    /// Creates a document with only an id.
    pub fn new(id: &'a str) -> Self {
        Self { id, score: None, text: None }
    }

    /// Sets the relevance score.
    pub fn score(self, score: f64) -> Self {
        Self { score: Some(score), ..self }
    }

    /// Sets the text, which is used to recognise the document in later prompts.
    pub fn text(self, text: &'a str) -> Self {
        Self { text: Some(text), ..self }
    }

    fn to_json(self, content: &Content) -> Value {
        let mut document = json!({"id": self.id});
        if let Some(score) = self.score {
            document["score"] = score.into();
        }
        if let Some(text) = self.text.and_then(|text| content.text(text)) {
            document["content"] = text.into();
        }
        document
    }
}
