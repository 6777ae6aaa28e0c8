//! SSH signatures (SSHSIG) of a head, and allowed-signers files as git uses them.

use std::{path::Path, time::SystemTime};

use reseal_kernel::Cid;
use rsa::{
    pkcs1v15::SigningKey,
    sha2::Sha512,
    signature::{SignatureEncoding, Signer},
};
use ssh_key::{Algorithm, HashAlg, LineEnding, PrivateKey, PublicKey, SshSig};

use crate::{Error, Result, text_file};

const NAMESPACE: &str = "reseal";
const FILE_BYTES_MAX: u64 = 16 << 20;

/// What is signed: the root and a newline, as `echo ROOT` prints it.
fn statement(root: Cid) -> String {
    format!("{root}\n")
}

/// A signature that is known to be of its root.
#[derive(Clone, Debug)]
pub struct Signature {
    root: Cid,
    armoured: String,
}

impl Signature {
    /// Signs `root` with the OpenSSH private key in a file. `passphrase` is asked only if it is needed.
    pub fn make(root: Cid, key_file: &Path, passphrase: impl FnOnce() -> Result<String>) -> Result<Self> {
        let unusable = |why: &str, cause: ssh_key::Error| {
            Error::new("key", format!("the key in {} {why} ({cause})", key_file.display()))
        };
        let text = text_file::read(key_file, FILE_BYTES_MAX)?;
        let mut key = PrivateKey::from_openssh(text.trim())
            .map_err(|cause| unusable("is not an OpenSSH private key; name the file without .pub", cause))?;
        if key.is_encrypted() {
            key = key.decrypt(passphrase()?).map_err(|cause| unusable("did not open; check the passphrase", cause))?;
        }
        let signed = sign(&key, statement(root).as_bytes()).and_then(|signature| signature.to_pem(LineEnding::LF));
        signed
            .map(|armoured| Self { root, armoured })
            .map_err(|cause| unusable("cannot sign here; sign with `ssh-keygen -Y sign` and pass --attach", cause))
    }

    /// Reads what `ssh-keygen -Y sign -n reseal` wrote for `root`.
    pub fn read(root: Cid, path: &Path) -> Result<Self> {
        let signature = SshSig::from_pem(text_file::read(path, FILE_BYTES_MAX)?.trim())
            .ok()
            .filter(|signature| signs(signature, root));
        signature
            .and_then(|signature| signature.to_pem(LineEnding::LF).ok())
            .map(|armoured| Self { root, armoured })
            .ok_or_else(|| {
                let how = format!("make one with `echo {root} | ssh-keygen -Y sign -n {NAMESPACE} -f KEY`");
                Error::new("key", format!("{} is not a signature of this head; {how}", path.display()))
            })
    }

    /// The armoured text, which `ssh-keygen -Y verify` reads.
    pub fn armoured(&self) -> &str {
        &self.armoured
    }

    /// The root that it signs.
    pub fn root(&self) -> Cid {
        self.root
    }
}

fn sign(key: &PrivateKey, message: &[u8]) -> ssh_key::Result<SshSig> {
    let Some(pair) = key.key_data().rsa() else { return key.sign(NAMESPACE, HashAlg::Sha512, message) };
    // ssh-key 0.6 builds its RSA key from one prime twice, and so cannot sign with it.
    let [n, e, d, p, q] =
        [&pair.public.n, &pair.public.e, &pair.private.d, &pair.private.p, &pair.private.q].map(rsa::BigUint::try_from);
    let private = rsa::RsaPrivateKey::from_components(n?, e?, d?, vec![p?, q?])?;
    let signed =
        SigningKey::<Sha512>::new(private).try_sign(&SshSig::signed_data(NAMESPACE, HashAlg::Sha512, message)?)?;
    let signature = ssh_key::Signature::new(Algorithm::Rsa { hash: Some(HashAlg::Sha512) }, signed.to_vec())?;
    SshSig::new(key.public_key().key_data().clone(), NAMESPACE, HashAlg::Sha512, signature)
}

