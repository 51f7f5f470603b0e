//! docs/performance.md describes it.

fn main() -> anyhow::Result<()> {
    rig::load::main(env!("CARGO_BIN_EXE_protege"))
}
