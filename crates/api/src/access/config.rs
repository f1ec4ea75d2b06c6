//! `[access]`. Its types have no `Debug`, because they hold a secret.

use serde::Deserialize;
use spanledger_model::Project;
use url::Url;

use super::Role;

const FINANCE_ATTRIBUTES: [&str; 9] =
    ["customer", "customer_id", "customer.id", "tenant", "tenant_id", "tenant.id", "team", "plan", "feature"];

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AccessConfig {
    /// The names besides `localhost` by which an open server may be reached.
    pub allowed_hosts: Vec<String>,
    /// Where people reach the server.
    pub public_url: Option<Origin>,
    /// The sites whose pages may send spans.
    pub ingest_origins: Vec<Origin>,
    pub finance_attributes: Vec<String>,
    pub passwords: bool,
    pub oidc: Option<OidcConfig>,
}

impl Default for AccessConfig {
    fn default() -> Self {
        Self {
            allowed_hosts: Vec::new(),
            public_url: None,
            ingest_origins: Vec::new(),
            finance_attributes: FINANCE_ATTRIBUTES.map(str::to_owned).into(),
            passwords: true,
            oidc: None,
        }
    }
}

/// Checked by [`AccessConfig::check`], since its keys may come from the environment one by one.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OidcConfig {
    /// For the button.
    pub name: String,
    pub issuer: String,
    pub client_id: String,
    pub client_secret: Option<String>,
    pub scopes: Vec<String>,
    /// `*` is any.
    pub allowed_domains: Vec<String>,
    /// For a provider that owns the addresses and sends no `email_verified`.
    pub assume_verified_email: bool,
    pub groups_claim: String,
    pub default_role: Role,
    pub groups: Vec<GroupRole>,
    pub sign_in_hours: u32,
}

impl Default for OidcConfig {
    fn default() -> Self {
        Self {
            name: "single sign-on".into(),
            issuer: String::new(),
            client_id: String::new(),
            client_secret: None,
            scopes: vec!["email".into(), "profile".into()],
            allowed_domains: Vec::new(),
            assume_verified_email: false,
            groups_claim: "groups".into(),
            default_role: Role::None,
            groups: Vec::new(),
            sign_in_hours: 12,
        }
    }
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GroupRole {
    pub name: String,
    pub role: Role,
    /// `None` is all of them.
    pub project: Option<Project>,
}

/// As a browser writes it: a scheme, a host and perhaps a port.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Origin(pub String);

impl TryFrom<String> for Origin {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_origin = |url: &Url| url.origin().is_tuple() && url.path() == "/" && !text.contains('*');
        let url = Url::parse(&text).ok().filter(is_origin);
        let mistake = || {
            format!(
                "`{text}` is no origin. Write it as https://app.example.com, with no path and no wildcard"
            )
        };
        url.map(|url| Self(url.origin().ascii_serialization())).ok_or_else(mistake)
    }
}

impl AccessConfig {
    pub fn check(&self) -> Result<(), &'static str> {
        let Some(oidc) = &self.oidc else {
            return if self.passwords {
                Ok(())
            } else {
                Err("`access.passwords = false` needs `[access.oidc]`, or nobody could sign in")
            };
        };
        let is_private = |url: Url| url.scheme() == "https" || super::origin::is_local(url.authority(), &[]);
        let rules = [
            (
                Url::parse(&oidc.issuer).is_ok_and(is_private),
                "`access.oidc.issuer` must be the provider's https URL",
            ),
            (!oidc.client_id.is_empty(), "`access.oidc.client_id` is missing"),
            (
                self.public_url.is_some(),
                "`[access.oidc]` needs `access.public_url`, to which the provider sends people back",
            ),
            (
                !oidc.allowed_domains.is_empty(),
                "`access.oidc.allowed_domains` is missing. List the domains of your e-mail addresses, or \"*\" for any",
            ),
            ((1..=720).contains(&oidc.sign_in_hours), "`access.oidc.sign_in_hours` must be from 1 to 720"),
        ];
        rules.into_iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, mistake)| Err(mistake))
    }
}
