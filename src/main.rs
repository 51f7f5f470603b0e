/// It takes a tenth less of a busy gateway's CPU than glibc's. On Linux it serves SQLite too.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    protege::cli::main()
}
