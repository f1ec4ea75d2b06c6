//! Divides the background work among the servers that share a database.
//!
//! Projects fall into slots, and one more slot stands for the leader's work. ClickHouse has no locks, so each server
//! writes which slots it claims until when, by the database's clock, and then reads the others' claims. It uses a slot
//! only if nobody else claims it. Of two that claim at once, at least one sees the other.

use std::hash::BuildHasher;
use std::time::{Duration, Instant};

use serde::Deserialize;
use spanledger_model::{Project, Timestamp};
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::codec::blob;
use crate::connection::Database;
use crate::sql::Sql;
use crate::{Documents, Result};

const COLLECTION: &str = "claims";
const PROJECT_SLOTS: usize = u64::BITS as usize;
const LEADER_SLOT: usize = PROJECT_SLOTS;
const RENEWAL: Duration = Duration::from_secs(1);
const LEASE: Duration = Duration::from_secs(6);
/// A server stands down well before its lease ends.
const TRUSTED_FOR: Duration = Duration::from_secs(4);
/// Lets an insert that passed the fence at the last moment land before the next server reads.
const GRACE: Duration = Duration::from_secs(1);

/// A set of project slots.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Share(u64);

impl Share {
    pub const ALL: Self = Self(u64::MAX);

    pub fn slots(self) -> u32 {
        self.0.count_ones()
    }

    pub fn holds(self, project: &Project) -> bool {
        let mut checksum = flate2::Crc::new();
        checksum.update(project.as_str().as_bytes());
        self.0 >> (checksum.sum() as usize % PROJECT_SLOTS) & 1 == 1
    }

    /// [`Self::holds`], on the column `project`.
    pub(crate) fn condition(self) -> Sql {
        match self {
            Self::ALL => Sql::new("1"),
            Self(slots) => {
                Sql::new(format!("bitTest(toUInt64(?), CRC32(project) % {PROJECT_SLOTS})")).bind(slots)
            }
        }
    }
}

/// A share, held without a break. The epoch changes whenever a slot may have been somebody else's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tenure {
    pub epoch: u64,
    pub share: Share,
}

/// How long writes may go on.
#[derive(Clone, Copy, Debug)]
pub enum Lease {
    /// No other server can reach the embedded engine.
    Unlimited,
    Until(Timestamp),
}

#[derive(Clone, Copy)]
struct Grant {
    tenure: Tenure,
    is_leader: bool,
    ends: Timestamp,
    asked_at: Instant,
}

#[derive(Clone)]
pub struct Leadership {
    /// `None` with the embedded engine.
    grants: Option<watch::Receiver<Option<Grant>>>,
}

impl Leadership {
    fn grant(grants: &watch::Receiver<Option<Grant>>) -> Option<Grant> {
        grants.borrow().filter(|grant| grant.asked_at.elapsed() < TRUSTED_FOR)
    }

    /// Whether this server grades, alerts and applies retention.
    pub fn is_leader(&self) -> bool {
        self.grants.as_ref().is_none_or(|grants| Self::grant(grants).is_some_and(|grant| grant.is_leader))
    }

    /// The projects that this server settles. `None` while it cannot be sure.
    pub fn tenure(&self) -> Option<Tenure> {
        match &self.grants {
            Some(grants) => Self::grant(grants).map(|grant| grant.tenure),
            None => Some(Tenure { epoch: 0, share: Share::ALL }),
        }
    }

    /// `None` where the tenure may have ended.
    pub fn lease(&self, tenure: Tenure) -> Option<Lease> {
        let Some(grants) = &self.grants else { return Some(Lease::Unlimited) };
        Self::grant(grants)
            .filter(|grant| grant.tenure.epoch == tenure.epoch)
            .map(|grant| Lease::Until(grant.ends))
    }
}

/// For each slot, until when a server claims it.
type Claims = Vec<Timestamp>;

/// What the other servers have written, at one time of the database.
struct Rivals {
    now: Timestamp,
    servers: Vec<Rival>,
}

struct Rival {
    id: u64,
    written_at: Timestamp,
    claims: Claims,
}

