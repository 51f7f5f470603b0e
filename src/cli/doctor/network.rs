//! What `doctor` asks of other machines, and the certificate that they are shown.

use anyhow::{Result, ensure};
use postal::dns::Resolver;
use postal::tls::Certificates;

use crate::cli::output::listed;
use crate::cli::report::Report;
use crate::config::LOCAL_DOMAIN;
use crate::gateway::Gateway;
use crate::operations::models::probe;

const RENEW_WITHIN_DAYS: i64 = 14;

/// Each model that is in use is asked for one word.
pub async fn check_models(report: &mut Report, gateway: &Gateway) {
    let mut models = vec![(String::new(), gateway.config.model.clone())];
    for persona in gateway.personas.all() {
        let own = persona.profile.model.clone().filter(|own| models.iter().all(|(_, known)| known != own));
        models.extend(own.map(|model| (format!("{}: ", persona.label()), model)));
    }
    for (whose, model) in models {
        let answer = probe(gateway, &model).await.map_err(|error| anyhow::anyhow!("{whose}{error:#}"));
        report.judge("model", answer, "check its name, key and base_url; see docs/models.md");
    }
}

pub async fn check_dns(report: &mut Report, gateway: &Gateway) {
    let (domain, fix) = (&gateway.config.mail_domain, "set dns.servers in protege.toml");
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

/// `None` for a generated certificate, which does not expire.
fn days_left(Gateway { workspace, config, .. }: &Gateway) -> Result<Option<i64>> {
    let files = config.smtp.tls_files(workspace.root())?;
    Certificates::load_or_generate(&workspace.certs(), &config.mail_domain, files.clone())?;
    let Some((file, _)) = files else { return Ok(None) };
    let left = relay::certificate_validity(&postal::files::read_text(&file)?)
        .map(|(_, until)| until - chrono::Utc::now().timestamp());
    ensure!(left.is_none_or(|left| left > 0), "{} has expired", file.display());
    Ok(left.map(|seconds| seconds / 86_400))
}
