//! MTA-STS (RFC 8461): a policy, served over HTTPS, that lists a domain's MX hosts and requires valid certificates.

use std::net::SocketAddr;
use std::time::Duration;

use mail_auth::common::parse::TxtRecordParser;
use mail_auth::mta_sts::MtaSts;

use super::{DeliverySettings, MxSettings};
use crate::dns::Resolver;
use crate::net;
use crate::retry::Failure;

const PATIENCE: Duration = Duration::from_secs(20);
const LARGEST_POLICY: usize = 64 << 10;
const LONGEST_AGE_SECONDS: u64 = 31_557_600;

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StsPolicy {
    /// Whether the mode is `enforce`. The modes `testing` and `none` never block delivery.
    pub is_enforced: bool,
    pub max_age: Duration,
    hosts: Vec<String>,
}

impl StsPolicy {
    pub fn parse(text: &str) -> Option<Self> {
        let fields = text.trim_start_matches('\u{feff}').lines().filter_map(|line| line.split_once(':'));
        let values = |name| fields.clone().filter(move |(key, _)| key.trim() == name).map(|(_, value)| value.trim());
        values("version").next().filter(|version| *version == "STSv1")?;
        let mode = values("mode").next().filter(|mode| ["enforce", "testing", "none"].contains(mode))?;
        let max_age = Duration::from_secs(values("max_age").next()?.parse::<u64>().ok()?.min(LONGEST_AGE_SECONDS));
        let hosts: Vec<_> = values("mx").map(|host| host.trim_end_matches('.').to_lowercase()).collect();
        (mode == "none" || !hosts.is_empty()).then_some(Self { is_enforced: mode == "enforce", max_age, hosts })
    }

    /// Returns whether the policy lists `host`. A wildcard matches exactly one label.
    pub fn names(&self, host: &str) -> bool {
        let starred = host.split_once('.').map(|(_, parent)| format!("*.{parent}"));
        self.hosts.iter().any(|listed| listed == host || Some(listed) == starred.as_ref())
    }
}

/// Discovers and fetches policies. The caller must cache each policy for its `max_age`.
#[non_exhaustive]
pub struct StsClient {
    resolver: Resolver,
    port: u16,
    allow_private: bool,
}

impl StsClient {
    pub fn new(resolver: Resolver, mx: MxSettings, settings: &DeliverySettings) -> Self {
        Self { resolver, port: settings.policy_port.unwrap_or(443), allow_private: mx.allow_private }
    }

    /// Returns the id of the policy that the domain announces in DNS.
    pub async fn announced(&self, domain: &str) -> Option<String> {
        let mut records = self.resolver.txt(&format!("_mta-sts.{domain}")).await.ok()?;
        records.retain(|record| record.starts_with("v=STSv1"));
        let [record] = records.try_into().ok()?;
        MtaSts::parse(record.as_bytes()).ok().map(|record| record.id.escape_default().to_string())
    }

    /// Fetches the domain's policy and returns its text, if the policy is valid.
    pub async fn fetch(&self, domain: &str) -> Result<String, Failure> {
        let host = format!("mta-sts.{domain}");
        let allowed =
            self.resolver.addresses(&host).await?.into_iter().filter(|ip| self.allow_private || net::is_public(*ip));
        let addresses: Vec<_> = allowed.map(|ip| SocketAddr::new(ip, self.port)).collect();
        if addresses.is_empty() {
            return Err(Failure::temporary(format!("{host} has no public address")));
        }
        let fetch = async {
            let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
            let client = client.resolve_to_addrs(&host, &addresses).timeout(PATIENCE).build()?;
            let url = format!("https://{host}:{}/.well-known/mta-sts.txt", self.port);
            let (mut response, mut body) = (client.get(url).send().await?, Vec::new());
            let media_type = response.headers().get("Content-Type").map(|it| it.as_bytes().to_ascii_lowercase());
            // Require text/plain, because other people may be able to upload files of other types to that host.
            let is_policy = response.status() == 200 && media_type.is_some_and(|it| it.starts_with(b"text/plain"));
            while is_policy
                && body.len() <= LARGEST_POLICY
                && let Some(chunk) = response.chunk().await?
            {
                body.extend(chunk);
            }
            reqwest::Result::Ok(body)
        };
        let text = String::from_utf8(fetch.await.map_err(Failure::temporary)?).unwrap_or_default();
        let is_valid = text.len() <= LARGEST_POLICY && !text.contains('\0') && StsPolicy::parse(&text).is_some();
        is_valid.then_some(text).ok_or_else(|| Failure::temporary(format!("{host} serves no valid policy")))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(testkit::seeded(128))]

        #[test]
        fn a_policy_names_its_hosts_however_it_is_spaced(end in "\r?\n", gap in "[ \t]{0,2}", label in "[a-z]{1,5}") {
            let lines = ["version:STSv1", "x:y", "mode:enforce", "mx:MX.a.test", "mx:*.b.test", "mode:none", "max_age:60"];
            let policy = StsPolicy::parse(&lines.map(|line| line.replace(':', &format!(":{gap}")) + &gap).join(&end)).unwrap();
            prop_assert!(policy.is_enforced && policy.max_age.as_secs() == 60);
            let hosts = ["mx.a.test".into(), format!("{label}.b.test"), "b.test".into(), format!("{label}.x.b.test")];
            prop_assert_eq!(hosts.map(|host| policy.names(&host)), [true, true, false, false]);
        }

        #[test]
        fn what_lacks_a_field_is_no_policy(missing in 0..4usize, noise in "[^:]{0,20}") {
            let mut lines = ["version: STSv1", "mode: enforce", "mx: a.test", "max_age: 60"];
            lines[missing] = &noise;
            prop_assert_eq!(StsPolicy::parse(&lines.join("\n")), None);
        }
    }
}
