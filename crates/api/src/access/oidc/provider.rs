//! Talks to the provider. Its metadata and keys are fetched for each sign-in, so rotated keys are never stale, and the
//! server starts while the provider is down.

use std::time::Duration;

use axum::http::StatusCode;
use futures_util::future::BoxFuture;
use openidconnect::core::{
    CoreAuthenticationFlow, CoreClient, CoreClientAuthMethod, CoreErrorResponseType, CoreGenderClaim,
    CoreJweContentEncryptionAlgorithm, CoreJwsSigningAlgorithm, CoreProviderMetadata,
};
use openidconnect::{
    AdditionalClaims, AsyncHttpClient, AuthType, AuthorizationCode, ClientId, ClientSecret, CsrfToken,
    EndpointMaybeSet, EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, IssuerUrl, Nonce,
    OAuth2TokenResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, RequestTokenError, Scope,
    TokenResponse, UserInfoClaims,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::access::caller::forbidden;
use crate::access::config::OidcConfig;
use crate::{ApiError, ApiResult};

const TIMEOUT: Duration = Duration::from_secs(10);

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;
type IdToken = openidconnect::IdToken<
    OtherClaims,
    CoreGenderClaim,
    CoreJweContentEncryptionAlgorithm,
    CoreJwsSigningAlgorithm,
>;

#[derive(Debug, Serialize, Deserialize)]
struct OtherClaims(Map<String, Value>);

impl AdditionalClaims for OtherClaims {}

#[derive(Serialize, Deserialize)]
pub(super) struct Secrets {
    nonce: Nonce,
    verifier: PkceCodeVerifier,
}

pub(super) struct Claims {
    pub subject: String,
    pub email: String,
    pub is_email_verified: Option<bool>,
    pub groups: Vec<String>,
}

pub(super) struct Provider<'a> {
    config: &'a OidcConfig,
    client: Client,
    http: Http,
}

impl<'a> Provider<'a> {
    pub async fn discover(config: &'a OidcConfig, callback_url: String) -> ApiResult<Self> {
        let (http, issuer) =
            (Http::new()?, IssuerUrl::new(config.issuer.clone()).map_err(ApiError::internal)?);
        let metadata = CoreProviderMetadata::discover_async(issuer, &http).await.map_err(unusable)?;
        let methods = metadata.token_endpoint_auth_methods_supported();
        let takes_basic =
            methods.is_none_or(|methods| methods.contains(&CoreClientAuthMethod::ClientSecretBasic));
        let (id, secret) =
            (ClientId::new(config.client_id.clone()), config.client_secret.clone().map(ClientSecret::new));
        let client = CoreClient::from_provider_metadata(metadata, id, secret)
            .set_auth_type(if takes_basic { AuthType::BasicAuth } else { AuthType::RequestBody })
            .set_redirect_uri(RedirectUrl::new(callback_url).map_err(ApiError::internal)?);
        Ok(Self { config, client, http })
    }

    /// The address to send the browser to, and the state.
    pub fn authorization(&self) -> (String, String, Secrets) {
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let scopes = self.config.scopes.iter().filter(|scope| *scope != "openid").cloned().map(Scope::new);
        let request = self.client.authorize_url(
            CoreAuthenticationFlow::AuthorizationCode,
            CsrfToken::new_random,
            Nonce::new_random,
        );
        let (url, state, nonce) = request.add_scopes(scopes).set_pkce_challenge(challenge).url();
        (url.into(), state.into_secret(), Secrets { nonce, verifier })
    }

