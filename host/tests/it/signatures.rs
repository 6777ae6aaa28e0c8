//! Signatures, against OpenSSH's own tool.

use crate::{bundles::Parts, support::Shop};

fn with_keys(kind: &str) -> Shop {
    let shop = Shop::paid();
    shop.shell(&format!("ssh-keygen -qt {kind} -N '' -f ours && ssh-keygen -qt ed25519 -N '' -f theirs")).exits(0);
    shop.write("allowed", format!("# The auditors\r\nme@shop namespaces=\"git,reseal\" {}", shop.read("ours.pub")));
    shop
}

fn check_both_directions(kind: &str) {
    let shop = with_keys(kind);
    let signed = shop.ok("sign r --key ours");
    shop.write("made.sig", signed["signature"].as_str().unwrap());
    let root = &signed["root"];
    shop.shell(&format!("echo {root} | ssh-keygen -Y verify -f allowed -I me@shop -n reseal -s made.sig")).exits(0);
    shop.ok("export r -o signed.car");
    assert_eq!(shop.ok("verify signed.car --signers allowed")["signers"][0], "me@shop");

    shop.shell(&format!("echo {root} | ssh-keygen -Y sign -n reseal -f ours > its.sig")).exits(0);
    shop.ok("sign r.car --attach its.sig");
    assert_eq!(shop.ok("verify r.car --signers allowed")["signed"], true);
}

#[test]
#[ignore = "needs ssh-keygen"]
fn ssh_keygen_accepts_our_signatures_and_we_accept_its() {
    for kind in ["ed25519", "ecdsa", "rsa"] {
        check_both_directions(kind);
    }
}

#[test]
#[ignore = "needs ssh-keygen"]
fn a_stripped_foreign_moved_or_expired_signature_fails() {
    let shop = with_keys("ed25519");
    let fails = |file: &str| {
        assert_eq!(shop.run(&format!("verify {file} --signers allowed --json")).exits(5).json()["signed"], false)
    };
    shop.ok("sign r.car --key theirs");
    fails("r.car");
    let signature = shop.ok("sign r.car --key ours")["signature"].as_str().unwrap().to_owned();
    shop.ok("verify r.car --signers allowed");

    shop.ok("export r@3 -o cut.car");
    for (file, signatures) in [("r.car", vec![]), ("cut.car", vec![signature])] {
        let mut parts = Parts::read(&shop, file);
        parts.change_manifest(|manifest| manifest.signatures = signatures);
        parts.write(&shop, "bad.car");
        fails("bad.car");
    }
    for option in ["namespaces=\"git\"", "valid-before=\"20200101\"", "cert-authority"] {
        shop.write("allowed", format!("me@shop {option} {}", shop.read("ours.pub")));
        fails("r.car");
    }
}

#[test]
#[ignore = "needs ssh-keygen"]
fn large_rsa_keys_and_every_curve_sign_and_verify() {
    for kind in ["rsa -b 4608", "ecdsa -b 384", "ecdsa -b 521"] {
        check_both_directions(kind);
    }
}
