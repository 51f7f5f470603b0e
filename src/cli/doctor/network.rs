//! The checks of models, DNS and the TLS certificate.

use anyhow::{Result, ensure};
use postal::dns::Resolver;
use postal::tls::Certificates;

use crate::cli::output::listed;
use crate::cli::report::Report;
use crate::config::LOCAL_DOMAIN;
use crate::gateway::Gateway;
use crate::harness::tools::overview;
use crate::model::ToolSpec;
use crate::operations::models::{Trial, try_out};

const RENEW_WITHIN_DAYS: i64 = 14;

/// Sends each model in use a test request, offering the tools of all the personas that use that model.
pub async fn check_models(report: &mut Report, gateway: &Gateway) {
    let personas = gateway.personas.all();
    let mut models = vec![(String::new(), gateway.usual_choice(), Vec::<ToolSpec>::new())];
    for persona in personas.iter().filter(|persona| gateway.has_model(persona)) {
        let model = gateway.choice_of(persona);
        if models.iter().all(|(_, known, _)| *known != model) {
            models.push((format!("{}: ", persona.label()), model, Vec::new()));
        }
        for (_, _, tools) in models.iter_mut().filter(|(_, known, _)| *known == model && !model.is_embedded()) {
            let mut own = overview::specs(gateway, persona).await;
            own.retain(|tool| tools.iter().all(|known| known.name != tool.name));
            tools.extend(own);
        }
    }
    let for_memory = personas.first().map(|persona| gateway.memory_model_of(persona));
    if let Some((settings, tuning)) = for_memory.as_ref().filter(|_| gateway.additions().memory.0.is_some()) {
        models.push(("memory.model: ".into(), crate::model::Choice { settings, tuning: *tuning }, Vec::new()));
    }
    for (whose, model, tools) in models {
        match try_out(gateway, model, tools).await {
            Ok(Trial { summary, shortfalls }) => {
                report.ok("model", format!("{whose}{summary}"));
                shortfalls.into_iter().for_each(|(what, fix)| report.warn("model", format!("{whose}{what}"), fix));
            }
            Err(error) => {
                let detail = format!("{whose}{error:#}");
                let usual = (&*detail, "check its name, key and base_url");
                let (words, fix) = crate::model::split_fix(&detail).unwrap_or(usual);
                report.fault("model", words, format!("{fix}; see docs/models.md"));
            }
        }
    }
}

pub async fn check_dns(report: &mut Report, gateway: &Gateway) {
    for domain in gateway.personas.domains() {
        check_mx(report, gateway, domain).await;
    }
}

async fn check_mx(report: &mut Report, gateway: &Gateway, domain: &str) {
    let fix = "set dns.servers in protege.toml";
    let hosts = match Resolver::new(&gateway.config.dns.servers) {
        Err(error) => return report.fault("dns", error, fix),
        Ok(_) if domain == LOCAL_DOMAIN => return,
        Ok(resolver) => resolver.mx(domain).await,
    };
    match hosts {
        Err(failure) => report.fault("dns", format!("look-ups fail, so no sender can be proven: {failure}"), fix),
        Ok(hosts) if hosts.is_empty() => {
            report.warn("dns", format!("{domain} has no MX record"), "publish one that names this gateway or its relay")
        }
        Ok(hosts) => {
            report.ok("dns", format!("mail for {domain} goes to {}", listed(hosts.iter().map(|(_, host)| host))))
        }
    }
}

pub fn check_tls(report: &mut Report, gateway: &Gateway) {
    match days_left(gateway) {
        Ok(Some(days)) if days < RENEW_WITHIN_DAYS => {
            report.warn("tls", format!("the certificate expires in {days} days"), "renew it")
        }
        checked => {
            let fix = "correct smtp.tls_cert and smtp.tls_key, or remove both to have a pair generated";
            report.judge("tls", checked.map(|_| "the certificate loads"), fix);
        }
    }
}

/// Returns the days until the certificate expires, or `None` for a generated certificate, which does not expire.
fn days_left(Gateway { workspace, config, .. }: &Gateway) -> Result<Option<i64>> {
    let files = config.smtp.tls_files(workspace.root())?;
    Certificates::load_or_generate(&workspace.certs(), &config.mail_domain, files.clone())?;
    let Some((file, _)) = files else { return Ok(None) };
    let left = relay::certificate_validity(&postal::files::read_text(&file)?)
        .map(|(_, until)| until - chrono::Utc::now().timestamp());
    ensure!(left.is_none_or(|left| left > 0), "{} has expired", file.display());
    Ok(left.map(|seconds| seconds / 86_400))
}
