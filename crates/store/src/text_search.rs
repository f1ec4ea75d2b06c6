//! Looks for a phrase within given texts.

use foldhash::HashMap;
use serde::Deserialize;
use spanledger_model::{ContentHash, Project};

use crate::sql::Sql;
use crate::{Contents, Result};

const CONTEXT_CHARACTERS: usize = 80;

/// The first occurrence of a phrase, with what stands around it.
#[derive(Clone, Debug, clickhouse::Row, Deserialize)]
pub struct Occurrence {
    hash: [u8; 16],
    pub before: String,
    pub found: String,
    pub after: String,
}

impl Contents {
    /// Those of the texts that hold the phrase, in any case. Escapes in JSON count as what they stand for.
    pub async fn find(
        &self,
        project: &Project,
        hashes: &[ContentHash],
        phrase: &str,
    ) -> Result<HashMap<ContentHash, Occurrence>> {
        let mut occurrences = HashMap::default();
        let length = phrase.chars().count();
        for hashes in hashes.chunks(5_000) {
            let sql = Sql::new(format!(
                "WITH toInt64(positionCaseInsensitiveUTF8(text, ?)) AS at, greatest(1, at - {CONTEXT_CHARACTERS}) AS since
                 SELECT hash, substringUTF8(text, since, at - since) AS before, substringUTF8(text, at, {length}) AS found,
                 substringUTF8(text, at + {length}, {CONTEXT_CHARACTERS}) AS after FROM contents PREWHERE project = ? AND"
            ));
            let sql = sql
                .bind(phrase)
                .bind(project)
                .append(Sql::hash_in(hashes))
                .then("WHERE at > 0 LIMIT 1 BY hash");
            let rows: Vec<Occurrence> = self.database.fetch_all(sql).await?;
            occurrences.extend(rows.into_iter().map(|row| (ContentHash(row.hash), row)));
        }
        Ok(occurrences)
    }
}
