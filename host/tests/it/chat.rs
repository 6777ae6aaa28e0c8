//! `chat`.

use crate::support::{Shop, answer};

fn shop() -> Shop {
    Shop::new("", &["first", "second", "third"].map(answer))
}

#[test]
fn a_shell_keeps_its_conversation_and_another_gets_its_own() {
    let shop = shop();
    assert_eq!(shop.shell("echo a | $RESEAL chat; echo b | $RESEAL chat; true").stdout, "first\nsecond\n");
    assert_eq!(shop.shell("echo a | $RESEAL chat agent.toml; true").stdout, "first\n");
}

#[test]
fn profiles_are_separate_and_clear_starts_afresh() {
    let typed = r"a\n/profile work\nb\nc\n/profile default\n\n/typo\nd\n/clear\ne\n/quit\nf\n";
    let output = shop()
        .shell(&format!("printf '{typed}' | $RESEAL chat && echo g | $RESEAL chat; true"))
        .says("no command /typo");
    assert_eq!(output.stdout, "first\nfirst\nsecond\nsecond\nfirst\nsecond\n");
}

#[test]
fn a_piped_line_never_approves_a_call_by_accident() {
    let shop = Shop::paying("");
    shop.shell(r"printf 'Pay\ny\n' | $RESEAL chat").exits(1).says("was not sent");
    assert_eq!(shop.payments(), 0);
    assert_eq!(shop.shell(r"printf 'Pay\n/approve\n' | $RESEAL chat").exits(0).stdout, "Paid.\n");
    assert_eq!(shop.payments(), 1);
}

#[test]
#[ignore = "needs script, from util-linux"]
fn on_a_terminal_input_history_is_kept() {
    let shop = shop();
    let typing = |keys: &str| {
        format!(
            r#"(sleep 3; printf '{keys}\r'; sleep 3; printf '/quit\r') | TERM=xterm script -qec "$RESEAL chat" /dev/null"#
        )
    };
    shop.shell(&typing("remember me")).exits(0).says("first");
    shop.shell(&typing(r"\033[A\033[A too")).exits(0);
    assert!(shop.stores("remember me too"));
}
