//! A scripted model, stateful fakes and one conformance suite per port.

pub mod conformance;
pub mod model;
pub mod world;
