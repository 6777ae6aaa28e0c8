//! The manual, held to the product.

use std::{fs, os::unix::fs::symlink, path::PathBuf, process::Command};

use regex_lite::Regex;

use crate::{
    server::{Server, completion},
    support::{Shop, answer, project},
    transcript,
};

fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(project("docs")).unwrap().map(|entry| entry.unwrap().path());
    let readmes = ["", "vectors", "examples/coder", "examples/proxy", "guest-abi/js", "guest-abi/python"]
        .map(|it| project(it).join("README.md"));
    docs.filter(|path| path.extension().is_some_and(|it| it == "md")).chain(readmes).collect()
}

pub(crate) fn page(path: &str) -> String {
    fs::read_to_string(project(path)).unwrap()
}

/// A shell in what looks like a clone, with `reseal` on its path. `cargo run --` is that too.
pub(crate) fn shell_in(shop: &Shop) -> Command {
    shop.copy("examples/shop", "examples/shop");
    shop.write("bin/cargo", "#!/bin/sh\necho Running; shift 2; exec reseal \"$@\"\n");
    shop.shell("chmod +x bin/cargo").exits(0);
    symlink(env!("CARGO_BIN_EXE_reseal"), shop.path("bin/reseal")).unwrap();
    let mut bash = shop.program("bash");
    bash.env("PATH", format!("{}:{}", shop.path("bin").display(), std::env::var("PATH").unwrap()));
    bash
}

#[test]
fn the_examples_print_what_their_pages_show() {
    let texts: Vec<String> = pages().iter().map(|path| fs::read_to_string(path).unwrap()).collect();
    for text in texts.iter().filter(|text| text.contains("```console\n")) {
        transcript::run(text, "", &mut shell_in(&Shop::empty()));
    }
    let needs =
        texts.iter().flat_map(|text| transcript::blocks(text)).filter_map(|(it, _)| it.strip_prefix("console "));
    let mut needs: Vec<&str> = needs.map(|need| need.trim_start_matches("needs=")).collect();
    needs.sort_unstable();
    needs.dedup();
    let provided = ["curl", "postgres", "python", "refunds", "ssh-keygen", "temporal", "upstream"];
    assert_eq!(needs, provided, "each of these has a test");
}

#[test]
#[ignore = "needs RESEAL_PACKAGE_PYTHON, which host/tests/python/install.sh prints"]
fn the_durable_page_pays_once_and_replays() {
    let python = PathBuf::from(std::env::var_os("RESEAL_PACKAGE_PYTHON").unwrap());
    let shop = Shop::empty();
    let mut bash = shell_in(&shop);
    shop.write("bin/python", format!("#!/bin/sh\nexec '{}' -B \"$@\"\n", python.display()));
    shop.shell("chmod +x bin/python").exits(0);
    transcript::run(&page("docs/durable.md"), "python", bash.env("PYTHONPATH", project("guest-abi/python/src")));
}

#[test]
#[ignore = "needs ssh-keygen"]
fn the_guide_signs_a_bundle() {
    transcript::run(&page("docs/guide.md"), "ssh-keygen", &mut shell_in(&Shop::empty()));
}

#[test]
#[ignore = "needs ssh-keygen and openssl"]
fn the_audit_page_signs_and_timestamps() {
    transcript::run(&page("docs/audit.md"), "ssh-keygen", &mut shell_in(&Shop::empty()));
}

#[test]
#[ignore = "needs curl"]
fn the_serve_page_starts_a_run_and_approves_its_call() {
    transcript::run(&page("docs/serve.md"), "curl", &mut shell_in(&Shop::empty()));
}

#[test]
#[ignore = "needs curl, and port 8787"]
fn the_proxy_page_records_and_replays() {
    let (shop, server) = (Shop::empty(), Server::new(vec![completion(answer("3 sacks."))]));
    let settings = server.model("openai");
    let upstream = Regex::new("http://[0-9.:]+/v1").unwrap().find(&settings).unwrap().as_str();
    transcript::run(
        &page("docs/proxy.md"),
        "upstream",
        shell_in(&shop).env("UPSTREAM", upstream).env("OPENAI_API_KEY", "none"),
    );
    assert_eq!(server.requests().len(), 2);
}

