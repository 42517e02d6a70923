//! Confinement and the egress proxy.
