//! The routes of what-ifs, invoices, budgets, prices and SQL.

mod budgets;
mod invoices;
mod prices;
mod sql;
mod what_if;

use utoipa_axum::router::OpenApiRouter;

use crate::AppState;

pub(crate) fn routes() -> OpenApiRouter<AppState> {
    budgets::routes()
        .merge(invoices::routes())
        .merge(prices::routes())
        .merge(sql::routes())
        .merge(what_if::routes())
}
