//! SSH signatures (SSHSIG) of a head, and allowed-signers files as git uses them.

use std::{ops::RangeInclusive, path::Path, time::SystemTime};

use reseal_kernel::Cid;
use rsa::{BoxedUint, Pkcs1v15Sign};
use ssh_key::{
    Algorithm, HashAlg, LineEnding, PrivateKey, PublicKey, SshSig,
    public::RsaPublicKey,
    sha2::{Digest, Sha256, Sha512},
};

use crate::{Error, ErrorKind, Result, text_file};

const NAMESPACE: &str = "reseal";
const FILE_BYTES_MAX: u64 = 16 << 20;
/// A shorter key is too weak to trust, and OpenSSH makes no longer one.
const RSA_BITS: RangeInclusive<usize> = 2048..=16_384;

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
            Error::new(ErrorKind::Key, format!("the key in {} {why} ({cause})", key_file.display()))
        };
        let text = text_file::read(key_file, FILE_BYTES_MAX)?;
        let mut key = PrivateKey::from_openssh(text.trim())
            .map_err(|cause| unusable("is not an OpenSSH private key; name the file without .pub", cause))?;
        if key.is_encrypted() {
            key = key.decrypt(passphrase()?).map_err(|cause| unusable("did not open; check the passphrase", cause))?;
        }
        let cannot_sign = |cause| unusable("cannot sign here; sign with `ssh-keygen -Y sign` and pass --attach", cause);
        let signature = key.sign(NAMESPACE, HashAlg::Sha512, statement(root).as_bytes()).map_err(cannot_sign)?;
        // A signature that `verify` would refuse must not be reported as made.
        if !signs(&signature, root) {
            return Err(Error::new(ErrorKind::Key, format!("the key in {} {}", key_file.display(), unfit_key())));
        }
        Ok(Self { root, armoured: signature.to_pem(LineEnding::LF).map_err(cannot_sign)? })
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
                let why = format!("{} is not a signature of this head; {how}. Or else its key", path.display());
                Error::new(ErrorKind::Key, format!("{why} {}", unfit_key()))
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

fn unfit_key() -> String {
    let (least, most) = RSA_BITS.into_inner();
    format!("is of a kind that cannot be verified; use Ed25519, ECDSA, or RSA of {least} to {most} bits")
}

fn signs(signature: &SshSig, root: Cid) -> bool {
    let statement = statement(root);
    let key = signature.public_key();
    match key.rsa() {
        Some(key) => verify_rsa(key, signature, statement.as_bytes()).is_some(),
        None => PublicKey::from(key.clone()).verify(NAMESPACE, statement.as_bytes(), signature).is_ok(),
    }
}

/// ssh-key would do this, but it takes no key of more than 8,192 bits.
fn verify_rsa(key: &RsaPublicKey, signature: &SshSig, statement: &[u8]) -> Option<()> {
    let modulus = BoxedUint::from(key.n());
    let exponent = BoxedUint::from(key.e());
    let key = rsa::PublicKey::new_with_size_limits(modulus, exponent, RSA_BITS).ok()?;
    if signature.namespace() != NAMESPACE {
        return None;
    }
    let signed = SshSig::signed_data(NAMESPACE, signature.hash_alg(), statement).ok()?;
    let bytes = signature.signature_bytes();
    match signature.algorithm() {
        Algorithm::Rsa { hash: Some(HashAlg::Sha256) } => {
            key.verify(Pkcs1v15Sign::new::<Sha256>(), &Sha256::digest(signed), bytes).ok()
        }
        Algorithm::Rsa { hash: Some(HashAlg::Sha512) } => {
            key.verify(Pkcs1v15Sign::new::<Sha512>(), &Sha512::digest(signed), bytes).ok()
        }
        _ => None,
    }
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
                Error::new(ErrorKind::Signers, format!("line {number} of {} is not an allowed signer", path.display()))
                    .with_hint(form)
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
