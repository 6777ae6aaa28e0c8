//! Tests of the library and the binary, in one program so that wasmtime is linked once.

mod agent_files;
mod builtins;
mod bundles;
mod chat;
mod children;
mod compaction;
mod conversations;
mod docs;
mod drive;
mod effects;
mod erasure;
mod forks;
mod fuzz;
mod guests;
mod hardship;
mod largest;
mod layers;
mod mcp;
mod newcomers;
mod people;
mod personas;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "postgres")]
mod postgres_server;
mod providers;
mod proxy;
mod released;
mod scenarios;
mod server;
mod signatures;
mod simulation;
mod stores;
mod support;
mod tasks;
mod transcript;
mod vectors;
mod wire_cases;
