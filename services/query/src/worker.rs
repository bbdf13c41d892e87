//! Guards the services that replicas offer one another. They are on the clients' port, and a plan can name any file.

use axum::body::Body;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::HeaderValue;
use http::header::AUTHORIZATION;
use http_body_util::BodyExt;
use sha2::{Digest, Sha256};
use tarn_execution::PanicWatch;
use tonic::service::Routes;
use tonic::{Code, Status};

use crate::signer::Signer;

/// What only a holder of the lake's signing key can show.
pub(crate) fn password(signer: &Signer) -> HeaderValue {
    let token = URL_SAFE_NO_PAD.encode(signer.seal("worker", &()));
    HeaderValue::try_from(format!("Replica {token}")).expect("base64 is a valid header")
}

pub(crate) fn guarded(routes: Routes, password: HeaderValue) -> axum::Router {
    routes.into_axum_router().layer(axum::middleware::from_fn_with_state(password, guard))
}

async fn guard(State(password): State<HeaderValue>, request: Request, next: Next) -> Response {
    // The time that comparing digests takes tells nothing of the password.
    if request.headers().get(AUTHORIZATION).map(Sha256::digest) != Some(Sha256::digest(password)) {
        return Status::permission_denied("only this lake's query replicas may call this service").into_http();
    }
    let watch = PanicWatch::default();
    let response = watch.over(next.run(request)).await;
    if response.headers().contains_key(Status::GRPC_STATUS) {
        return response;
    }
    response.map(|body| {
        Body::new(body.map_frame(move |mut frame| {
            let success = frame
                .trailers_mut()
                .filter(|end| Status::from_header_map(end).is_some_and(|end| end.code() == Code::Ok));
            if let Some((trailers, failure)) = success.zip(watch.failure()) {
                let _ = failure.add_header(trailers);
            }
            frame
        }))
    })
}