    /// Checks the token's signature, issuer, audience, expiry and nonce.
    pub async fn claims(&self, code: String, secrets: Secrets) -> ApiResult<Claims> {
        let exchange = self.client.exchange_code(AuthorizationCode::new(code)).map_err(unusable)?;
        let tokens = exchange.set_pkce_verifier(secrets.verifier).request_async(&self.http).await;
        let tokens = tokens.map_err(|error| match &error {
            RequestTokenError::ServerResponse(refusal)
                if *refusal.error() == CoreErrorResponseType::InvalidGrant =>
            {
                forbidden("This attempt to sign in is used up. Sign in again.")
            }
            _ => unusable(error),
        })?;
        let token = tokens.id_token().ok_or_else(|| forbidden("The provider sent no ID token."))?;
        let token: IdToken = token.to_string().parse().map_err(unusable)?;
        let claims =
            token.into_claims(&self.client.id_token_verifier(), &secrets.nonce).map_err(|error| {
                tracing::warn!(cause = causes(&error), "an ID token was refused");
                forbidden(format!("The provider's ID token was refused. {}.", causes(&error)))
            })?;
        let mut email = claims.email().map(|email| (email.to_string(), claims.email_verified()));
        let mut groups = self.groups_in(claims.additional_claims());
        // Many providers keep these out of the token.
        let lacks_some = email.as_ref().is_none_or(|(_, verified)| verified.is_none())
            || (groups.is_none() && !self.config.groups.is_empty());
        if let Ok(request) =
            self.client.user_info(tokens.access_token().clone(), Some(claims.subject().clone()))
            && lacks_some
        {
            let info: UserInfoClaims<OtherClaims, CoreGenderClaim> =
                request.request_async(&self.http).await.map_err(unusable)?;
            let given = info.email().map(|email| (email.to_string(), info.email_verified()));
            email = email.clone().filter(|(_, verified)| verified.is_some()).or(given).or(email);
            groups = groups.or(self.groups_in(info.additional_claims()));
        }
        let missing =
            || forbidden("The provider sent no e-mail address. Allow this client the scope `email`.");
        let (email, is_email_verified) = email.ok_or_else(missing)?;
        Ok(Claims {
            subject: claims.subject().to_string(),
            email,
            is_email_verified,
            groups: groups.unwrap_or_default(),
        })
    }

    /// The claim's name may be a path, such as `realm_access.roles`. A single group may come as a string.
    fn groups_in(&self, OtherClaims(claims): &OtherClaims) -> Option<Vec<String>> {
        let name = &self.config.groups_claim;
        let nested = || {
            let (first, rest) = name.split_once('.')?;
            rest.split('.').try_fold(claims.get(first)?, |value, key| value.get(key))
        };
        let value = claims.get(name).or_else(nested)?;
        let groups = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        Some(groups.iter().filter_map(Value::as_str).map(str::to_owned).collect())
    }
}

fn causes(error: &dyn std::error::Error) -> String {
    Vec::from_iter(std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string))
        .join(": ")
}

/// The cause may name inner addresses, so it goes to the log alone.
fn unusable(error: impl std::error::Error) -> ApiError {
    tracing::warn!(cause = causes(&error), "single sign-on failed");
    let message = "The provider of single sign-on cannot be reached, or refused this server. Try again. The server's log has the \
                   cause, and an admin can get in with `spanledger accounts sign-in-link`.";
    ApiError::new(StatusCode::BAD_GATEWAY, "provider_unavailable", message)
}

struct Http(reqwest::Client);

impl Http {
    /// Redirects are not followed, so the client's secret goes only where the metadata says.
    fn new() -> ApiResult<Self> {
        let builder =
            || reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(TIMEOUT);
        // A machine with no root certificates can still reach a provider on loopback.
        builder().build().or_else(|_| builder().tls_certs_only([]).build()).map(Self).map_err(unusable)
    }
}

impl<'c> AsyncHttpClient<'c> for Http {
    type Error = reqwest::Error;
    type Future = BoxFuture<'c, reqwest::Result<HttpResponse>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(async move {
            let answer = self.0.execute(request.try_into()?).await?;
            let mut response = HttpResponse::new(Vec::new());
            (*response.status_mut(), *response.headers_mut()) = (answer.status(), answer.headers().clone());
            *response.body_mut() = answer.bytes().await?.into();
            Ok(response)
        })
    }
}
