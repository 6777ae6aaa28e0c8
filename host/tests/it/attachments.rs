//! Images and PDFs, in inputs and in results.

use data_encoding::BASE64;
use reseal::Bundle;
use serde_json::{Value, json};

use crate::{
    released::FORMAT_1,
    server::{Server, completion, final_answer, refusal, response, shop_at},
    support::{Shop, answer, call},
};

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n a picture of Quince";
const PDF: &[u8] = b"%PDF-1.7 a bill";
const READS_FILES: &str = "builtins = ['read_file']\n";

fn with_files(shop: Shop) -> Shop {
    shop.write("scans/shelf.png", PNG);
    shop.write("bill.pdf", PDF);
    shop
}

fn reads_the_shelf() -> Value {
    call("read_file", json!({"path": "scans/shelf.png"}))
}

#[test]
fn each_provider_gets_the_files_in_its_own_form() {
    let [png, pdf] = [PNG, PDF].map(|bytes| BASE64.encode(bytes));
    let [png_url, pdf_url] = [format!("data:image/png;base64,{png}"), format!("data:application/pdf;base64,{pdf}")];
    for (provider, expected) in [
        (
            "openai",
            [("/messages/1/content/1/image_url/url", &png_url), ("/messages/1/content/2/file/file_data", &pdf_url)],
        ),
        ("responses", [("/input/1/content/1/image_url", &png_url), ("/input/1/content/2/file_data", &pdf_url)]),
        ("anthropic", [("/messages/0/content/1/source/data", &png), ("/messages/0/content/2/source/data", &pdf)]),
        ("gemini", [("/contents/0/parts/1/inlineData/data", &png), ("/contents/0/parts/2/inlineData/data", &pdf)]),
    ] {
        let server = Server::new(vec![final_answer(provider, "Seen.")]);
        with_files(shop_at(&server, provider, "", ""))
            .ok("run agent.toml Look --attach scans/shelf.png --attach bill.pdf");
        for (pointer, value) in expected {
            assert_eq!(server.requests()[0].json().pointer(pointer), Some(&json!(value)), "{provider}");
        }
    }
}

#[test]
fn a_model_that_cannot_take_a_file_gets_a_note_and_the_user_a_warning() {
    for (capabilities, images) in
        [(json!(["tools", "vision"]), json!([BASE64.encode(PNG)])), (json!(["tools"]), Value::Null)]
    {
        let server =
            Server::with(vec![final_answer("ollama", "Seen.")], json!({"capabilities": capabilities}), usize::MAX);
        let shop = with_files(shop_at(&server, "ollama", "", ""));
        shop.run("run agent.toml Look --attach scans/shelf.png --attach bill.pdf")
            .exits(0)
            .says("warning: the model cannot take");
        assert_eq!(server.requests()[0].json()["messages"][1]["images"], images);
        assert!(server.requests()[0].last().contains("you cannot be shown it: bill.pdf (application/pdf)"));
    }
}

#[test]
fn a_file_that_the_server_refuses_is_withheld_and_the_others_are_not() {
    let mut replies = vec![final_answer("openai", "Seen."), completion(reads_the_shelf())];
    let server = Server::answering(usize::MAX, move |request| match request.body.contains("image_url") {
        true => refusal("You uploaded an unsupported image."),
        false => replies.pop().unwrap(),
    });
    let shop = with_files(shop_at(&server, "openai", READS_FILES, ""));
    shop.run("run agent.toml Look --attach bill.pdf")
        .exits(0)
        .says("cannot take shelf.png (image/png)")
        .says("unsupported image");
    assert!(server.requests()[2].body.contains(&BASE64.encode(PDF)));
}

#[test]
fn a_file_in_a_result_goes_where_the_api_takes_it() {
    let server = Server::new(vec![completion(reads_the_shelf()), final_answer("openai", "Seen.")]);
    let shop = with_files(shop_at(&server, "openai", READS_FILES, ""));
    shop.ok("run agent.toml Look --name r");
    let messages = &server.requests()[1].json()["messages"];
    assert!(messages[3]["content"].is_string() && messages[4]["content"][1]["image_url"].is_object(), "{messages}");
    assert_eq!(shop.ok("show r@3 --context")["messages"], *messages);

    let claude = Server::new(vec![final_answer("anthropic", "Seen.")]);
    shop.write("claude.toml", claude.model("anthropic"));
    shop.ok("fork r@3 f --agent claude.toml");
    shop.ok("resume f");
    assert_eq!(claude.requests()[0].json()["messages"][2]["content"][0]["content"][1]["type"], "image");
}

