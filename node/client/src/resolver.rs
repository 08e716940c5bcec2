//! To bound a lookup, `ureq` starts a thread for each request. An IP address needs no lookup, so it is spared that.

use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::NextTimeout;
use ureq::unversioned::transport::time::Duration;

use crate::url::ip_of;

#[derive(Debug)]
pub(crate) struct QuickResolver;

impl Resolver for QuickResolver {
    fn resolve(&self, uri: &Uri, config: &Config, timeout: NextTimeout) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let after = if ip_of(uri).is_some() { Duration::NotHappening } else { timeout.after };
        DefaultResolver::default().resolve(uri, config, NextTimeout { after, ..timeout })
    }
}
