//! The web UI: its files, which are in the binary, and the calls that they make.
//!
//! Those calls are private to the UI. Each goes through the [`Runner`], so a browser can do what a SQL client can and
//! no more.

mod assets;
mod browse;
mod failure;
mod grid;
mod guard;
mod statements;

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get, post};
use http::header::CONTENT_TYPE;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tarn_session::{Connection, Runner};
use tokio_util::task::AbortOnDropHandle;

use self::failure::{Failure, Result};
use crate::signer::Signer;

const MAX_REQUEST_BYTES: usize = 8 << 20;

/// The flags of the web UI.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct UiArgs {
    /// A host name by which browsers may reach the web UI, beside localhost and IP addresses; repeat it for several
    #[arg(long, env = "TARN_UI_HOST", value_name = "NAME", value_delimiter = ',', value_parser = guard::parse_host)]
    ui_host: Vec<String>,
}

/// The web UI of a query service.
#[derive(Clone)]
pub struct Ui {
    pub(crate) runner: Arc<Runner>,
    pub(crate) signer: Signer,
}

/// The state of the lake that a call is about.
#[derive(Deserialize)]
struct Place {
    /// Without one it is `main`.
    #[serde(rename = "ref")]
    reference: Option<String>,
    /// Without one it is the ref's head.
    commit: Option<String>,
}

impl Place {
    fn connection(self) -> Connection {
        let new = Connection::default();
        Connection { reference: self.reference.unwrap_or(new.reference), commit: self.commit, ..new }
    }
}

impl Ui {
    /// What is served over HTTP: `/ui`, and `/`, which leads there.
    pub fn pages(&self, args: &UiArgs) -> Router {
        Router::new()
            .route("/ui/api/sql", call(statements::run))
            .route("/ui/api/split", call(statements::split))
            .route("/ui/api/console", call(statements::run_in_console))
            .route("/ui/api/graph", call(browse::graph))
            .route("/ui/api/fork", call(browse::fork_point))
            .route("/ui/api/tables", call(browse::tables))
            .route("/ui/api/health", call(browse::health))
            .route_layer(from_fn_with_state(Arc::from(args.ui_host.clone()), guard::only_own_pages))
            .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
            .with_state(self.clone())
            .route("/", get(async || Redirect::temporary("/ui")))
            .route("/ui", get(assets::page))
            .route("/ui/", get(assets::page))
            .route("/ui/{page}", get(assets::page))
            .route("/ui/assets/{*path}", get(assets::asset))
            .route_layer(map_response(guard::confine))
    }
}

/// Works out an answer on the CPU runtime. The work stops when the browser hangs up, since this is then dropped.
fn call<T, F>(answer: fn(Ui, T) -> F) -> MethodRouter<Ui>
where
    T: DeserializeOwned + 'static,
    F: Future<Output = Result<Value>> + Send + 'static,
{
    post(async move |State(ui): State<Ui>, body: Bytes| -> Result<Response> {
        let work = answer(ui, serde_json::from_slice(&body).map_err(Failure::malformed)?);
        let task = tarn_service::cpu().spawn(async { work.await.map(|value| value.to_string()) });
        let json = AbortOnDropHandle::new(task).await.map_err(|_| crate::batches::panicked())??;
        Ok(([(CONTENT_TYPE, "application/json")], json).into_response())
    })
}
