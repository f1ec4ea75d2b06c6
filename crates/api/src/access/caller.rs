//! Who makes a request, and what they may do.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use spanledger_model::Project;
use spanledger_query::{ProjectSummary, list_projects};

use super::{Access, KeyScope, Role, Roles};
use crate::{ApiError, ApiResult, AppState};

/// The actor of what is done with the database's own credentials.
pub const COMMAND_LINE: &str = "command line";

#[derive(Clone, Debug)]
pub enum Caller {
    /// The server is open.
    Anyone,
    /// Never that of a request.
    CommandLine,
    Key {
        name: String,
        project: Project,
        scope: KeyScope,
    },
    Account {
        name: String,
        /// In the request's project.
        role: Role,
        roles: Arc<Roles>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    /// Any good credentials, with or without a role in the project.
    Known,
    Ingest,
    FetchPrompts,
    ReadCosts,
    /// Invoices and budgets.
    EditCosts,
    Read,
    Write,
    Erase,
    /// The keys and the audit log of some project.
    Administer,
    /// What applies to all projects.
    Manage,
}

impl Caller {
    pub fn may(&self, permission: Permission) -> bool {
        use Permission::*;
        match (self, permission) {
            (Self::Anyone | Self::CommandLine, _) | (_, Known) => true,
            (Self::Key { scope, .. }, Ingest) => *scope != KeyScope::Read,
            (Self::Key { scope, .. }, FetchPrompts) => *scope != KeyScope::Ingest,
            (Self::Key { scope, .. }, ReadCosts | Read) => matches!(scope, KeyScope::Read | KeyScope::Write),
            (Self::Key { scope, .. }, EditCosts | Write | Erase) => *scope == KeyScope::Write,
            (Self::Key { .. }, Administer | Manage) | (Self::Account { .. }, Ingest) => false,
            (Self::Account { role, .. }, ReadCosts) => *role >= Role::Finance,
            (Self::Account { role, .. }, EditCosts) => *role == Role::Finance || *role >= Role::Member,
            (Self::Account { role, .. }, FetchPrompts | Read) => *role >= Role::Viewer,
            (Self::Account { role, .. }, Write) => *role >= Role::Member,
            (Self::Account { role, .. }, Erase) => *role == Role::Admin,
            (Self::Account { .. }, Administer) => {
                self.administered_projects().is_none_or(|own| !own.is_empty())
            }
            (Self::Account { roles, .. }, Manage) => roles.role == Role::Admin,
        }
    }

    /// For a project other than the request's.
    pub fn may_in(&self, project: &Project, permission: Permission) -> bool {
        self.project().is_none_or(|own| own == project) && self.clone().within(project).may(permission)
    }

    pub(crate) fn within(mut self, project: &Project) -> Self {
        if let Self::Account { role, roles, .. } = &mut self {
            *role = roles.within(project);
        }
        self
    }

    /// `None` is all of them.
    pub(crate) fn administered_projects(&self) -> Option<Vec<Project>> {
        match self {
            _ if self.may(Permission::Manage) => None,
            Self::Account { roles, .. } => Some(
                roles
                    .projects
                    .keys()
                    .filter(|project| roles.within(project) == Role::Admin)
                    .cloned()
                    .collect(),
            ),
            _ => Some(Vec::new()),
        }
    }

    /// Those that it may see. Projects in which it has a role of their own are there before their first trace.
    pub async fn projects(&self, state: &AppState) -> ApiResult<Vec<ProjectSummary>> {
        let mut projects = list_projects(&state.reader).await?;
        if let Self::Account { roles, .. } = self {
            for name in roles.projects.keys() {
                if projects.iter().all(|known| known.name != *name) {
                    projects.push(ProjectSummary { name: name.clone(), last_trace_time: None });
                }
            }
        }
        projects.retain(|project| self.may_in(&project.name, Permission::ReadCosts));
        Ok(projects)
    }

    /// A key's only project.
    pub fn project(&self) -> Option<&Project> {
        match self {
            Self::Key { project, .. } => Some(project),
            _ => None,
        }
    }

    /// As scores, versions and the audit log have it.
    pub fn name(&self) -> String {
        match self {
            Self::Anyone => "local".into(),
            Self::CommandLine => COMMAND_LINE.into(),
            Self::Key { name, .. } => format!("key {name}"),
            Self::Account { name, .. } => name.clone(),
        }
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> ApiResult<Self> {
        parts.extensions.get().cloned().ok_or_else(unauthenticated)
    }
}

impl Access {
    pub async fn caller_with_key(&self, authorization: Option<&str>) -> Option<Caller> {
        if self.is_open().await {
            return Some(Caller::Anyone);
        }
        let key = self.find_key(authorization?).await?;
        Some(Caller::Key { name: key.name, project: key.project, scope: key.scope })
    }

    /// An account has no role until it is put [`Caller::within`] a project.
    pub(super) async fn caller(&self, headers: &HeaderMap) -> Option<Caller> {
        let authorization = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        if let Some(caller) = self.caller_with_key(authorization).await {
            return Some(caller);
        }
        let (name, roles) = self.signed_in(headers).await?;
        Some(Caller::Account { name, role: Role::None, roles: roles.into() })
    }
}

pub(crate) fn unauthenticated() -> ApiError {
    let message =
        "This needs credentials. Sign in, or send a key that is not revoked as `Authorization: Bearer KEY`.";
    ApiError::new(StatusCode::UNAUTHORIZED, "unauthenticated", message)
}

pub(super) fn forbidden(message: impl Into<String>) -> ApiError {
    ApiError::new(StatusCode::FORBIDDEN, "forbidden", message)
}
