fn main() -> std::process::ExitCode {
    protege::cli::main()
}
