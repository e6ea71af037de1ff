//! Decrypting files and objects, and remembering what came out.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};

use serde_json::Value as Json;

use crate::cipher::{Cipher, PREFIX};
use crate::metadata::{Metadata, Rule};
use crate::tree::Value;
use crate::{Error, Format, KeyService, MAX_FILE_BYTES, WrappedKey, shamir};

/// A document may list any number of keys, and each that a service holds costs a call.
const MOST_CALLS: usize = 16;

/// Whether SOPS has encrypted this object.
pub fn is_encrypted(object: &Json) -> bool {
    !object["sops"]["mac"].is_null()
}

/// Decrypts for one build, asking about each wrapped key once.
pub struct Decryptor<'a> {
    service: &'a dyn KeyService,
    answers: RefCell<HashMap<WrappedKey, Result<Vec<u8>, String>>>,
    revealed: RefCell<BTreeSet<String>>,
}

impl<'a> Decryptor<'a> {
    pub fn new(service: &'a dyn KeyService) -> Self {
        Self { service, answers: RefCell::default(), revealed: RefCell::default() }
    }

    /// The bytes that `sops decrypt --input-type FROM --output-type TO` prints.
    pub fn file(&self, data: &[u8], from: Format, to: Format) -> Result<Vec<u8>, Error> {
        if data.len() > MAX_FILE_BYTES {
            return Err(Error::TooLarge);
        }
        let (mut documents, metadata) = from.read(data)?;
        self.reveal(&mut documents, &metadata)?;
        to.write(&documents).ok_or(Error::Shape(to))
    }

    /// The object without its `sops` key, and with its values decrypted.
    pub fn object(&self, mut object: Json) -> Result<Json, Error> {
        let metadata = object.as_object_mut().and_then(|map| map.remove("sops"));
        let mut documents = [Value::from_json(object)];
        self.reveal(&mut documents, &metadata.unwrap_or_default())?;
        Ok(documents[0].to_json())
    }

    /// Every value that has been decrypted, so that messages can leave them out.
    pub fn into_revealed(self) -> BTreeSet<String> {
        self.revealed.into_inner()
    }

    fn reveal(&self, documents: &mut [Value], metadata: &Json) -> Result<(), Error> {
        let metadata = Metadata::read(metadata)?;
        let cipher = self.data_key(&metadata)?.as_deref().and_then(Cipher::new);
        let cipher = cipher.ok_or(Error::Metadata("its data key is malformed"))?;
        let (rule, revealed) = (&metadata.rule, &mut *self.revealed.borrow_mut());
        let mut walk = Walk { cipher, rule, revealed };
        documents.iter_mut().try_for_each(|top| walk.value(top, &mut Vec::new(), rule.at_top()))
    }

    fn data_key(&self, metadata: &Metadata) -> Result<Option<Vec<u8>>, Error> {
        let (mut shares, mut failures) = (Vec::new(), Vec::new());
        let mut closed: Vec<_> = metadata.groups.iter().collect();
        let mut calls = 0;
        // No service is asked while the keys at hand may be enough.
        for is_local in [true, false] {
            closed.retain(|group| {
                for key in group.iter().filter(|key| key.master.is_local() == is_local) {
                    calls += usize::from(!is_local);
                    if shares.len() == metadata.threshold || calls > MOST_CALLS {
                        break;
                    }
                    match self.ask(key) {
                        Ok(share) => {
                            shares.push(share);
                            return false;
                        }
                        Err(why) => failures.push(format!("{}: {why}", key.master)),
                    }
                }
                true
            });
        }
        match (metadata.threshold, shares.len()) {
            (1, 1) => Ok(shares.pop()),
            (1, _) => Err(Error::NoKey(failures)),
            (needed, opened) if opened < needed => {
                Err(Error::TooFewGroups { needed, opened, failures })
            }
            _ => Ok(shamir::combine(&shares)),
        }
    }

    fn ask(&self, key: &WrappedKey) -> Result<Vec<u8>, String> {
        let mut answers = self.answers.borrow_mut();
        answers.entry(key.clone()).or_insert_with(|| self.service.unwrap_key(key)).clone()
    }
}

struct Walk<'a> {
    cipher: Cipher,
    rule: &'a Rule,
    revealed: &'a mut BTreeSet<String>,
}

impl Walk<'_> {
    fn value<'v>(
        &mut self,
        value: &'v mut Value,
        path: &mut Vec<&'v str>,
        encrypted: bool,
    ) -> Result<(), Error> {
        match value {
            Value::List(items) => {
                items.iter_mut().try_for_each(|item| self.value(item, path, encrypted))
            }
            Value::Map(entries) => entries.iter_mut().try_for_each(|(key, value)| {
                if value.is_comment() {
                    return self.value(value, path, encrypted);
                }
                path.push(key);
                self.value(value, path, self.rule.below(key, encrypted))?;
                path.pop();
                Ok(())
            }),
            // SOPS keeps a comment that it cannot decrypt, and gives any other a line of its own.
            Value::Comment { text, inline } => {
                if let Some(plain) = self.cipher.open(text, path).and_then(|plain| plain.to_text())
                {
                    (*text, *inline) = (plain, false);
                }
                Ok(())
            }
            leaf if encrypted => self.leaf(leaf, path),
            _ => Ok(()),
        }
    }

    fn leaf(&mut self, leaf: &mut Value, path: &[&str]) -> Result<(), Error> {
        match leaf {
            Value::Scalar(Json::String(text)) if text.starts_with(PREFIX) => {
                let plain = self.cipher.open(text, path);
                *leaf = plain.ok_or_else(|| Error::Tampered(path.join(".")))?;
                self.revealed.extend(leaf.to_text());
                Ok(())
            }
            Value::Scalar(json) if json.is_null() || *json == "" => Ok(()),
            _ if matches!(self.rule, Rule::AsMarked) => Ok(()),
            _ => Err(Error::NotEncrypted(path.join("."))),
        }
    }
}
