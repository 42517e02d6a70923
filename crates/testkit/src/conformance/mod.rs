//! One suite per port. Every adapter of a port must pass it.

mod store;
mod tracker;

pub use self::store::{blobs, store};
pub use self::tracker::tracker;
