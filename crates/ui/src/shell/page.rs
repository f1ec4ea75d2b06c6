use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Uri, header};
use axum::response::{Html, IntoResponse, Response};
use leptos::prelude::*;
use spanledger_api::access::{Caller, Permission, cookie_in as cookie};
use spanledger_api::{ApiError, ApiResult, AppState, ProjectScope};
use spanledger_model::{Project, SpanId, TraceId};

use super::flash::{self, Flash};
use super::layout::{self, Section};
use super::link::Link;

/// Names the elements that a swap will take from the answer.
const PANELS_HEADER: &str = "x-panels";

/// The request as a page sees it. Its project comes from `ProjectScope`.
#[derive(Clone, Debug)]
pub struct Page {
    pub project: Project,
    pub may_write: bool,
    /// `None` before signing in.
    pub(super) caller: Option<Caller>,
    here: Link,
    pub(super) flash: Option<Flash>,
    panels: Option<Vec<String>>,
    /// `None` follows the system.
    pub(super) theme: Option<&'static str>,
}

impl FromRequestParts<AppState> for Page {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &AppState) -> ApiResult<Self> {
        let ProjectScope(project) = ProjectScope::from_request_parts(parts, state).await?;
        let caller = Caller::from_request_parts(parts, state).await?;
        let page = Self::new(project, &parts.uri, &parts.headers);
        // A refresh in another tab must not take the message.
        let flash =
            cookie(&parts.headers, flash::COOKIE).filter(|_| page.panels.is_none()).and_then(Flash::read);
        Ok(Self { may_write: caller.may(Permission::Write), caller: Some(caller), flash, ..page })
    }
}

impl Page {
    fn new(project: Project, uri: &Uri, headers: &HeaderMap) -> Self {
        let query =
            url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
        let panels = headers.get(PANELS_HEADER).and_then(|ids| ids.to_str().ok());
        let theme =
            ["light", "dark"].into_iter().find(|theme| cookie(headers, "spanledger_theme") == Some(theme));
        Self {
            project,
            may_write: false,
            caller: None,
            flash: None,
            // A path that began with two slashes would name another host.
            here: Link { path: format!("/{}", uri.path().trim_start_matches(['/', '\\'])), query },
            panels: panels.map(|ids| ids.split_whitespace().map(str::to_owned).collect()),
            theme,
        }
    }

    /// Takes the project on trust, since an error page shows none of its data.
    pub(crate) fn for_errors(uri: &Uri, headers: &HeaderMap) -> Self {
        let page = Self::new(Project::default(), uri, headers);
        let project = page.parameter("project").and_then(|name| name.parse().ok()).unwrap_or_default();
        Self { project, ..page }
    }

    /// A link to a fixed path, in this project.
    pub fn link(&self, path: &str) -> Link {
        let project = Some(&self.project).filter(|project| **project != Project::default());
        Link { path: path.to_owned(), query: Vec::new() }.with_some("project", project)
    }

    /// The current URL, with all its parameters.
    pub fn here(&self) -> Link {
        self.here.clone()
    }

    pub fn path(&self) -> &str {
        &self.here.path
    }

    /// A parameter of the current URL, unless it is empty.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        let found = self.here.query.iter().find(|(known, value)| known == name && !value.is_empty());
        found.map(|(_, value)| value.as_str())
    }

    /// The replay of a session, or of the session that holds a trace. Add `span` to select the call or event of a
    /// span, and `find` to search within it.
    pub fn session(&self, session_or_trace_id: impl std::fmt::Display) -> Link {
        self.link("/sessions").segment(session_or_trace_id)
    }

    pub fn trace(&self, trace_id: TraceId) -> Link {
        self.link("/traces").segment(trace_id)
    }

    pub fn span(&self, trace_id: TraceId, span_id: SpanId) -> Link {
        self.trace(trace_id).with("span", span_id)
    }

    /// False when the request is a swap that will not use the element with this id, so that work can be skipped.
    pub fn wants(&self, id: &str) -> bool {
        self.panels.as_ref().is_none_or(|ids| ids.iter().any(|wanted| wanted == id || wanted == "main"))
    }

    pub fn caller(&self) -> ApiResult<&Caller> {
        self.caller.as_ref().ok_or_else(|| ApiError::internal("a page has no caller"))
    }

    pub fn may(&self, permission: Permission) -> bool {
        self.caller.as_ref().is_some_and(|caller| caller.may(permission))
    }

    /// The same, for the forms of a role that has this permission and may lack `Write`.
    pub fn writable_with(self, permission: Permission) -> Self {
        Self { may_write: self.may(permission), ..self }
    }

    /// Nothing, for a role that cannot change anything.
    pub fn for_writers(&self, control: AnyView) -> AnyView {
        self.may_write.then_some(control).into_any()
    }

    /// The whole document. `assets` names the page's own CSS and JS files.
    pub fn render(&self, section: Section, title: &str, assets: &[&str], body: AnyView) -> Response {
        let document = layout::document(self, section, title, assets, body).to_html();
        let mut response = Html(format!("<!DOCTYPE html>{document}")).into_response();
        if self.flash.is_some() {
            response.headers_mut().append(header::SET_COOKIE, HeaderValue::from_static(flash::CLEARED));
        }
        response
    }
}

/// A piece of a page, for `data-load` and `data-more`.
pub fn fragment(body: AnyView) -> Response {
    Html(body.to_html()).into_response()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page(url: &str) -> Page {
        Page::for_errors(&url.parse().unwrap(), &HeaderMap::new())
    }

    #[test]
    fn links_keep_the_project_and_encode_ids() {
        assert_eq!(page("/").session("a/b?c#d e").href(), "/sessions/a%2Fb%3Fc%23d%20e");
        assert_eq!(
            page("/?project=a%26b&q=x").link("/traces").with("q", "é").href(),
            "/traces?project=a%26b&q=%C3%A9"
        );
    }

    #[test]
    fn the_current_url_changes_one_parameter_at_a_time() {
        let here = page("/traces?q=a+b&cursor=1&sort=cost").here();
        assert_eq!(here.with("cursor", "").with("sort", "time").href(), "/traces?q=a%20b&sort=time");
        assert_eq!(page("http://localhost//example.com/x").here().href(), "/example.com/x");
    }
}
