//! The `reseal` command.

fn main() -> std::process::ExitCode {
    reseal::cli::main()
}
