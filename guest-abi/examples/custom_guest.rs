//! A guest with a pure tool compiled in. Run it with `--guest`.

use reseal_guest_abi::{export_guest, kernel::LocalTools};

const PARAMETERS: &str = r#"{"type":"object","properties":{"text":{"type":"string"}},"required":["text"]}"#;

fn count_words(arguments: &str) -> Result<String, String> {
    let arguments: serde_json::Value = serde_json::from_str(arguments).map_err(|error| error.to_string())?;
    Ok(arguments["text"].as_str().unwrap_or_default().split_whitespace().count().to_string())
}

export_guest!(LocalTools::new().with("count_words", "Count the words in a text.", PARAMETERS, count_words));
