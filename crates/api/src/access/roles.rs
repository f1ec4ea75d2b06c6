//! What an account may do in each project.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use spanledger_model::Project;
use utoipa::ToSchema;

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schema(as = AccountRole)]
pub enum Role {
    /// Does not see the project.
    #[default]
    None,
    /// Sees costs and no content, and keeps invoices and budgets.
    Finance,
    /// Reads.
    Viewer,
    /// Also scores, and edits rules, datasets and saved filters.
    Member,
    /// Also erases, manages keys and reads the audit log. An admin of all projects manages accounts and prices too.
    Admin,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = AccountRoles)]
pub struct Roles {
    /// In every project that `projects` doesn't name. An `admin` here is one in all of them.
    pub role: Role,
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, Role>)]
    pub projects: BTreeMap<Project, Role>,
}

impl Roles {
    pub fn within(&self, project: &Project) -> Role {
        self.projects.get(project).copied().filter(|_| self.role != Role::Admin).unwrap_or(self.role)
    }

    /// The higher of the two, in each project.
    pub(super) fn joined(&self, other: &Self) -> Self {
        let higher = |project: &Project| (project.clone(), self.within(project).max(other.within(project)));
        let projects = self.projects.keys().chain(other.projects.keys()).map(higher).collect();
        Self { role: self.role.max(other.role), projects }
    }
}

impl std::fmt::Display for Roles {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let mut parts: Vec<String> =
            self.projects.iter().map(|(project, role)| format!("{role} in {project}")).collect();
        match (self.role, parts.is_empty()) {
            (Role::None, true) => parts.push("no role".into()),
            (Role::None, false) => {}
            (Role::Admin, _) | (_, true) => parts = vec![format!("{} in all projects", self.role)],
            (role, false) => parts.push(format!("{role} elsewhere")),
        }
        formatter.write_str(&parts.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_project_overrides_the_usual_role_and_two_sets_give_the_higher() {
        let roles =
            |role, project: &str, own| Roles { role, projects: [(project.parse().unwrap(), own)].into() };
        let (own, given) =
            (roles(Role::Viewer, "clinic", Role::None), roles(Role::Finance, "shop", Role::Member));
        assert_eq!(own.joined(&given).to_string(), "finance in clinic, member in shop, viewer elsewhere");
        assert_eq!(roles(Role::Admin, "clinic", Role::None).within(&"clinic".parse().unwrap()), Role::Admin);
    }
}
