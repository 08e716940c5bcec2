//! The web page's files, embedded as they are written.

use http::StatusCode;
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, HeaderValue, X_CONTENT_TYPE_OPTIONS};

use super::response::{Response, response};

/// The page loads and calls nothing but this node, and the browser refuses to turn any text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

macro_rules! script {
    ($name:literal) => {
        (concat!("/page/", $name), "text/javascript; charset=utf-8", include_str!(concat!("../../page/", $name)))
    };
}

/// Path, content type and text.
const FILES: &[(&str, &str, &str)] = &[
    ("/", "text/html; charset=utf-8", include_str!("../../page/index.html")),
    ("/page/style.css", "text/css; charset=utf-8", include_str!("../../page/style.css")),
    ("/page/icon.svg", "image/svg+xml", include_str!("../../page/icon.svg")),
    script!("blocks.js"),
    script!("committees.js"),
    script!("dom.js"),
    script!("epoch.js"),
    script!("format.js"),
    script!("main.js"),
    script!("node.js"),
    script!("outcome.js"),
    script!("rpc.js"),
    script!("search.js"),
    script!("throughput.js"),
    script!("wallet.js"),
];

/// The page's file at `path`, if there is one.
pub(crate) fn file(path: &str) -> Option<Response> {
    let &(_, content_type, text) = FILES.iter().find(|file| file.0 == path)?;
    let mut response = response(StatusCode::OK, content_type, text);
    let headers = [(CONTENT_SECURITY_POLICY, POLICY), (X_CONTENT_TYPE_OPTIONS, "nosniff"), (CACHE_CONTROL, "no-cache")];
    for (name, value) in headers {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    Some(response)
}
