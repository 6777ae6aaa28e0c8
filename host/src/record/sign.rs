//! Makes and checks SSH signatures (SSHSIG) of a head.
//!
//! A root commits to its whole chain, so signing the root signs the run. The signatures are those that
//! `ssh-keygen -Y sign -n reseal` makes, so they can be made and checked without Reseal.

use std::{ops::RangeInclusive, path::Path};

use reseal_kernel::Cid;
use rsa::{BoxedUint, Pkcs1v15Sign};
use ssh_key::{
    Algorithm, HashAlg, LineEnding, PrivateKey, PublicKey, SshSig,
    public::RsaPublicKey,
    sha2::{Digest, Sha256, Sha512},
};

use crate::{Error, ErrorKind, Result, text_file};

/// The SSHSIG namespace. It keeps a signature that was made for another purpose, such as a git commit, from counting.
pub(super) const NAMESPACE: &str = "reseal";
/// A key, a signature or a list of signers is read into memory whole, so its size is bounded.
pub(super) const FILE_BYTES_MAX: u64 = 16 << 20;
/// A shorter key is too weak to trust, and OpenSSH makes no longer one.
const RSA_BITS: RangeInclusive<usize> = 2048..=16_384;
const UNSUPPORTED_KEY: &str = "is of a kind that cannot be verified";

/// What is signed: the root and a newline, as `echo ROOT` prints it.
fn statement(root: Cid) -> String {
    format!("{root}\n")
}

/// A signature that is known to be valid for its root.
#[derive(Clone, Debug)]
pub struct Signature {
    root: Cid,
    armoured: String,
}

impl Signature {
    /// Signs `root` with the OpenSSH private key in a file. `passphrase` is called only if it is needed.
    pub fn make(root: Cid, key_file: &Path, passphrase: impl FnOnce() -> Result<String>) -> Result<Self> {
        let key_error = |why: &str| Error::new(ErrorKind::Key, format!("the key in {} {why}", key_file.display()));
        let unusable =
            |why: &str, hint: &str, cause: ssh_key::Error| key_error(why).with_hint(format!("{hint} ({cause})"));

        let text = text_file::read(key_file, FILE_BYTES_MAX)?;
        let mut key = PrivateKey::from_openssh(text.trim())
            .map_err(|cause| unusable("is not an OpenSSH private key", "name the file without .pub", cause))?;
        if key.is_encrypted() {
            key =
                key.decrypt(passphrase()?).map_err(|cause| unusable("did not open", "check the passphrase", cause))?;
        }

        let cannot_sign =
            |cause| unusable("cannot sign here", "sign with `ssh-keygen -Y sign` and pass --attach", cause);
        let signature = key.sign(NAMESPACE, HashAlg::Sha512, statement(root).as_bytes()).map_err(cannot_sign)?;
        // A signature that `verify` would refuse must not be reported as made.
        if !is_valid_for(&signature, root) {
            return Err(key_error(UNSUPPORTED_KEY).with_hint(supported_keys_hint()));
        }
        Ok(Self { root, armoured: signature.to_pem(LineEnding::LF).map_err(cannot_sign)? })
    }

    /// Reads what `ssh-keygen -Y sign -n reseal` wrote for `root`.
    pub fn read(root: Cid, path: &Path) -> Result<Self> {
        let text = text_file::read(path, FILE_BYTES_MAX)?;
        if let Ok(signature) = SshSig::from_pem(text.trim())
            && is_valid_for(&signature, root)
            && let Ok(armoured) = signature.to_pem(LineEnding::LF)
        {
            return Ok(Self { root, armoured });
        }
        let command = format!("echo {root} | ssh-keygen -Y sign -n {NAMESPACE} -f KEY");
        let hint = format!("make one with `{command}`. Or else its key {UNSUPPORTED_KEY}; {}", supported_keys_hint());
        Err(Error::new(ErrorKind::Key, format!("{} is not a signature of this head", path.display())).with_hint(hint))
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

fn supported_keys_hint() -> String {
    let (least, most) = RSA_BITS.into_inner();
    format!("use Ed25519, ECDSA, or RSA of {least} to {most} bits")
}

/// Whether a signature of `root` was made with the key that it names. This says nothing of whose key that is.
pub(super) fn is_valid_for(signature: &SshSig, root: Cid) -> bool {
    let statement = statement(root);
    let key = signature.public_key();
    match key.rsa() {
        Some(key) => verify_rsa(key, signature, statement.as_bytes()).is_some(),
        None => PublicKey::from(key.clone()).verify(NAMESPACE, statement.as_bytes(), signature).is_ok(),
    }
}

/// Verifies an RSA signature directly, because ssh-key refuses keys of more than 8,192 bits.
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
