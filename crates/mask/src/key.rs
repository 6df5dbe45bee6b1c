//! Encryption of what a resume needs.

use aws_lc_rs::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use chacha20::{R20, hchacha};
use rand::random;

const NONCE_SIZE: usize = 24;

/// The keys that a store has had. The last one seals, and the first one names, since a name cannot be computed again.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Key(Vec<Generation>);

#[derive(Clone, serde::Serialize, serde::Deserialize)]
struct Generation {
    sealing: [u8; 32],
    naming: [u8; 32],
    /// It signs for the ids from this one on.
    first_id: String,
}

/// A random nonce, followed by XChaCha20-Poly1305 ciphertext.
#[derive(Clone, Debug, PartialEq)]
pub struct Sealed(Vec<u8>);

impl Key {
    pub fn new(text: &str) -> Self {
        let derive = |purpose| blake3::derive_key(purpose, text.trim().as_bytes());
        Self(vec![Generation {
            sealing: derive("retoma 1 seal"),
            naming: derive("retoma 1 name"),
            first_id: "".into(),
        }])
    }

    /// A key that still opens and names as this one does, and seals as `new` does.
    pub fn rotate(&self, new: &Self, first_id: &str) -> Self {
        let latest = new.0.last().map(|latest| Generation { first_id: first_id.into(), ..latest.clone() });
        Self(self.0.iter().cloned().chain(latest).collect())
    }

    pub fn seal(&self, plain: &[u8]) -> Sealed {
        self.0[self.0.len() - 1].seal(plain)
    }

    /// `None` if it was sealed with another key, or has been changed.
    pub fn open(&self, sealed: &Sealed) -> Option<Vec<u8>> {
        self.0.iter().rev().find_map(|generation| generation.open(sealed))
    }

    /// A name for some bytes that tells nothing about them.
    pub fn name(&self, bytes: &[u8]) -> String {
        self.sign("", bytes)
    }

    /// As [`name`](Self::name), with the key that was the latest when `id` was created.
    pub fn sign(&self, id: &str, bytes: &[u8]) -> String {
        let generation = self.0.iter().rfind(|generation| *generation.first_id <= *id).unwrap_or(&self.0[0]);
        blake3::keyed_hash(&generation.naming, bytes).to_hex()[..32].into()
    }
}

impl Generation {
    /// XChaCha20 is ChaCha20 under a subkey for each nonce. AWS-LC has only the latter, and is several times faster on short texts.
    fn create_cipher(&self, nonce: &[u8; NONCE_SIZE]) -> (LessSafeKey, Nonce) {
        let (head, tail) = nonce.split_first_chunk::<16>().expect("the nonce has 24 bytes");
        let subkey = hchacha::<R20>(&self.sealing.into(), &(*head).into());
        let mut short_nonce = [0; NONCE_LEN];
        short_nonce[NONCE_LEN - tail.len()..].copy_from_slice(tail);
        let key = UnboundKey::new(&CHACHA20_POLY1305, &subkey).expect("the subkey has 32 bytes");
        (LessSafeKey::new(key), Nonce::assume_unique_for_key(short_nonce))
    }

    fn seal(&self, plain: &[u8]) -> Sealed {
        let nonce = random();
        let (cipher, short_nonce) = self.create_cipher(&nonce);
        let mut sealed = Vec::with_capacity(NONCE_SIZE + plain.len() + CHACHA20_POLY1305.tag_len());
        sealed.extend(nonce);
        sealed.extend(plain);
        let tag = cipher.seal_in_place_separate_tag(short_nonce, Aad::empty(), &mut sealed[NONCE_SIZE..]);
        sealed.extend(tag.expect("the text is under 256 GiB").as_ref());
        Sealed(sealed)
    }

    fn open(&self, sealed: &Sealed) -> Option<Vec<u8>> {
        let (nonce, text) = sealed.0.split_first_chunk::<NONCE_SIZE>()?;
        let ((cipher, short_nonce), mut plain) = (self.create_cipher(nonce), text.to_vec());
        let length = cipher.open_in_place(short_nonce, Aad::empty(), &mut plain).ok()?.len();
        plain.truncate(length);
        Some(plain)
    }
}

impl Sealed {
    pub fn from_store(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }

    pub fn get_size(&self) -> usize {
        self.0.len()
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }
}

/// The character for the lowest five bits, from an alphabet that sorts like the numbers it stands for.
pub fn base32_digit(bits: u64) -> char {
    b"0123456789abcdefghjkmnpqrstvwxyz"[(bits % 32) as usize].into()
}

/// `N` characters of five random bits each.
pub fn random_text<const N: usize>() -> String {
    random::<[u8; N]>().into_iter().map(|byte| base32_digit(byte.into())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_key_opens_what_is_sealed() {
        let sealed = Key::new("one").seal(b"text");
        assert_eq!(Key::new("one\n").open(&sealed).unwrap(), b"text");
        assert_eq!(Key::new("two").open(&sealed), None);
        assert_ne!(Key::new("one").seal(b"text"), sealed);
    }

    #[test]
    fn another_implementation_of_xchacha20_poly1305_opens_it() {
        use chacha20poly1305::aead::{Aead, KeyInit};
        let key = Key::new("one");
        let Sealed(sealed) = key.seal(&[7; 1000]);
        let (nonce, text) = sealed.split_first_chunk::<NONCE_SIZE>().unwrap();
        let reference = chacha20poly1305::XChaCha20Poly1305::new(&key.0[0].sealing.into());
        assert_eq!(reference.decrypt(&(*nonce).into(), text).unwrap(), [7; 1000]);
    }
}