#[test]
fn a_file_is_stored_once_as_bytes_and_travels_in_the_bundle() {
    let shop = with_files(Shop::new(READS_FILES, &[reads_the_shelf(), answer("Seen.")]));
    shop.ok("run agent.toml Look --attach scans/shelf.png --name r");
    let log = shop.ok("log r");
    assert_eq!(log[1]["attachments"], log[3]["attachments"]);
    shop.run("log r").says(&format!("(attached) shelf.png, image/png, {} bytes", PNG.len()));

    shop.ok("export r -o r.car");
    let bundle = std::fs::read(shop.path("r.car")).unwrap();
    assert_eq!(bundle.windows(PNG.len()).filter(|window| *window == PNG).count(), 1);
    shop.shell("$RESEAL verify r.car && $RESEAL show r.car@3 --attachment 0 | cmp - scans/shelf.png").exits(0);
    let closed_pipe = std::io::pipe().unwrap().1;
    assert!(shop.command("show r@3 --attachment 0").stdout(closed_pipe).status().unwrap().success());
    shop.run("show r@3 --attachment 1").exits(1).says("step 3 has no attachment 1");
    shop.ok("export r --format atif -o r.json");
    assert!(shop.read("r.json").contains(&BASE64.encode(PNG)));
}

#[test]
fn a_file_is_erased_by_its_name_and_the_run_goes_on() {
    let shop = with_files(Shop::new("erasable = true\n", &["Seen.", "Gone."].map(answer)));
    let root = shop.ok("run agent.toml Look --attach scans/shelf.png --attach bill.pdf --name r")["root"].clone();
    assert!(shop.stores("Quince"));
    shop.ok("erase r --matching shelf.png --yes");
    assert!(!shop.stores("Quince") && shop.stores("a bill"));
    assert_eq!(shop.ok("status r")["root"], root);
    assert_eq!(shop.ok("log r")[1]["attachments"][0]["erased"], true);
    assert_eq!(shop.ok("show r --context")["messages"][1]["content"][1]["text"], "[erased]");
    assert_eq!(shop.ok("send r Again")["text"], "Gone.");
}

#[test]
fn drive_takes_a_file_by_path_or_by_value_with_the_same_root() {
    let shop = with_files(Shop::new("", &[answer("Seen.")]));
    shop.ok("run agent.toml Look --attach bill.pdf --name r");
    let mut driver = shop.drive();
    for (run, file) in [("a", json!("bill.pdf")), ("b", json!({"data": BASE64.encode(PDF), "name": "bill.pdf"}))] {
        driver.ok(json!({"op": "start", "run": run, "agent": "agent.toml"}));
        let status = driver.ok(json!({"op": "input", "run": run, "text": "Look", "attachments": [file]}));
        assert_eq!(status["root"], shop.ok("status r@1")["root"]);
    }
    let misplaced = driver.send(json!({"op": "cancel", "run": "a", "attachments": ["bill.pdf"]}));
    assert_eq!(misplaced["error"]["kind"], "request");
}

#[test]
fn a_file_of_another_kind_starts_no_run() {
    let shop = Shop::new("", &[]);
    shop.write("notes.png", "Not a picture.");
    shop.run("run agent.toml Look --attach notes.png").exits(1).says("notes.png is not a PNG");
    shop.run("run agent.toml Look --attach absent.png").exits(1).says("check the path");
    assert!(!shop.path(".reseal").exists());
}

#[test]
fn a_message_comes_from_a_file_or_from_stdin() {
    let shop = Shop::new("", &["One.", "Two."].map(answer));
    shop.write("message.txt", "\u{feff}Line 1\r\nLine 2\n");
    shop.ok("run agent.toml --message-file message.txt --name r");
    shop.shell("printf piped | $RESEAL send r --message-file -").exits(0);
    let log = shop.ok("log r");
    assert_eq!([&log[1]["text"], &log[3]["text"]], ["Line 1\r\nLine 2\n", "piped"]);
    shop.shell("true | $RESEAL send r --message-file -").says("stdin is empty");
    shop.run("send r Hi --message-file message.txt").exits(2);
}

#[test]
fn a_chat_sends_a_file_with_its_next_message_only() {
    let server = Server::new(vec![final_answer("openai", "Seen.")]);
    let shop = with_files(shop_at(&server, "openai", "", ""));
    shop.shell(r"printf '/attach bill.pdf\na\nb\n' | $RESEAL chat").exits(0);
    assert_eq!(server.requests()[1].body.matches("file_data").count(), 1);
}

