//! Pages, rendered on the server by Leptos.

use axum::Router;
use spanledger_api::AppState;

pub fn router() -> Router<AppState> {
    Router::new()
}