impl Rivals {
    fn claim(&self, slot: usize) -> bool {
        self.servers.iter().any(|rival| rival.claims.get(slot).is_some_and(|until| *until + GRACE > self.now))
    }

    /// Rendezvous hashing, so that a server that comes or goes moves only its own slots.
    fn prefer(&self, server: u64, slot: usize) -> bool {
        let score = |id: u64| foldhash::quality::FixedState::with_seed(id).hash_one(slot);
        let mut alive = self.servers.iter().filter(|rival| rival.written_at + LEASE > self.now);
        alive.all(|rival| score(rival.id) < score(server))
    }
}

#[derive(clickhouse::Row, Deserialize)]
struct ClaimsRow {
    now: i64,
    servers: Vec<(String, i64, String)>,
}

/// Decides which server does which background work.
#[derive(Clone)]
pub struct Leases {
    pub(crate) database: Database,
    pub(crate) documents: Documents,
}

impl Leases {
    pub fn is_shared(&self) -> bool {
        !self.database.endpoint.is_embedded()
    }

    /// Claims this server's share until `stop`.
    pub fn leadership(&self, stop: CancellationToken) -> Leadership {
        if !self.is_shared() {
            return Leadership { grants: None };
        }
        let (publish, grants) = watch::channel(None);
        let (leases, server) = (self.clone(), fastrand::u64(..));
        tokio::spawn(stop.run_until_cancelled_owned(async move {
            let (mut claims, mut grant) = (vec![Timestamp::MIN; PROJECT_SLOTS + 1], None);
            loop {
                match leases.renew(server, &mut claims, grant).await {
                    Ok(renewed) => {
                        grant = Some(renewed);
                        publish.send_replace(grant);
                    }
                    Err(error) => tracing::debug!(%error, "cannot renew the lease"),
                }
                sleep(RENEWAL).await;
            }
        }));
        Leadership { grants: Some(grants) }
    }

    async fn renew(&self, server: u64, claims: &mut Claims, previous: Option<Grant>) -> Result<Grant> {
        let asked_at = Instant::now();
        let before = self.rivals(server).await?;
        let ends = before.now + LEASE;
        // A slot that is given up stays claimed until its last lease has ended.
        for (slot, until) in claims.iter_mut().enumerate() {
            let stays_leader = slot == LEADER_SLOT && previous.is_some_and(|grant| grant.is_leader);
            if (stays_leader || before.prefer(server, slot)) && !before.claim(slot) {
                *until = ends;
            }
        }
        self.documents.put(COLLECTION, None, &server.to_string(), claims).await?;
        let after = self.rivals(server).await?;
        let holds = |slot: usize| claims[slot] == ends && !after.claim(slot);
        let share = Share((0..PROJECT_SLOTS).filter(|slot| holds(*slot)).map(|slot| 1 << slot).sum());
        let epoch = match previous {
            Some(Grant { tenure, ends, .. }) if ends > after.now && tenure.share.0 & !share.0 == 0 => {
                tenure.epoch
            }
            Some(broken) => broken.tenure.epoch + 1,
            None => 0,
        };
        Ok(Grant { tenure: Tenure { epoch, share }, is_leader: holds(LEADER_SLOT), ends, asked_at })
    }

    /// A document's version is the database's time when it was written.
    async fn rivals(&self, server: u64) -> Result<Rivals> {
        let sql = Sql::new(
            "SELECT toUnixTimestamp64Nano(now64(9)) AS now, groupArray((key, version, body)) AS servers FROM documents FINAL
             WHERE collection = ? AND key != ? AND version > toUnixTimestamp64Nano(now64(9)) - ?",
        );
        let sql = sql.bind(COLLECTION).bind(server.to_string()).bind((2 * LEASE).as_nanos() as i64);
        let row: ClaimsRow = self.database.fetch_one(sql).await?;
        let rival = |(key, version, body): (String, i64, String)| {
            Ok(Rival {
                id: key.parse().unwrap_or_default(),
                written_at: Timestamp(version),
                claims: blob::from_json(&body)?,
            })
        };
        Ok(Rivals {
            now: Timestamp(row.now),
            servers: row.servers.into_iter().map(rival).collect::<Result<_>>()?,
        })
    }
}
