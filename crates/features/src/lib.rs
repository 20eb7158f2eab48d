//! No code. The tests and the Python package turn on more features of crates that Burn depends on, and Cargo compiles
//! Burn once for each set of them. This crate's manifest turns them on in every build.
