//! Small records, such as keys and settings, as versioned JSON. The last write wins.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use spanledger_model::Project;

use crate::Result;
use crate::codec::blob;
use crate::columns::Columns;
use crate::connection::Database;
use crate::sql::Sql;

/// Above the stored version, so that a clock that is behind cannot undo a write.
const NEXT_VERSION: &str =
    "SELECT greatest(max(version) + 1, toUnixTimestamp64Nano(now64(9))) FROM documents";

#[derive(Clone, Debug)]
pub struct StoredDocument<T> {
    /// `None` for a document of the whole server.
    pub project: Option<Project>,
    pub key: String,
    pub value: T,
}

#[derive(clickhouse::Row, Deserialize)]
struct DocumentRow {
    project: String,
    key: String,
    body: String,
}

fn owner(project: Option<&Project>) -> &str {
    project.map_or("", Project::as_str)
}

/// Small records, by collection, project and key.
#[derive(Clone)]
pub struct Documents {
    pub(crate) database: Database,
}

impl Documents {
    pub async fn get<T: DeserializeOwned>(
        &self,
        collection: &str,
        project: Option<&Project>,
        key: &str,
    ) -> Result<Option<T>> {
        let condition = Sql::new("AND project = ? AND key = ?").bind(owner(project)).bind(key);
        Ok(self.find_documents(collection, condition).await?.pop().map(|document| document.value))
    }

    /// In order of key.
    pub async fn list<T: DeserializeOwned>(
        &self,
        collection: &str,
        project: Option<&Project>,
    ) -> Result<Vec<StoredDocument<T>>> {
        self.find_documents(collection, Sql::new("AND project = ?").bind(owner(project))).await
    }

    pub async fn list_of_all_projects<T: DeserializeOwned>(
        &self,
        collection: &str,
    ) -> Result<Vec<StoredDocument<T>>> {
        self.find_documents(collection, Sql::default()).await
    }

    pub async fn get_many<T: DeserializeOwned>(
        &self,
        collection: &str,
        project: &Project,
        keys: &[String],
    ) -> Result<Vec<StoredDocument<T>>> {
        self.find_documents(collection, Sql::new("AND project = ? AND key IN ?").bind(project).bind_all(keys))
            .await
    }

    /// Changes with every write to these collections, also one that commits after a later one.
    pub async fn digest(&self, collections: &[&str]) -> Result<u64> {
        let sql = Sql::new(
            "SELECT sum(cityHash64(project, key, version)) FROM documents FINAL WHERE collection IN ?",
        );
        self.database.fetch_one(sql.bind_all(collections.iter().copied())).await
    }

    pub async fn put(
        &self,
        collection: &str,
        project: Option<&Project>,
        key: &str,
        value: &impl Serialize,
    ) -> Result<()> {
        let body = blob::to_json(value)?;
        self.write_document(collection, project, key, Some(&body)).await
    }

    /// One document for each project, in one insert.
    pub(crate) async fn put_for_each<T: Serialize>(
        &self,
        collection: &str,
        key: &str,
        values: &[(&Project, T)],
    ) -> Result<()> {
        let next_version = Sql::new(format!("{NEXT_VERSION} WHERE collection = ? AND key = ?"));
        let version: i64 = self.database.fetch_one(next_version.bind(collection).bind(key)).await?;
        let rows: Vec<_> = values
            .iter()
            .map(|(project, value)| Ok((project, blob::to_json(value)?)))
            .collect::<Result<_>>()?;
        let columns = Columns::new(&rows)
            .text("collection", |_| collection)
            .text("project", |(project, _)| project.as_str())
            .text("key", |_| key)
            .number("version", |_| version)
            .text("body", |(_, body)| body);
        self.database.insert("documents", &columns.finish()?).await
    }

    pub async fn delete(&self, collection: &str, project: Option<&Project>, key: &str) -> Result<()> {
        self.write_document(collection, project, key, None).await
    }

    /// Those in which some document of the project may have one of these JSON keys.
    pub(crate) async fn collections_with_keys(
        &self,
        project: &Project,
        keys: &[&str],
    ) -> Result<Vec<String>> {
        let sql = Sql::new(
            "SELECT DISTINCT toString(collection) FROM documents WHERE project = ? AND multiSearchAny(body, ?)",
        );
        self.database
            .fetch_all(sql.bind(project).bind_all(keys.iter().map(|key| format!("\"{key}\":"))))
            .await
    }

    /// A merge would drop them in time. This takes them off the disk now.
    pub(crate) async fn delete_old_versions(&self, project: &Project) -> Result<()> {
        const ROW: &str = "cityHash64(collection, key, version)";
        let old = Sql::new(format!(
            "SELECT {ROW} FROM documents WHERE project = ? AND (collection, key, version) NOT IN
             (SELECT collection, key, max(version) FROM documents WHERE project = ? GROUP BY collection, key)"
        ));
        let old: Vec<u64> = self.database.fetch_all(old.bind(project).bind(project)).await?;
        if old.is_empty() {
            return Ok(());
        }
        let rows = Sql::new(format!("project = ? AND {ROW} IN ?")).bind(project).bind_all(old);
        self.database.delete_where("documents", rows).await
    }

    async fn find_documents<T: DeserializeOwned>(
        &self,
        collection: &str,
        condition: Sql,
    ) -> Result<Vec<StoredDocument<T>>> {
        let sql =
            Sql::new("SELECT project, key, body FROM documents FINAL WHERE collection = ?").bind(collection);
        let rows: Vec<DocumentRow> =
            self.database.fetch_all(sql.append(condition).then("ORDER BY project, key")).await?;
        let read = |row: DocumentRow| {
            let value = blob::from_json(&row.body)?;
            Ok(StoredDocument { project: row.project.parse().ok(), key: row.key, value })
        };
        rows.into_iter().map(read).collect()
    }

    async fn write_document(
        &self,
        collection: &str,
        project: Option<&Project>,
        key: &str,
        body: Option<&str>,
    ) -> Result<()> {
        let next_version =
            Sql::new(format!("{NEXT_VERSION} WHERE collection = ? AND project = ? AND key = ?"));
        let version: i64 =
            self.database.fetch_one(next_version.bind(collection).bind(owner(project)).bind(key)).await?;
        let row = Columns::new(&[()])
            .text("collection", |()| collection)
            .text("project", |()| owner(project))
            .text("key", |()| key)
            .number("version", |()| version)
            .flag("deleted", |()| body.is_none())
            .text("body", |()| body.unwrap_or_default())
            .finish()?;
        self.database.insert("documents", &row).await
    }
}
