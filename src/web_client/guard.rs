//! Prevents SSRF: requests to URLs that outsiders choose may only reach the public internet. The check is made on the
//! addresses that are actually connected to.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result, bail, ensure};
use postal::net::is_public;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{ACCEPT, LOCATION};
use reqwest::{Client, Response};
use tokio::sync::OnceCell;
use url::{Host, Url};

const MAX_REDIRECTS: usize = 5;
const NOT_PUBLIC: &str = "that address is not on the public internet";

/// Returns a client for `url`. It refuses private addresses unless the URL's origin is in `allow_private`.
pub async fn client_for(url: &Url, allow_private: &[Url]) -> Result<&'static Client> {
    static GUARDED: OnceCell<Client> = OnceCell::const_new();
    static OPEN: OnceCell<Client> = OnceCell::const_new();
    // Proxies are disabled, because a proxy would resolve the name itself and bypass the check.
    let client = || super::client().no_proxy();
    if allow_private.iter().any(|allowed| allowed.origin() == url.origin()) {
        return Ok(OPEN.get_or_try_init(async || client().build()).await?);
    }
    check(url)?;
    Ok(GUARDED.get_or_try_init(async || client().dns_resolver(PublicOnly).build()).await?)
}

/// Fetches `url`, checking each redirect. Errors include no URL, since a site could inject its own text there.
pub async fn follow(mut url: Url, allow_private: &[Url]) -> Result<Response> {
    for _ in 0..=MAX_REDIRECTS {
        let request = client_for(&url, allow_private).await?.get(url.clone());
        let request = request.header(ACCEPT, "text/html, text/*;q=0.9, */*;q=0.5");
        let response = request.send().await.map_err(reqwest::Error::without_url)?;
        let status = response.status();
        let Some(location) = response.headers().get(LOCATION).filter(|_| status.is_redirection()) else {
            ensure!(status.is_success(), "the site answered {status}");
            return Ok(response);
        };
        url = url.join(&String::from_utf8_lossy(location.as_bytes())).context("the site redirects to no valid URL")?;
    }
    bail!("the site redirects more than {MAX_REDIRECTS} times")
}

/// Checks the scheme and any literal IP address. A literal is never resolved, so the resolver cannot check it.
fn check(url: &Url) -> Result<()> {
    ensure!(matches!(url.scheme(), "http" | "https"), "only http and https are fetched");
    let literal: IpAddr = match url.host() {
        Some(Host::Ipv4(address)) => address.into(),
        Some(Host::Ipv6(address)) => address.into(),
        Some(Host::Domain(_)) => return Ok(()),
        None => bail!("the URL names no host"),
    };
    ensure!(is_public(literal), NOT_PUBLIC);
    Ok(())
}

struct PublicOnly;

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let found: Vec<SocketAddr> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            match found.iter().all(|address| is_public(address.ip())) {
                true => Ok(Box::new(found.into_iter()) as Addrs),
                false => Err(NOT_PUBLIC.into()),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_literal_address_is_classified_however_it_is_written() {
        let passes = |url: &str| check(&url.parse().unwrap()).is_ok();
        let refused = "http://127.1/ http://2130706433/ http://0x7f.0.0.1/ http://0177.0.0.1/ http://10.0.0.1./
            http://a.example@192.168.0.1/ http://169.254.0.1/ http://[::1]/ http://[::ffff:10.0.0.1]/ http://0/
            http://１２７.０.０.１/ file:///notes.txt ftp://a.example/ data:,text";
        for url in refused.split_whitespace() {
            assert!(!passes(url), "{url}");
        }
        assert!(passes("https://a.example:8443/") && passes("http://1.0.0.1/") && passes("http://[2a00::1]/"));
    }
}
