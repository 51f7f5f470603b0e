//! `protege test`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use quick_xml::escape::escape;

use super::output::{Output, printable};
use crate::counting::counted;
use crate::gateway::Gateway;
use crate::operations::testing::{self, Tested};
use crate::outgoing::verbatim;
use crate::saved_tests;

#[derive(clap::Args)]
pub struct Arguments {
    /// By default, every persona that has tests
    persona: Option<String>,
    /// Only the tests whose file name holds this
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
    /// Run each this often, for a pass rate
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    repeat: u16,
    /// The percentage of its runs that a test must pass
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u8).range(1..=100))]
    pass_rate: u8,
    /// Also write the results to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

pub async fn run(
    Arguments { persona, only, repeat, pass_rate, junit }: Arguments,
    gateway: &Gateway,
    out: Output,
) -> Result<()> {
    let personas =
        persona.map_or_else(|| Ok(gateway.personas.all()), |it| gateway.personas.select(&it).map(|it| vec![it]))?;
    let mut results = Vec::new();
    for file in personas.iter().flat_map(|persona| saved_tests::files_and_others(persona).1) {
        eprintln!("Left out {}, whose name does not end in .toml.", file.display());
    }
    for persona in personas.iter().filter(|persona| !saved_tests::files(persona).is_empty()) {
        gateway.prepare_model(persona).await?;
        results.extend(testing::run_all(gateway, persona, only.as_deref().unwrap_or_default(), repeat.into()).await);
    }
    ensure!(!results.is_empty(), "there are no such tests; each is a .toml file in a persona's tests/");
    let has_failed = |it: &Tested| it.passes * 100 < it.runs * usize::from(pass_rate);
    let failed = results.iter().filter(|it| has_failed(it)).count();
    if let Some(file) = junit {
        std::fs::write(&file, as_junit(&results, has_failed)).with_context(|| file.display().to_string())?;
    }
    out.show(&results, || {
        let lines: String = results.iter().map(|it| describe(gateway, it, has_failed(it))).collect();
        let tokens: u64 = results.iter().map(|it| it.tokens).sum();
        format!(
            "{lines}{} of {} passed. It took {tokens} tokens, and nothing was sent or stored.",
            results.len() - failed,
            results.len()
        )
    })?;
    ensure!(failed == 0, "{} failed", counted(failed, "test", "tests"));
    Ok(())
}

fn describe(gateway: &Gateway, it: &Tested, has_failed: bool) -> String {
    let rate = if it.runs > 1 { format!(", {} of {} runs", it.passes, it.runs) } else { String::new() };
    let head = format!(
        "{} {} ({}{rate})\n",
        if has_failed { "FAIL" } else { "ok  " },
        it.name,
        gateway.personas.name_of(&it.persona)
    );
    let held = it.held_for.iter().map(|fault| format!("a check found {fault}"));
    let reply =
        it.reply.iter().filter(|_| !it.failures.is_empty()).map(|reply| format!("it wrote:\n{}", verbatim(reply)));
    it.failures.iter().cloned().chain(held).chain(reply).fold(head, |all, line| all + &verbatim(&line))
}

fn as_junit(results: &[Tested], has_failed: impl Fn(&Tested) -> bool) -> String {
    // XML cannot hold most control characters, even escaped.
    let text = |text: &str| escape(printable(text).replace(['\u{fffe}', '\u{ffff}'], "")).into_owned();
    let case = |it: &Tested| {
        let failure = format!("<failure message=\"{}\"/>", text(&it.failures.join("; ")));
        let (failure, reply) =
            (if has_failed(it) { &failure } else { "" }, text(it.reply.as_deref().unwrap_or_default()));
        format!(
            "<testcase classname=\"{}\" name=\"{}\">{failure}<system-out>{reply}</system-out></testcase>\n",
            it.persona,
            text(&it.name)
        )
    };
    let (failures, cases) =
        (results.iter().filter(|it| has_failed(it)).count(), results.iter().map(case).collect::<String>());
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuite name=\"protege\" tests=\"{}\" failures=\"{failures}\">\n{cases}</testsuite>\n",
        results.len()
    )
}
