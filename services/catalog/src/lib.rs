//! The catalog service, which reads refs, history and names for Tarn's other services over gRPC, and serves other
//! engines over HTTP, with Iceberg REST and the Nessie API.
//!
//! The service keeps nothing but caches. Every change that it is sent goes to the coordinator.

#![warn(clippy::unwrap_used)]

mod context;
mod grpc;
mod nessie;
mod rest;
mod web;

use axum::routing::any;
use tarn_auth::{Access, Caller, Holders, Signer};
use tarn_history::History;
pub use tarn_proto::catalog::v1::catalog_service_server::SERVICE_NAME;
use tarn_proto::catalog::v1::catalog_service_server::{CatalogService, CatalogServiceServer};
use tarn_rpc::LakeClient;
use tarn_server::AllowArgs;
use tarn_store::{S3Config, S3Signer, Vendor};
use tarn_table::{AllowedLocations, TableIo};

/// The flags of the catalog service.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct CatalogArgs {
    /// The URL at which other engines reach S3 [default: the one that Tarn uses]
    #[arg(long, env = "TARN_S3_PUBLIC_ENDPOINT", value_name = "URL")]
    s3_public_endpoint: Option<String>,

    /// The role to assume through STS, so that engines which ask get short-lived credentials for a table; MinIO takes any ARN
    #[arg(long, env = "TARN_S3_VENDING_ROLE", value_name = "ARN")]
    s3_vending_role: Option<String>,
}

/// The catalog of one lake.
#[derive(Clone)]
pub struct Catalog {
    history: History,
    holders: Holders,
    places: AllowedLocations,
    /// How programs outside the cluster reach S3.
    s3: S3Config,
    vending_role: Option<String>,
}

impl Catalog {
    /// The catalog of `history`.
    pub fn new(history: History, args: &CatalogArgs, allow: &AllowArgs) -> Self {
        let own = history.lake().storage().s3();
        let s3 = S3Config { endpoint: args.s3_public_endpoint.clone().or(own.endpoint), ..own };
        let places =
            AllowedLocations { warehouse: history.lake().warehouse().clone(), allowed: allow.allow_location.clone() };
        Self { holders: Holders::new(history.clone()), history, places, s3, vending_role: args.s3_vending_role.clone() }
    }

    /// The catalog's gRPC service.
    pub fn server(&self) -> CatalogServiceServer<impl CatalogService + use<>> {
        CatalogServiceServer::new(self.clone())
    }

    /// The routes of Iceberg REST and the Nessie API, which commit through `client` in the name of their callers.
    pub fn http_routes(&self, access: &Access, client: LakeClient, io: TableIo) -> tarn_error::Result<axum::Router> {
        let Self { history, holders, places, s3, vending_role } = self.clone();
        let context = context::Context {
            vendor: vending_role.map(|role| Vendor::new(&io.storage().s3(), role)).transpose()?,
            signer: Signer::new(history.lake().signing_key()),
            s3_signer: S3Signer::new(io.storage().s3(), s3.clone()),
            access: access.clone(),
            caller: Caller::nobody(),
            history,
            holders,
            places,
            s3,
            client,
            io,
        };
        Ok(axum::Router::new()
            .route("/iceberg/{*path}", any(web::serve::<rest::IcebergRest>))
            .route("/api/{*path}", any(web::serve::<nessie::Nessie>))
            .with_state(context))
    }
}
