use reqwest::StatusCode;
use serde_json::Value;

use super::{Migration, counted, text};
use crate::api_client::Refusal;

impl Migration {
    /// Newer servers have only the third version of the list, and older ones only the second.
    pub(super) async fn copy_scores(&self) -> anyhow::Result<()> {
        let mut pages =
            self.source.pages(&["v3", "scores"], vec![("fields", "details,subject,annotation".to_owned())]);
        let mut page = match pages.next().await {
            Err(error) if Refusal::status_of(&error) == Some(StatusCode::NOT_FOUND) => {
                pages = self.source.pages(&["v2", "scores"], Vec::new());
                pages.next().await?
            }
            first => first?,
        };
        let (mut copied, mut of_runs) = (0, 0);
        while let Some(listed) = page {
            let is_of_a_run = |score: &Value| score["traceId"].is_null() && score["sessionId"].is_null();
            let (left_out, scores): (Vec<Value>, Vec<Value>) =
                listed.into_iter().map(as_sent).partition(is_of_a_run);
            of_runs += left_out.len() as u64;
            let answer: Value = self.post(&["scores"], &Value::from(&scores[..])).await?;
            copied += answer["accepted"].as_u64().unwrap_or(scores.len() as u64);
            for error in answer["errors"].as_array().into_iter().flatten() {
                self.problem(&format!("A score was not copied. {}", text(&error["message"])));
            }
            page = pages.next().await?;
        }
        println!("{}.", counted(copied, "score"));
        if of_runs > 0 {
            println!(
                "Left out {} of whole dataset runs, since runs are not copied.",
                counted(of_runs, "score")
            );
        }
        Ok(())
    }
}

/// A score of either list, as a client would have sent it.
fn as_sent(mut score: Value) -> Value {
    if !score.is_object() {
        return Value::Null;
    }
    let subject = score["subject"].take();
    match text(&subject["kind"]) {
        "trace" => score["traceId"] = subject["id"].clone(),
        "observation" => {
            score["traceId"] = subject["traceId"].clone();
            score["observationId"] = subject["id"].clone();
        }
        "session" => score["sessionId"] = subject["id"].clone(),
        _ => {}
    }
    if !matches!(text(&score["dataType"]), "NUMERIC" | "BOOLEAN") && score["stringValue"].is_string() {
        score["value"] = score["stringValue"].take();
    }
    score
}