#[test]
fn the_agent_files_on_the_pages_are_read() {
    let (shop, text) = (
        Shop::empty(),
        ["agent-file", "long-lived", "models", "tools", "workspace"]
            .map(|name| page(&format!("docs/{name}.md")))
            .concat(),
    );
    shop.write("personas/clerk.toml", "prompt = 'You are the clerk.'");
    shop.write("repo/README", "");
    shop.write("mcp.json", r#"{"mcpServers": {}}"#);
    let files: Vec<&str> = transcript::blocks(&text).filter(|(fence, _)| *fence == "toml").map(|(_, it)| it).collect();
    assert_eq!(files.len(), 12);
    for file in files {
        shop.write(
            "agent.toml",
            format!("{file}\n{}", if file.contains("tool = \"pay\"") { "[[tools]]\nname = 'pay'" } else { "" }),
        );
        let output = shop.run_with("manifest agent.toml", &[("ORDERS_TOKEN", "none")]);
        // The page's MCP server is the reader's own.
        if file.contains("[mcp.orders]") {
            output.exits(1).says("did not list its tools")
        } else {
            output.exits(0)
        };
    }
}

/// The help of a command, and of each command under it.
pub(crate) fn helps(shop: &Shop, command: &str) -> Vec<(String, String)> {
    let help = shop.run(&format!("{command} -h")).exits(0).stdout;
    let listed = match command {
        "" => help.split_once("Options:\n").unwrap().0,
        _ => help.split_once("Commands:\n").map_or("", |(_, rest)| rest.split("\n\n").next().unwrap()),
    };
    let entries = listed.lines().filter(|line| line.starts_with("  "));
    let names = entries.map(|line| line.split_whitespace().next().unwrap()).filter(|name| *name != "help");
    let below: Vec<_> = names.flat_map(|name| helps(shop, format!("{command} {name}").trim())).collect();
    [(command.to_owned(), help)].into_iter().chain(below).collect()
}

#[test]
fn the_commands_page_is_their_help_and_each_has_an_example() {
    let mut text = String::from(
        "# Commands\n\nThis page is generated from `reseal COMMAND -h`. [Scripting](scripting.md) has the exit statuses and the JSON.\n",
    );
    let repeated = Regex::new(r"(?s)Everywhere:.*?\n\n| +-h, --help[^\n]*\n").unwrap();
    for (command, help) in helps(&Shop::empty(), "") {
        assert!(
            help.contains("Example:\n")
                && help.rsplit("Example:").next().unwrap().contains(&format!("reseal {command}")),
            "{help}"
        );
        text += &match command.as_str() {
            "" => format!("\n```text\n{help}```\n"),
            _ => format!(
                "\n## {command}\n\n```text\n{}```\n",
                repeated.replace_all(&help, "").replace("Options:\n\n", "").replace("\n\n", "\n")
            ),
        };
    }
    if std::env::var_os("RESEAL_BLESS").is_some() {
        fs::write(project("docs/commands.md"), &text).unwrap();
    }
    assert!(page("docs/commands.md") == text, "run this test with RESEAL_BLESS=1, and commit the page");
}

#[test]
fn every_link_leads_somewhere() {
    let anchor = |heading: &str| {
        heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-").replace(['\'', ',', '`'], "")
    };
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    for path in pages() {
        for found in link.captures_iter(&fs::read_to_string(&path).unwrap()) {
            let target = if found[1].is_empty() { path.clone() } else { path.parent().unwrap().join(&found[1]) };
            let has_heading = |wanted: &str| {
                fs::read_to_string(&target).unwrap().lines().any(|it| it.starts_with('#') && anchor(it) == wanted)
            };
            assert!(
                target.exists() && found.get(2).is_none_or(|it| has_heading(it.as_str())),
                "{}: {}",
                path.display(),
                &found[0]
            );
        }
    }
}

#[test]
fn the_bytes_on_the_format_page_have_the_root_that_it_gives() {
    let text = page("docs/format.md");
    let (_, block) = transcript::blocks(&text).find(|(fence, _)| *fence == "hex").unwrap();
    let digits: String = block.lines().flat_map(|line| line.split('#').next().unwrap().split(' ')).collect();
    let block = reseal::kernel::Block::new(
        reseal::kernel::Codec::DagCbor,
        data_encoding::HEXLOWER.decode(digits.as_bytes()).unwrap(),
    );
    assert!(text.contains(&format!("`{}`", block.cid())));
    assert_eq!(block.decode::<reseal::kernel::Checkpoint>().unwrap().step, 0);
}
