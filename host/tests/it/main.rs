//! Tests of the library and the binary, in one program so that wasmtime is linked once.

mod agent_files;
mod builtins;
mod bundles;
mod chat;
mod children;
mod compaction;
mod conversations;
mod drive;
mod effects;
mod erasure;
mod forks;
mod fuzz;
mod guests;
mod hardship;
mod largest;
mod mcp;
mod people;
mod personas;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "postgres")]
mod postgres_server;
mod providers;
mod proxy;
mod scenarios;
mod server;
mod signatures;
mod simulation;
mod stores;
mod support;
mod tasks;
mod vectors;
mod wire_cases;
