//! One self-contained HTML page that shows a run, and verifies it again in the browser.

use data_encoding::BASE64;

/// Markup, style and script, as `viewer/build.js` joins them. Its body is left open for the data.
const TEMPLATE: &str = include_str!("../../viewer/built/page.html");

/// The page for an uncompressed `bundle`, which it verifies with `guest`.
pub(crate) fn page(title: &str, bundle: &[u8], guest: &[u8]) -> String {
    let mut page = String::from(TEMPLATE);
    // Base64 holds no `<`, so nothing from a run can close its element or open another.
    for (name, bytes) in [("title", title.as_bytes()), ("guest", guest), ("bundle", bundle)] {
        page.push_str(&format!(r#"<script type="application/octet-stream" id="data-{name}">"#));
        BASE64.encode_append(bytes, &mut page);
        page.push_str("</script>\n");
    }
    page
}