#[test]
fn an_imported_image_is_still_there_after_a_fork() {
    let image =
        json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": BASE64.encode(PNG)}});
    for provider in ["openai", "responses", "anthropic", "gemini", "ollama"] {
        let server = Server::new(vec![final_answer(provider, "Seen.")]);
        let shop = shop_at(&server, provider, "", "");
        shop.write(
            "talk.json",
            json!([{"role": "user", "content": [{"type": "text", "text": "Look"}, image]}]).to_string(),
        );
        let run = shop.ok("import talk.json")[0]["run"].as_str().unwrap().to_owned();
        shop.ok(&format!("fork {run} f --agent agent.toml"));
        shop.ok("resume f");
        assert!(server.requests()[0].body.contains(&BASE64.encode(PNG)), "{provider}");
    }
}

#[test]
fn the_released_guest_refuses_an_attachment_and_goes_on_without_a_results_file_or_cache_counts() {
    let usage = json!({"prompt_tokens": 9, "completion_tokens": 1, "prompt_tokens_details": {"cached_tokens": 5}});
    let cached =
        response(200, json!({"choices": [{"message": reads_the_shelf(), "finish_reason": "stop"}], "usage": usage}));
    let server = Server::new(vec![cached, final_answer("openai", "Unseen.")]);
    let shop = with_files(shop_at(&server, "openai", READS_FILES, ""));
    shop.write("released.wasm", Bundle::open(FORMAT_1.shop().path("paid.car.zst")).unwrap().guest().unwrap().unwrap());
    shop.run("run agent.toml Look --attach bill.pdf --guest released.wasm").exits(1).says("too old");
    shop.run("run agent.toml Look --guest released.wasm").exits(0).says("too old to take a result's files");
    assert!(server.requests()[1].last().ends_with("[image/png content is not shown]"));
}

fn numbered_image(number: usize) -> Vec<u8> {
    [PNG, number.to_string().as_bytes()].concat()
}

/// Sends the images from 0 to 3, one in each command. Returns those that the last request held.
fn images_left_by(refuses: impl Fn(&[usize]) -> Option<&'static str> + Send + 'static) -> Vec<usize> {
    let images_in =
        |body: &str| (0..4).filter(|at| body.contains(&BASE64.encode(&numbered_image(*at)))).collect::<Vec<_>>();
    let server = Server::answering(usize::MAX, move |request| {
        refuses(&images_in(&request.body)).map_or(final_answer("openai", "Seen."), refusal)
    });
    let shop = shop_at(&server, "openai", "", "");
    shop.ok("run agent.toml Hi --name r");
    for number in 0..4 {
        shop.write("next.png", numbered_image(number));
        shop.ok("send r Look --attach next.png");
    }
    images_in(&server.requests().pop().unwrap().body)
}

#[test]
fn only_the_file_at_fault_is_withheld_even_if_the_server_does_not_name_it() {
    assert_eq!(images_left_by(|sent| sent.contains(&1).then_some("Request contains an invalid argument.")), [0, 2, 3]);
}

#[test]
fn past_a_servers_limit_on_images_the_newest_are_sent() {
    assert_eq!(images_left_by(|sent| (sent.len() > 3).then_some("Too many images")), [2, 3]);
}

#[test]
fn a_large_pdf_reaches_the_model_and_a_person_is_warned_when_a_summary_leaves_it_out() {
    let answered = final_answer("openai", "Seen.");
    let too_long = refusal("The prompt is too long");
    let server = Server::new(vec![answered.clone(), too_long, answered]);
    let shop = shop_at(&server, "openai", "", "context_tokens = 8000");
    shop.write("scan.pdf", [PDF, &vec![b' '; 1 << 20]].concat());
    shop.ok("run agent.toml Hi --name r");
    shop.run("send r Look --attach scan.pdf").exits(0).says("warning: an attached file is left out");
    assert!(server.requests()[1].body.contains("file_data"));
}

#[test]
fn a_file_that_a_tool_read_is_erased_by_its_path() {
    let shop = with_files(Shop::new(&format!("erasable = true\n{READS_FILES}"), &[reads_the_shelf(), answer("Seen.")]));
    shop.ok("run agent.toml Look --name r");
    shop.ok("erase r --matching scans/shelf --yes");
    assert!(!shop.stores("Quince"));
}

#[test]
fn a_file_in_a_reply_or_in_the_place_of_the_message_is_pointed_out() {
    let parts = json!([{"text": "Here."}, {"inlineData": {"mimeType": "image/png", "data": BASE64.encode(PNG)}}]);
    let drawn = json!({"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]});
    with_files(shop_at(&Server::new(vec![response(200, drawn)]), "gemini", "", ""))
        .run("run agent.toml --attach scans/shelf.png bill.pdf")
        .exits(0)
        .says(r#""bill.pdf" is sent as the message"#)
        .says("the reply has a file, image/png");
}
