//! Tests of the library and the binary, in one program so that wasmtime is linked once.

mod agent_files;
mod amendments;
mod attachments;
mod builtins;
mod bundles;
mod chat;
mod checkouts;
mod children;
mod compaction;
mod conversations;
mod docs;
mod drive;
mod drive_clients;
mod driving;
mod effects;
mod erasure;
mod erasure_reach;
mod file_tools;
mod forks;
mod formats;
mod full_disk;
mod fuzz;
mod guests;
mod hardship;
mod keys;
mod large_jobs;
mod largest;
mod layers;
mod mcp;
mod mcp_errors;
mod mcp_in_shell;
mod mcp_lists;
mod mcp_oddities;
mod model_settings;
mod newcomers;
mod orphans;
mod outside_gates;
mod outside_matching;
mod outside_records;
mod people;
mod personas;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "postgres")]
mod postgres_erasure;
#[cfg(feature = "postgres")]
mod postgres_outages;
#[cfg(feature = "postgres")]
mod postgres_server;
mod program;
mod providers;
mod proxy;
mod refusals;
mod released;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod sandbox;
mod scenarios;
mod server;
mod shared_history;
mod shell_tool;
mod signatures;
mod simulation;
mod stores;
mod support;
mod syncs;
mod tasks;
mod transcript;
mod vectors;
mod wire_cases;
mod workspace;
