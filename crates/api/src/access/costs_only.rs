//! Keeps content from the role `finance`. A total that is filtered by a phrase, or grouped by an attribute that holds
//! one, would tell what was said.

use spanledger_evals::Budget;
use spanledger_model::Filter;
use spanledger_model::filter::{Field, Term};
use spanledger_query::Dimension;
use spanledger_query::usage::groupings;
use spanledger_store::Grouping;

use super::caller::forbidden;
use super::{Access, Caller, Permission};
use crate::{ApiError, ApiResult};

impl Access {
    pub(super) fn check_filter(&self, caller: &Caller, filter: &Filter) -> ApiResult<()> {
        use Field::*;
        let check = |term: &Term| match term {
            _ if caller.may(Permission::Read) => Ok(()),
            Term::Compare(..) | Term::Failed | Term::Has(_) => Ok(()),
            Term::Match(
                Model | Provider | Service | Release | Environment | Traffic | User | Session | Agent,
                _,
            )
            | Term::Match(
                Tool | ToolDefinition | Mcp | Prompt | PromptVersion | Cache | Segment | Notice | Tag,
                _,
            ) => Ok(()),
            Term::Attribute(key, _) => self.check_attribute(key),
            Term::Match(field, _) => Err(refused(&format!("filter by `{field}`"))),
            Term::Score(..) => Err(refused("filter by scores")),
            Term::Search(_) => Err(refused("search texts. Name a field, as in `model:gpt-5`")),
        };
        filter.terms().into_iter().try_for_each(check)
    }

    /// `names` are as in the usage API.
    pub fn check_groupings(&self, caller: &Caller, names: &str) -> ApiResult<()> {
        use Dimension::*;
        if caller.may(Permission::Read) {
            return Ok(());
        }
        groupings(names)?.iter().try_for_each(|grouping| match grouping {
            Grouping::Time(_)
            | Grouping::By(
                Model | Provider | Service | Release | Environment | Traffic | User | Session | Agent,
            )
            | Grouping::By(
                Tool | McpServer | Segment | PromptVersion | PromptName | PromptAndVersion | CacheOutcome,
            ) => Ok(()),
            Grouping::By(Attribute(key)) => self.check_attribute(key),
            Grouping::By(other) => Err(refused(&format!("group by `{other}`"))),
        })
    }

    pub fn check_budget(&self, caller: &Caller, budget: &Budget) -> ApiResult<()> {
        self.check_filter(caller, &budget.filter)?;
        self.check_groupings(caller, budget.for_each.as_deref().unwrap_or_default())
    }

    fn check_attribute(&self, key: &str) -> ApiResult<()> {
        let name = key.strip_prefix("metadata.").unwrap_or(key);
        match self.0.config.finance_attributes.iter().any(|listed| listed == key || listed == name) {
            true => Ok(()),
            false => Err(refused(&format!(
                "use the attribute `{key}`, unless `access.finance_attributes` lists it"
            ))),
        }
    }
}

fn refused(what: &str) -> ApiError {
    forbidden(format!("The role `finance` sees no content, so it cannot {what}."))
}
