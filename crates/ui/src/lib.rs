//! Pages, rendered on the server by Leptos.
