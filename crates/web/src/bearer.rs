//! The token in a request's `Authorization` header.

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use lightsout_core::Secret;

pub(crate) struct Bearer(pub(crate) Secret);

impl<S: Sync> FromRequestParts<S> for Bearer {
    type Rejection = StatusCode;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, StatusCode> {
        let token = parts
            .headers
            .get(AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
        token.map(|token| Self(Secret::new(token))).ok_or(StatusCode::UNAUTHORIZED)
    }
}
