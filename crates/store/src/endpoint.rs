//! Where ClickHouse is, and how to log in.

use crate::cluster::Cluster;
use crate::console::{ConsoleConfig, views_database};
use crate::engine::{CONSOLE_USER, console_password};
use crate::{Result, StoreError};

pub(crate) const DEFAULT_DATABASE: &str = "spanledger";

/// It has no `Debug`, because it holds secrets.
#[derive(Clone)]
pub struct Endpoint {
    pub(crate) url: String,
    pub(crate) database: String,
    pub(crate) login: Login,
    pub(crate) cluster: Option<Cluster>,
}

#[derive(Clone)]
pub(crate) enum Login {
    EngineKey(String),
    Password { user: String, password: String },
}

impl Endpoint {
    pub(crate) fn embedded(port: u16, key: String) -> Self {
        let url = format!("http://127.0.0.1:{port}");
        Self { url, database: DEFAULT_DATABASE.into(), login: Login::EngineKey(key), cluster: None }
    }

    /// Reads `http[s]://[user[:password]@]host[:port][/database][?cluster=name&nodes=host:port,…[&replicated=true]]`.
    pub fn from_url(text: &str) -> Result<Self> {
        let url = url::Url::parse(text).map_err(|error| invalid(&format!("cannot be read ({error})")))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(invalid("must name ClickHouse's HTTP interface"));
        }
        let decode = |part| percent_encoding::percent_decode_str(part).decode_utf8_lossy().into_owned();
        let mut user =
            Some(decode(url.username())).filter(|user| !user.is_empty()).unwrap_or("default".into());
        let mut password = decode(url.password().unwrap_or_default());
        let mut database = url.path().trim_matches('/').to_owned();
        let mut cluster = Cluster::default();
        for (key, value) in url.query_pairs() {
            match key.as_ref() {
                "user" => user = value.into_owned(),
                "password" => password = value.into_owned(),
                "database" => database = value.into_owned(),
                "cluster" => cluster.name = value.into_owned(),
                "nodes" => {
                    cluster.node_urls =
                        value.split(',').map(|node| format!("{}://{node}", url.scheme())).collect()
                }
                "replicated" => {
                    cluster.replicated =
                        value.parse().map_err(|_| invalid("needs true or false for `replicated`"))?
                }
                _ => return Err(invalid(&format!("has the unknown parameter `{key}`"))),
            }
        }
        if !database
            .chars()
            .chain(cluster.name.chars())
            .all(|letter| letter.is_ascii_alphanumeric() || "_-".contains(letter))
        {
            return Err(invalid(
                "may have only letters, digits, `_` and `-` in its database and cluster names",
            ));
        }
        let cluster = Some(cluster).filter(|cluster| *cluster != Cluster::default());
        if cluster.as_ref().is_some_and(|cluster| cluster.name.is_empty() || cluster.node_urls.is_empty()) {
            return Err(invalid("needs both `cluster` and `nodes`, or neither"));
        }
        let database = if database.is_empty() { DEFAULT_DATABASE.into() } else { database };
        Ok(Self {
            url: url.origin().ascii_serialization(),
            database,
            login: Login::Password { user, password },
            cluster,
        })
    }

    /// The database of the views, as the console's user. `None` where there is no such user.
    pub(crate) fn console_login(&self, config: &ConsoleConfig) -> Option<Self> {
        let (user, password) = match &self.login {
            Login::EngineKey(key) => (CONSOLE_USER.to_owned(), console_password(key)),
            Login::Password { .. } => (config.user.clone()?, config.password.clone()),
        };
        let (database, login) = (views_database(&self.database), Login::Password { user, password });
        Some(Self { database, login, ..self.clone() })
    }

    pub fn is_embedded(&self) -> bool {
        matches!(self.login, Login::EngineKey(_))
    }
}

fn invalid(cause: &str) -> StoreError {
    StoreError::Incompatible(format!(
        "the ClickHouse URL {cause}. Write it as http[s]://user:password@host:8123/database"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gives_the_login_the_database_and_the_nodes() {
        let endpoint =
            Endpoint::from_url("https://ledger:p%40ss@db.example:8443/traces?cluster=main&nodes=a:1,b:2")
                .unwrap();
        assert_eq!(
            (endpoint.url.as_str(), endpoint.database.as_str()),
            ("https://db.example:8443", "traces")
        );
        assert_eq!(endpoint.cluster.unwrap().node_urls, ["https://a:1", "https://b:2"]);
        assert!(
            matches!(endpoint.login, Login::Password { user, password } if user == "ledger" && password == "p@ss")
        );
    }

    #[test]
    fn a_bad_url_is_refused_without_repeating_its_password() {
        for rest in ["/a`b", "?secure=1", "?cluster=main", ":port"] {
            let message =
                Endpoint::from_url(&format!("http://u:hunter2@db{rest}")).err().unwrap().to_string();
            assert!(message.contains("Write it as") && !message.contains("hunter2"), "{message}");
        }
    }
}
