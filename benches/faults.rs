//! docs/reliability.md describes it.

fn main() -> anyhow::Result<()> {
    rig::faults::main(env!("CARGO_BIN_EXE_protege"))
}
