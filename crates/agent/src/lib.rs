//! The built-in model loop, its tools and their policy.

pub mod replay;
