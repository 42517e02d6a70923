//! One suite per port. Every adapter of a port must pass it.

mod store;

pub use self::store::{blobs, store};