fn signs(signature: &SshSig, root: Cid) -> bool {
    PublicKey::from(signature.public_key().clone()).verify(NAMESPACE, statement(root).as_bytes(), signature).is_ok()
}

/// The keys that a verifier trusts, each with its principals.
#[derive(Clone, Debug, Default)]
pub struct Signers(Vec<(String, PublicKey)>);

impl Signers {
    /// Reads an allowed-signers file. Keys for other namespaces or other dates are left out.
    pub fn read(path: &Path) -> Result<Self> {
        let (bytes, mut signers) = (text_file::read_unmarked(path, FILE_BYTES_MAX)?, Vec::new());
        for (number, line) in text_file::numbered_lines(&bytes).filter(|(_, line)| !line.starts_with(b"#")) {
            let (principals, options, key) = parse_line(&String::from_utf8_lossy(line)).ok_or_else(|| {
                let form = "write `NAME [OPTIONS] KEYTYPE KEY`, as in git's allowed signers";
                Error::new("signers", format!("line {number} of {} is not an allowed signer; {form}", path.display()))
            })?;
            if split_outside_quotes(&options, |it| it == ',').into_iter().all(option_allows) {
                signers.push((principals, key));
            }
        }
        Ok(Self(signers))
    }

    pub(crate) fn who_signed(&self, root: Cid, signatures: &[String]) -> Vec<String> {
        let valid: Vec<SshSig> =
            signatures.iter().filter_map(|text| SshSig::from_pem(text).ok()).filter(|it| signs(it, root)).collect();
        let signed = |key: &PublicKey| valid.iter().any(|signature| signature.public_key() == key.key_data());
        self.0.iter().filter(|(_, key)| signed(key)).map(|(principals, _)| principals.clone()).collect()
    }
}

fn split_outside_quotes(text: &str, is_separator: fn(char) -> bool) -> Vec<&str> {
    let mut quoted = false;
    let pieces = text.split(|character| {
        quoted ^= character == '"';
        !quoted && is_separator(character)
    });
    pieces.filter(|piece| !piece.is_empty()).collect()
}

fn parse_line(line: &str) -> Option<(String, String, PublicKey)> {
    let words = split_outside_quotes(line, char::is_whitespace);
    let key_at = |at: usize| PublicKey::from_openssh(&words.get(at..at + 2)?.join(" ")).ok();
    let (options, key) = key_at(1).map(|key| ("", key)).or_else(|| Some((*words.get(1)?, key_at(2)?)))?;
    Some((words[0].trim_matches('"').into(), options.into(), key))
}

/// An option that is not understood, `cert-authority` included, allows nothing.
fn option_allows(option: &str) -> bool {
    let (name, value) = option.split_once('=').unwrap_or((option, ""));
    let value = value.trim_matches('"');
    match name.to_ascii_lowercase().as_str() {
        "namespaces" => {
            let mut patterns = value.split(',');
            patterns.clone().any(is_our_namespace)
                && !patterns.any(|pattern| pattern.strip_prefix('!').is_some_and(is_our_namespace))
        }
        "valid-after" => time_of(value).is_some_and(|time| time <= SystemTime::now()),
        "valid-before" => time_of(value).is_some_and(|time| time >= SystemTime::now()),
        _ => false,
    }
}

fn is_our_namespace(pattern: &str) -> bool {
    let expression = regex_lite::escape(pattern).replace(r"\*", ".*").replace(r"\?", ".");
    regex_lite::Regex::new(&format!("^{expression}$")).is_ok_and(|expression| expression.is_match(NAMESPACE))
}

/// Reads `YYYYMMDD[HHMM[SS]][Z]` as UTC.
fn time_of(text: &str) -> Option<SystemTime> {
    let digits =
        format!("{:0<14}", Some(text.trim_end_matches('Z')).filter(|digits| [8, 12, 14].contains(&digits.len()))?);
    let [year, month, day, hour, minute, second] = [0..4, 4..6, 6..8, 8..10, 10..12, 12..14].map(|at| digits.get(at));
    humantime::parse_rfc3339(&format!("{}-{}-{}T{}:{}:{}Z", year?, month?, day?, hour?, minute?, second?)).ok()
}
