//! Reads texts and pages by hash.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde::Deserialize;
use spanledger_model::{Block, ContentHash, Project};

use crate::Result;
use crate::codec::{paged, prompt};
use crate::connection::Database;
use crate::ingest::hash_prefix;
use crate::sql::Sql;

const RECENT_BYTES: u64 = 48 << 20;
/// A row of `contents`, as it was sent.
pub(crate) const WHOLE_TEXT: &str = "if(empty(exact), text, exact)";
/// Ends every query of `contents`. A sweep's mutations are too large to apply on the fly, and the word index cannot be
/// read through one. A text that is about to go has no link, so nothing leads to it.
pub(crate) const AS_STORED: &str = "SETTINGS apply_mutations_on_fly = 0";

pub type Texts = HashMap<ContentHash, Arc<str>>;

#[derive(Clone, Debug)]
pub(crate) enum Content {
    Text(Arc<str>),
    Page(Arc<[u8]>),
}

impl Content {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Page(bytes) => bytes,
        }
    }

    pub fn text(&self) -> Option<Arc<str>> {
        match self {
            Self::Text(text) => Some(text.clone()),
            Self::Page(_) => None,
        }
    }
}

/// What was lately written or read, so that settling seldom asks the engine for content. It is never asked for a hash
/// that a request supplied, since it knows nothing of projects.
pub(crate) struct RecentContents(pub quick_cache::sync::Cache<ContentHash, Content, ByLength>);

#[derive(Clone)]
pub(crate) struct ByLength;

impl quick_cache::Weighter<ContentHash, Content> for ByLength {
    fn weight(&self, _: &ContentHash, content: &Content) -> u64 {
        content.bytes().len() as u64 + 96
    }
}

impl RecentContents {
    pub fn new() -> Self {
        Self(quick_cache::sync::Cache::with_weighter(20_000, RECENT_BYTES, ByLength))
    }
}

/// The pages of some paged values.
#[derive(Default)]
pub(crate) struct Pages(HashMap<ContentHash, Content>);

impl Pages {
    pub fn join(&self, stored: &[u8]) -> Result<Option<Vec<u8>>> {
        paged::join(stored, |hash| self.0.get(&hash).map(Content::bytes))
    }

    pub fn prompt(&self, stored: &[u8]) -> Result<Vec<Block>> {
        prompt::read(stored, |hash| self.0.get(&hash).map(Content::bytes))
    }

    pub fn has(&self, hash: ContentHash) -> bool {
        self.0.contains_key(&hash)
    }
}

#[derive(clickhouse::Row, Deserialize)]
struct ContentRow {
    hash: [u8; 16],
    #[serde(with = "serde_bytes")]
    body: Vec<u8>,
}

/// Texts and pages, by hash.
#[derive(Clone)]
pub struct Contents {
    pub(crate) database: Database,
    pub(crate) recent: Arc<RecentContents>,
}

impl Contents {
    /// A text that is gone is left out.
    pub async fn texts(
        &self,
        project: &Project,
        hashes: impl IntoIterator<Item = ContentHash>,
    ) -> Result<Texts> {
        self.text_beginnings(project, hashes, None).await
    }

    /// Like [`Self::texts`], but cuts each after `characters`.
    pub async fn text_beginnings(
        &self,
        project: &Project,
        hashes: impl IntoIterator<Item = ContentHash>,
        characters: Option<usize>,
    ) -> Result<Texts> {
        let rows = self
            .content_rows(std::slice::from_ref(project), &hashes.into_iter().collect(), characters)
            .await?;
        Ok(texts_of(rows))
    }

    /// For a hash that a request supplied. `None` once no trace names the text, even if it is still on the disk.
    pub async fn named_text(&self, project: &Project, hash: ContentHash) -> Result<Option<Arc<str>>> {
        let (mut texts, is_named) =
            tokio::try_join!(self.texts(project, [hash]), is_named(&self.database, project, hash))?;
        Ok(texts.remove(&hash).filter(|_| is_named))
    }

    /// From memory. For hashes that come from stored spans, never for those that a request supplied.
    pub fn recent_text(&self, hash: ContentHash) -> Option<Arc<str>> {
        self.recent.0.get(&hash)?.text()
    }

    /// Like [`Self::texts`], and keeps them at hand for [`Self::recent_text`].
    pub async fn recall_texts(&self, projects: &[Project], hashes: &HashSet<ContentHash>) -> Result<Texts> {
        let texts = texts_of(self.content_rows(projects, hashes, None).await?);
        for (hash, text) in &texts {
            self.recent.0.insert(*hash, Content::Text(text.clone()));
        }
        Ok(texts)
    }

    /// Those of the hashes whose content is on disk.
    pub async fn present(
        &self,
        project: &Project,
        hashes: &HashSet<ContentHash>,
    ) -> Result<HashSet<ContentHash>> {
        let sql =
            Sql::new("SELECT DISTINCT hash, '' AS body FROM contents WHERE project = ? AND").bind(project);
        let rows: Vec<ContentRow> =
            self.database.fetch_all(sql.append(Sql::hash_in(hashes)).then(AS_STORED)).await?;
        Ok(rows.iter().map(|row| ContentHash(row.hash)).collect())
    }

    pub(crate) async fn pages(&self, projects: &[Project], wanted: HashSet<ContentHash>) -> Result<Pages> {
        let mut pages = Pages::default();
        let mut missing = HashSet::default();
        for hash in wanted {
            if let Some(page) = self.recent.0.get(&hash) {
                pages.0.insert(hash, page);
            } else {
                missing.insert(hash);
            }
        }
        for row in self.content_rows(projects, &missing, None).await? {
            let page = Content::Page(row.body.into());
            self.recent.0.insert(ContentHash(row.hash), page.clone());
            pages.0.insert(ContentHash(row.hash), page);
        }
        Ok(pages)
    }

    async fn content_rows(
        &self,
        projects: &[Project],
        hashes: &HashSet<ContentHash>,
        characters: Option<usize>,
    ) -> Result<Vec<ContentRow>> {
        if hashes.is_empty() {
            return Ok(Vec::new());
        }
        let body = characters.map_or_else(
            || WHOLE_TEXT.to_owned(),
            |characters| format!("leftUTF8({WHOLE_TEXT}, {characters})"),
        );
        let sql = Sql::new(format!("SELECT hash, {body} AS body FROM contents PREWHERE"))
            .append(Sql::project_in(projects))
            .then("AND")
            .append(Sql::hash_in(hashes))
            .then("LIMIT 1 BY hash")
            .then(AS_STORED);
        self.database.fetch_all(sql).await
    }
}

pub(crate) async fn is_named(database: &Database, project: &Project, hash: ContentHash) -> Result<bool> {
    let link = Sql::new("SELECT 1 FROM content_links WHERE project = ? AND hash_prefix = ? LIMIT 1");
    Ok(!database.fetch_all::<u8>(link.bind(project).bind(hash_prefix(hash))).await?.is_empty())
}

fn texts_of(rows: Vec<ContentRow>) -> Texts {
    rows.into_iter()
        .filter_map(|row| Some((ContentHash(row.hash), str::from_utf8(&row.body).ok()?.into())))
        .collect()
}
