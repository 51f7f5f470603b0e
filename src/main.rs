/// A busy gateway needs less CPU with it than with glibc's. On Linux it serves SQLite too.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    protege::cli::main()
}
